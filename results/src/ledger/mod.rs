//! One process's rows, kept up to date in a mapped file.
//!
//! Everything is a linked list whose nodes are published with a single store, so the file makes
//! sense at every instant: while the compiler runs, and after it was killed. Each thread has rows
//! of its own, which the reader sums. Forked children go on in their parent's file. The format is
//! private: the same build of actprof writes and reads it.

mod inputs;
mod read;
mod sources;
mod write;

pub use inputs::among as inputs_among;
pub use read::{
    Gathered, Progress, read_ledgers, read_ledgers_by_input, read_progress, read_sources,
};
pub use sources::Sources;
pub use write::Ledger;

/// How many rows a process keeps before further units are summed as [`OTHER_UNITS`].
pub const MAX_ROWS: u64 = 2_000_000;
/// How many units a process keeps before further ones are summed as [`OTHER_UNITS`].
pub const MAX_UNITS: u64 = 200_000;
/// Longer names are cut to this length.
pub const MAX_NAME_BYTES: usize = 4096;
/// How many open actions of one thread can be listed after a crash. Deeper ones are still counted.
pub const MAX_NESTING: usize = 256;
/// The unit of the rows that take what [`MAX_ROWS`] and [`MAX_UNITS`] leave out.
pub const OTHER_UNITS: &str = "(other units)";

const EXTENSION: &str = "ledger";
const CAPACITY_BYTES: usize = 512 << 20;
const BUCKETS: usize = 16384;
/// Rows past this number go to a table with [`LATER_SPREAD`] times the buckets, which a small compile
/// would pay for without need.
const EARLY_ROWS: u64 = 2 * BUCKETS as u64;
const LATER_SPREAD: usize = 16;
/// The loader leaves `PID.dismissed` for a worker that its own program has ended with a signal.
const DISMISSED_EXTENSION: &str = "dismissed";

/// The topics of the notes from which the coverage is made.
mod topic {
    pub const PROGRAM: &str = "program";
    pub const DIR: &str = "working folder";
    pub const FILE: &str = "input file";
    /// For a host to name an input that is no file, such as a kernel.
    pub const INPUT: &str = "input";
    /// The input of its parent's that a child process works for.
    pub const PART_OF: &str = "part of";
}

/// Once a ledger has this size, later units are summed, which leaves room for a row of every name.
const fn detail_bytes(capacity_bytes: usize) -> usize {
    capacity_bytes / 4 * 3
}

pub(crate) fn shorten(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

// The word offsets within each kind of node. Word 0 of a node is its link.

mod root {
    use super::BUCKETS;
    const START: usize = actprof_arena::Arena::FIRST;
    pub const PROCESSES: usize = START;
    pub const THREADS: usize = START + 1;
    pub const NOTES: usize = START + 2;
    pub const ROW_COUNT: usize = START + 3;
    pub const UNIT_COUNT: usize = START + 4;
    /// Where the buckets of the later rows start, or 0.
    pub const LATER_BUCKETS: usize = START + 5;
    pub const ROW_BUCKETS: usize = START + 8;
    pub const TEXT_BUCKETS: usize = ROW_BUCKETS + BUCKETS;
    pub const SIZE: usize = TEXT_BUCKETS + BUCKETS - START;
}

mod process {
    pub const PID: usize = 1;
    pub const FINISHED: usize = 2;
    pub const SIZE: usize = 3;
}

mod thread {
    /// The free part of the block from which this thread takes its nodes.
    pub const FREE: usize = 1;
    pub const LIMIT: usize = 2;
    /// Links rows through `row::SIBLING`.
    pub const ROWS: usize = 3;
    pub const ENDED: usize = 4;
    pub const DEPTH: usize = 5;
    /// Set for the thread of a child that was forked to repeat an action. That child's death is no
    /// crash of the compiler.
    pub const IS_ATTEMPT: usize = 6;
    pub const OPEN: usize = 7;
    pub const SIZE: usize = OPEN + super::MAX_NESTING;
}

mod text {
    pub const LENGTH: usize = 1;
    pub const BYTES: usize = 2;
}

mod note {
    pub const TOPIC: usize = 1;
    pub const TEXT: usize = 2;
    pub const SIZE: usize = 3;
}

mod row {
    pub const SIBLING: usize = 1;
    pub const THREAD: usize = 2;
    /// The text nodes of the kind and of the name, in the word's high and low half.
    pub const KIND_AND_NAME: usize = 3;
    /// The text node of the unit in the low half. The high half has that of the row's input, or 0 if
    /// that is the input of the process.
    pub const UNIT: usize = 4;
    pub const RUNS: usize = 5;
    pub const SKIPPED: usize = 6;
    pub const REPEATS: usize = 7;
    pub const INFLATED: usize = 8;
    pub const CELLS: usize = 9;
    pub const SIZE: usize = 10;
}

mod cell {
    /// A key made from the address and length of the metric's name, which is quicker to compare than
    /// the name.
    pub const KEY: usize = 1;
    pub const METRIC: usize = 2;
    pub const VALUE: usize = 3;
    pub const FLAGS: usize = 4;
    pub const SIZE: usize = 5;

    pub const MEASURED: u64 = 1;
    pub const PARTIAL: u64 = 2;
}
