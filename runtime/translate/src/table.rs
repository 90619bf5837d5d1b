//! A hash table that the routines in assembly search too.

use crate::memory::List;

pub const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
/// How far the product is shifted to give a byte offset.
pub const SHIFT: u32 = 32;
/// A search does not wrap round. It ends in these entries, of which the last stays empty.
pub const TAIL: usize = 256;
const FIRST_SIZE: usize = 1024;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Entry {
    /// The entry's key, or 0 if the entry is empty.
    pub key: u64,
    pub value: u32,
    pub unit: u32,
}

/// Each size lies after the one before, so that growing needs no second table.
pub struct Table {
    entries: List<Entry>,
    first: usize,
    size: usize,
    used: usize,
}

impl Table {
    pub fn new(entries: List<Entry>) -> Self {
        let mut table = Self { entries, first: 0, size: 0, used: 0 };
        table.clear();
        table
    }

    pub fn clear(&mut self) {
        self.entries.truncate(0);
        self.entries.grow(FIRST_SIZE + TAIL).fill(Entry::default());
        (self.first, self.size, self.used) = (0, FIRST_SIZE, 0);
    }

    /// The first entry's address, and the mask that makes a byte offset from there.
    pub fn layout(&self) -> (u64, u64) {
        (self.entries.address(self.first), ((self.size - 1) * size_of::<Entry>()) as u64)
    }

    /// The entry with that key, or the empty one where it belongs.
    #[inline]
    fn place(&self, key: u64) -> usize {
        let home = (key.wrapping_mul(MULTIPLIER) >> SHIFT) as usize / size_of::<Entry>();
        let mut at = self.first + (home & (self.size - 1));
        while self.entries[at].key != key && self.entries[at].key != 0 {
            at += 1;
        }
        at
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<Entry> {
        Some(self.entries[self.place(key)]).filter(|entry| entry.key != 0)
    }

    /// Makes sure that `count` more entries fit, if it can.
    #[inline]
    pub fn reserve(&mut self, count: usize) -> bool {
        (self.used + count) * 2 <= self.size || self.double()
    }

    #[cold]
    fn double(&mut self) -> bool {
        if self.entries.room() < self.size * 2 + TAIL {
            return false;
        }
        let old = self.first..self.entries.len();
        (self.first, self.size, self.used) = (old.end, self.size * 2, 0);
        self.entries.grow(self.size + TAIL).fill(Entry::default());
        for at in old {
            if self.entries[at].key != 0 {
                self.insert(self.entries[at]);
            }
        }
        true
    }

    /// An entry that would fill the tail is left out. Every user can make its entries again.
    #[inline]
    pub fn insert(&mut self, entry: Entry) {
        let at = self.place(entry.key);
        if at + 1 < self.entries.len() {
            self.used += usize::from(self.entries[at].key == 0);
            self.entries[at] = entry;
        }
    }
}
