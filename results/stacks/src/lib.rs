//! Native functions by action, unit and compiled input, and the files that hold them.
//!
//! It must never know how they were measured or named, or on what system.
//!
//! ```
//! use actprof_stacks::{Function, Place, Stacks};
//!
//! let mut stacks = Stacks::default();
//! let helper = stacks.intern(Function::new("helper", "/usr/bin/opt"));
//! let actions = vec![("pass".into(), "gvn".into())];
//! stacks.add(Place { input: None, actions, unit: "main".into() }, [([helper].into(), 7)]);
//!
//! let dir = tempfile::tempdir()?;
//! let path = dir.path().join(actprof_stacks::INSTRUCTIONS_FILE);
//! stacks.append_to(&path)?;
//! stacks.append_to(&path)?;
//! assert_eq!(Stacks::read(&path)?.total(), 14);
//! # Ok::<(), std::io::Error>(())
//! ```
#![forbid(unsafe_code)]

mod calls;
mod file;
pub mod folded;
mod function;
mod short;
mod sum;
#[cfg(feature = "svg")]
pub mod svg;

pub use calls::{Amounts, CallTree, Location, ROOT, Thinning};
pub use function::{Binary, Function, Naming};
pub use short::shorten;
pub use sum::{Frames, MOST_BY_UNIT, POOLED_UNIT, Place, Stacks, Text};

/// The metric of sampled stacks, and so of folded text.
pub const SAMPLES: &str = "samples";
/// The file of a result folder that holds the sampled stacks as [`folded`] text.
pub const FOLDED_FILE: &str = "stacks.folded";
/// The file of a result folder that holds the sampled stacks.
pub const SAMPLES_FILE: &str = "native-samples.jsonl.gz";
/// The file of a result folder that holds each function's own instructions.
pub const INSTRUCTIONS_FILE: &str = "native-instructions.jsonl.gz";

/// The file of a result folder that holds a metric's stacks. Every view reads a file of this name.
pub fn file_of(metric: &str) -> String {
    format!("native-{metric}.jsonl.gz")
}

/// The file beside [`file_of`] that holds the same amounts as a [`CallTree`]. Views do without it.
pub fn calls_file_of(metric: &str) -> String {
    format!("calls-{metric}.jsonl.gz")
}

/// The metric whose stacks a file holds, by the name that [`file_of`] gave it.
pub fn metric_of(file: &str) -> Option<&str> {
    file.strip_prefix("native-")?.strip_suffix(".jsonl.gz")
}
