//! What each metric means, as the reports at hand declare it.

use actprof_core::Metric;
use actprof_results::{Report, Row};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// Version 0.1 stored no declarations. This is what it meant: a name, its rank, whether it is exact,
/// and whether it is a fault. No new metric belongs here.
const VERSION_0_1: &[(&str, u8, bool, bool)] = &[
    ("leaked_bytes", 90, true, true),
    ("races", 80, false, true),
    ("self_instructions", 70, true, false),
    ("instructions", 69, true, false),
    ("self_wall_ns", 60, false, false),
    ("wall_ns", 59, false, false),
    ("samples", 50, false, false),
    ("alloc_bytes", 40, true, false),
    ("alloc_count", 0, true, false),
    ("peak_bytes", 0, true, false),
    ("retained_bytes", 0, true, false),
    ("task-clock", 30, false, false),
];

/// The reports to ask, in order.
#[derive(Clone, Copy)]
pub struct Catalog<'a>(pub &'a [&'a Report]);

impl Catalog<'_> {
    pub fn get(self, name: &str) -> Metric<'_> {
        self.0.iter().find_map(|report| report.declared(name)).unwrap_or_else(|| {
            let mut metric = Metric::undeclared(name);
            if let Some(&(_, rank, exact, fault)) = VERSION_0_1.iter().find(|old| old.0 == name) {
                (metric.rank, metric.exact, metric.fault) = (rank, exact, fault);
            }
            metric
        })
    }

    /// The rows' metrics, the one to sort by first.
    pub fn by_rank(self, rows: &[Row]) -> Vec<Metric<'_>> {
        let names: BTreeSet<_> =
            rows.iter().flat_map(|row| row.metrics.iter().map(|(name, _)| name)).collect();
        let mut metrics: Vec<_> = names.into_iter().map(|name| self.get(name)).collect();
        metrics.sort_by_key(|metric| (Reverse(metric.rank), !metric.name.starts_with("self_")));
        metrics
    }
}
