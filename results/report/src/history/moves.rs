//! Finds the steps and the drift in a stretch of comparable entries.
//!
//! A whole comparison takes a while, so a glance at each action's runs first says where one could
//! find anything.

use super::store::Entry;
use crate::gate::noise::{self, Samples};
use crate::gate::{Amounts, Change, Flags, Limits, ONE_RUN_FLOOR_PART, Verdict};
use crate::runs::Spread;
use crate::view::{Format, Measure};
use crate::{Catalog, Comparison};
use actprof_core::Metric;
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

/// A kind and a name.
type Action<'a> = (&'a str, &'a str);

/// So many comparisons get a page of their own, since each adds to the size of the history's.
const MOST_PAGES: usize = 24;
const REMEMBERED_SPREADS: usize = 8;

/// A change in one action that noise cannot explain.
#[derive(Serialize)]
pub struct Move {
    /// The commit that made a step, or the last one of a drift.
    pub commit: String,
    /// The commit that it is measured from.
    pub since: String,
    pub kind: String,
    pub name: String,
    pub metric: String,
    /// The means of the runs.
    #[serde(flatten)]
    pub amounts: Amounts,
    /// The native function that moved most in the same direction, and where it is.
    pub function: Option<String>,
    pub source: Option<String>,
    #[serde(skip)]
    pub measure: Measure,
    /// Its index among [`Moves::comparisons`].
    #[serde(skip)]
    pub comparison: usize,
}

/// A comparison as a table, and perhaps as a page.
pub struct Shown {
    pub table: String,
    pub page: Option<String>,
}

pub struct Moves<'a> {
    flags: &'a Flags,
    wants_pages: bool,
    is_selected: &'a dyn Fn(&Entry, Action) -> bool,
    spreads: VecDeque<(*const Entry, Rc<Spread>)>,
    pub steps: Vec<Move>,
    pub drifts: Vec<Move>,
    pub comparisons: Vec<Shown>,
    /// By commit, why it could not be compared with the one before after all.
    pub refusals: BTreeMap<String, String>,
}

fn actions_of(entry: &Entry) -> impl Iterator<Item = Action<'_>> {
    let kinds = entry.runs.actions.iter();
    kinds.flat_map(|(kind, names)| names.keys().map(move |name| (&**kind, &**name)))
}

/// An action's amount in each run. One that did not run cost nothing.
fn series(entry: &Entry, (kind, name): Action, metric: &str) -> Vec<f64> {
    let values = entry.runs.of(kind, name, metric);
    values.map_or(vec![0.0; entry.runs.count], |all| all.iter().map(|&at| at as f64).collect())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The part of a metric that leaves out nested actions, if an entry has it.
pub fn own_metric(entry: &Entry, metric: &str) -> String {
    let own = format!("self_{metric}");
    if entry.head.declared(&own).is_some() { own } else { metric.into() }
}

impl<'a> Moves<'a> {
    pub fn new(
        flags: &'a Flags,
        wants_pages: bool,
        is_selected: &'a dyn Fn(&Entry, Action) -> bool,
    ) -> Self {
        let (spreads, steps, drifts, comparisons, refusals) = Default::default();
        Self { flags, wants_pages, is_selected, spreads, steps, drifts, comparisons, refusals }
    }

    pub fn search(&mut self, segment: &[&Entry]) -> Result<()> {
        let Some(&last) = segment.last() else { return Ok(()) };
        let reports = [&last.head];
        let (limits, mut start) = (self.flags.read(Catalog(&reports))?, 0);
        for (at, pair) in segment.array_windows().enumerate() {
            self.find_steps(*pair, &limits)?;
            if self.refusals.contains_key(&pair[1].commit.hash) {
                self.find_drifts(&segment[start..=at], &limits)?;
                start = at + 1;
            }
        }
        self.find_drifts(&segment[start..], &limits)
    }

    fn spread(&mut self, entry: &Entry) -> Result<Rc<Spread>> {
        if let Some((_, spread)) = self.spreads.iter().find(|known| std::ptr::eq(known.0, entry)) {
            return Ok(spread.clone());
        }
        let spread = Rc::new(entry.spread()?);
        self.spreads.truncate(REMEMBERED_SPREADS);
        self.spreads.push_front((entry, spread.clone()));
        Ok(spread)
    }

    /// The change in an action that noise cannot explain.
    fn proven(&mut self, pair: [&Entry; 2], action: Action, metric: &str) -> Result<f64> {
        let samples: Samples = pair.map(|entry| series(entry, action, metric));
        let [base, new] = [self.spread(pair[0])?, self.spread(pair[1])?];
        let functions = base.by_function(action, metric).zip(new.by_function(action, metric));
        let proven = noise::proven(&samples, functions.map(Into::into));
        Ok(proven.unwrap_or(mean(&samples[1]) - mean(&samples[0])))
    }

    fn find_steps(&mut self, pair @ [before, after]: [&Entry; 2], limits: &Limits) -> Result<()> {
        let (mut grew, mut shrank) = (false, false);
        let actions = BTreeSet::from_iter(actions_of(before).chain(actions_of(after)));
        for metric in limits.metrics() {
            for &action in actions.iter().filter(|&&action| (self.is_selected)(after, action)) {
                let [base, new] = pair.map(|entry| mean(&series(entry, action, metric)));
                let is_over = |change: f64| {
                    exceeds(after, limits, (action, metric), base.min(new), change.abs())
                };
                // Noise may hide a part of a change in the means, so twice that is the first sieve.
                if (if new > base { grew } else { shrank }) || !is_over(2.0 * (new - base)) {
                    continue;
                }
                let proven = self.proven(pair, action, metric)?;
                grew |= is_over(proven) && proven > 0.0;
                shrank |= is_over(proven) && proven < 0.0;
            }
        }
        if !grew && !shrank {
            return Ok(());
        }
        let mut faster = BTreeSet::new();
        if shrank {
            compare([after, before], self.flags, |reverse| {
                faster.extend(reverse.diff.changes.iter().filter(|at| at.fails()).map(key_of));
                Ok(())
            })?;
        }
        let mut steps = self.describe(pair, |at| at.fails() || faster.contains(&key_of(at)))?;
        self.steps.append(&mut steps);
        Ok(())
    }

    /// An action drifts if its growth between its steps adds up to more than the limit.
    fn find_drifts(&mut self, segment: &[&Entry], limits: &Limits) -> Result<()> {
        let [first, _, .., last] = *segment else { return Ok(()) };
        for metric in limits.metrics() {
            let own = own_metric(last, metric);
            for action in actions_of(last).filter(|&action| (self.is_selected)(last, action)) {
                let stepped = self.steps.iter().filter(|step| (&*step.kind, &*step.name) == action);
                let stepped = BTreeSet::from_iter(stepped.map(|step| step.commit.clone()));
                let has_run = |entry: &Entry| entry.runs.of(action.0, action.1, &own).is_some();
                let stretches = segment.chunk_by(|before, next| {
                    has_run(before) && !stepped.contains(&next.commit.hash)
                });
                let ends = Vec::from_iter(
                    stretches.filter(|at| at.len() > 1).map(|at| (at, [at[0], at[at.len() - 1]])),
                );
                let level = |entry: &Entry| mean(&series(entry, action, &own));
                let base = mean(&series(ends.first().map_or(first, |at| at.1[0]), action, metric));
                let is_over = |growth| exceeds(last, limits, (action, metric), base, growth);
                if !is_over(
                    2.0 * ends.iter().map(|(_, [from, to])| level(to) - level(from)).sum::<f64>(),
                ) {
                    continue;
                }
                let mut grown = vec![];
                for &(stretch, pair) in &ends {
                    grown.push((stretch, self.proven(pair, action, &own)?));
                }
                if is_over(grown.iter().map(|(_, growth)| growth).sum()) {
                    for (stretch, growth) in
                        grown.into_iter().filter(|(_, growth)| is_over(growth * 4.0))
                    {
                        let pair = self.narrow(stretch, action, &own, growth)?;
                        let is_it =
                            |at: &Change| (at.metric, (at.kind, at.name)) == (metric, action);
                        let mut drifts = self.describe(pair, is_it)?;
                        self.drifts.append(&mut drifts);
                    }
                }
            }
        }
        Ok(())
    }

    /// The part of a stretch without the commits at its ends that add next to nothing to `growth`.
    fn narrow<'e>(
        &mut self,
        stretch: &[&'e Entry],
        action: Action,
        metric: &str,
        growth: f64,
    ) -> Result<[&'e Entry; 2]> {
        let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
        let mut is_flat =
            |pair| self.proven(pair, action, metric).is_ok_and(|at| at < growth / 20.0);
        let from =
            stretch.partition_point(|entry| is_flat([first, entry])).clamp(1, stretch.len() - 1)
                - 1;
        let to = stretch
            .partition_point(|entry| !is_flat([entry, last]))
            .clamp(from + 1, stretch.len() - 1);
        Ok([stretch[from], stretch[to]])
    }

    /// Compares two entries in full, and returns the changes that `is_wanted` as moves.
    fn describe(
        &mut self,
        pair @ [before, after]: [&Entry; 2],
        is_wanted: impl Fn(&Change) -> bool,
    ) -> Result<Vec<Move>> {
        compare(pair, self.flags, |comparison| {
            let diff = &comparison.diff;
            if diff.verdict == Verdict::Refused {
                self.refusals.insert(after.commit.hash.clone(), diff.problems.join("; "));
                return Ok(vec![]);
            }
            let changes = diff.changes.iter().filter(|change| is_wanted(change));
            let changes = changes.filter(|at| (self.is_selected)(after, (at.kind, at.name)));
            let moves = Vec::from_iter(changes.map(|change| {
                let direction = change.finding.growth().signum();
                let symbol = change.symbols.iter().find(|at| at.increase().signum() == direction);
                let level = |entry, present: Option<i64>| {
                    present.map(|_| {
                        mean(&series(entry, (change.kind, change.name), change.metric)) as i64
                    })
                };
                let Amounts { base, new } = change.finding.amounts;
                Move {
                    commit: after.commit.hash.clone(),
                    since: before.commit.hash.clone(),
                    kind: change.kind.into(),
                    name: change.name.into(),
                    metric: change.metric.into(),
                    amounts: Amounts { base: level(before, base), new: level(after, new) },
                    function: symbol.map(|symbol| symbol.short.clone()),
                    source: symbol.and_then(|symbol| symbol.source.clone()),
                    measure: change.measure,
                    comparison: self.comparisons.len(),
                }
            }));
            if !moves.is_empty() {
                let page = self.wants_pages.then(|| comparison.text(Format::Html)).transpose()?;
                self.comparisons.push(Shown { table: comparison.text(Format::Table)?, page });
                // The latest comparisons keep their pages.
                if let Some(oldest) = self.comparisons.len().checked_sub(MOST_PAGES + 1) {
                    self.comparisons[oldest].page = None;
                }
            }
            Ok(moves)
        })
    }
}

fn key_of(change: &Change) -> [String; 3] {
    [change.metric, change.kind, change.name].map(String::from)
}

/// Whether an action that grows from `base` by `growth` is over a limit.
fn exceeds(
    entry: &Entry,
    limits: &Limits,
    (action, metric): (Action, &str),
    base: f64,
    growth: f64,
) -> bool {
    let reports = [&entry.head];
    let declared: Metric = Catalog(&reports).get(metric);
    let is_rough = entry.runs.count == 1 && declared.is_moved_by(Metric::RANDOM_ADDRESSES);
    let whole = entry.metrics.get(metric).filter(|_| is_rough).unwrap_or(&0);
    let amounts = Amounts { base: Some(base as i64), new: Some((base + growth) as i64) };
    let rules = limits.on_action(metric, &entry.head.site(action.0, action.1));
    limits
        .exceeded(declared, &rules, (amounts, growth as i128), (whole / ONE_RUN_FLOOR_PART).into())
        .is_some()
}

fn compare<T>(
    pair: [&Entry; 2],
    flags: &Flags,
    visit: impl FnOnce(&Comparison) -> Result<T>,
) -> Result<T> {
    let scratch = tempfile::tempdir()?;
    let dirs = ["base", "new"].map(|side| scratch.path().join(side));
    pair.iter().zip(&dirs).try_for_each(|(entry, dir)| entry.unpack(dir))?;
    Comparison::with(&dirs, flags, true, visit)
}
