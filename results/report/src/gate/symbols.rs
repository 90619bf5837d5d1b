//! The native functions behind each change.

use super::blame::Blame;
use super::{Amounts, Change, Diff, Verdict};
use crate::Catalog;
use crate::native::{Native, POOLED_UNIT, Role, Stack};
use crate::view::{MOST_UNITS, Measure, is_own};
use actprof_core::{Meaning, Metric};
use serde::Serialize;
use std::collections::{HashMap, HashSet};

/// What one function ran itself and in the allocators and containers that it called, in the
/// [metric](Change::symbols_metric) of its source.
#[derive(Serialize)]
pub struct Symbol {
    pub name: String,
    #[serde(skip)]
    pub short: String,
    pub base: u64,
    pub new: u64,
    /// `FILE:LINE` of the line that grew most, or else of the function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Whether the two numbers may be too low, because some work is not known by function or unit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// Whether the two numbers hold callees, whose share is an estimate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// For a function that has no name, the named one that most of its change ran under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under: Option<String>,
}

impl Symbol {
    pub fn increase(&self) -> i128 {
        i128::from(self.new) - i128::from(self.base)
    }
}

/// One side's stacks by kind and name, each with whether that action is its innermost.
type ByAction<'a> = HashMap<(&'a str, &'a str), Vec<(&'a Stack, bool)>>;

fn by_action(side: &Native) -> ByAction<'_> {
    let mut all = ByAction::new();
    for stack in &side.stacks {
        for (depth, action) in stack.actions.iter().enumerate() {
            // An action may run inside itself, and its work still counts once.
            if !stack.actions[depth + 1..].contains(action) {
                let is_innermost = depth + 1 == stack.actions.len();
                all.entry((&action.0, &action.1)).or_default().push((stack, is_innermost));
            }
        }
    }
    all
}

impl Change<'_> {
    /// Whether a short table shows it. Where an action fails, what merely moved would distract.
    pub fn is_news(&self, verdict: Verdict) -> bool {
        let moved = verdict != Verdict::Failed && self.finding.growth() != 0;
        moved || self.fails() || self.finding.is_added_or_removed() || self.finding.doubt.is_some()
    }

    /// Samples stand for time. Nothing says which function allocated, leaked or grew the IR.
    pub fn is_explained_by(&self, source: Metric) -> bool {
        let metric = self.metric.strip_prefix("self_").unwrap_or(self.metric);
        metric == source.name
            || source.meaning == Meaning::TimeSamples && self.measure == Measure::Time
    }
}

impl Diff<'_> {
    /// `sources` come from [`crate::native::load_pair`]. Without `all`, only news is explained.
    pub fn name_functions(&mut self, sources: &[[Native; 2]], catalog: Catalog, all: bool) {
        for sides in sources {
            let (source, actions) = (catalog.get(sides[0].metric), sides.each_ref().map(by_action));
            let (roles, mut is_used) = (sides.each_ref().map(Native::roles), false);
            for change in self.changes.iter_mut().filter(|change| change.is_explained_by(source)) {
                if change.finding.doubt.is_none() && (all || change.is_news(self.verdict)) {
                    let is_own = is_own(catalog.get(change.metric));
                    explain(change, is_own, (sides, &roles), &actions, self.units.as_ref());
                    is_used |= change.symbols.iter().any(|symbol| symbol.increase() != 0);
                }
            }
            if is_used {
                self.notes.extend(sides.iter().flat_map(|side| side.notes.iter().cloned()));
            }
        }
    }
}

fn explain(
    change: &mut Change,
    is_own: bool,
    (sides, roles): (&[Native; 2], &[Vec<Role>; 2]),
    actions: &[ByAction; 2],
    units: Option<&HashSet<&str>>,
) {
    let source = sides[0].metric;
    let stacks = actions.each_ref().map(|side| {
        let all = side.get(&(change.kind, change.name)).into_iter().flatten();
        Vec::from_iter(all.filter(|(_, is_innermost)| *is_innermost || !is_own).map(|at| at.0))
    });
    // A side on which the action ran but has no stacks did not measure its functions.
    let is_same_metric = change.metric.trim_start_matches("self_") == source;
    let amounts = [change.finding.amounts.base, change.finding.amounts.new];
    let is_missing =
        |side: usize| stacks[side].is_empty() && amounts[side].is_some_and(|at| at > 0);
    if is_missing(0) || is_missing(1) || stacks.iter().all(Vec::is_empty) {
        return;
    }
    let expected = |amounts: Amounts| if is_same_metric { amounts } else { Amounts::default() };
    let is_compared = |unit: &str| units.is_none_or(|units| units.contains(unit));
    let symbols = compare(sides, roles, &stacks, is_compared, expected(change.finding.amounts));
    (change.symbols, change.symbols_metric) = (symbols, Some(source));
    let explaining = change.explanation().min(MOST_UNITS);
    for unit in change.units.iter_mut().take(explaining).filter(|at| &*at.unit != POOLED_UNIT) {
        let is_unit = |name: &str| *name == *unit.unit;
        unit.symbols = compare(sides, roles, &stacks, is_unit, expected(unit.finding.amounts));
    }
}

/// The functions that moved most. `expected` is what the stacks of the units add up to if all are there.
fn compare(
    sides: &[Native; 2],
    roles: &[Vec<Role>; 2],
    stacks: &[Vec<&Stack>; 2],
    takes_unit: impl Fn(&str) -> bool,
    expected: Amounts,
) -> Vec<Symbol> {
    let stacks = stacks
        .each_ref()
        .map(|side| Vec::from_iter(side.iter().copied().filter(|at| takes_unit(&at.unit))));
    let total = |side: &[&Stack]| side.iter().map(|stack| i128::from(stack.value)).sum::<i128>();
    let mut totals = stacks.iter().zip([expected.base, expected.new]);
    let partial = totals.any(|(side, expected)| total(side) < expected.unwrap_or(0).into());
    Blame { sides, roles, stacks: &stacks }.symbols(partial)
}
