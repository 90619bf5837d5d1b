//! Says which unit the counts of a nest are from, in bounded room.

use super::functions::{Functions, Nest};
use crate::stored::*;
use actprof_arena::starts_with_bytes;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// As in a row.
const MOST_NAME_BYTES: usize = 4096;
const MEBIBYTE: u64 = (1 << 20) / size_of::<u64>() as u64;
/// Past this many words of shares, small counts stay with their nest alone.
const WORDS_FOR_ALL_COUNTS: u64 = 2 * MEBIBYTE;
const WORDS_FOR_ALL_BLOCKS: u64 = 12 * MEBIBYTE;
/// What a count must then reach. It doubles with each further mebibyte.
const FIRST_FLOOR: u64 = 256;
/// Pairs are gathered on the stack, since the heap is the compiler's.
const PAIRS_AT_ONCE: usize = 61;

impl Functions {
    /// Makes `name` the unit of what is counted in `nest` from now on.
    /// Returns its node, for [`Self::return_to_unit`].
    pub fn enter_unit(&mut self, nest: Nest, name: &str) -> usize {
        let name = &name.as_bytes()[..name.floor_char_boundary(MOST_NAME_BYTES)];
        let earlier = self.store[nest.0 + UNIT].load(Relaxed) as usize;
        if self.is_named(earlier, name) {
            return earlier;
        }
        if !self.is_named(self.last_unit, name) {
            self.last_unit = self.add_unit(name).unwrap_or(0);
        }
        self.return_to_unit(nest, self.last_unit);
        self.last_unit
    }

    /// An action that ran inside itself may have left its nest with another unit.
    pub fn return_to_unit(&self, nest: Nest, unit: usize) {
        let earlier = self.store[nest.0 + UNIT].load(Relaxed) as usize;
        if earlier != unit {
            self.share_out(nest, earlier);
            self.store[nest.0 + UNIT].store(unit as u64, Release);
        }
    }

    fn is_named(&self, unit: usize, name: &[u8]) -> bool {
        let words = self.store.get(unit + TEXT_LENGTH..).filter(|_| unit != 0);
        words.and_then(<[_]>::split_first).is_some_and(|(length, text)| {
            length.load(Relaxed) == name.len() as u64 && starts_with_bytes(text, name)
        })
    }

    /// Units, shares and samples each keep to a fifth of the file, so that the nests have room.
    pub(super) fn has_room(&self, used: usize) -> bool {
        self.store[used].load(Relaxed) < (self.store.capacity_bytes() / size_of::<u64>() / 5) as u64
    }

    fn add_unit(&self, name: &[u8]) -> Option<usize> {
        let unit = self.has_room(UNIT_WORDS).then(|| self.new_node(&[], name))??;
        let words = (TEXT + name.len().div_ceil(size_of::<u64>())).next_multiple_of(8);
        self.store[UNIT_WORDS].fetch_add(words as u64, Relaxed);
        Some(unit)
    }

    /// The least count that is worth a place in a share.
    fn floor(&self) -> u64 {
        let allowed = if self.has_blocks { WORDS_FOR_ALL_BLOCKS } else { WORDS_FOR_ALL_COUNTS };
        match self.store[SHARE_WORDS].load(Relaxed).checked_sub(allowed) {
            _ if !self.has_room(SHARE_WORDS) => u64::MAX,
            Some(over) => FIRST_FLOOR << (over / MEBIBYTE).min(32),
            None => 1,
        }
    }

    /// A count is marked before its share is linked, so a crash in between counts nothing twice.
    fn share_out(&self, nest: Nest, unit: usize) {
        let floor = if unit == 0 { u64::MAX } else { self.floor() };
        let (mut pairs, mut gathered) = ([[0; 2]; PAIRS_AT_ONCE], 0);
        let table = self.store[nest.0 + TABLE].load(Relaxed) as usize;
        for [key, count, earlier] in entries(&self.store, table) {
            let grown = count.load(Relaxed).wrapping_sub(earlier.load(Relaxed));
            if grown == 0 {
                continue;
            }
            earlier.store(count.load(Relaxed), Relaxed);
            pairs[gathered] = [key.load(Relaxed), grown];
            gathered += usize::from(grown >= floor);
            if gathered == PAIRS_AT_ONCE {
                self.add_share(nest, unit, &pairs[..std::mem::take(&mut gathered)]);
            }
        }
        if gathered > 0 {
            self.add_share(nest, unit, &pairs[..gathered]);
        }
    }

    fn add_share(&self, nest: Nest, unit: usize, pairs: &[[u64; 2]]) {
        let size = PAIRS + 2 * pairs.len();
        let Some(share) = self.store.alloc(size) else { return };
        self.store[SHARE_WORDS].fetch_add(size.next_multiple_of(8) as u64, Relaxed);
        let words = &self.store[share..];
        for (field, value) in [(NEST, nest.0), (UNIT, unit), (PAIR_COUNT, pairs.len())] {
            words[field].store(value as u64, Relaxed);
        }
        let values = words[PAIRS..].iter().zip(pairs.as_flattened());
        values.for_each(|(word, &value)| word.store(value, Relaxed));
        self.store.link(SHARES, share);
    }
}
