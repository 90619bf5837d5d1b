//! Every change between two reports, and the verdict on them.

use super::change::Pair;
use super::trust::{self, Difference};
use super::{Change, Limits};
use crate::view::metrics_by_rank;
use actprof_filter::{print_name, print_unit};
use actprof_results::{FORMAT, Report};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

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
    /// The reasons for a refusal.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    pub environment: Vec<Difference<'a>>,
    /// By metric; then failures first, and the largest change first.
    pub changes: Vec<Change<'a>>,
}

impl<'a> Diff<'a> {
    pub fn new(base: &'a Report, new: &'a Report, limits: &'a Limits) -> Self {
        let gated = limits.metrics();
        let [in_base, in_new] = [base, new].map(|report| metrics_by_rank(&report.actions));
        let mut metrics = in_new.clone();
        metrics.retain(|metric| {
            let is_wanted = if gated.is_empty() {
                !metric.starts_with("self_")
            } else {
                gated.contains(metric)
            };
            is_wanted && in_base.contains(metric)
        });
        let mut diff = Self {
            format: FORMAT,
            verdict: Verdict::Refused,
            problems: vec![],
            warnings: limits.warnings.clone(),
            environment: trust::differences(base, new),
            changes: vec![],
        };
        for (side, report, measured) in [("BASE", base, &in_base), ("NEW", new, &in_new)] {
            diff.check_report(side, report, measured, &gated);
        }
        if metrics.is_empty() && diff.problems.is_empty() {
            diff.problems.push("BASE and NEW share no metric; run both with the same flags".into());
        }
        diff.check_environment(limits);
        diff.compare(base, new, &metrics, limits);
        diff.check_selection(base, new);
        if !diff.problems.is_empty() {
            // To name a culprit from such data would mislead.
            diff.changes.iter_mut().for_each(Change::acquit);
        }
        diff.check_rows();
        diff.changes.sort_by_cached_key(|change| {
            let size = change.finding.amounts.increase().abs();
            (
                metrics.iter().position(|metric| *metric == change.metric),
                Reverse((change.fails(), size)),
            )
        });
        diff.verdict = match diff.changes.iter().any(Change::fails) {
            _ if !diff.problems.is_empty() => Verdict::Refused,
            _ if gated.is_empty() => Verdict::Compared,
            true => Verdict::Failed,
            false => Verdict::Passed,
        };
        diff
    }

    fn compare(&mut self, base: &'a Report, new: &'a Report, metrics: &[&'a str], limits: &Limits) {
        let mut pairs = BTreeMap::new();
        for row in &base.actions {
            pairs.insert(row.key(), Pair { row, base: Some(row), new: None });
        }
        for row in &new.actions {
            pairs.entry(row.key()).or_insert(Pair { row, base: None, new: None }).new = Some(row);
        }
        let pairs: Vec<_> = pairs.into_values().collect();
        let mut idle: Vec<_> =
            limits.rules.iter().filter(|rule| metrics.contains(&&*rule.metric)).collect();
        for action in pairs.chunk_by(|a, b| a.row.kind == b.row.kind && a.row.name == b.row.name) {
            let mut site = new.site_of(action[0].row);
            site.aliases.extend(base.site_of(action[0].row).aliases);
            idle.retain(|rule| {
                !action
                    .iter()
                    .any(|pair| pair.has(&rule.metric) && rule.matches(&site, &pair.row.unit))
            });
            let changes =
                metrics.iter().filter_map(|metric| Change::judge(metric, &site, action, limits));
            self.changes.extend(changes);
        }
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
    fn check_selection(&mut self, base: &Report, new: &Report) {
        let units = self.changes.iter().flat_map(|change| &change.units);
        let rows_differ =
            units.filter(|unit| unit.is_gated).any(|unit| unit.finding.is_added_or_removed());
        if base.selectors.keys().ne(new.selectors.keys()) {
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
                    doubted.entry((change.metric, doubt)).or_default().push((change, unit.unit));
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
