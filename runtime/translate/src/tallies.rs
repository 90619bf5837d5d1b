//! Counts by function and by block. They outlive the cache, so that emptying it loses no count.

use crate::memory::List;
use crate::table::{Entry, Table};
use crate::{Code, Function, Receiver};

/// The tally of code that is not counted, and that of code that is in no file.
pub const UNCOUNTED: u32 = 0;
const GENERATED: u32 = 1;
pub const TALLY_BITS: u32 = 20;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    function: Function,
    count: u64,
    /// For a block: where it starts in the function, and its instructions.
    offset: u32,
    length: u8,
    /// For a function: whether its count is the sum of its blocks' tallies.
    pub has_blocks: bool,
    /// What the receiver calls it, or 0.
    label: u32,
}

pub struct Tallies {
    pub all: List<Tally>,
    pub by_code: Table,
    pub nonzero: List<u32>,
}

impl Tallies {
    pub fn clear(&mut self) {
        self.nonzero.truncate(0);
        self.all.truncate(0);
        self.all.extend(&[Tally::default(); 2]);
        self.by_code.clear();
    }

    /// Once the tallies are used up, further functions count as code that is in no file.
    pub fn of_function(&mut self, function: Function, has_blocks: bool) -> u32 {
        let new = Tally { function, has_blocks, ..Tally::default() };
        (function.module != 0).then(|| self.find(new)).flatten().unwrap_or(GENERATED)
    }

    /// Once the tallies are used up, further blocks count as their function.
    pub fn of_block(&mut self, whole: u32, offset: u32, length: u8) -> u32 {
        let function = self.all[whole as usize].function;
        self.find(Tally { function, offset, length, ..Tally::default() }).unwrap_or(whole)
    }

    fn find(&mut self, new: Tally) -> Option<u32> {
        let Function { module, address } = new.function;
        let key = u64::from(module) << 48
            ^ u64::from(new.length) << 40
            ^ (address + u64::from(new.offset));
        if let Some(known) = self.by_code.get(key) {
            return Some(known.value);
        }
        (self.all.room() > 0 && self.by_code.reserve(1)).then(|| {
            let value = self.all.push(new) as u32;
            self.by_code.insert(Entry { key, value, unit: 0 });
            value
        })
    }

    #[inline]
    pub fn add(&mut self, index: u32, count: u64) {
        let tally = &mut self.all[index as usize];
        if tally.count == 0 && count != 0 && self.nonzero.room() > 0 {
            self.nonzero.push(index);
        }
        tally.count += count;
    }

    /// What `receiver` calls a tally's code. It is 0 for code that is not counted.
    #[inline]
    pub fn label(&mut self, index: u32, receiver: &mut impl Receiver) -> u32 {
        let tally = &mut self.all[index as usize];
        if tally.label == 0 && index != UNCOUNTED {
            let block = (tally.length > 0).then_some((tally.offset, tally.length));
            tally.label = receiver.label_code(Code { function: tally.function, block });
        }
        tally.label
    }

    /// Hands over each count with its tally's index, and returns their sum.
    #[inline]
    pub fn take(&mut self, mut visit: impl FnMut(&mut Self, u32, u64)) -> u64 {
        let mut sum = 0;
        for at in 0..self.nonzero.len() {
            let index = self.nonzero[at];
            let count = std::mem::take(&mut self.all[index as usize].count);
            sum += count;
            visit(self, index, count);
        }
        self.nonzero.truncate(0);
        sum
    }

    pub fn function(&self, index: u32) -> Function {
        self.all[index as usize].function
    }
}
