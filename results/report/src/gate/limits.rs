//! Which limits there are, and which of them hold for an action or a unit.

use super::amount::{Growth, amount};
use super::{Amounts, file};
use crate::Catalog;
use crate::view::{By, Measure};
use actprof_core::select::Selector;
use actprof_core::{Metric, Site};
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Flags {
    /// How much an action may grow: instructions=1%, leaked_bytes=0, 'wall_ns=5ms for cse@main'
    #[arg(long, value_name = "METRIC=LIMIT")]
    max: Vec<String>,
    /// Let nothing fail that stays under this amount [default for % limits: the metric's own]
    #[arg(long, value_name = "METRIC=AMOUNT")]
    floor: Vec<String>,
    /// Read limits from a TOML file; flags take the place of its entries
    #[arg(long, value_name = "FILE")]
    limits: Option<PathBuf>,
    /// Hold each action's total to the limits, or each of its units too [default: action]
    #[arg(long)]
    by: Option<By>,
    /// Judge even though this fact of the environment differs, such as libc, cpu or coverage,
    /// or without this library, which could not be attached to
    #[arg(long, value_name = "FACT")]
    ignore: Vec<String>,
    /// An input file that only NEW compiles, on purpose; a glob
    #[arg(long, value_name = "FILE")]
    added: Vec<String>,
    /// An input file that only BASE compiles, on purpose; a glob
    #[arg(long, value_name = "FILE")]
    removed: Vec<String>,
}

#[derive(Default)]
pub struct Limits {
    pub rules: Vec<Rule>,
    pub floors: BTreeMap<String, i64>,
    pub by_unit: bool,
    pub ignored: BTreeSet<String>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub warnings: Vec<String>,
}

pub struct Rule {
    pub metric: String,
    pub growth: Growth,
    pub selector: Option<Selector>,
}

/// Splits `LIMIT for SELECTOR`.
pub fn split_selector(text: &str) -> (&str, Option<&str>) {
    text.split_once(" for ").map_or((text, None), |(limit, selector)| (limit, Some(selector)))
}

impl Rule {
    pub fn new(
        metric: &str,
        limit: &str,
        selector: Option<&str>,
        catalog: Catalog,
    ) -> Result<Self> {
        let metric = metric.trim();
        ensure!(!metric.is_empty(), "the metric is missing; write instructions=1%");
        let selector = selector.map(|text| text.trim().parse::<Selector>()).transpose()?;
        if let Some(selector) = &selector {
            ensure!(!selector.excludes(), "to leave actions out, give them the limit none");
            ensure!(
                selector.matches_row(&Site::pass(""), "").is_some(),
                "a report has no run numbers or nesting; use # and / with `actprof run`"
            );
        }
        Ok(Self {
            metric: metric.into(),
            growth: Growth::parse(Measure::of(catalog.get(metric)), limit)?,
            selector,
        })
    }

    fn from_flag(text: &str, catalog: Catalog) -> Result<Self> {
        let (limit, selector) = split_selector(text);
        let (metric, limit) =
            limit.rsplit_once('=').context("write METRIC=LIMIT, as in instructions=1%")?;
        Self::new(metric, limit, selector, catalog)
    }

    fn subject(&self) -> (&str, Option<String>) {
        (&self.metric, self.selector.as_ref().map(Selector::to_string))
    }

    pub fn matches(&self, site: &Site, unit: &str) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches_row(site, unit) == Some(true))
    }

    fn names_unit(&self) -> bool {
        self.selector.as_ref().is_some_and(Selector::names_unit)
    }
}

impl Flags {
    /// These flags, with a limit of 1% on `metric` if they set no limit.
    pub fn or_one_percent(&self, metric: &str) -> Self {
        let mut flags = self.clone();
        flags
            .max
            .extend((self.max.is_empty() && self.limits.is_none()).then(|| format!("{metric}=1%")));
        flags
    }

    /// Refuses what is malformed whatever the results are, before anything is built for them.
    pub fn check(&self) -> Result<()> {
        self.read(Catalog(&[])).map(drop)
    }

    pub fn read(&self, catalog: Catalog) -> Result<Limits> {
        let from_file = self.limits.as_deref().map(|path| file::read(path, catalog));
        let mut limits = from_file.transpose()?.unwrap_or_default();
        let rules = self
            .max
            .iter()
            .map(|text| Rule::from_flag(text, catalog).context(format!("--max {text}")));
        let rules = rules.collect::<Result<Vec<_>>>()?;
        limits.rules.retain(|old| rules.iter().all(|rule| rule.subject() != old.subject()));
        limits.rules.extend(rules);
        for text in &self.floor {
            let floor =
                text.rsplit_once('=').context("write METRIC=AMOUNT, as in instructions=50k");
            floor
                .and_then(|(metric, floor)| limits.set_floor(metric, floor, catalog))
                .context(format!("--floor {text}"))?;
        }
        limits.by_unit = self.by.map_or(limits.by_unit, |by| by == By::Unit);
        limits.ignored.extend(self.ignore.iter().cloned());
        limits.added.extend_from_slice(&self.added);
        limits.removed.extend_from_slice(&self.removed);
        for metric in limits.floors.keys() {
            if limits.rules.iter().all(|rule| rule.metric != *metric) {
                limits.warnings.push(format!("{metric} has a floor but no limit"));
            }
        }
        Ok(limits)
    }
}

impl Limits {
    pub fn set_floor(&mut self, metric: &str, floor: &str, catalog: Catalog) -> Result<()> {
        let measure = Measure::of(catalog.get(metric.trim()));
        self.floors.insert(metric.trim().into(), amount(measure, floor)?);
        Ok(())
    }

    pub fn metrics(&self) -> BTreeSet<&str> {
        self.rules.iter().map(|rule| &*rule.metric).collect()
    }

    /// The limits on an action's total. Those with a selector take the place of those without.
    pub fn on_action(&self, metric: &str, site: &Site) -> Vec<Growth> {
        let own =
            |rule: &Rule| rule.selector.is_some() && !rule.names_unit() && rule.matches(site, "");
        self.find(metric, own)
            .or_else(|| self.find(metric, |rule| rule.selector.is_none()))
            .unwrap_or_default()
    }

    /// Whether some limits on `metric` have a selector, and none of those names this action.
    pub fn singles_out_only_others(&self, metric: &str, site: &Site) -> bool {
        let rules = self.rules.iter().filter(|rule| rule.metric == metric);
        let mut selectors = rules.filter_map(|rule| rule.selector.as_ref()).peekable();
        selectors.peek().is_some() && !selectors.any(|selector| selector.matches_name(site))
    }

    /// The limits of a unit that a selector singles out.
    pub fn on_unit(&self, metric: &str, site: &Site, unit: &str) -> Option<Vec<Growth>> {
        self.find(metric, |rule| rule.names_unit() && rule.matches(site, unit))
    }

    fn find(&self, metric: &str, applies: impl Fn(&Rule) -> bool) -> Option<Vec<Growth>> {
        let rules = self.rules.iter().filter(|rule| rule.metric == metric && applies(rule));
        let limits: Vec<_> = rules.map(|rule| rule.growth).collect();
        if limits.contains(&Growth::Unlimited) {
            return Some(vec![]);
        }
        (!limits.is_empty()).then_some(limits)
    }

    /// The first of `limits` that an action exceeds by growing by `growth` to `amounts`. Unless the
    /// user set a floor, a limit in percent also allows any growth up to `least_growth`.
    pub fn exceeded(
        &self,
        metric: Metric,
        limits: &[Growth],
        (amounts, growth): (Amounts, i128),
        least_growth: i128,
    ) -> Option<Growth> {
        let (base, new) = (amounts.base.unwrap_or(0), amounts.new?);
        let is_above_floor = |limit| match (self.floors.get(metric.name), limit) {
            (Some(&floor), _) => new >= floor,
            (None, Growth::Percent(_)) => {
                (metric.floor == 0 || new >= metric.floor) && growth > least_growth
            }
            (None, _) => true,
        };
        limits.iter().copied().find(|&limit| is_above_floor(limit) && !limit.allows(base, growth))
    }
}
