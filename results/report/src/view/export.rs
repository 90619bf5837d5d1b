//! A result in the formats that trackers of benchmarks read.

use crate::Catalog;
use crate::gate::{misses_work, whole};
use actprof_core::select::print_name;
use actprof_core::{Measure, Metric};
use actprof_results::{Report, Row};
use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

/// The name under which the whole result is exported.
const TOTAL: &str = "(total)";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Export {
    /// Bencher Metric Format, for `bencher run --adapter json`
    Bencher,
    /// For github-action-benchmark's `tool: customSmallerIsBetter`
    GithubActionBenchmark,
}

struct Figure<'a> {
    name: String,
    metric: Metric<'a>,
    value: i64,
    /// The least and the most in several runs.
    range: Option<(i64, i64)>,
}

/// A tracker cannot mark a number as doubtful, so none that is goes to it.
fn figures(totals: &Report) -> Result<Vec<Figure<'_>>> {
    ensure!(
        totals.complete && totals.exit_code.is_none_or(|code| code == 0),
        "--export: the result is incomplete, or its compile failed; `actprof report` says why"
    );
    let (reports, runs) = ([totals], totals.runs().unwrap_or_default());
    let mut figures = vec![];
    for metric in Catalog(&reports).by_rank(&totals.actions) {
        if metric.name.starts_with("self_") {
            continue;
        }
        let is_sound = |row: &&Row| !misses_work(row, metric.name) && !row.inflated;
        if totals.actions.iter().all(|row| is_sound(&row))
            && let Some((value, _)) = whole(metric, Catalog(&reports), &totals.actions)
        {
            figures.push(Figure { name: TOTAL.into(), metric, value, range: None });
        }
        for row in totals.actions.iter().filter(is_sound) {
            let Some(value) = row.metrics.get(metric.name) else { continue };
            let values = runs.of(&row.kind, &row.name, metric.name);
            let values = values.filter(|values| values.last() == Some(&value)).unwrap_or_default();
            let range = values.iter().copied().min().zip(values.iter().copied().max());
            figures.push(Figure { name: print_name(&row.kind, &row.name), metric, value, range });
        }
    }
    Ok(figures)
}

impl Export {
    /// `totals` has a row for each action.
    pub fn of(self, totals: &Report) -> Result<Value> {
        let figures = figures(totals)?.into_iter();
        Ok(match self {
            Self::Bencher => figures.fold(Map::new(), add_to_bencher).into(),
            Self::GithubActionBenchmark => figures.map(custom_entry).collect(),
        })
    }
}

fn add_to_bencher(mut all: Map<String, Value>, figure: Figure) -> Map<String, Value> {
    let mut numbers = json!({"value": figure.value});
    if let Some((least, most)) = figure.range {
        (numbers["lower_value"], numbers["upper_value"]) = (least.into(), most.into());
    }
    all.entry(figure.name).or_insert(json!({}))[figure.metric.name] = numbers;
    all
}

fn custom_entry(Figure { name, metric, value, range }: Figure) -> Value {
    let unit = match metric.measure {
        Measure::Nanoseconds => "ns",
        Measure::Bytes => "bytes",
        _ => metric.name,
    };
    let mut entry =
        json!({"name": format!("{name} {}", metric.name), "unit": unit, "value": value});
    if let Some((least, most)) = range {
        entry["range"] = format!("± {}", most.abs_diff(least).div_ceil(2)).into();
    }
    entry
}
