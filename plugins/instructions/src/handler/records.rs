//! Appends definitions and samples to the process's file.

use super::functions::{Functions, Nest};
use crate::stored::*;
use actprof_arena::Arena;
use actprof_translate::{Call, Code, Sample};
use std::sync::atomic::Ordering::{Relaxed, Release};

/// No sample has more calls than this.
const DEEPEST: usize = 512;
const CHUNK_WORDS: usize = 512;

/// The chunks that one worker is filling.
pub struct Records {
    definitions: Chunk,
    samples: Chunk,
    /// The calls of the last sample. A new chunk starts with all of them.
    calls: [u32; DEEPEST],
}

impl Default for Records {
    fn default() -> Self {
        Self { definitions: Chunk::default(), samples: Chunk::default(), calls: [0; _] }
    }
}

#[derive(Default)]
struct Chunk {
    node: usize,
    room: usize,
}

impl Chunk {
    fn renew(&mut self, store: &Arena, list: usize) -> Option<()> {
        *self = Self { node: store.alloc(CHUNK_WORDS)?, room: CHUNK_WORDS - RECORDS };
        store.link(list, self.node);
        Some(())
    }

    /// Returns where the record is. There must be room for it.
    fn append(&mut self, store: &Arena, record: impl Iterator<Item = u64>) -> usize {
        let start = self.node + CHUNK_WORDS - self.room;
        for (word, value) in store[start..][..self.room].iter().zip(record) {
            word.store(value, Relaxed);
            self.room -= 1;
        }
        store[self.node + FILLED].store((CHUNK_WORDS - RECORDS - self.room) as u64, Release);
        start
    }
}

impl Functions {
    /// Returns the label, or 0 if the file is full.
    fn define(&mut self, definition: [u64; 2]) -> u32 {
        let chunk = &mut self.records.definitions;
        if chunk.room < definition.len() && chunk.renew(&self.store, DEFINITIONS).is_none() {
            return 0;
        }
        chunk.append(&self.store, definition.into_iter()) as u32
    }

    pub(super) fn define_code(&mut self, Code { function, block }: Code) -> u32 {
        self.has_blocks |= block.is_some();
        let binary = self.binaries[function.module as usize];
        let block = block.map_or(0, |(offset, length)| u64::from(offset) << 8 | u64::from(length));
        self.define([(binary << ADDRESS_BITS) | (function.address % (1 << ADDRESS_BITS)), block])
    }

    pub(super) fn define_call(&mut self, call: Call) -> u32 {
        let offset = call.offset.map_or(0, |offset| u64::from(offset) << 2 | HAS_OFFSET);
        let ends = IS_CALL | u64::from(call.caller) << 32 | u64::from(call.callee);
        self.define([ends, offset | if call.is_jump { IS_JUMP } else { 0 }])
    }

    pub(super) fn add_sample(&mut self, nest: Nest, sample: Sample) -> Option<()> {
        let Sample { weight, mut kept, calls, leaf } = sample;
        let depth = kept + calls.len();
        self.records.calls.get_mut(kept..depth)?.copy_from_slice(calls);
        if self.records.samples.room < SAMPLE_HEAD + calls.len().div_ceil(2) {
            (self.records.samples.room, kept) = (0, 0);
            self.has_room(SAMPLE_WORDS)
                .then(|| self.records.samples.renew(&self.store, SAMPLES))??;
            self.store[SAMPLE_WORDS].fetch_add(CHUNK_WORDS as u64, Relaxed);
        }
        let place = (nest.0 as u64) << 32 | self.store[nest.0 + UNIT].load(Relaxed);
        let shape = u64::from(leaf) << 32 | (kept << 16 | (depth - kept)) as u64;
        let pairs = self.records.calls[kept..depth].chunks(2);
        let pairs =
            pairs.map(|pair| pair.iter().rfold(0, |word, &call| word << 32 | u64::from(call)));
        self.records.samples.append(&self.store, [place, weight, shape].into_iter().chain(pairs));
        Some(())
    }
}
