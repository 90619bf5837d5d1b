//! What sizes say of costs: work that changed nothing, and cost that outgrows its input.

use super::{Measure, count, value};
use crate::Catalog;
use actprof_core::select::print_name;
use actprof_core::{Meaning, Metric};
use actprof_results::{Report, Row};
use std::collections::BTreeMap;

/// The metrics that the findings are made of.
#[derive(Clone, Copy)]
struct Sources<'a> {
    size: &'a str,
    changed: Option<&'a str>,
    cost: Metric<'a>,
}

/// A fit needs this many units, the largest this many times the size of the smallest.
const FEWEST_UNITS: usize = 4;
const LEAST_RANGE: f64 = 4.0;
/// Caches and `n log n` lift a linear pass's exponent a little above 1.
const LEAST_EXPONENT: f64 = 1.4;
const LEAST_FIT: f64 = 0.8;
/// Units below this share of the largest one's size say more of a pass's fixed cost than of its growth.
const SMALLEST_SHARE: f64 = 1.0 / 64.0;
const NAMED_ACTIONS: usize = 3;

/// `cost = factor * size ^ exponent`, by least squares on the logarithms.
#[derive(Debug)]
struct Fit {
    exponent: f64,
    /// How well the line fits, as R² from 0 to 1.
    quality: f64,
    units: usize,
}

fn fit(mut points: Vec<(f64, f64)>) -> Option<Fit> {
    let largest = points.iter().map(|point| point.0).reduce(f64::max)?;
    points.retain(|&(size, cost)| size > 0.0 && size >= largest * SMALLEST_SHARE && cost > 0.0);
    let spans_enough = points.iter().any(|point| point.0 * LEAST_RANGE <= largest);
    (points.len() >= FEWEST_UNITS && spans_enough).then_some(())?;
    let mean = |of: &dyn Fn(f64, f64) -> f64| {
        points.iter().map(|(size, cost)| of(size.ln(), cost.ln())).sum::<f64>()
            / points.len() as f64
    };
    let (mean_x, mean_y) = (mean(&|x, _| x), mean(&|_, y| y));
    let both = mean(&|x, y| (x - mean_x) * (y - mean_y));
    let (across, up) = (mean(&|x, _| (x - mean_x).powi(2)), mean(&|_, y| (y - mean_y).powi(2)));
    Some(Fit { exponent: both / across, quality: both * both / (across * up), units: points.len() })
}

fn growth(name: &str, rows: &[&Row], Sources { size, cost, .. }: Sources) -> Option<String> {
    let point = |row: &&Row| {
        let size = row.metrics.get(size)? as f64 / row.runs as f64;
        Some((size, row.metrics.get(cost.name)? as f64 / (row.runs as f64 + row.repeats as f64)))
    };
    let Fit { exponent, quality, units } = fit(rows.iter().filter_map(point).collect())?;
    let shape = match exponent {
        1.7..2.3 => ", about quadratic",
        2.7..3.3 => ", about cubic",
        _ => "",
    };
    (exponent >= LEAST_EXPONENT && quality >= LEAST_FIT).then(|| {
        format!(
            "{name} grows faster than its input{shape}: {} ~ size^{exponent:.2} (fit R2 {quality:.2}, {} units)",
            cost.name.trim_end_matches("_ns"),
            count(units as u64)
        )
    })
}

/// What a row's runs that changed nothing have cost, if that was measured.
fn unchanged_cost(row: &Row, Sources { changed, cost, .. }: Sources) -> Option<i64> {
    row.metrics.get(&format!("unchanged_{}", cost.name)).or_else(|| {
        match row.metrics.get(changed?)? {
            0 => row.metrics.get(cost.name),
            changed => (changed as u64 == row.runs).then_some(0),
        }
    })
}

/// Only for actions of one kind, since those of several hold each other.
fn waste(actions: &BTreeMap<(&str, &str), Vec<&Row>>, kind: &str, from: Sources) -> Option<String> {
    let cost = from.cost;
    let of_kind = || actions.iter().filter(|(key, _)| key.0 == kind);
    let sum = |rows: &[&Row], of: &dyn Fn(&Row) -> Option<i64>| {
        rows.iter().filter_map(|row| of(row)).fold(0, i64::saturating_add)
    };
    let mut wasted: Vec<_> =
        of_kind().map(|(key, rows)| (sum(rows, &|row| unchanged_cost(row, from)), key.1)).collect();
    wasted.retain(|&(amount, _)| amount > 0);
    wasted.sort_by(|a, b| b.cmp(a));
    let rows: Vec<_> = of_kind().flat_map(|(_, rows)| rows).copied().collect();
    let (amount, whole) = (
        sum(&rows, &|row| unchanged_cost(row, from)),
        sum(&rows, &|row| row.metrics.get(cost.name)),
    );
    let bound =
        if rows.iter().all(|row| unchanged_cost(row, from).is_some()) { "" } else { "at least " };
    let shown = |amount| value(Measure::of(cost), amount);
    let most = wasted
        .iter()
        .take(NAMED_ACTIONS)
        .map(|&(amount, name)| format!("{} {}", print_name(kind, name), shown(amount)));
    (amount > 0).then(|| {
        format!(
            "{kind} runs that changed nothing: {bound}{} of {} {} ({:.0}%); most in {}",
            shown(amount),
            shown(whole),
            cost.name.trim_end_matches("_ns"),
            100.0 * amount as f64 / whole as f64,
            most.collect::<Vec<_>>().join(", ")
        )
    })
}

/// Whether [`findings`] can have anything to say, which a report of totals is enough to tell.
pub fn has_sizes(report: &Report) -> bool {
    let metrics = Catalog(&[report]).by_rank(&report.actions);
    metrics.iter().any(|metric| metric.meaning == Meaning::InputSize)
}

/// The lines to print under a table, for a report with sizes and a cost, in a row for each unit.
pub fn findings(report: &Report) -> Vec<String> {
    let metrics = Catalog(&[report]).by_rank(&report.actions);
    let named = |meaning| metrics.iter().find(|at| at.meaning == meaning).map(|at| at.name);
    let Some(size) = named(Meaning::InputSize) else { return vec![] };
    let is_sized = |row: &&Row| row.metrics.get(size).is_some() && !row.is_partial(size);
    let sized = || report.actions.iter().filter(is_sized).filter(|row| row.runs > 0);
    let Some(&cost) = metrics.iter().find(|metric| {
        matches!(metric.meaning, Meaning::Cost | Meaning::TimeSamples)
            && sized().any(|row| row.metrics.get(metric.name).is_some())
    }) else {
        return vec![];
    };
    let from = Sources { size, changed: named(Meaning::ChangingRuns), cost };
    let mut actions = BTreeMap::<_, Vec<_>>::new();
    for row in sized().filter(|row| row.metrics.get(cost.name).is_some() && !row.inflated) {
        actions.entry((&*row.kind, &*row.name)).or_default().push(row);
    }
    let mut kinds: Vec<_> = actions.keys().map(|key| key.0).collect();
    kinds.dedup();
    let grown = actions
        .iter()
        .filter_map(|((kind, name), rows)| growth(&print_name(kind, name), rows, from));
    grown.chain(kinds.into_iter().filter_map(|kind| waste(&actions, kind, from))).collect()
}

#[test]
fn a_fit_finds_the_exponent_and_needs_a_range_of_sizes() {
    let of = |sizes: &[f64], cost: fn(f64) -> f64| {
        fit(sizes.iter().map(|&size| (size, cost(size))).collect())
    };
    let square = of(&[1.0, 100.0, 200.0, 400.0, 800.0], |size| 3.0 * size * size).unwrap();
    assert!(
        (square.exponent - 2.0).abs() < 1e-9 && square.quality > 0.999 && square.units == 4,
        "{square:?}"
    );
    assert!(of(&[100.0, 110.0, 120.0, 130.0], |size| size * size).is_none());
    assert!(of(&[100.0, 200.0, 800.0], |size| size * size).is_none());
}
