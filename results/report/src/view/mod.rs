//! Reports as people read them.

mod actions;
mod changes;
mod export;
mod grid;
pub mod growth;
pub(crate) mod html;
pub mod markdown;
mod share;
pub(crate) mod stacks;
mod sums;
mod symbols;

pub use actions::actions;
pub(crate) use actions::sums;
pub(crate) use changes::{MOST_UNITS, diff_markdown, diff_text};
pub(crate) use export::Export;
pub use grid::Grid;
pub(crate) use share::{PROCESS, Whole, is_own};
pub(crate) use sums::Sums;
pub(crate) use symbols::Symbols;

use actprof_core::Metric;
use actprof_core::select::is_unprintable;
pub use actprof_core::select::print_selector as selector;
use actprof_results::{Compiles, Report};
use indicatif::{BinaryBytes, HumanCount};
use serde_json::Value;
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
    /// One page that needs no other file
    Html,
}

/// What `diff --by` chooses.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    Action,
    Unit,
}

/// What a metric's numbers stand for.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    Time,
    Bytes,
    Count,
}

impl Measure {
    pub fn of(metric: Metric) -> Self {
        match metric.measure {
            actprof_core::Measure::Nanoseconds => Self::Time,
            actprof_core::Measure::Bytes => Self::Bytes,
            _ => Self::Count,
        }
    }
}

/// Text from a report, without what a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(is_unprintable, "?")
}

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// A metric's value in its unit.
pub fn value(measure: Measure, value: i64) -> String {
    let (sign, size) = (if value < 0 { "-" } else { "" }, value.unsigned_abs());
    match measure {
        Measure::Time => format!("{sign}{:.2?}", Duration::from_nanos(size)),
        Measure::Bytes => format!("{sign}{}", BinaryBytes(size)),
        Measure::Count => format!("{sign}{}", count(size)),
    }
}

/// A value of a report's `environment`.
pub fn fact(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(fact).collect::<Vec<_>>().join(" and "),
        other => other.to_string(),
    }
}

/// All that a reader must know before trusting a report's numbers.
pub fn doubts(report: &Report) -> Vec<String> {
    let incomplete = (!report.complete).then(|| "the results are incomplete".into());
    let failed = report.exit_code.filter(|&code| code != 0);
    let failed = failed.map(|code| format!("the compile failed with exit code {code}"));
    // One process may well have several compilers, or contexts with and without threads.
    let mixed = report.facts().filter(|(_, value)| value.is_array() && report.processes != 1);
    let mixed =
        mixed.map(|(key, value)| format!("the results mix more than one {key}: {}", fact(value)));
    let warnings = report.warnings.iter().cloned().chain(unfinished(report));
    incomplete.into_iter().chain(failed).chain(warnings).chain(mixed).collect()
}

/// What to call an input of the coverage.
pub fn input(name: &str, compiles: &Compiles) -> String {
    let program = compiles.programs.first().map_or("a compiler", String::as_str);
    if name.is_empty() { format!("{program} with no input file") } else { name.into() }
}

/// A line for each action that was running when its process died.
pub fn unfinished(report: &Report) -> impl Iterator<Item = String> {
    report
        .unfinished
        .iter()
        .map(|open| format!("unfinished: {}", selector(&open.kind, &open.name, &open.unit)))
}
