//! Adds the numbers of calls to a nest's table.

use super::functions::{FIRST_TABLE_SIZE, Functions, MULTIPLIER, Nest};
use crate::stored::*;
use std::sync::atomic::Ordering::{Relaxed, Release};

const MOST_CALLS: u64 = (1 << CALL_COUNT_BITS) - 1;

impl Functions {
    #[inline]
    pub(super) fn add_calls(&mut self, nest: Nest, label: u32, times: u64) {
        let place = self.state(nest) + CALL_TABLE;
        let table = self.store[place].load(Relaxed) as usize;
        if label != 0
            && self.add_to_calls(table, label.into(), times).is_none()
            && let Some(larger) = self.larger_calls(table)
        {
            self.add_to_calls(larger, label.into(), times);
            self.store[place].store(larger as u64, Release);
        }
    }

    /// Fails for a new label in a table that is three quarters full.
    #[inline]
    fn add_to_calls(&self, table: usize, label: u64, times: u64) -> Option<()> {
        let entries = call_entries(&self.store, table);
        let mut place = (label.wrapping_mul(MULTIPLIER) >> 32) as usize;
        loop {
            let entry = entries.get(place & entries.len().wrapping_sub(1))?;
            let old = entry.load(Relaxed);
            if old == 0 {
                let used = self.store[table + USED].load(Relaxed) + 1;
                if used as usize > entries.len() / 4 * 3 {
                    return None;
                }
                self.store[table + USED].store(used, Relaxed);
            } else if old >> CALL_COUNT_BITS != label {
                place += 1;
                continue;
            }
            let sum = ((old & MOST_CALLS) + times).min(MOST_CALLS);
            entry.store(label << CALL_COUNT_BITS | sum, Relaxed);
            return Some(());
        }
    }

    #[cold]
    fn larger_calls(&self, table: usize) -> Option<usize> {
        let size = (2 * call_entries(&self.store, table).len()).max(FIRST_TABLE_SIZE);
        let larger = self.store.alloc(ENTRIES + size)?;
        self.store[larger + SIZE].store(size as u64, Relaxed);
        let entries = call_entries(&self.store, table).iter().map(|entry| entry.load(Relaxed));
        for entry in entries.filter(|&entry| entry != 0) {
            self.add_to_calls(larger, entry >> CALL_COUNT_BITS, entry & MOST_CALLS)?;
        }
        Some(larger)
    }
}
