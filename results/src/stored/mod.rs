//! A result of any size, whose rows stay packed until they are asked for.

mod actions;
mod part;

pub use actions::Actions;
pub use part::Part;

use crate::{Report, Row, Text};
use rustc_hash::FxHasher;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

/// A result with its rows by compiled input. It takes a sixth of the memory of a [`Report`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stored {
    /// Everything but the rows. Its `actions` are empty.
    pub head: Report,
    pub(crate) parts: Vec<Part>,
}

impl From<Report> for Stored {
    /// Only if the report has a single input is it known where its rows come from.
    fn from(mut head: Report) -> Self {
        let input = head.inputs().filter(|inputs| inputs.len() == 1).map(|all| Text::from(all[0]));
        let rows = std::mem::take(&mut head.actions);
        Self::new(head, vec![Part::new(input, &rows)])
    }
}

impl Stored {
    /// A result whose rows are those of `parts`, whatever rows `head` has.
    pub fn new(head: Report, mut parts: Vec<Part>) -> Self {
        parts.retain(|part| !part.blocks.is_empty());
        Self { head: Report { actions: vec![], ..head }, parts }
    }

    /// Adds the results of another run.
    pub fn merge(&mut self, mut other: Self) {
        // A head has no rows, so one that counts no process would pass for an empty result.
        let is_unknown = |side: &Self| side.head.inputs().is_none() && !side.parts.is_empty();
        let loses_coverage = is_unknown(self) || is_unknown(&other);
        self.head.merge(other.head);
        if loses_coverage {
            self.head.set_coverage(None);
        }
        self.parts.append(&mut other.parts);
    }

    /// The rows, one action at a time.
    pub fn actions(&self) -> Actions<'_> {
        Actions::new(&self.parts)
    }

    /// The report with all its rows.
    pub fn to_report(&self) -> Report {
        // The first action's rows stay where they are, since they may be most of all.
        let rows = self.actions().iter().reduce(|mut all, rows| {
            all.extend(rows);
            all
        });
        Report { actions: rows.unwrap_or_default(), ..self.head.clone() }
    }

    /// The report with one row for each kind and name, whose unit is `*`.
    pub fn to_totals(&self) -> Report {
        Report { actions: self.actions().totals(), ..self.head.clone() }
    }

    /// Each input with its rows. Rows whose input is not known come first, under `None`.
    pub fn by_input(&self) -> impl Iterator<Item = (Option<&Text>, Actions<'_>)> {
        let mut inputs = BTreeMap::<_, Vec<_>>::new();
        self.parts.iter().for_each(|part| inputs.entry(&part.input).or_default().push(part));
        inputs.into_iter().map(|(input, parts)| (input.as_ref(), Actions::new(parts)))
    }

    /// Drops rows. `keeps` gets a kind and a name, and returns a test for that action's units.
    pub fn retain<F: FnMut(&str) -> bool>(&mut self, mut keeps: impl FnMut(&Text, &Text) -> F) {
        self.parts.iter_mut().for_each(|part| part.retain(&mut keeps));
        self.parts.retain(|part| !part.blocks.is_empty());
    }

    /// Gives the rows of some actions the kind and name that `renamed` returns.
    pub fn rename(&mut self, renamed: impl Fn(&Text, &Text) -> Option<(Text, Text)>) {
        for block in self.parts.iter_mut().flat_map(|part| &mut part.blocks) {
            if let Some(action) = renamed(&block.0, &block.1) {
                (block.0, block.1) = action;
            }
        }
    }

    /// Leaves one part for each input, in the order of their names.
    pub(crate) fn tidy(&mut self) {
        let pack = |(input, actions): (Option<&Text>, Actions)| {
            Part::new(input.cloned(), &Vec::from_iter(actions.iter().flatten()))
        };
        self.parts = self.by_input().map(pack).collect();
    }
}

/// Lets `finish` change the rows of `report`, which are the sum of `parts`, and keeps them so.
pub(crate) fn keep_in_step(
    report: &mut Report,
    parts: &mut Vec<Part>,
    finish: impl FnOnce(&mut Report),
) {
    if parts.windows(2).all(|pair| pair[0].input == pair[1].input) {
        finish(report);
        let input = parts.pop().and_then(|part| part.input);
        *parts = vec![Part::new(input, &report.actions)];
        return;
    }
    let digest = |row: &Row| {
        let mut hasher = FxHasher::default();
        (row.runs, row.skipped, row.repeats, &row.partial, row.inflated).hash(&mut hasher);
        row.metrics.iter().for_each(|metric| metric.hash(&mut hasher));
        hasher.finish()
    };
    let before: Vec<_> = report.actions.iter().map(digest).collect();
    finish(report);
    if before.len() != report.actions.len() {
        *parts = vec![Part::new(None, &report.actions)];
        return;
    }
    let changed = report.actions.iter().zip(before).filter(|(row, was)| digest(row) != *was);
    let changed: BTreeMap<_, _> = changed.map(|(row, _)| (row.key(), row)).collect();
    if !changed.is_empty() {
        replace_rows(parts, &changed);
    }
}

/// A row that several inputs share cannot be split again, so its input becomes unknown.
fn replace_rows(parts: &mut Vec<Part>, changed: &BTreeMap<(&str, &str, &str), &Row>) {
    let mut inputs = BTreeMap::<_, BTreeSet<_>>::new();
    for part in parts.iter_mut() {
        let mut kept = vec![];
        for row in part.rows() {
            match changed.get(&row.key()) {
                Some(new) => _ = inputs.entry(new.key()).or_default().insert(part.input.clone()),
                None => kept.push(row),
            }
        }
        *part = Part::new(part.input.take(), &kept);
    }
    let mut by_input = BTreeMap::<_, Vec<_>>::new();
    for (key, mut inputs) in inputs {
        let only = inputs.pop_first().flatten().filter(|_| inputs.is_empty());
        by_input.entry(only).or_default().push(changed[&key].clone());
    }
    parts.extend(by_input.into_iter().map(|(input, rows)| Part::new(input, &rows)));
}
