//! What the two counters of instructions, `--instructions` and `--callgrind`, have in common: their
//! metrics, and one profile for each action name in the format of Callgrind.
//!
//! It must never know how instructions are counted.
#![forbid(unsafe_code)]

mod label;
mod profile;
mod write;

pub use label::{Label, Zone};
pub use profile::{Cost, Dump, FileId, FunctionId, OwnCost, Profile, Profiles, Source};

use actprof_core::{Meaning, Measure, Metric};

/// An action's instructions, with those of the actions nested in it.
pub const INSTRUCTIONS: &str = "instructions";
/// That, less the selected actions that are nested in it on the same thread.
pub const SELF_INSTRUCTIONS: &str = "self_instructions";
/// The declarations of both.
pub const METRICS: &[Metric] = &[
    counted(SELF_INSTRUCTIONS).rank(70),
    counted(INSTRUCTIONS).per_thread().rank(69).meaning(Meaning::Cost),
];
/// The fact of a report's environment that says who counted.
pub const COUNTER_FACT: &str = "instruction_counter";

const fn counted(name: &str) -> Metric<'_> {
    let facts = "valgrind cpu_features cpu_extensions address_randomisation instruction_counter";
    Metric::new(name, Measure::Count).exact().floor(10_000).moved_by(facts)
}

/// Where in the result folder an action's profile goes. A name that is no plain file name gets a
/// hash, so that two never share a file.
pub fn file_name(action: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    let plain: String =
        action.replace(|character| !is_plain(character), "_").chars().take(100).collect();
    if plain == action {
        return format!("callgrind/{plain}.out");
    }
    format!("callgrind/{plain}-{:08x}.out", crc32fast::hash(action.as_bytes()))
}
