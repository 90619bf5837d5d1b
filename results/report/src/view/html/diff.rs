//! The page of a comparison.

use super::metrics::Offered;
use super::names::Names;
use super::profile::Profile;
use super::rows::{Judge, Rows};
use super::source::Source;
use super::{Page, all_printable, metrics, reproducers};
use crate::Catalog;
use crate::gate::{Diff, Verdict};
use crate::native::{self, Native, Stack};
use crate::view::actions::counters;
use crate::view::changes::{headline, totals};
use actprof_core::Metric;
use actprof_results::{Report, Row, Stored, Text};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

/// An action, or one of its units, that is over a limit.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    metric: String,
    /// Whether the limit is on the metric's `self_` part.
    is_own: bool,
    action: usize,
    unit: Option<usize>,
    limit: String,
}

/// What the gate compared, so that the page's sums are the gate's.
#[derive(Default)]
struct Compared<'a> {
    actions: HashSet<(&'a str, &'a str)>,
    units: HashSet<&'a str>,
    /// Why a number cannot be compared, by its kind, name, unit and metric.
    doubts: HashMap<[&'a str; 4], &'static str>,
}

impl<'a> Compared<'a> {
    fn new(diff: &'a Diff) -> Self {
        let mut compared = Self::default();
        for change in &diff.changes {
            compared.actions.insert((change.kind, change.name));
            for unit in &change.units {
                let key = [change.kind, change.name, &unit.unit, change.metric];
                compared.units.insert(&unit.unit);
                compared.doubts.extend(unit.finding.doubt.map(|doubt| (key, doubt)));
            }
        }
        compared
    }

    fn holds(&self, stack: &Stack) -> bool {
        let is_compared = |(kind, name): &(_, _)| self.has_action(kind, name);
        stack.actions.iter().any(is_compared)
            && (self.units.contains(&*stack.unit) || &*stack.unit == native::POOLED_UNIT)
    }

    fn has_action(&self, kind: &Text, name: &Text) -> bool {
        self.actions.contains(&(&**kind, &**name))
    }
}

impl Judge for Compared<'_> {
    fn keeps(&self, row: &Row) -> bool {
        self.has_action(&row.kind, &row.name) && self.units.contains(&*row.unit)
    }

    fn doubt(&self, row: &Row, metric: &str) -> Option<&'static str> {
        self.doubts.get(&[&*row.kind, &*row.name, &*row.unit, metric]).copied()
    }
}

/// Each side is a result with its totals, the base first. `diff` must have all its units.
pub fn diff_page(
    diff: &Diff,
    dirs: &[PathBuf; 2],
    sides: [(&Stored, &Report); 2],
    sources: &[[Native; 2]],
) -> Page {
    let (base_dir, new_dir) = dirs.split_at(1);
    let [(_, base), (stored, new)] = sides;
    let pairs =
        Vec::from_iter(sources.iter().map(|[in_base, in_new]| [(in_base, base), (in_new, new)]));

    // Beside the compared metrics, those that lead to native functions can explain a change.
    let mut ranked = Catalog(&[new, base]).by_rank(&new.actions);
    let place = |metric: &Metric| {
        let name = without_self(metric.name);
        let compared = diff.changes.iter().position(|change| without_self(change.metric) == name);
        compared.or_else(|| pairs.iter().any(|pair| pair[0].0.metric == name).then_some(usize::MAX))
    };
    ranked.retain(|metric| place(metric).is_some());
    ranked.sort_by_cached_key(place);
    let counters = counters(&[&base.actions[..], &new.actions].concat());
    let metrics = metrics::offered(&ranked, &counters, &[base, new], &new.actions);

    let (compared, mut names) = (Compared::new(diff), Names::default());
    let rows = sides.map(|side| Rows::new(side, &metrics, &compared, &mut names));
    let profile = |pair: &[_; 2]| Profile::new(pair, |stack| compared.holds(stack), &mut names);
    let profiles = pairs.iter().map(profile).collect();
    // The notes on native functions stand below their list.
    let mut notes = diff.notes.clone();
    notes.retain(|note| !sources.iter().flatten().any(|native| native.notes.contains(note)));
    let page = Page {
        title: headline(diff),
        tone: match diff.verdict {
            Verdict::Compared => "",
            Verdict::Passed => "good",
            Verdict::Failed | Verdict::Refused => "bad",
        },
        totals: totals(diff).collect(),
        noise: noise(diff, &mut names),
        errors: all_printable(&diff.problems),
        warnings: all_printable(&diff.warnings),
        notes: all_printable(&notes),
        sources: vec![Source::new("base", base, base_dir), Source::new("new", new, new_dir)],
        failures: (diff.verdict != Verdict::Refused).then(|| failures(diff, &metrics, &mut names)),
        metrics,
        sides: rows.into(),
        profiles,
        reproducers: reproducers::find(new_dir, stored, &mut names),
        ..Page::default()
    };
    page.with_names(names, &[base, new])
}

fn without_self(metric: &str) -> &str {
    metric.strip_prefix("self_").unwrap_or(metric)
}

/// By metric, the actions whose own change the spread explains.
fn noise(diff: &Diff, names: &mut Names) -> BTreeMap<String, Vec<usize>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for change in
        diff.changes.iter().filter(|at| at.finding.proven.is_some() && at.own_increase == 0)
    {
        let action = names.actions.index(&(change.kind.into(), change.name.into()));
        all.entry(without_self(change.metric).into()).or_default().push(action);
    }
    all
}

fn failures(diff: &Diff, metrics: &[Offered], names: &mut Names) -> Vec<Failure> {
    let mut failures = vec![];
    for change in diff.changes.iter().filter(|change| change.fails()) {
        let action = names.actions.index(&(change.kind.into(), change.name.into()));
        let metric = metrics.iter().find(|metric| metric.own_name == change.metric);
        let units = change.units.iter().map(|unit| (Some(&unit.unit), &unit.finding));
        for (unit, finding) in [(None, &change.finding)].into_iter().chain(units) {
            failures.extend(finding.exceeds.clone().map(|limit| Failure {
                metric: metric.map_or(change.metric, |metric| &metric.name).into(),
                is_own: metric.is_some(),
                action,
                unit: unit.map(|unit| names.units.index(unit)),
                limit,
            }));
        }
    }
    failures
}
