//! A result's rows for each action, unit and file, as columns.

use super::column::Column;
use super::metrics::{COLUMNS_EACH, Offered};
use super::names::Names;
use actprof_results::{Report, Row, Stored};
use serde::Serialize;
use std::collections::HashMap;

/// The bits of a column of doubts, from the lowest, as in script/data/result.js.
const DOUBTS: [&str; 4] = ["partial", "inflated", "unmeasured", "repeats differ"];

#[derive(Default, Serialize)]
pub struct Rows {
    action: Column,
    unit: Column,
    file: Column,
    columns: Vec<Column>,
}

/// What a comparison has found about the rows. A report has found nothing.
pub trait Judge {
    fn keeps(&self, _: &Row) -> bool {
        true
    }

    /// Why the row's metric cannot be compared.
    fn doubt(&self, _: &Row, _metric: &str) -> Option<&'static str> {
        None
    }
}

impl Judge for () {}

impl Rows {
    /// `totals` has a row for each action of `stored`.
    pub fn new(
        (stored, totals): (&Stored, &Report),
        metrics: &[Offered],
        judge: &impl Judge,
        names: &mut Names,
    ) -> Self {
        let mut packed = Self::default();
        packed.columns.resize_with(COLUMNS_EACH * metrics.len(), Column::default);
        let coverage = totals.coverage().unwrap_or_default();
        let total_of: HashMap<_, _> =
            totals.actions.iter().map(|total| ((&*total.kind, &*total.name), total)).collect();
        for (input, actions) in stored.by_input() {
            let file = names.file(input, &coverage);
            for key in actions.names() {
                let mut action = None;
                for row in actions.rows(key).iter().filter(|row| judge.keeps(row)) {
                    let index = || names.actions.index(&(row.kind.clone(), row.name.clone()));
                    let action = *action.get_or_insert_with(index);
                    for metric in metrics {
                        packed.set(metric, row, total_of.get(&key).copied(), judge);
                    }
                    packed.action.push(action as i64);
                    packed.unit.push(names.units.index(&row.unit) as i64);
                    packed.file.push(file as i64);
                }
            }
        }
        packed
    }

    fn set(&mut self, metric: &Offered, row: &Row, total: Option<&Row>, judge: &impl Judge) {
        let at = self.action.len();
        if let Some(count) = metric.counter {
            return self.columns[metric.total].set(at, count(row).try_into().unwrap_or(i64::MAX));
        }
        let value = row.metrics.get(&metric.name);
        let own = row.metrics.get(&metric.own_name).filter(|_| metric.own != metric.total);
        // A row that only some files have measured is partial only once they are added up.
        let is_missing = value.is_none() && row.runs > 0;
        let is_partial = row.is_partial(&metric.name)
            || row.is_partial(&metric.own_name)
            || is_missing && total.is_some_and(|total| total.is_partial(&metric.name));
        let judged = judge.doubt(row, &metric.name).or_else(|| judge.doubt(row, &metric.own_name));
        let judged = judged.and_then(|doubt| DOUBTS.iter().position(|&known| known == doubt));
        let doubts =
            i64::from(is_partial) | i64::from(row.inflated) << 1 | judged.map_or(0, |bit| 1 << bit);
        let doubts = (doubts != 0).then_some(doubts);
        for (column, value) in [(metric.total, value), (metric.own, own), (metric.doubts, doubts)] {
            if let Some(value) = value {
                self.columns[column].set(at, value);
            }
        }
    }
}
