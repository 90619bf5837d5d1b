//! The words that translated code, the routines and the translator share, in the page before a cache.

use crate::memory::PAGE;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slots {
    /// The one register that translated code has borrowed: `rcx`, but for a distant operand.
    pub spill: u64,
    pub rax: u64,
    pub rdx: u64,
    pub rsi: u64,
    /// The instructions since the last call, return or jump between functions.
    pub elapsed: u64,
    /// What the clock reads when the next sample is due, and how far it is from that.
    pub deadline: u64,
    pub budget: i64,
    /// The addresses of the innermost frame, and of the last one that there is room for.
    pub top: u64,
    pub last_frame: u64,
    /// The offset of the `Hot` that a return leaves, above a byte with the instructions of its block
    /// that are not yet in `elapsed`.
    pub returning: u32,
    /// The address of the edge of a call or jump that is left to the translator.
    pub edge: u64,
    /// Goes up whenever code may have changed.
    pub epoch: u32,
    /// `rcx` before a `rep` instruction.
    pub repeats: u64,
    /// Where to go on.
    pub next: u64,
    /// A computed target, or the key that a search did not find.
    pub key: u64,
    /// The index of the exit that was taken, or one of the numbers below.
    pub exit: u64,
    pub table: u64,
    pub table_mask: u64,
    pub code: u64,
    pub units: u64,
    pub copies: u64,
    pub touched: u64,
    pub edges: u64,
    pub edge_table: u64,
    pub edge_table_mask: u64,
    /// The address after the last edge that is listed as taken.
    pub taken: u64,
    pub engine: u64,
    pub enter_rust: u64,
    /// The parts of the vector state to save, and the bytes that they take.
    pub state_mask: u64,
    pub state_bytes: u64,
    /// Whether the processor can leave out the parts that are not in use, which is much quicker.
    pub saves_compactly: bool,
}

impl Slots {
    /// The instructions that were counted up to the last crossing.
    pub fn clock(&self) -> u64 {
        self.deadline.wrapping_sub(self.budget as u64)
    }

    pub fn set_deadline(&mut self, deadline: u64) {
        (self.budget, self.deadline) = (deadline.wrapping_sub(self.clock()) as i64, deadline);
    }
}

/// A search did not find the key.
pub const MISSED: u32 = u32::MAX;
/// A call or a jump is left to the translator.
pub const CROSSED: u32 = u32::MAX - 1;
/// A sample is due before a return.
pub const RETURNING: u32 = u32::MAX - 2;

/// How far the slot at this offset is from the start of the cache.
pub const fn slot(offset: usize) -> isize {
    offset as isize - PAGE as isize
}
