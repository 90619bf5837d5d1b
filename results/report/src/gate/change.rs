//! How one metric of one action changed.

use super::amount::Growth;
use super::noise::{self, Difference, Samples};
use super::{Limits, Symbol};
use crate::runs::Spread;
use crate::view::{Measure, PROCESS};
use actprof_core::{Metric, Site, fold};
use actprof_results::{Row, Text};
use serde::Serialize;
use std::cmp::Reverse;

/// A metric before and after. A side is `None` where the action did not run or was not measured.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Amounts {
    pub base: Option<i64>,
    pub new: Option<i64>,
}

impl Amounts {
    pub fn increase(self) -> i128 {
        i128::from(self.new.unwrap_or(0)) - i128::from(self.base.unwrap_or(0))
    }

    pub fn percent(self) -> Option<f64> {
        self.share(self.increase())
    }

    /// An amount in percent of the base, where both sides have one.
    pub fn share(self, amount: i128) -> Option<f64> {
        let base = self.base.filter(|&base| base != 0 && self.new.is_some())?;
        Some(100.0 * amount as f64 / base.unsigned_abs() as f64)
    }

    fn sum(metric: &str, all: impl Iterator<Item = Self>) -> Self {
        let add = |a: Option<i64>, b| a.into_iter().chain(b).reduce(|a, b| fold(metric, a, b));
        all.fold(Self::default(), |a, b| Self { base: add(a.base, b.base), new: add(a.new, b.new) })
    }
}

/// The rows of one kind, name and unit in the two reports.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    /// Whichever of the two rows exists. Its kind, name and unit are those of the pair.
    pub row: &'a Row,
    pub base: Option<&'a Row>,
    pub new: Option<&'a Row>,
}

/// Whether a row's number is partial. A process with threads is judged on its main thread and what
/// that handed out, since the selected actions on its other threads have rows of their own.
pub fn misses_work(row: &Row, metric: &str) -> bool {
    let lacks_only_threads = || {
        let own = format!("self_{metric}");
        &*row.kind == PROCESS && row.metrics.get(&own).is_some() && !row.is_partial(&own)
    };
    row.is_partial(metric) && !lacks_only_threads()
}

impl Pair<'_> {
    fn amounts(self, metric: &str) -> Amounts {
        let get = |row: Option<&Row>| row?.metrics.get(metric);
        Amounts { base: get(self.base), new: get(self.new) }
    }

    pub fn has(self, metric: &str) -> bool {
        let has = |row: &Row| row.metrics.get(metric).is_some() || row.is_partial(metric);
        self.base.into_iter().chain(self.new).any(has)
    }

    /// Why the two numbers cannot be compared.
    fn doubt(self, metric: &str) -> Option<&'static str> {
        let any = |test: &dyn Fn(&Row) -> bool| self.base.into_iter().chain(self.new).any(test);
        let repeats_differ = |(base, new): (&Row, &Row)| {
            let times = |a: u64, b: u64| u128::from(a) * u128::from(b);
            base.repeats != new.repeats
                && times(base.repeats, new.runs) != times(new.repeats, base.runs)
        };
        if any(&|row| misses_work(row, metric)) {
            Some("partial")
        } else if any(&|row| {
            row.metrics.get(metric).is_none() && (row.runs > 0 || row.skipped == 0)
        }) {
            Some("unmeasured")
        } else if any(&|row| row.inflated) {
            Some("inflated")
        } else {
            self.base.zip(self.new).is_some_and(repeats_differ).then_some("repeats differ")
        }
    }
}

/// What is known of an action's total or of one unit.
#[derive(Default, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub amounts: Amounts,
    /// How much of the change the spread between runs can explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noise: Option<i64>,
    /// The largest change that the spread of the total could explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<i64>,
    /// The change that the spread cannot explain, over all runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven: Option<i64>,
    /// What became of the action, if it was `added`, `removed`, `skipped` or `repeated`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<&'static str>,
    /// Why the numbers cannot be compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<&'static str>,
    /// The limit that it is over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exceeds: Option<String>,
}

impl Finding {
    fn of(metric: &str, pairs: &[Pair]) -> Self {
        let rows = || pairs.iter().flat_map(|pair| pair.base.into_iter().chain(pair.new));
        let statuses = [
            ("added", pairs.iter().all(|pair| pair.base.is_none())),
            ("removed", pairs.iter().all(|pair| pair.new.is_none())),
            ("skipped", rows().any(|row| row.skipped > 0)),
            ("repeated", rows().any(|row| row.repeats > 0)),
        ];
        let mut measured = pairs.iter().filter(|pair| pair.has(metric));
        Self {
            amounts: Amounts::sum(metric, pairs.iter().map(|pair| pair.amounts(metric))),
            status: statuses.into_iter().find_map(|(status, holds)| holds.then_some(status)),
            doubt: measured.find_map(|pair| pair.doubt(metric)),
            ..Self::default()
        }
    }

    /// The change that limits are held to.
    pub fn growth(&self) -> i128 {
        self.proven.map_or(self.amounts.increase(), i128::from)
    }

    pub fn spread_percent(&self) -> Option<f64> {
        self.amounts.share(self.spread?.into())
    }

    pub fn is_added_or_removed(&self) -> bool {
        matches!(self.status, Some("added" | "removed"))
    }
}

#[derive(Serialize)]
pub struct UnitChange {
    pub unit: Text,
    #[serde(flatten)]
    pub finding: Finding,
    /// Whether a limit holds for it, alone or as part of the total.
    #[serde(skip)]
    pub is_gated: bool,
    /// As in a [`Change`], for the first units that explain it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub symbols: Vec<Symbol>,
}

#[derive(Serialize)]
pub struct Change<'a> {
    pub metric: &'a str,
    #[serde(skip)]
    pub measure: Measure,
    pub kind: &'a str,
    pub name: &'a str,
    #[serde(flatten)]
    pub finding: Finding,
    /// Those that moved furthest in the total's direction come first.
    pub units: Vec<UnitChange>,
    /// The native functions that moved most, the largest change first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub symbols: Vec<Symbol>,
    /// The metric of the native functions' numbers: `instructions` or `samples`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbols_metric: Option<&'static str>,
    /// The [growth](Finding::growth) without that of the actions inside it, where that is known.
    #[serde(skip)]
    pub own_increase: i128,
    /// Whether the spread of its total is wider than one of its limits.
    #[serde(skip)]
    pub is_too_noisy: bool,
    /// How many of the first units make up four fifths of the change.
    #[serde(skip)]
    explaining: usize,
    /// Whether its own work, without the actions inside it, would be within the limits.
    #[serde(skip)]
    pub is_only_outer: bool,
}

/// What the changes in one metric are judged by.
pub struct Judge<'a, 'b> {
    pub metric: Metric<'a>,
    pub limits: &'b Limits,
    pub spreads: [&'b Spread; 2],
    /// See [`Limits::exceeded`].
    pub least_growth: i128,
    /// Whether an action's pairs are all the rows that it has.
    pub has_all_units: bool,
}

impl<'a> Judge<'a, '_> {
    /// The finding on `pairs`, which may be all those of an action.
    fn weigh(&self, metric: &str, pairs: &[Pair], are_all: bool) -> Finding {
        let mut finding = Finding::of(metric, pairs);
        let has_runs = self.spreads.iter().any(|spread| spread.count() > 1);
        let is_weighed = has_runs && !self.metric.fault && finding.doubt.is_none();
        let Some(Pair { row, .. }) = pairs.first().filter(|_| is_weighed) else { return finding };
        let (action, are_all) = ((&*row.kind, &*row.name), are_all && self.has_all_units);
        let samples: Samples = [0, 1].map(|side| {
            let amount = [finding.amounts.base, finding.amounts.new][side].unwrap_or(0);
            let rows = || Vec::from_iter(pairs.iter().filter_map(|at| [at.base, at.new][side]));
            let of_rows = (!are_all).then(|| self.spreads[side].of_rows(&rows(), metric, amount));
            of_rows
                .flatten()
                .unwrap_or_else(|| self.spreads[side].of_action(action, metric, amount))
        });
        let [base, new] = self.spreads.map(|at| are_all.then(|| at.by_function(action, metric))?);
        let proven = noise::proven(&samples, base.zip(new).map(Into::into));
        finding.proven = proven.map(|proven| proven as i64);
        finding.spread = Difference::of(&samples).map(|difference| difference.noise as i64);
        let increase = finding.amounts.increase();
        let explained = increase.abs() - (finding.growth() * increase.signum()).max(0);
        finding.noise = i64::try_from(explained.max(0)).ok();
        finding
    }

    /// The limit among `rules` that `whole` is over, and whether `own` alone is within all of them.
    fn verdict(
        &self,
        rules: &[Growth],
        whole: &Finding,
        own: impl FnOnce() -> Finding,
    ) -> Option<(String, bool)> {
        let grown = whole.doubt.is_none().then(|| (whole.amounts, whole.growth()))?;
        let limit = self.limits.exceeded(self.metric, rules, grown, self.least_growth)?;
        let own = own();
        let allows = |rule: &Growth| rule.allows(whole.amounts.base.unwrap_or(0), own.growth());
        let is_only_outer = own.amounts.new.is_some() && rules.iter().all(allows);
        Some((limit.print(Measure::of(self.metric)), is_only_outer))
    }

    /// `pairs` are the units of one action. `None` if none of them has the metric.
    pub fn change(
        &self,
        ((kind, name), site): ((&'a str, &'a str), &Site),
        pairs: &[Pair],
    ) -> Option<Change<'a>> {
        let (metric, limits) = (self.metric.name, self.limits);
        pairs.iter().find(|pair| pair.has(metric))?;
        let (on_action, own_metric) = (limits.on_action(metric, site), format!("self_{metric}"));
        let mut is_only_outer = true;
        let mut judge = |rules: &[Growth], whole: &Finding, pairs: &[Pair], are_all: bool| {
            let (limit, is_outer) =
                self.verdict(rules, whole, || self.weigh(&own_metric, pairs, are_all))?;
            is_only_outer &= is_outer;
            Some(limit)
        };
        let (mut units, mut pooled) = (vec![], vec![]);
        for &pair in pairs.iter().filter(|pair| pair.has(metric)) {
            let singled_out = limits.on_unit(metric, site, &pair.row.unit);
            let rules = singled_out.as_ref().unwrap_or(&on_action);
            let is_judged = singled_out.is_some() || limits.by_unit;
            let mut finding = self.weigh(metric, &[pair], is_judged && pairs.len() == 1);
            if is_judged {
                finding.exceeds = judge(rules, &finding, &[pair], pairs.len() == 1);
            }
            pooled.extend(singled_out.is_none().then_some(pair));
            units.push(UnitChange {
                unit: pair.row.unit.clone(),
                finding,
                is_gated: !rules.is_empty(),
                symbols: vec![],
            });
        }
        let mut total = self.weigh(metric, pairs, true);
        total.exceeds = match pooled.len() == units.len() {
            true => judge(&on_action, &total, pairs, true),
            false => judge(&on_action, &self.weigh(metric, &pooled, false), &pooled, false),
        };
        let direction = if total.growth() < 0 { -1 } else { 1 };
        units.sort_by_cached_key(|UnitChange { finding, .. }| {
            Reverse((finding.exceeds.is_some(), direction * finding.amounts.increase()))
        });
        let holds_others = pairs.iter().any(|pair| {
            let own = pair.amounts(&own_metric);
            own.base.or(own.new).is_some() && own != pair.amounts(metric)
        });
        let own = holds_others.then(|| self.weigh(&own_metric, pairs, true));
        let (base, spread) = (total.amounts.base.unwrap_or(0), total.spread.unwrap_or(0));
        Some(Change {
            symbols: vec![],
            symbols_metric: None,
            own_increase: own.as_ref().unwrap_or(&total).growth(),
            metric,
            measure: Measure::of(self.metric),
            kind,
            name,
            is_too_noisy: base >= self.metric.floor
                && on_action.iter().any(|rule| !rule.allows(base, spread.into())),
            explaining: explaining(total.amounts.increase(), &units),
            finding: total,
            units,
            is_only_outer,
        })
    }
}

impl Change<'_> {
    pub fn fails(&self) -> bool {
        self.finding.exceeds.is_some()
            || self.units.iter().any(|unit| unit.finding.exceeds.is_some())
    }

    pub fn acquit(&mut self) {
        self.finding.exceeds = None;
        self.units.iter_mut().for_each(|unit| unit.finding.exceeds = None);
    }

    /// How many of the first units are over a limit, or else make up four fifths of the change.
    pub fn explanation(&self) -> usize {
        let failed = self.units.iter().take_while(|unit| unit.finding.exceeds.is_some()).count();
        if failed > 0 { failed } else { self.explaining }
    }

    /// Forgets the units that no table shows and that do not bear on the verdict.
    pub fn keep_first_units(&mut self, count: usize) {
        let mut came_or_went = false;
        let mut rank = 0;
        self.units.retain(|UnitChange { finding, is_gated, .. }| {
            let is_first = *is_gated && finding.is_added_or_removed() && !came_or_went;
            came_or_went |= is_first;
            rank += 1;
            rank <= count
                || is_first
                || finding.exceeds.is_some()
                || *is_gated && finding.doubt.is_some()
        });
        self.units.shrink_to_fit();
    }
}

fn explaining(whole: i128, units: &[UnitChange]) -> usize {
    let mut explained = 0;
    let needed = units.iter().take_while(|unit| {
        let is_needed = explained * 5 < whole.abs() * 4;
        explained += unit.finding.amounts.increase() * whole.signum();
        is_needed
    });
    needed.count()
}
