//! The change in the whole compile, over what both sides measured.

use super::change::Pair;
use super::noise::{self, Difference, Samples};
use super::{Amounts, Side};
use crate::Catalog;
use crate::view::{Measure, PROCESS, Whole};
use actprof_core::{Merge, Metric};
use actprof_results::Row;
use serde::Serialize;

#[derive(Serialize)]
pub struct Total<'a> {
    pub metric: &'a str,
    #[serde(flatten)]
    pub amounts: Amounts,
    /// The largest change that the spread could explain, if there were several runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<i64>,
    #[serde(skip)]
    pub measure: Measure,
    /// What it is the total of.
    #[serde(skip)]
    pub subject: &'static str,
}

/// A metric's amount in all of `rows`, which has a row for each action, and what that stands for.
pub fn whole(metric: Metric, catalog: Catalog, rows: &[Row]) -> Option<(i64, &'static str)> {
    let largest = rows.iter().filter_map(|row| row.metrics.get(metric.name)).max()?;
    let own = format!("self_{}", metric.name);
    let has_own = rows.iter().any(|row| row.metrics.get(&own).is_some());
    let whole = Whole::of(if has_own { catalog.get(&own) } else { metric }, rows, rows);
    Some((if metric.merge() == Merge::Max { largest } else { whole.amount as i64 }, whole.name()))
}

/// The sum of an action's units on each side. A number that the other side did not measure is left out.
pub fn sums(pairs: &[Pair]) -> [Option<Row>; 2] {
    let mut sums: [Option<Row>; 2] = [None, None];
    for pair in pairs {
        for (side, (row, other)) in
            [(pair.base, pair.new), (pair.new, pair.base)].iter().enumerate()
        {
            let Some(row) = row else { continue };
            let sum = sums[side].get_or_insert_with(|| Row {
                kind: row.kind.clone(),
                name: row.name.clone(),
                ..Row::default()
            });
            let lacking = row.metrics.iter().map(|(metric, _)| metric).filter(|metric| {
                other.is_some_and(|other| other.runs > 0 && other.metrics.get(metric).is_none())
            });
            match &Vec::from_iter(lacking)[..] {
                [] => sum.add(row),
                lacking => {
                    let mut shared = (*row).clone();
                    lacking.iter().for_each(|metric| _ = shared.metrics.take(metric));
                    sum.add(&shared);
                }
            }
        }
    }
    sums
}

/// A row for each compared action on each side.
#[derive(Default)]
pub struct Compared([Vec<Row>; 2]);

impl Compared {
    /// Adds the [`sums`] of one action.
    pub fn add(&mut self, sums: [Option<Row>; 2]) {
        self.0.iter_mut().zip(sums).for_each(|(rows, sum)| rows.extend(sum));
    }

    pub fn total<'a>(&self, metric: Metric<'a>, catalog: Catalog, sides: [&Side; 2]) -> Total<'a> {
        let [base, new] = self.0.each_ref().map(|rows| whole(metric, catalog, rows));
        let amounts = Amounts { base: base.map(|base| base.0), new: new.map(|new| new.0) };
        let spread = Difference::of(&self.samples(metric, sides)).map(|at| at.noise.round() as i64);
        Total {
            metric: metric.name,
            amounts,
            spread: spread.filter(|_| metric.merge() == Merge::Sum),
            measure: Measure::of(metric),
            subject: new.or(base).map_or("", |whole| whole.1),
        }
    }

    /// How far the total of each compile was from that of the rows.
    fn samples(&self, metric: Metric, sides: [&Side; 2]) -> Samples {
        let own = format!("self_{}", metric.name);
        let mut sum = sides.map(|side| vec![0.0; side.spread.count()]);
        let none = sum.clone();
        for (side, rows) in self.0.iter().enumerate() {
            let has_own = rows.iter().any(|row| row.metrics.get(&own).is_some());
            let is_process = |row: &Row| &*row.kind == PROCESS;
            let only_processes = !has_own && rows.iter().any(is_process);
            for row in rows.iter().filter(|row| is_process(row) || !only_processes) {
                let (mut samples, name) = (none.clone(), if has_own { &own } else { metric.name });
                samples[side] = sides[side].spread.of_action((&row.kind, &row.name), name, 0);
                noise::add(&mut sum, &samples, 1.0);
            }
        }
        sum
    }
}
