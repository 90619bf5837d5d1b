//! How one metric of one action changed.

use super::amount::Growth;
use super::{Limits, Symbol};
use crate::view::Measure;
use actprof_core::{Metric, Site, fold};
use actprof_results::{Row, Text};
use serde::Serialize;
use std::cmp::Reverse;

/// A metric before and after. A side is `None` where the action did not run or was not measured.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Amounts {
    pub base: Option<i64>,
    pub new: Option<i64>,
}

impl Amounts {
    pub fn increase(self) -> i128 {
        i128::from(self.new.unwrap_or(0)) - i128::from(self.base.unwrap_or(0))
    }

    pub fn percent(self) -> Option<f64> {
        let base = self.base.filter(|&base| base != 0 && self.new.is_some())?;
        Some(100.0 * self.increase() as f64 / base.unsigned_abs() as f64)
    }

    fn sum(metric: &str, all: impl Iterator<Item = Self>) -> Self {
        let add = |a: Option<i64>, b| a.into_iter().chain(b).reduce(|a, b| fold(metric, a, b));
        all.fold(Self::default(), |a, b| Self { base: add(a.base, b.base), new: add(a.new, b.new) })
    }
}

/// The rows of one kind, name and unit in the two reports.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    /// One of the two, for its names.
    pub row: &'a Row,
    pub base: Option<&'a Row>,
    pub new: Option<&'a Row>,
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
        if any(&|row| row.is_partial(metric)) {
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
#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub amounts: Amounts,
    /// `added`, `removed`, `skipped` or `repeated`.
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
            exceeds: None,
        }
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
    /// What their numbers are: `instructions` or `samples`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbols_metric: Option<&'static str>,
    /// The increase without that of the actions inside it, where that is known.
    #[serde(skip)]
    pub own_increase: i128,
    /// How many of the first units make up four fifths of the change.
    #[serde(skip)]
    explaining: usize,
    /// Whether its own work, without the actions inside it, would be within the limits.
    #[serde(skip)]
    pub is_only_outer: bool,
}

impl<'a> Change<'a> {
    /// `pairs` are the units of one action. `None` if none of them has the metric.
    pub fn judge(
        declared: Metric<'a>,
        ((kind, name), site): ((&'a str, &'a str), &Site),
        pairs: &[Pair],
        limits: &Limits,
    ) -> Option<Self> {
        let (metric, measure) = (declared.name, Measure::of(declared));
        pairs.iter().find(|pair| pair.has(metric))?;
        let mut total = Finding::of(metric, pairs);
        let (on_action, own_metric) = (limits.on_action(metric, site), format!("self_{metric}"));
        let mut is_only_outer = true;
        let mut judge = |rules: &[Growth], pairs: &[Pair]| {
            rules.first()?;
            let whole = Some(Finding::of(metric, pairs)).filter(|whole| whole.doubt.is_none())?;
            let limit = limits.exceeded(declared, rules, whole.amounts)?;
            let own = Finding::of(&own_metric, pairs).amounts;
            let allows =
                |rule: &Growth| rule.allows(whole.amounts.base.unwrap_or(0), own.increase());
            is_only_outer &= own.new.is_some() && rules.iter().all(allows);
            Some(limit.print(measure))
        };
        let (mut units, mut pooled) = (vec![], vec![]);
        for &pair in pairs.iter().filter(|pair| pair.has(metric)) {
            let singled_out = limits.on_unit(metric, site, &pair.row.unit);
            let rules = singled_out.as_ref().unwrap_or(&on_action);
            let mut finding = Finding::of(metric, &[pair]);
            if singled_out.is_some() || limits.by_unit {
                finding.exceeds = judge(rules, &[pair]);
            }
            pooled.extend(singled_out.is_none().then_some(pair));
            units.push(UnitChange {
                unit: pair.row.unit.clone(),
                finding,
                is_gated: !rules.is_empty(),
                symbols: vec![],
            });
        }
        total.exceeds = judge(&on_action, &pooled);
        let direction = if total.amounts.increase() < 0 { -1 } else { 1 };
        units.sort_by_cached_key(|UnitChange { finding, .. }| {
            Reverse((finding.exceeds.is_some(), direction * finding.amounts.increase()))
        });
        let own = Amounts::sum(&own_metric, pairs.iter().map(|pair| pair.amounts(&own_metric)));
        let own = if own.base.or(own.new).is_some() { own } else { total.amounts };
        Some(Self {
            symbols: vec![],
            symbols_metric: None,
            own_increase: own.increase(),
            metric,
            measure,
            kind,
            name,
            explaining: explaining(total.amounts.increase(), &units),
            finding: total,
            units,
            is_only_outer,
        })
    }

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
