//! `--budget`: a limit on one result, which needs no baseline.

use super::amount::amount;
use super::total::whole;
use crate::select::Select;
use crate::view::{self, Measure, value};
use crate::{Catalog, EXIT_OVER_LIMIT};
use actprof_core::Merge;
use actprof_core::select::print_name;
use actprof_results::{Report, Row, Stored, say};
use anyhow::{Context, Result, bail, ensure};
use std::cmp::Reverse;

/// So many of the largest actions are named when a budget is exceeded.
const NAMED_ACTIONS: usize = 3;

#[derive(Default, clap::Args)]
pub struct Budgets {
    /// Exit with 3 if the compile, or the selected part of it, costs more: instructions=2G,
    /// 'wall_ns=50ms for cse'
    #[arg(long, value_name = "METRIC=AMOUNT [for SEL]")]
    budget: Vec<String>,
}

struct Budget<'a> {
    metric: &'a str,
    amount: &'a str,
    selector: Option<String>,
}

impl<'a> Budget<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let (limit, selector) = super::limits::split_selector(text);
        let (metric, amount) =
            limit.rsplit_once('=').context("write METRIC=AMOUNT, as in instructions=2G")?;
        ensure!(!metric.trim().is_empty(), "the metric is missing; write instructions=2G");
        let selector = selector.map(|selector| selector.trim().to_owned());
        Select::parse(selector.as_slice())?;
        Ok(Self { metric: metric.trim(), amount, selector })
    }

    /// What to tell the user if the result is over the budget.
    fn excess(&self, stored: &Stored) -> Result<Option<String>> {
        let reports = [&stored.head];
        let measure = Measure::of(Catalog(&reports).get(self.metric));
        let (used, rows) = total(stored, self.metric, self.selector.as_slice())?;
        let allowed = amount(measure, self.amount)?;
        let own = format!("self_{}", self.metric);
        let size = |row: &Row| row.metrics.get(&own).or(row.metrics.get(self.metric)).unwrap_or(0);
        let mut largest = Vec::from_iter(&rows);
        largest.sort_by_key(|row| Reverse(size(row)));
        let named = largest.iter().take(NAMED_ACTIONS).map(|row| {
            format!("{} {}", print_name(&row.kind, &row.name), value(measure, size(row)))
        });
        Ok((used > allowed).then(|| {
            format!(
                "{} of {} is {}, over the budget of {}; most is in {}",
                self.metric,
                self.selector.as_deref().unwrap_or("all that was measured"),
                value(measure, used),
                value(measure, allowed),
                Vec::from_iter(named).join(", ")
            )
        }))
    }
}

/// A metric's amount in the selected actions, or in all without selectors, and a row for each of
/// them. An error says why it was not measured in full.
pub fn total(stored: &Stored, metric: &str, selectors: &[String]) -> Result<(i64, Vec<Row>)> {
    let with_counts = |mut report: Report| {
        for row in &mut report.actions {
            row.metrics.add(&"runs".into(), row.runs as i64);
        }
        report
    };
    let head = &stored.head;
    ensure!(head.complete, "the result is incomplete; its warnings say why");
    if let Some(code) = head.exit_code.filter(|&code| code != 0) {
        bail!("the compile failed with exit code {code}, so work may be missing");
    }
    let (all, mut selected) = (with_counts(stored.to_totals()), stored.clone());
    Select::parse(selectors)?.inspect(|select| select.apply(&mut selected));
    let mut rows = with_counts(selected.to_totals()).actions;
    ensure!(!rows.is_empty(), "it matches no action; `actprof report` shows the names");
    let reports = [&all];
    let (catalog, declared) = (Catalog(&reports), Catalog(&reports).get(metric));
    let Some((everything, _)) = whole(declared, catalog, &all.actions) else {
        let known = Vec::from_iter(catalog.by_rank(&all.actions).iter().map(|known| known.name));
        bail!("{metric} was not measured; the result has {}", known.join(", "));
    };
    rows.retain(|row| {
        !selectors.is_empty() || row.metrics.get(metric).is_some() || row.is_partial(metric)
    });
    for row in rows.iter().filter(|row| row.runs > 0) {
        let name = print_name(&row.kind, &row.name);
        ensure!(row.metrics.get(metric).is_some(), "{metric} of {name} was not measured");
        ensure!(
            !super::change::misses_work(row, metric),
            "{metric} of {name} is partial; the warnings say why"
        );
        ensure!(!row.inflated, "{metric} of {name} is inflated; measure it without --repeat");
    }
    let amounts = rows.iter().filter_map(|row| row.metrics.get(metric));
    let used = match declared.merge() {
        Merge::Max => amounts.max().unwrap_or(0),
        _ if metric == "runs" => amounts.fold(0, i64::saturating_add),
        _ if selectors.is_empty() => everything,
        // Where selected actions hold each other, their sum may exceed the whole.
        _ => amounts.fold(0, i64::saturating_add).min(everything.max(0)),
    };
    Ok((used, rows))
}

impl Budgets {
    /// Refuses a budget that no result could be held to. Returns the metrics.
    pub fn check(&self) -> Result<Vec<&str>> {
        let check = |text| {
            let budget = Budget::parse(text)?;
            amount(Measure::of(Catalog(&[]).get(budget.metric)), budget.amount).or_else(
                |error| {
                    // A handler of the user's own may declare a unit that the metric's name does not show.
                    let fits = |measure| amount(measure, budget.amount).ok();
                    [Measure::Time, Measure::Bytes].into_iter().find_map(fits).ok_or(error)
                },
            )?;
            anyhow::Ok(budget.metric)
        };
        self.budget.iter().map(|text| check(text).context(format!("--budget {text}"))).collect()
    }

    /// Says which budgets a result exceeds, and returns the exit code.
    pub fn judge(&self, stored: &Stored) -> Result<u8> {
        let mut code = 0;
        for text in &self.budget {
            let excess = Budget::parse(text).and_then(|budget| budget.excess(stored));
            if let Some(excess) = excess.with_context(|| format!("--budget {text}"))? {
                say("over budget", &view::printable(&excess));
                code = EXIT_OVER_LIMIT;
            }
        }
        Ok(code)
    }
}
