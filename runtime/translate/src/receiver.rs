//! What a counter hands over beyond sums by function: blocks, calls and stacks.

use crate::Function;
use iced_x86::{Decoder, DecoderOptions};

/// Takes a counter's results. It gives each piece of code and each call a label when it first comes
/// up, and the counter then refers to them by their labels. A label of 0 stands for "not known".
pub trait Receiver {
    /// Whether it takes the numbers of calls.
    fn wants_calls(&self) -> bool {
        true
    }
    /// A label for a function or one of its blocks.
    fn label_code(&mut self, code: Code) -> u32;
    /// A label for the calls from one place to one function.
    fn label_call(&mut self, call: Call) -> u32;
    /// The exact number of instructions that some code ran.
    fn ran(&mut self, code: u32, instructions: u64);
    /// The exact number of times that a call was made.
    fn called(&mut self, call: u32, times: u64);
    /// One stack, in the order in which they were taken.
    fn sampled(&mut self, sample: Sample);
}

/// A function, or a run of instructions in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code {
    /// The function that it is or that holds it.
    pub function: Function,
    /// How many bytes into the function the run starts, and how many instructions it has. Each of
    /// them ran equally often.
    pub block: Option<(u32, u8)>,
}

/// The calls from one place to one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The label of the calling function.
    pub caller: u32,
    /// How many bytes into it the call is, if its blocks are counted.
    pub offset: Option<u32>,
    /// The label of the called function. It is 0 for uncounted code, and for the stub of an imported
    /// function, whose calls count as calls of that function.
    pub callee: u32,
    /// Whether it is a jump, as a tail call is.
    pub is_jump: bool,
}

/// A stack of calls.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// The instructions that it stands for.
    pub weight: u64,
    /// It starts with so many calls of the sample before.
    pub kept: usize,
    /// The labels of the calls after those, outermost first.
    pub calls: &'a [u32],
    /// The label of the function that was running.
    pub leaf: u32,
}

/// How far a series of samples has got. Keeping one for each kind of work gives each its own density.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    /// The instructions of the series so far.
    pub counted: u64,
    /// The instructions until its next sample.
    pub due: u64,
}

/// Where each instruction of `code` starts in it.
pub fn instruction_starts(code: &[u8]) -> impl Iterator<Item = u64> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(|instruction| instruction.ip())
}
