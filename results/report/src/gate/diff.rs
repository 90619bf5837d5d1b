//! Every change between two reports, and the verdict on them.

use super::change::{Judge, Pair};
use super::limits::Rule;
use super::pairs::{Shared, Side};
use super::total::{self, Compared};
use super::trust::{self, Difference};
use super::{Alignment, Change, Limits, Total};
use crate::{Catalog, view};
use actprof_core::Metric;
use actprof_core::select::{print_name, print_unit};
use actprof_results::{FORMAT, Report, map_side_by_side};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// With one run on a side, a growth of up to this part of the whole compile is taken for layout.
pub const ONE_RUN_FLOOR_PART: i64 = 10_000;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// There were no limits.
    Compared,
    Passed,
    Failed,
    /// The data is absent, incomplete or not comparable.
    Refused,
}

/// What `diff --format json` prints.
#[derive(Serialize)]
pub struct Diff<'a> {
    format: u32,
    pub verdict: Verdict,
    /// The change in the whole compile, for each metric.
    pub totals: Vec<Total<'a>>,
    /// The reasons for a refusal.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// What a reader should know that is no doubt about either result.
    pub notes: Vec<String>,
    pub environment: Vec<Difference<'a>>,
    /// By metric; then failures first, then the actions whose own work grew, the most first, and
    /// then those whose own work shrank.
    pub changes: Vec<Change<'a>>,
    /// Those that are compared, or `None` for all.
    #[serde(skip)]
    pub(super) units: Option<HashSet<&'a str>>,
}

impl<'a> Diff<'a> {
    /// Without `all_units`, a change keeps only the units that a table shows.
    pub fn new(
        sides: [&'a Side<'a>; 2],
        alignment: &Alignment,
        limits: &'a Limits,
        all_units: bool,
    ) -> Self {
        let [base, new] = sides.map(|side| &side.totals);
        let gated = limits.metrics();
        let catalog = Catalog(&[new, base]);
        let [in_base, in_new] = [base, new].map(|report| catalog.by_rank(&report.actions));
        let mut metrics = in_new.clone();
        metrics.retain(|metric| {
            let is_wanted = if gated.is_empty() {
                !metric.name.starts_with("self_")
            } else {
                gated.contains(metric.name)
            };
            is_wanted && in_base.contains(metric)
        });
        metrics.sort_by_key(|metric| !(metric.exact || metric.fault));
        let mut diff = Self {
            format: FORMAT,
            verdict: Verdict::Refused,
            totals: vec![],
            problems: vec![],
            warnings: limits.warnings.clone(),
            notes: alignment.notes.clone(),
            environment: trust::differences(base, new),
            changes: vec![],
            units: None,
        };
        for (side, report, measured) in [("BASE", base, &in_base), ("NEW", new, &in_new)] {
            diff.check_report(side, report, measured, limits);
        }
        if metrics.is_empty() && diff.problems.is_empty() {
            diff.problems.push("BASE and NEW share no metric; run both with the same flags".into());
        }
        diff.check_environment(sides, limits, catalog);
        let shared = Shared::new(sides[0], sides[1], diff.check_coverage(sides, limits));
        diff.compare((&shared, alignment), sides, &metrics, limits, all_units);
        if diff.changes.is_empty() && diff.problems.is_empty() {
            diff.problems.push("BASE and NEW share no measured unit".into());
        }
        diff.check_selection(base, new, alignment);
        diff.units = shared.units;
        if !diff.problems.is_empty() {
            // To name a culprit from such data would mislead.
            diff.changes.iter_mut().for_each(Change::acquit);
        }
        diff.check_rows();
        diff.changes.sort_by_cached_key(|change| {
            let own = change.own_increase;
            let size = (own > 0, own.abs(), change.finding.growth().abs());
            (
                metrics.iter().position(|metric| metric.name == change.metric),
                Reverse((change.fails(), size)),
            )
        });
        diff.explain_by_analyses(sides.map(|side| &side.totals), alignment);
        diff.describe_noise(sides, &metrics);
        diff.verdict = match diff.changes.iter().any(Change::fails) {
            _ if !diff.problems.is_empty() => Verdict::Refused,
            _ if gated.is_empty() => Verdict::Compared,
            true => Verdict::Failed,
            false => Verdict::Passed,
        };
        diff
    }

    fn compare(
        &mut self,
        (shared, alignment): (&Shared<'a>, &Alignment),
        sides @ [base, new]: [&Side<'a>; 2],
        metrics: &[Metric<'a>],
        limits: &Limits,
        all_units: bool,
    ) {
        let rules: Vec<_> = limits
            .rules
            .iter()
            .filter(|rule| metrics.iter().any(|metric| metric.name == rule.metric))
            .collect();
        let mut selectors = [base, new].into_iter().flat_map(|side| side.totals.selectors.keys());
        // Such a selector gives a metric to only some runs of an action, as the user meant.
        let needs_every_unit = !selectors.any(|selector| selector.contains(['@', '#', '/']));
        let catalog = Catalog(&[&new.totals, &base.totals]);
        let judges = Vec::from_iter(metrics.iter().map(|&metric| {
            let is_rough = metric.is_moved_by(Metric::RANDOM_ADDRESSES)
                && sides.iter().any(|side| side.spread.count() == 1);
            let whole = total::whole(metric, catalog, &base.totals.actions).filter(|_| is_rough);
            Judge {
                metric,
                limits,
                spreads: sides.map(|side| &side.spread),
                least_growth: whole.map_or(0, |whole| whole.0 / ONE_RUN_FLOOR_PART).into(),
                has_all_units: shared.units.is_none(),
            }
        }));
        let compare = |action: (&'a str, &'a str)| {
            let rows = [base, new].map(|side| side.actions.rows(action));
            let pairs = shared.pairs(&rows[0], &rows[1]);
            let mut site = new.totals.site(action.0, action.1);
            site.aliases.extend(base.totals.site(action.0, action.1).aliases);
            let is_used = |rule: &&Rule| {
                let matches = |pair: &Pair| rule.matches(&site, &pair.row.unit);
                pairs.iter().any(|pair| pair.has(&rule.metric) && matches(pair))
            };
            let (mut changes, mut unmeasured) = (vec![], None);
            for judge @ Judge { metric, .. } in &judges {
                let Some(mut change) = judge.change((action, &site), &pairs) else { continue };
                // What a limit of its own allows an action must not fail the process around it.
                if action.0 == view::PROCESS
                    && change.is_only_outer
                    && limits.singles_out_only_others(metric.name, &site)
                {
                    change.acquit();
                }
                if needs_every_unit && unmeasured.is_none() {
                    unmeasured = unmeasured_unit(&change, &pairs);
                }
                if !all_units {
                    change.keep_first_units(view::MOST_UNITS);
                }
                changes.push(change);
            }
            (changes, unmeasured, total::sums(&pairs), Vec::from_iter(rules.iter().map(is_used)))
        };
        let (mut unmeasured, mut compared) = (None, Compared::default());
        let mut are_used = vec![false; rules.len()];
        let actions = Vec::from_iter(shared.actions.iter().copied());
        for (changes, problem, sums, used) in map_side_by_side(&actions, |&at| compare(at)) {
            self.changes.extend(changes);
            unmeasured = unmeasured.or(problem);
            compared.add(sums);
            are_used.iter_mut().zip(used).for_each(|(any, used)| *any |= used);
        }
        let mut idle = Vec::from_iter(rules.iter().zip(are_used).filter(|at| !at.1).map(|at| at.0));
        self.problems.extend(unmeasured);
        self.totals = metrics.iter().map(|&at| compared.total(at, catalog, sides)).collect();
        // The note on the kinds that one side lacks speaks for the limits on them.
        idle.retain(|rule| {
            rule.selector.as_ref().is_none_or(|at| !alignment.leaves_out(&at.to_string()))
        });
        for (rule, selector) in idle.iter().filter_map(|rule| Some((rule, rule.selector.as_ref()?)))
        {
            self.problems.push(format!(
                "the limit for '{selector}' matches no action with {}; `actprof report` shows the names",
                rule.metric
            ));
        }
        // An action that grew only because a failed one runs inside it is not to blame.
        let culprits = self.changes.iter().filter(|change| change.fails() && !change.is_only_outer);
        let blamed: BTreeSet<_> = culprits.map(|change| change.metric).collect();
        let outer = self.changes.iter_mut().filter(|change| change.is_only_outer);
        outer.filter(|change| blamed.contains(change.metric)).for_each(Change::acquit);
    }

    /// Under other selectors, a row that comes or goes says nothing about the compiler.
    fn check_selection(&mut self, base: &Report, new: &Report, alignment: &Alignment) {
        let units = self.changes.iter().flat_map(|change| &change.units);
        let rows_differ =
            units.filter(|unit| unit.is_gated).any(|unit| unit.finding.is_added_or_removed());
        let [in_base, in_new] = [base, new].map(|report| {
            report.selectors.keys().filter(|selector| !alignment.leaves_out(selector))
        });
        if in_base.ne(in_new) {
            let list =
                |report: &Report| Vec::from_iter(report.selectors.keys().cloned()).join("' '");
            let doubts = if rows_differ { &mut self.problems } else { &mut self.warnings };
            doubts.push(format!(
                "BASE selected '{}' and NEW '{}'; run both with the same flags",
                list(base),
                list(new)
            ));
        }
    }

    /// A number that cannot be trusted passes no limit.
    fn check_rows(&mut self) {
        let mut doubted = BTreeMap::<_, Vec<_>>::new();
        for change in &self.changes {
            for unit in change.units.iter().filter(|unit| unit.is_gated) {
                if let Some(doubt) = unit.finding.doubt {
                    doubted.entry((change.metric, doubt)).or_default().push((change, &unit.unit));
                }
            }
        }
        for ((metric, doubt), rows) in doubted {
            let (change, unit) = rows[0];
            let more =
                if rows.len() > 1 { format!(" and {} more", rows.len() - 1) } else { "".into() };
            let advice = match doubt {
                "partial" => "remove the cause that the run warned of, or give it the limit none",
                "inflated" => "measure it without --repeat",
                _ => "run both with the same flags",
            };
            let name = print_name(change.kind, change.name);
            let row = format!("{name}@{}{more}", print_unit(unit));
            self.problems.push(format!("cannot judge {metric} of {row}: {doubt}; {advice}"));
        }
    }
}

/// A unit that has a metric on neither side would drop out of its action's total unseen.
fn unmeasured_unit(change: &Change, pairs: &[Pair]) -> Option<String> {
    change.units.iter().find(|unit| unit.is_gated)?;
    let has_run = |pair: &&Pair| pair.base.into_iter().chain(pair.new).any(|row| row.runs > 0);
    let unit = &pairs.iter().filter(has_run).find(|pair| !pair.has(change.metric))?.row.unit;
    let (metric, row) = (change.metric, view::selector(change.kind, change.name, unit));
    Some(format!(
        "cannot judge {metric} of {row}: neither side measured it; their warnings say why"
    ))
}
