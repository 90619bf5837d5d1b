//! Units of code and their counters.
//!
//! A unit's counter is 0 until the thread enters the unit. That first *touch* lists the unit, so that
//! reading the counts costs only as much as the code that ran. In a new *epoch* it also compares the
//! unit's bytes with their copy. *Settling* moves the counts to their functions and makes the counters
//! 0 again.

use crate::Function;
use crate::memory::{List, PAGE};
use crate::regions::Regions;
use crate::slots::Slots;
use crate::table::{Entry, Table};
use crate::tallies::{Tallies, UNCOUNTED};
use iced_x86::{Decoder, DecoderError, DecoderOptions};
use std::ops::Range;

/// A longer function is split, because a touch compares all of a unit.
pub const LONGEST_UNIT: usize = 1024;
/// A unit's size where it is not known where functions start.
const LOOSE_UNIT: u64 = 128;
/// Copies are aligned and padded to this, the step of the comparison in assembly.
pub const COPY_STEP: u64 = 32;
pub const LONGEST_INSTRUCTION: usize = 15;
/// Each of a unit's lists of blocks is for so many bytes of it.
const BYTES_PER_LIST: usize = 16;

/// What translated code uses of a unit.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Hot {
    /// One more than the count, once the unit is touched.
    pub counter: u64,
    pub source: u64,
    /// The offset of its copy, and the last epoch in which the two were found equal.
    pub copy: u32,
    pub checked_in: u32,
    /// 0 for volatile code, which checks itself.
    pub length: u32,
    pub tally: u32,
}

#[derive(Clone, Copy)]
pub struct Unit {
    /// Its instructions start from here to before `end`.
    pub start: u64,
    pub end: u64,
    /// The start and end of its function, or its own where functions are not known.
    pub function: (u64, u64),
    /// As in its region.
    pub pointers: (u64, u64),
    lists: u32,
    /// The first of its blocks' counters, as an index plus one.
    counters: u32,
    pub knows_function: bool,
    pub is_volatile: bool,
    pub is_counted: bool,
    pub counts_blocks: bool,
}

/// A translated block, which may be entered from its own unit.
#[derive(Clone, Copy)]
pub struct Block {
    next: u32,
    pub code: u32,
    offset: u16,
    /// As for an exit.
    pub debt: u8,
}

/// The instructions that one block has run. Translated code adds to the first field.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct BlockCounter {
    count: u64,
    next: u32,
    tally: u32,
}

pub struct Units {
    pub hot: List<Hot>,
    pub units: List<Unit>,
    pub by_start: Table,
    pub copies: List<u8>,
    /// The first of each list of blocks, as an index plus one.
    pub lists: List<u32>,
    pub blocks: List<Block>,
    /// The addresses of the touched units' `Hot`s. It is always as long as `hot`.
    pub touched: List<u64>,
    pub counters: List<BlockCounter>,
    pub tallies: Tallies,
}

impl Units {
    /// Whether one more unit fits, and so many blocks and counters of blocks.
    pub fn has_room(&mut self, blocks: usize, counters: usize) -> bool {
        self.units.room() > 0
            && self.blocks.room() >= blocks
            && self.counters.room() >= counters
            && self.copies.room() >= 2 * LONGEST_UNIT
            && self.lists.room() >= LONGEST_UNIT / BYTES_PER_LIST
            && self.by_start.reserve(1)
    }

    /// The unit that holds `address`. `None` if there is no code there.
    pub fn find(&mut self, address: u64, regions: &mut Regions, own: &[Range<u64>]) -> Option<u32> {
        let region = regions.find(address)?;
        let function = regions.function(&region, address);
        let Range { start, end } = match &function {
            Some(function) => {
                let start = address - (address - function.start) % LONGEST_UNIT as u64;
                start..function.end.min(start + LONGEST_UNIT as u64)
            }
            None => address..address + LOOSE_UNIT,
        };
        let (start, end) = (start.max(region.start), end.min(region.end));
        let known = self.by_start.get(start).map(|known| known.unit);
        if known.is_some_and(|unit| address < self.units[unit as usize].end) {
            return known;
        }
        let knows_function = function.is_some();
        let function = function.map_or((start, end), |function| (function.start, function.end));
        let is_counted = !region.is_kernel && !own.iter().any(|own| own.contains(&start));
        let moved = region.is_volatile.then(|| (regions.detours.moved_from)(address)).flatten();
        let moved = moved.and_then(|entry| Some((regions.find(entry)?, entry)));
        let (home, entry) = moved.unwrap_or((region, function.0));
        let in_file = Function { module: home.module, address: entry.wrapping_sub(home.bias) };
        let tally =
            if is_counted { self.tallies.of_function(in_file, home.has_lines) } else { UNCOUNTED };
        let (source, is_volatile) = (start & !(COPY_STEP - 1), region.is_volatile);
        let padded_end = (end + LONGEST_INSTRUCTION as u64).next_multiple_of(COPY_STEP);
        let length = if is_volatile { 0 } else { padded_end.min(region.readable_end) - source };
        // SAFETY: the kernel listed these bytes as readable, and the thread is about to run them.
        let copy = self.copies.extend(unsafe { bytes_at(source, length as usize) });
        let (copy, length) = (copy as u32, length as u32);
        self.hot.push(Hot { counter: 0, source, copy, checked_in: 0, length, tally });
        self.touched.push(0);

        let lists = self.lists.len() as u32;
        self.lists.grow(((end - start) as usize).div_ceil(BYTES_PER_LIST)).fill(0);
        let counts_blocks = self.tallies.all[tally as usize].has_blocks;
        let unit = Unit {
            start,
            end,
            function,
            pointers: region.pointers,
            lists,
            counters: 0,
            knows_function,
            is_volatile,
            is_counted,
            counts_blocks,
        };
        let unit = self.units.push(unit) as u32;
        self.by_start.insert(Entry { key: start, value: 0, unit });
        Some(unit)
    }

    /// Adds a counter for a block of `unit`, and returns its index.
    pub fn add_counter(&mut self, unit: u32) -> usize {
        let (next, tally) = (self.units[unit as usize].counters, self.hot[unit as usize].tally);
        let index = self.counters.push(BlockCounter { count: 0, next, tally });
        self.units[unit as usize].counters = index as u32 + 1;
        index
    }

    /// Says that a counter is for the `length` instructions from `offset` in their function.
    pub fn describe_counter(&mut self, index: usize, offset: u64, length: u8) {
        let counter = &mut self.counters[index];
        counter.tally = self.tallies.of_block(counter.tally, offset as u32, length);
    }

    /// The copy of the unit's bytes from `address` on. Volatile code has none.
    pub fn code<'a>(&self, unit: u32, address: u64) -> &'a [u8] {
        let hot = self.hot[unit as usize];
        // SAFETY: a copy stays as it is until `clear`, which no translation calls.
        let copy = unsafe { bytes_at(self.copies.address(hot.copy as usize), hot.length as usize) };
        copy.get((address - hot.source) as usize..).unwrap_or_default()
    }

    /// The block at `address`, which is in the unit.
    #[inline]
    pub fn block(&self, unit: u32, address: u64) -> Option<Block> {
        let (list, offset) = self.list(unit, address);
        let follow = |link: u32| self.blocks.get((link as usize).wrapping_sub(1));
        let mut blocks =
            std::iter::successors(follow(self.lists[list]), |block| follow(block.next));
        blocks.find(|block| block.offset == offset).copied()
    }

    #[inline]
    pub fn add_block(&mut self, unit: u32, address: u64, code: u32, debt: u8) {
        let (list, offset) = self.list(unit, address);
        let next = self.lists[list];
        self.lists[list] = self.blocks.push(Block { next, code, offset, debt }) as u32 + 1;
    }

    #[inline]
    fn list(&self, unit: u32, address: u64) -> (usize, u16) {
        let unit = &self.units[unit as usize];
        let offset = (address - unit.start) as usize;
        (unit.lists as usize + offset / BYTES_PER_LIST, offset as u16)
    }

    /// Does what the routine in assembly does.
    pub fn touch(&mut self, unit: u32, slots: &mut Slots) -> bool {
        let (listed, address) = (self.listed(slots.touched), self.hot.address(unit as usize));
        let hot = &mut self.hot[unit as usize];
        if hot.counter != 0 {
            return true;
        }
        let copy = &self.copies[hot.copy as usize..][..hot.length as usize];
        // SAFETY: the kernel listed the source as readable.
        if hot.checked_in != slots.epoch && unsafe { bytes_at(hot.source, copy.len()) } != copy {
            return false;
        }
        (hot.counter, hot.checked_in, self.touched[listed]) = (1, slots.epoch, address);
        slots.touched += size_of::<u64>() as u64;
        true
    }

    /// Adds to the count of a unit's function, unless its blocks have counted that already.
    #[inline]
    pub fn charge(&mut self, unit: u32, count: u64) {
        let tally = self.hot.get(unit as usize).map(|hot| hot.tally);
        if let Some(tally) = tally.filter(|&at| !self.tallies.all[at as usize].has_blocks) {
            self.tallies.add(tally, count);
        }
    }

    fn listed(&self, cursor: u64) -> usize {
        (cursor - self.touched.address(0)) as usize / size_of::<u64>()
    }

    pub fn settle(&mut self, cursor: &mut u64) {
        let first = self.hot.address(0);
        // It expects nothing of the lists, because a signal handler may have cut their update short.
        for &address in self.touched.iter().take(self.listed(*cursor)) {
            let index = address.wrapping_sub(first) as usize / size_of::<Hot>();
            let Some(hot) = self.hot.get_mut(index) else { continue };
            let count = std::mem::take(&mut hot.counter).saturating_sub(1);
            if !self.tallies.all[hot.tally as usize].has_blocks {
                self.tallies.add(hot.tally, count);
                continue;
            }
            let mut link = self.units.get(index).map_or(0, |unit| unit.counters);
            while let Some(block) = self.counters.get_mut((link as usize).wrapping_sub(1)) {
                if block.count != 0 {
                    self.tallies.add(block.tally, std::mem::take(&mut block.count));
                }
                link = block.next;
            }
        }
        *cursor = self.touched.address(0);
    }

    /// The counters must be settled.
    pub fn clear(&mut self) {
        self.hot.truncate(0);
        self.units.truncate(0);
        self.touched.truncate(0);
        self.copies.truncate(0);
        self.lists.truncate(0);
        self.blocks.truncate(0);
        self.counters.truncate(0);
        self.by_start.clear();
    }
}

/// Copies the volatile instruction at `address`, where the thread is about to go. As the processor
/// does, it reads the next page only if the instruction reaches into it.
pub fn fetch(address: u64, buffer: &mut [u8; LONGEST_INSTRUCTION]) -> &[u8] {
    let mut length = buffer.len().min(PAGE - address as usize % PAGE);
    loop {
        // SAFETY: running the instruction natively would read the same pages.
        buffer[..length].copy_from_slice(unsafe { bytes_at(address, length) });
        let mut decoder = Decoder::new(64, &buffer[..length], DecoderOptions::NONE);
        let _ = decoder.decode();
        if decoder.last_error() != DecoderError::NoMoreBytes || length == buffer.len() {
            return &buffer[..length];
        }
        length = buffer.len();
    }
}

/// Copies the start of the code that the thread is about to call, as far as it lies in one page.
pub fn peek(address: u64, buffer: &mut [u8; LONGEST_INSTRUCTION]) -> &[u8] {
    let length = buffer.len().min(PAGE - address as usize % PAGE);
    // SAFETY: the caller has checked that the address lies in a readable region.
    buffer[..length].copy_from_slice(unsafe { bytes_at(address, length) });
    &buffer[..length]
}

/// # Safety
/// The bytes must be readable for `'a`.
unsafe fn bytes_at<'a>(address: u64, length: usize) -> &'a [u8] {
    // SAFETY: as required above.
    unsafe { std::slice::from_raw_parts(address as *const u8, length) }
}
