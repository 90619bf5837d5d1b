//! Reports as people read them.

mod actions;
mod grid;
pub mod markdown;

pub use actions::actions;
pub use grid::Grid;

use actprof_filter::{is_unprintable, print_name, print_unit};
use actprof_results::Report;
use indicatif::{BinaryBytes, HumanCount};
use std::time::Duration;

/// What `--format` chooses.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    Table,
    /// For programs
    Json,
    /// For a pull request or a job summary
    Markdown,
}

/// Text from a report, without what a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(is_unprintable, "?")
}

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// A metric's value in the unit that its name implies.
pub fn value(metric: &str, value: i64) -> String {
    let (sign, size) = (if value < 0 { "-" } else { "" }, value.unsigned_abs());
    if metric.ends_with("_ns") || metric.ends_with("-clock") {
        format!("{sign}{:.2?}", Duration::from_nanos(size))
    } else if metric.ends_with("_bytes") && size >= 1 << 20 {
        format!("{sign}{}", BinaryBytes(size))
    } else {
        format!("{sign}{}", count(size))
    }
}

/// The selector for a row.
pub fn selector(kind: &str, name: &str, unit: &str) -> String {
    format!("{}@{}", print_name(kind, name), print_unit(unit))
}

/// A line for each action that was running when its process died.
pub fn unfinished(report: &Report) -> impl Iterator<Item = String> {
    report
        .unfinished
        .iter()
        .map(|open| format!("unfinished: {}", selector(&open.kind, &open.name, &open.unit)))
}
