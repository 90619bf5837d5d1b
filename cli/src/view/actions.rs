//! The table of a report's rows, heaviest first.

use super::{Grid, count, value};
use actprof_filter::{print_name, print_unit};
use actprof_results::Row;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// The metrics that say best where the work is, best first. Unlike totals, they add up to a whole.
const RANKING: &[&str] = &[
    "leaked_bytes",
    "races",
    "self_instructions",
    "self_wall_ns",
    "samples",
    "alloc_bytes",
    "task-clock",
];

type Counter = (&'static str, fn(&Row) -> u64);

/// The rows' metrics, the one to sort by first.
pub fn metrics_by_rank(rows: &[Row]) -> Vec<&str> {
    let names: BTreeSet<_> =
        rows.iter().flat_map(|row| row.metrics.iter().map(|(name, _)| name)).collect();
    let mut names: Vec<_> = names.into_iter().collect();
    let rank = |name: &str| {
        RANKING
            .iter()
            .position(|ranked| *ranked == name || ranked.strip_prefix("self_") == Some(name))
    };
    names.sort_by_key(|name| (rank(name).unwrap_or(RANKING.len()), !name.starts_with("self_")));
    names
}

/// The same, without a self metric that always equals its total.
pub fn shown_metrics(rows: &[Row]) -> Vec<&str> {
    let mut names = metrics_by_rank(rows);
    let differs =
        |own, total| rows.iter().any(|row| row.metrics.get(own) != row.metrics.get(total));
    names.retain(|name| name.strip_prefix("self_").is_none_or(|total| differs(name, total)));
    names
}

/// The runs, and the skips and repeats if there were any.
pub fn counters(rows: &[Row]) -> Vec<Counter> {
    let counters: [Counter; 3] =
        [("runs", |row| row.runs), ("skipped", |row| row.skipped), ("repeats", |row| row.repeats)];
    let is_used = |(title, get): &Counter| *title == "runs" || rows.iter().any(|row| get(row) > 0);
    counters.into_iter().filter(is_used).collect()
}

pub fn actions(rows: &[Row], with_units: bool, limit: Option<usize>) -> Grid {
    let metrics = shown_metrics(rows);
    let weight = |row: &Row| metrics.first().and_then(|metric| row.metrics.get(metric));
    let whole: f64 = rows.iter().filter_map(weight).map(|weight| weight.max(0) as f64).sum();
    let mut sorted: Vec<_> = rows.iter().collect();
    sorted.sort_by_key(|row| Reverse((weight(row), row.runs)));
    // What was skipped has no weight, but is the first thing that a user looks for.
    let is_shown = |(rank, row): &(usize, &Row)| {
        limit.is_none_or(|limit| *rank < limit || row.skipped > 0 && *rank < limit * 4)
    };
    let shown: Vec<_> =
        sorted.into_iter().enumerate().filter(is_shown).map(|(_, row)| row).collect();

    let counters = counters(rows);
    let mut titles: Vec<_> = (whole > 0.0).then_some("share").into_iter().collect();
    titles.extend(
        metrics
            .iter()
            .map(|metric| metric.trim_end_matches("_ns"))
            .chain(counters.iter().map(|counter| counter.0)),
    );

    let mut grid = Grid::new(&titles, if with_units { &["action", "unit"] } else { &["action"] });
    for row in &shown {
        let share = || {
            weight(row)
                .map_or("-".into(), |weight| format!("{:.1}%", 100.0 * weight as f64 / whole))
        };
        let mut cells: Vec<_> = (whole > 0.0).then(share).into_iter().collect();
        cells.extend(metrics.iter().map(|metric| cell(row, metric)));
        cells.extend(counters.iter().map(|(_, get)| count(get(row))));
        cells.push(print_name(&row.kind, &row.name));
        cells.extend(with_units.then(|| print_unit(&row.unit)));
        grid.push(cells);
    }
    if shown.len() < rows.len() {
        grid.notes.push(format!(
            "... and {} more; `actprof report` shows all",
            count((rows.len() - shown.len()) as u64)
        ));
    }
    if shown.iter().any(|row| !row.partial.is_empty()) {
        grid.notes.push("~ partial: it misses some work, or is an estimate".into());
    }
    if shown.iter().any(|row| row.inflated) {
        grid.notes.push("^ inflated: it holds repeats of an action inside".into());
    }
    grid
}

fn cell(row: &Row, metric: &str) -> String {
    let Some(number) = row.metrics.get(metric) else { return "-".into() };
    let partial = if row.is_partial(metric) { "~" } else { "" };
    format!("{partial}{}{}", if row.inflated { "^" } else { "" }, value(metric, number))
}
