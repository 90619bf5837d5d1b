//! The sum of several parts, made for one action at a time.

use super::part::{Block, Part};
use crate::{Row, Text};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::OnceLock;

/// The rows of a result or of one input, by kind and name.
pub struct Actions<'a> {
    parts: Vec<&'a Part>,
    /// Each block with the index of its part.
    blocks: BTreeMap<(&'a str, &'a str), Vec<(usize, &'a Block)>>,
    units: OnceLock<Units<'a>>,
}

/// The names are sorted once, so that each action's rows can be sorted by a number.
struct Units<'a> {
    sorted: Vec<&'a Text>,
    /// For each part, where its units are in `sorted`.
    ranks: Vec<Vec<usize>>,
}

impl<'a> Actions<'a> {
    pub(super) fn new(parts: impl IntoIterator<Item = &'a Part>) -> Self {
        let (parts, mut blocks) = (Vec::from_iter(parts), FxHashMap::<_, Vec<_>>::default());
        for (index, part) in parts.iter().enumerate() {
            for block in &part.blocks {
                blocks.entry((&*block.0, &*block.1)).or_default().push((index, block));
            }
        }
        Self { parts, blocks: blocks.into_iter().collect(), units: OnceLock::new() }
    }

    fn ranked(&self) -> &Units<'a> {
        self.units.get_or_init(|| {
            let mut sorted: Vec<_> = self.parts.iter().flat_map(|part| &part.units).collect();
            sorted.sort_unstable();
            sorted.dedup();
            let rank = |unit| sorted.partition_point(|&other| other < unit);
            let ranks = self.parts.iter().map(|part| part.units.iter().map(rank).collect());
            Units { ranks: ranks.collect(), sorted }
        })
    }

    /// Each kind and name, in order.
    pub fn names(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.blocks.keys().copied()
    }

    /// Each unit, in order, with those whose rows were dropped.
    pub fn units(&self) -> impl Iterator<Item = &'a str> {
        self.ranked().sorted.iter().map(|&unit| &**unit)
    }

    /// The rows of each action in turn, as they are stored.
    pub fn iter(&self) -> impl Iterator<Item = Vec<Row>> {
        self.names().map(|name| self.stored_rows(name))
    }

    /// The rows of one kind and name, in the order of their units. They add up to the action's total:
    /// where it ran inside itself, the outer unit's row leaves out what the inner unit's has.
    pub fn rows(&self, name: (&'a str, &'a str)) -> Vec<Row> {
        let mut rows = self.stored_rows(name);
        rows.iter_mut().for_each(Row::remove_overlaps);
        rows
    }

    fn stored_rows(&self, name: (&'a str, &'a str)) -> Vec<Row> {
        let (Units { ranks, .. }, mut packed) = (self.ranked(), vec![]);
        for entry @ &(part, block) in self.blocks.get(&name).into_iter().flatten() {
            let rows = self.parts[part].numbers(block);
            packed.extend(rows.map(|numbers| (ranks[part][numbers[0] as usize], entry, numbers)));
        }
        packed.sort_by_key(|(rank, ..)| *rank);
        let mut sums = Vec::<Row>::with_capacity(packed.len());
        let mut last_rank = None;
        for (rank, &(part, block), numbers) in packed {
            let mut row = self.parts[part].row(block, numbers);
            match sums.last_mut().filter(|_| last_rank == Some(rank)) {
                Some(sum) => {
                    sum.mark_missing(&row);
                    row.mark_missing(sum);
                    sum.add(&row);
                }
                None => sums.push(row),
            }
            last_rank = Some(rank);
        }
        sums
    }

    /// One row for each kind and name, with `*` as its unit.
    pub fn totals(&self) -> Vec<Row> {
        let total = |(&name, blocks): (_, &Vec<(usize, &Block)>)| {
            let metrics =
                |&(part, block): &(usize, &Block)| &self.parts[part].layouts[block.2].metrics;
            // A total can be partial only if the blocks have different metrics, so only then, or
            // for an overlap, are the rows unpacked.
            let is_plain = blocks.windows(2).all(|pair| metrics(&pair[0]) == metrics(&pair[1]))
                && !blocks.iter().take(1).flat_map(metrics).any(|name| Row::is_overlap(name));
            let rows = if is_plain {
                blocks.iter().map(|&(part, block)| self.parts[part].total(block)).collect()
            } else {
                self.stored_rows(name)
            };
            Row::total(&rows)
        };
        self.blocks.iter().filter_map(total).collect()
    }
}
