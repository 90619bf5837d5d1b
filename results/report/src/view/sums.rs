//! What each function or each compiled file cost, over all its actions.

use super::input;
use super::share::{PROCESS, is_own};
use crate::Catalog;
use actprof_core::{Merge, Metric};
use actprof_results::{Metrics, Report, Row, Stored, Text};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};

const FUNCTION: &str = "function";
const UNKNOWN_INPUT: &str = "(unknown input)";

/// Rows with only a unit, which is the function or the file. The largest comes first.
pub struct Sums {
    pub rows: Vec<Row>,
    /// What each row stands for: a `function` or a `file`.
    pub subject: &'static str,
    /// The metrics in which work inside nested actions counts more than once.
    pub overlapping: Vec<String>,
}

impl Sums {
    /// `totals` has a row for each action of `stored`.
    pub fn by_function(stored: &Stored, totals: &Report) -> Self {
        let mut sums = HashMap::<Text, Row>::new();
        for row in stored.actions().iter().flatten() {
            let empty = || Row { unit: row.unit.clone(), ..Row::default() };
            sums.entry(row.unit.clone()).or_insert_with(empty).add(&row);
        }
        Self::new(FUNCTION, sums.into_values().collect(), totals, &[])
    }

    pub fn by_file(stored: &Stored, totals: &Report) -> Self {
        let coverage = totals.coverage().unwrap_or_default();
        let metrics = Catalog(&[totals]).by_rank(&totals.actions);
        let has = |row: &Row, name| &*row.kind == PROCESS && row.metrics.get(name).is_some();
        let of_processes: Vec<_> = metrics
            .into_iter()
            .filter(|&metric| !is_own(metric))
            .filter(|metric| totals.actions.iter().any(|row| has(row, metric.name)))
            .map(|metric| metric.name)
            .collect();
        let mut rows = vec![];
        for (name, actions) in stored.by_input() {
            let unit = match name.map(|name| (name, coverage.get(&**name))) {
                Some((name, Some(compiles))) => input(name, compiles).into(),
                Some((name, None)) => name.clone(),
                None => UNKNOWN_INPUT.into(),
            };
            let (mut sum, mut actions) = (Row { unit, ..Row::default() }, actions.totals());
            // A process's total already holds those of the actions inside it.
            for &metric in &of_processes {
                if actions.iter().any(|row| has(row, metric)) {
                    let inner = actions.iter_mut().filter(|row| &*row.kind != PROCESS);
                    inner.for_each(|row| _ = row.metrics.take(metric));
                }
            }
            actions.iter().for_each(|row| sum.add(row));
            rows.push(sum);
        }
        Self::new("file", rows, totals, &of_processes)
    }

    /// The `settled` metrics are right as they are, however the actions nest.
    fn new(subject: &'static str, mut rows: Vec<Row>, totals: &Report, settled: &[&str]) -> Self {
        let actions = &totals.actions;
        // These are known not to nest in each other, so their totals add up.
        let keeps_totals = actions.len() == 1 || actions.iter().all(|row| &*row.kind == PROCESS);
        let metrics = Catalog(&[totals]).by_rank(actions);
        let mut overlapping = vec![];
        for metric in metrics.iter().filter(|&&metric| !keeps_totals && !is_own(metric)) {
            let (total, own) = (Text::from(metric.name), format!("self_{}", metric.name));
            if metrics.iter().any(|other| other.name == own) {
                rows.iter_mut().for_each(|row| copy_metric(row, &own, &total));
            } else if metric.merge() != Merge::Max && !settled.contains(&metric.name) {
                overlapping.push(metric.name.into());
            }
        }
        let mut sums = Self { rows, subject, overlapping };
        let weight = sums.metrics(totals).first().map_or("", |metric| metric.name);
        sums.rows.sort_by_cached_key(|row| {
            (Reverse((row.metrics.get(weight), row.runs)), row.unit.clone())
        });
        sums
    }

    /// The columns, by rank. Of a total and its self metric, one says it all.
    pub fn metrics<'a>(&self, totals: &'a Report) -> Vec<Metric<'a>> {
        let all = Catalog(&[totals]).by_rank(&totals.actions);
        let has_total = |metric: &Metric| {
            all.iter().any(|total| metric.name.strip_prefix("self_") == Some(total.name))
        };
        all.iter().copied().filter(|metric| !has_total(metric)).collect()
    }

    /// A function is spelt as a selector takes it.
    pub fn label(&self, row: &Row) -> String {
        match self.subject {
            _ if row.unit.is_empty() => "(no name)".into(),
            FUNCTION => actprof_core::select::print_unit(&row.unit),
            _ => super::printable(&row.unit),
        }
    }

    pub fn write_json(&self, report: &Report, mut out: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            name: &'a str,
            runs: u64,
            metrics: &'a Metrics,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            partial: &'a [Text],
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            inflated: bool,
        }
        #[derive(Serialize)]
        struct Listing<'a> {
            complete: bool,
            warnings: Vec<String>,
            overlapping: &'a [String],
            rows: Vec<Line<'a>>,
        }
        let rows = self.rows.iter().map(|row| {
            let Row { unit, runs, metrics, partial, inflated, .. } = row;
            Line { name: unit, runs: *runs, metrics, partial, inflated: *inflated }
        });
        let listing = Listing {
            complete: report.complete,
            warnings: super::doubts(report),
            overlapping: &self.overlapping,
            rows: rows.collect(),
        };
        serde_json::to_writer_pretty(&mut out, &listing)?;
        writeln!(out)
    }

    /// What a reader must know about how the rows were added up.
    pub fn notes(&self) -> Vec<String> {
        let overlap = (!self.overlapping.is_empty()).then(|| {
            let metrics = super::printable(&self.overlapping.join(", "));
            format!("{metrics}: where selected actions nest, the inner one counts again")
        });
        let unknown = self.rows.iter().any(|row| &*row.unit == UNKNOWN_INPUT).then(|| {
            format!("{UNKNOWN_INPUT}: rows that were stored with no input, as by the first release")
        });
        overlap.into_iter().chain(unknown).collect()
    }
}

/// Self metrics add up over nested actions, and totals do not.
fn copy_metric(row: &mut Row, own: &str, total: &Text) {
    if let Some(value) = row.metrics.get(own) {
        row.metrics.take(total);
        row.metrics.add(total, value);
    }
}
