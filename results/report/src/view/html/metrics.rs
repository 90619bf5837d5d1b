//! The metrics that a page offers, and which columns hold them.

use crate::Catalog;
use crate::view::Measure;
use crate::view::actions::Counter;
use crate::view::share::{SELECTED, Whole, is_own};
use actprof_core::{Meaning, Merge, Metric};
use actprof_results::{Report, Rerun, Row};
use serde::Serialize;

/// A metric together with its `self_` part, which a reader chooses as one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offered {
    pub name: String,
    measure: Measure,
    is_peak: bool,
    is_fault: bool,
    is_counter: bool,
    is_time_samples: bool,
    is_input_size: bool,
    rerun: Option<Rerun>,
    overlaps: bool,
    /// Indices of columns. `own` is `total` unless nested actions make them differ.
    pub own: usize,
    pub total: usize,
    pub doubts: usize,
    whole: Option<(f64, &'static str)>,
    #[serde(skip)]
    pub own_name: String,
    #[serde(skip)]
    pub counter: Option<fn(&Row) -> u64>,
}

/// Each metric has this many columns. One that it does not need stays empty.
pub const COLUMNS_EACH: usize = 3;

/// On a page, "selected" is what the reader has selected there.
const EVERY_ACTION: &str = "all measured actions";

fn name_of(whole: Whole) -> &'static str {
    if whole.name() == SELECTED { EVERY_ACTION } else { whole.name() }
}

/// `ranked` are the metrics of `reports`, which have a row for each action. `measured` also has the
/// actions that were not selected.
pub fn offered(
    ranked: &[Metric],
    counters: &[Counter],
    reports: &[&Report],
    measured: &[Row],
) -> Vec<Offered> {
    let rows = || reports.iter().flat_map(|report| &report.actions);
    let shown = reports.last().map_or(&[][..], |report| &report.actions);
    let named = |name: &str| ranked.iter().copied().find(|metric| metric.name == name);
    let is_part = |metric: &&Metric| metric.name.strip_prefix("self_").and_then(named).is_some();
    let newest_first = Vec::from_iter(reports.iter().rev().copied());
    let mut all = vec![];
    for &metric in ranked.iter().filter(|metric| !is_part(metric)) {
        let (own_name, total) = (format!("self_{}", metric.name), COLUMNS_EACH * all.len());
        let (own, is_peak) = (named(&own_name), metric.merge() == Merge::Max);
        let differs = |row: &Row| row.metrics.get(&own_name) != row.metrics.get(metric.name);
        let whole = Whole::of(own.unwrap_or(metric), measured, shown);
        all.push(Offered {
            name: metric.name.into(),
            measure: Measure::of(metric),
            is_peak,
            is_fault: metric.fault,
            is_counter: false,
            is_time_samples: metric.meaning == Meaning::TimeSamples,
            is_input_size: metric.meaning == Meaning::InputSize,
            rerun: Catalog(&newest_first).rerun(metric.name),
            overlaps: own.is_none() && !is_own(metric) && !is_peak,
            own: total + usize::from(own.is_some() && rows().any(differs)),
            total,
            doubts: total + 2,
            whole: (!is_peak).then_some((whole.amount, name_of(whole))),
            own_name,
            counter: None,
        });
    }
    for &(name, count) in counters {
        let total = COLUMNS_EACH * all.len();
        all.push(Offered {
            name: name.into(),
            measure: Measure::Count,
            is_peak: false,
            is_fault: false,
            is_counter: true,
            is_time_samples: false,
            is_input_size: false,
            rerun: None,
            overlaps: false,
            own: total,
            total,
            doubts: total + 2,
            whole: Some((shown.iter().map(|row| count(row) as f64).sum(), EVERY_ACTION)),
            own_name: String::new(),
            counter: Some(count),
        });
    }
    all
}
