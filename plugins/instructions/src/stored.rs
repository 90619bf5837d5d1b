//! The layout of the file in which a process keeps its counts by function.
//!
//! It holds lists of binaries, *nests*, *shares*, *definitions* and samples. A nest stands for one action name inside
//! others, such as `cse` inside `inline`, and has a hash table from functions to their counts. Each
//! has one writer, so counting takes no lock. When a nest moves on to another unit, what its counts
//! have grown by becomes a share, which says how much of them is the earlier unit's. A nest has a
//! second table for its calls. A definition describes a function, a block or a call, and its place in
//! the file is the *label* by which tables and samples refer to that.

use actprof_arena::Arena;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

pub const EXTENSION: &str = "instructions";

/// The heads of the lists, the number of binaries, and the words that units and shares have taken.
pub const BINARIES: usize = Arena::FIRST;
pub const NESTS: usize = Arena::FIRST + 1;
pub const SHARES: usize = Arena::FIRST + 2;
pub const LAST_BINARY: usize = Arena::FIRST + 3;
pub const UNIT_WORDS: usize = Arena::FIRST + 4;
pub const SHARE_WORDS: usize = Arena::FIRST + 5;
pub const DEFINITIONS: usize = Arena::FIRST + 6;
pub const SAMPLES: usize = Arena::FIRST + 7;
pub const SAMPLE_WORDS: usize = Arena::FIRST + 8;
pub const ROOT_WORDS: usize = 9;

// The words of a binary, after its link. Its text is its path.
pub const NUMBER: usize = 1;
pub const STAMP: usize = 2;
// The words of a nest, after its link. Its text is the action's name.
pub const OUTER: usize = 1;
pub const TABLE: usize = 2;
/// The nest's second node, whose text is the action's kind.
pub const KIND: usize = 3;
/// Whose counts are not yet in a share, or 0 if that is not known. A share has this word too.
pub const UNIT: usize = 4;
// The words of a nest's second node: its table of calls, and how far its samples have got.
pub const CALL_TABLE: usize = 1;
pub const COUNTED: usize = 2;
pub const DUE: usize = 3;
// The words of every node that has a text.
pub const TEXT_LENGTH: usize = 5;
pub const TEXT: usize = 6;

// The words of a share, after its link. A pair is a label and a count.
pub const NEST: usize = 1;
pub const PAIR_COUNT: usize = 2;
pub const PAIRS: usize = 5;

// The words of a chunk, after its link. Definitions and samples are written to chunks.
pub const FILLED: usize = 1;
pub const RECORDS: usize = 2;

/// A definition has two words. For code, they are a binary's number above a function's address in it,
/// and a block's offset above a byte with its length, or 0. For a call, they are this bit and the
/// caller's label above the callee's, and the call's offset above the two bits below.
pub const IS_CALL: u64 = 1 << 63;
pub const HAS_OFFSET: u64 = 2;
pub const IS_JUMP: u64 = 1;

/// A sample starts with its nest above its unit, its weight, and its leaf above two 16-bit numbers:
/// the calls that it keeps of the sample before in its chunk, and those that follow, two to a word.
pub const SAMPLE_HEAD: usize = 3;

/// An entry of a table of calls is one word: a label above a count.
pub const CALL_COUNT_BITS: u32 = 40;

// The words of a table.
pub const SIZE: usize = 0;
pub const USED: usize = 1;
pub const ENTRIES: usize = 2;

/// A label, a count, and how much of that is from earlier units. It is empty while the count is 0.
pub type Entry = [AtomicU64; ENTRY_WORDS];
pub const ENTRY_WORDS: usize = 3;

/// The bits of a function's address in a definition. Binary 0 is code that is in no file.
pub const ADDRESS_BITS: u32 = 40;

/// Changes when the file does.
pub fn stamp(path: &Path) -> Option<u64> {
    let file = path.metadata().ok()?;
    Some(file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64 ^ file.len())
}

/// The entries of a table of calls, empty ones included.
pub fn call_entries(store: &Arena, table: usize) -> &[AtomicU64] {
    let words = store.get(table..).filter(|_| table != 0);
    words
        .and_then(|words| words.get(ENTRIES..)?.get(..words[SIZE].load(Relaxed) as usize))
        .unwrap_or_default()
}

/// The entries of a table, empty ones included. One that lies outside a damaged file has none.
pub fn entries(store: &Arena, table: usize) -> &[Entry] {
    let entries = store.get(table..).and_then(|words| {
        words.get(ENTRIES..)?.as_chunks().0.get(..words[SIZE].load(Relaxed) as usize)
    });
    entries.unwrap_or_default()
}
