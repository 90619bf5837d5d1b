//! What a share is a share of.

use super::{Measure, value};
use actprof_core::{Meaning, Merge, Metric};
use actprof_results::Row;

/// The kind of the action around all else that a compiler does.
pub const PROCESS: &str = "process";

/// What is 100% where the processes were not measured.
pub const SELECTED: &str = "the selected actions";

/// The amount of a metric that is 100%.
#[derive(Clone, Copy)]
pub struct Whole<'a> {
    metric: Metric<'a>,
    pub amount: f64,
    is_compile: bool,
}

/// Whether each part of the metric belongs to one action only, so that nested actions add up.
pub fn is_own(metric: Metric) -> bool {
    metric.name.starts_with("self_") || metric.fault || metric.meaning == Meaning::TimeSamples
}

impl<'a> Whole<'a> {
    /// The whole compile if its processes have the metric, and else the sum of the `shown` rows.
    /// `measured` has every action of the result, also those that are not shown.
    pub fn of(metric: Metric<'a>, measured: &[Row], shown: &[Row]) -> Self {
        let sum = |rows: &[Row], name: &str, kind: Option<&str>| {
            let rows = rows.iter().filter(|row| kind.is_none_or(|kind| *row.kind == *kind));
            let amounts = rows.filter_map(|row| row.metrics.get(name));
            amounts.map(|amount| amount.max(0) as f64).reduce(|a, b| a + b)
        };
        let processes =
            sum(measured, metric.name, Some(PROCESS)).filter(|_| metric.merge() != Merge::Max);
        let is_compile = processes.is_some();
        let amount = match processes {
            Some(_) if is_own(metric) => sum(measured, metric.name, None),
            Some(_) => sum(measured, &format!("self_{}", metric.name), None).or(processes),
            None => sum(shown, metric.name, None),
        };
        let amount = amount.unwrap_or(0.0);
        Self { metric, amount, is_compile }
    }

    pub fn name(self) -> &'static str {
        if self.is_compile { "the whole compile" } else { SELECTED }
    }

    /// The line below a table.
    pub fn note(self) -> String {
        let title = super::printable(self.metric.name.trim_end_matches("_ns"));
        let amount = value(Measure::of(self.metric), self.amount as i64);
        format!("share: {title} out of {amount} for {}", self.name())
    }
}
