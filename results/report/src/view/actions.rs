//! The table of a report's rows, heaviest first.

use super::share::Whole;
use super::{Grid, Measure, Sums, count, value};
use crate::Catalog;
use actprof_core::Metric;
use actprof_core::select::{print_name, print_unit};
use actprof_results::{Report, Row, Runs};
use std::cmp::Reverse;

pub type Counter = (&'static str, fn(&Row) -> u64);

/// The rows' metrics by rank, without a self metric that always equals its total.
pub fn shown_metrics<'a>(report: &Report, rows: &'a [Row]) -> Vec<Metric<'a>> {
    let mut metrics = Catalog(&[report]).by_rank(rows);
    let differs =
        |own, total| rows.iter().any(|row| row.metrics.get(own) != row.metrics.get(total));
    metrics.retain(|Metric { name, .. }| {
        name.strip_prefix("self_").is_none_or(|total| differs(*name, total))
    });
    metrics
}

/// The runs, and the skips and repeats if there were any.
pub fn counters(rows: &[Row]) -> Vec<Counter> {
    let counters: [Counter; 3] =
        [("runs", |row| row.runs), ("skipped", |row| row.skipped), ("repeats", |row| row.repeats)];
    let is_used = |(title, get): &Counter| *title == "runs" || rows.iter().any(|row| get(row) > 0);
    counters.into_iter().filter(is_used).collect()
}

/// `rows` are some of `report`'s, or their sums. `measured` has every action of the result.
pub fn actions(
    report: &Report,
    rows: &[Row],
    measured: &[Row],
    with_units: bool,
    limit: Option<usize>,
) -> Grid {
    let names = |row: &Row| {
        let unit = with_units.then(|| print_unit(&row.unit));
        [print_name(&row.kind, &row.name)].into_iter().chain(unit).collect()
    };
    let titles: &[_] = if with_units { &["action", "unit"] } else { &["action"] };
    let runs = report.runs().filter(|_| !with_units);
    table(&shown_metrics(report, rows), (rows, runs), measured, (titles, &names), limit)
}

/// `report` has a row for each action that is part of the sums.
pub fn sums(report: &Report, sums: &Sums, measured: &[Row]) -> Grid {
    let names = |row: &Row| vec![sums.label(row)];
    let mut grid =
        table(&sums.metrics(report), (&sums.rows, None), measured, (&[sums.subject], &names), None);
    grid.notes.extend(sums.notes());
    grid
}

/// The titles of the columns of names, and a row's cells in them.
type Names<'a> = (&'a [&'a str], &'a dyn Fn(&Row) -> Vec<String>);

fn table(
    metrics: &[Metric],
    (rows, runs): (&[Row], Option<Runs>),
    measured: &[Row],
    (name_titles, names): Names,
    limit: Option<usize>,
) -> Grid {
    let weight = |row: &Row| metrics.first().and_then(|metric| row.metrics.get(metric.name));
    let whole = metrics.first().map(|&metric| Whole::of(metric, measured, rows));
    let whole = whole.filter(|whole| whole.amount > 0.0);
    let mut sorted: Vec<_> = rows.iter().collect();
    sorted.sort_by_cached_key(|row| Reverse((weight(row), row.runs)));
    // What was skipped has no weight, but is the first thing that a user looks for.
    let is_shown = |(rank, row): &(usize, &Row)| {
        limit.is_none_or(|limit| *rank < limit || row.skipped > 0 && *rank < limit * 4)
    };
    let shown: Vec<_> =
        sorted.into_iter().enumerate().filter(is_shown).map(|(_, row)| row).collect();

    let counters = counters(rows);
    let mut titles: Vec<_> = whole.map(|_| "share").into_iter().collect();
    let spread = runs.as_ref().zip(metrics.first());
    titles.extend(spread.map(|_| "spread"));
    titles.extend(
        metrics
            .iter()
            .map(|metric| metric.name.trim_end_matches("_ns"))
            .chain(counters.iter().map(|counter| counter.0)),
    );

    let mut grid = Grid::new(&titles, name_titles);
    for row in &shown {
        let share = |whole: Whole| {
            weight(row).map_or("-".into(), |weight| {
                format!("{:.1}%", 100.0 * weight as f64 / whole.amount)
            })
        };
        let mut cells: Vec<_> = whole.map(share).into_iter().collect();
        cells.extend(spread.map(|(runs, metric)| spread_cell(row, runs, metric.name)));
        cells.extend(metrics.iter().map(|metric| cell(row, *metric)));
        cells.extend(counters.iter().map(|(_, get)| count(get(row))));
        cells.extend(names(row));
        grid.push(cells);
    }
    if shown.len() < rows.len() {
        grid.notes.push(format!(
            "... and {} more; `actprof report` shows all",
            count((rows.len() - shown.len()) as u64)
        ));
    }
    grid.notes.extend(whole.map(Whole::note));
    grid.notes.extend(spread.map(|(runs, metric)| {
        let title = super::printable(metric.name.trim_end_matches("_ns"));
        format!(
            "spread: from the least to the most {title} in {} runs; the rest is the last run",
            runs.count
        )
    }));
    if shown.iter().any(|row| row.partial.iter().any(|name| row.metrics.get(name).is_some())) {
        grid.notes.push("~ partial: it misses some work, or is an estimate".into());
    }
    if shown.iter().any(|row| row.inflated) {
        grid.notes.push("^ inflated: it holds repeats of an action inside".into());
    }
    grid
}

/// A row that holds only some of its action's units has no known spread.
fn spread_cell(row: &Row, runs: &Runs, metric: &str) -> String {
    let spread = || {
        let (amount, values) = (row.metrics.get(metric)?, runs.of(&row.kind, &row.name, metric)?);
        let range = values.iter().max()?.abs_diff(*values.iter().min()?);
        (values.last() == Some(&amount) && amount != 0)
            .then(|| format!("{:.2}%", 100.0 * range as f64 / amount.unsigned_abs() as f64))
    };
    spread().unwrap_or("-".into())
}

fn cell(row: &Row, metric: Metric) -> String {
    let Some(number) = row.metrics.get(metric.name) else { return "-".into() };
    let partial = if row.is_partial(metric.name) { "~" } else { "" };
    format!(
        "{partial}{}{}",
        if row.inflated { "^" } else { "" },
        value(Measure::of(metric), number)
    )
}
