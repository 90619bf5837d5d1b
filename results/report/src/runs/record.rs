//! Adds the spread of several compiles to the result of the last.

use super::{Detail, FILE, FORMAT, Functions};
use actprof_results::{Actions, Folder, Report, Row, Runs, Series, Stored};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// `dirs` are the result folders of the compiles. Returns what was added to the report in the last,
/// which is a loss if the compiles cannot stand for each other.
pub fn record(dirs: &[&Path], mut added: Report) -> Result<Report> {
    let Some(kept) = dirs.last() else { return Ok(added) };
    let mut detail = None;
    if added.complete {
        match gather(dirs) {
            Ok((runs, gathered)) => {
                added.set_runs(&runs);
                detail = Some(gathered);
            }
            Err(error) => added.lose(format!("--runs: {error:#}")),
        }
    }
    let (_, saved) = Folder::open(kept, &[FILE], true)?.add(added.clone(), |report, outputs| {
        let write = |detail: Detail| detail.write(&outputs.claim(FILE)?);
        if let Some(Err(error)) = detail.map(write) {
            report.lose(format!("--runs: cannot write {FILE}: {error:#}"));
        }
    });
    saved.map(|()| added)
}

fn gather(dirs: &[&Path]) -> Result<(Runs, Detail)> {
    let results = dirs.iter().map(|dir| Stored::load(dir)).collect::<Result<Vec<_>>>()?;
    let [others @ .., last] = &results[..] else { bail!("there was no compile") };
    for (index, other) in others.iter().enumerate() {
        check_alike(index + 1, &other.head, &last.head)?;
    }
    let actions = Vec::from_iter(results.iter().map(Stored::actions));
    let (mut runs, mut detail) = (Runs::default(), Detail { format: FORMAT, ..Detail::default() });
    (runs.count, detail.count) = (results.len(), results.len());
    let totals = Vec::from_iter(actions.iter().map(Actions::totals));
    for ((kind, name), series) in series_of(&totals, |row| (&*row.kind, &*row.name)) {
        runs.actions.entry(kind.into()).or_default().insert(name.into(), series);
    }
    for action @ (kind, name) in last.actions().names() {
        let rows = Vec::from_iter(actions.iter().map(|actions| actions.rows(action)));
        let units = series_of(&rows, |row| &*row.unit).filter_map(|(unit, series)| {
            let varying = Series::from_iter(series.into_iter().filter_map(distances_from_last));
            (!varying.is_empty()).then(|| (unit.to_owned(), varying))
        });
        detail.units.entry(kind.into()).or_default().insert(name.into(), units.collect());
    }
    detail.functions = Functions::of_runs(dirs, &last.head)?;
    Ok((runs, detail))
}

fn check_alike(number: usize, other: &Report, last: &Report) -> Result<()> {
    let compiles = |report: &Report| {
        let coverage = report.coverage().unwrap_or_default();
        coverage.values().map(|compiles| compiles.processes).sum::<u64>()
    };
    ensure!(
        compiles(other) == compiles(last),
        "run {number} saw {} compiler processes and the last run {}; have each run do the same \
         work, as with --prepare 'make clean'",
        compiles(other),
        compiles(last)
    );
    if last.complete && !other.complete {
        bail!("run {number} is incomplete: {}", other.warnings.join("; "));
    }
    Ok(())
}

/// The metrics of the rows with each key, over the compiles. A row that a compile lacks did not run.
fn series_of<'a, K: Ord + Copy>(
    runs: &'a [Vec<Row>],
    key: impl Fn(&'a Row) -> K,
) -> impl Iterator<Item = (K, Series)> {
    let mut rows = BTreeMap::<K, Vec<Option<&Row>>>::new();
    for (run, row) in
        runs.iter().enumerate().flat_map(|(run, all)| all.iter().map(move |row| (run, row)))
    {
        rows.entry(key(row)).or_insert_with(|| vec![None; runs.len()])[run] = Some(row);
    }
    rows.into_iter().map(|(key, rows)| {
        let names = rows.iter().flatten().flat_map(|row| row.metrics.iter().map(|(name, _)| name));
        let values = |name: &str| {
            let values = rows.iter().map(|row| row.map_or(Some(0), |row| row.metrics.get(name)));
            Some((name.to_owned(), values.collect::<Option<_>>()?))
        };
        (key, BTreeSet::from_iter(names).into_iter().filter_map(values).collect())
    })
}

fn distances_from_last((metric, values): (String, Vec<i64>)) -> Option<(String, Vec<i64>)> {
    let last = *values.last()?;
    let distances = Vec::from_iter(values.iter().map(|value| value.saturating_sub(last)));
    distances.iter().any(|&distance| distance != 0).then_some((metric, distances))
}
