//! What each metric means, as the reports at hand declare it.

use crate::earlier;
use actprof_core::Metric;
use actprof_results::{Report, Rerun, Row};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// The reports to ask, in order.
#[derive(Clone, Copy)]
pub struct Catalog<'a>(pub &'a [&'a Report]);

impl Catalog<'_> {
    pub fn get(self, name: &str) -> Metric<'_> {
        let declared = self.0.iter().filter_map(|report| Some((report, report.declared(name)?)));
        match declared.min_by_key(|(report, _)| report.rerun(name).is_none()) {
            Some((report, metric)) if report.rerun(name).is_some() => metric,
            in_part => earlier::metric(name, in_part.map(|(_, metric)| metric)),
        }
    }

    /// How to measure the metric again, if that is known.
    pub fn rerun(self, name: &str) -> Option<Rerun> {
        self.0.iter().find_map(|report| report.rerun(name)).or_else(|| earlier::rerun(name))
    }

    /// The rows' metrics, the one to sort by first.
    pub fn by_rank(self, rows: &[Row]) -> Vec<Metric<'_>> {
        let names: BTreeSet<_> =
            rows.iter().flat_map(|row| row.metrics.iter().map(|(name, _)| name)).collect();
        let shown = names.into_iter().filter(|name| !Row::is_overlap(name));
        let mut metrics: Vec<_> = shown.map(|name| self.get(name)).collect();
        metrics.sort_by_key(|metric| (Reverse(metric.rank), !metric.name.starts_with("self_")));
        metrics
    }
}
