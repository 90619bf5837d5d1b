//! The rows of one compiled input, packed as numbers.

use crate::{Bench, Row, Text};
use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// How far back to look for an equal layout. A result of `bench` has a new one in every row.
const RECENT_LAYOUTS: usize = 32;

/// The rows of one compiled input. Each name is stored once, and a row is a few numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The input that was compiled, or `None` if it is not known.
    pub(crate) input: Option<Text>,
    pub(super) units: Vec<Text>,
    pub(super) layouts: Vec<Layout>,
    pub(super) blocks: Vec<Block>,
}

/// What the rows of a block have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Layout {
    pub metrics: Vec<Text>,
    skipped: u64,
    repeats: u64,
    partial: Vec<Text>,
    inflated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    bench: Option<Box<Bench>>,
}

/// A kind, a name, the index of a layout, and for each row the index of its unit, its runs and the
/// values of the layout's metrics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Block(pub Text, pub Text, pub usize, pub Box<[i64]>);

/// The numbers of a row that come before its metrics.
const LEADING: usize = 2;

impl Layout {
    fn of(row: &Row) -> Self {
        Self {
            metrics: row.metrics.names().cloned().collect(),
            skipped: row.skipped,
            repeats: row.repeats,
            partial: row.partial.clone(),
            inflated: row.inflated,
            bench: row.bench.clone(),
        }
    }

    fn fits(&self, row: &Row) -> bool {
        self.metrics.iter().eq(row.metrics.names())
            && (self.skipped, self.repeats, self.inflated)
                == (row.skipped, row.repeats, row.inflated)
            && (&self.partial, &self.bench) == (&row.partial, &row.bench)
    }

    fn width(&self) -> usize {
        LEADING + self.metrics.len()
    }
}

impl Part {
    /// Packs rows, which take least room in the order of their keys.
    pub fn new(input: Option<Text>, rows: &[Row]) -> Self {
        let mut part = Self { input, units: vec![], layouts: vec![], blocks: vec![] };
        let (mut indices, mut rest) = (FxHashMap::default(), rows);
        while let Some(first) = rest.first() {
            let layout = part.layout_for(first);
            let is_alike = |row: &&Row| {
                row.kind == first.kind && row.name == first.name && part.layouts[layout].fits(row)
            };
            let alike;
            (alike, rest) = rest.split_at(rest.iter().take_while(is_alike).count());
            let mut numbers = Vec::with_capacity(alike.len() * part.layouts[layout].width());
            for row in alike {
                let unit = indices.entry(&row.unit).or_insert_with(|| {
                    part.units.push(row.unit.clone());
                    part.units.len() as i64 - 1
                });
                numbers.extend([*unit, row.runs as i64]);
                numbers.extend(row.metrics.iter().map(|(_, value)| value));
            }
            part.blocks.push(Block(first.kind.clone(), first.name.clone(), layout, numbers.into()));
        }
        part
    }

    fn layout_for(&mut self, row: &Row) -> usize {
        let mut recent = (0..self.layouts.len()).rev().take(RECENT_LAYOUTS);
        recent.find(|&at| self.layouts[at].fits(row)).unwrap_or_else(|| {
            self.layouts.push(Layout::of(row));
            self.layouts.len() - 1
        })
    }

    /// Makes sure that every index of a part from a file leads somewhere.
    pub(crate) fn check(&self) -> Result<()> {
        let is_ordered = |layout: &Layout| layout.metrics.is_sorted_by(|a, b| a < b);
        ensure!(self.layouts.iter().all(is_ordered), "a layout's metrics are out of order");
        for Block(_, name, layout, numbers) in &self.blocks {
            let is_whole = |layout: &Layout| {
                let is_unit = |&unit: &i64| (unit as usize) < self.units.len();
                !numbers.is_empty()
                    && numbers.len().is_multiple_of(layout.width())
                    && numbers.iter().step_by(layout.width()).all(is_unit)
            };
            ensure!(self.layouts.get(*layout).is_some_and(is_whole), "bad rows for {name}");
        }
        Ok(())
    }

    /// About the room that its rows would take as JSON.
    pub(crate) fn listed_bytes(&self) -> usize {
        const KEYS: usize =
            r#",\n    {"kind":"","name":"","unit":"","runs":,"skipped":0,"repeats":0,"metrics":{}}"#.len();
        let digits =
            |number: &i64| number.unsigned_abs().checked_ilog10().unwrap_or(0) as usize + 1;
        let block = |block @ Block(kind, name, layout, _): &Block| {
            let Layout { metrics, partial, bench, .. } = &self.layouts[*layout];
            let names = metrics.iter().chain(partial).map(|name| name.len() + r#""":,"#.len());
            let bench = bench.as_ref().map_or(0, |_| KEYS);
            let shared = KEYS + kind.len() + name.len() + names.sum::<usize>() + bench;
            let row = |row: &[i64]| {
                shared
                    + self.units[row[0] as usize].len()
                    + row[1..].iter().map(digits).sum::<usize>()
            };
            self.numbers(block).map(row).sum::<usize>()
        };
        self.blocks.iter().map(block).sum()
    }

    /// Its rows, in the order in which they were packed.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.blocks
            .iter()
            .flat_map(|block| self.numbers(block).map(|numbers| self.row(block, numbers)))
    }

    pub(super) fn numbers<'a>(&self, block: &'a Block) -> std::slice::ChunksExact<'a, i64> {
        block.3.chunks_exact(self.layouts[block.2].width())
    }

    pub(super) fn row(&self, Block(kind, name, layout, _): &Block, numbers: &[i64]) -> Row {
        let layout = &self.layouts[*layout];
        let values = layout.metrics.iter().cloned().zip(numbers[LEADING..].iter().copied());
        Row {
            kind: kind.clone(),
            name: name.clone(),
            unit: self.units[numbers[0] as usize].clone(),
            runs: numbers[1] as u64,
            skipped: layout.skipped,
            repeats: layout.repeats,
            metrics: crate::Metrics::in_order(values),
            partial: layout.partial.clone(),
            inflated: layout.inflated,
            bench: layout.bench.clone(),
        }
    }

    /// The sum of a block's rows, under the unit of the first.
    pub(super) fn total(&self, block: &Block) -> Row {
        let (metrics, count) = (&self.layouts[block.2].metrics, self.numbers(block).len() as u64);
        let mut sum = block.3[..LEADING + metrics.len()].to_vec();
        for numbers in self.numbers(block).skip(1) {
            sum[1] = (sum[1] as u64).saturating_add(numbers[1] as u64) as i64;
            for (at, metric) in (LEADING..).zip(metrics) {
                sum[at] = actprof_core::fold(metric, sum[at], numbers[at]);
            }
        }
        let mut total = self.row(block, &sum);
        total.skipped = total.skipped.saturating_mul(count);
        total.repeats = total.repeats.saturating_mul(count);
        total.bench.take_if(|_| count > 1);
        total
    }

    /// Drops the rows that `keeps` refuses. It sees each action once, and answers for its units.
    pub(super) fn retain<F: FnMut(&str) -> bool>(
        &mut self,
        mut keeps: impl FnMut(&Text, &Text) -> F,
    ) {
        self.blocks.retain_mut(|Block(kind, name, layout, numbers)| {
            let mut keeps_unit = keeps(kind, name);
            let rows = numbers.chunks_exact(self.layouts[*layout].width());
            let kept = rows.filter(|row| keeps_unit(&self.units[row[0] as usize]));
            *numbers = kept.flatten().copied().collect();
            !numbers.is_empty()
        });
    }
}
