//! `actprof bench`

use crate::compile::Target;
use crate::view::{self, Format, Grid, count};
use crate::{output, scratch};
use actprof_core::select::{Selection, print_name, print_unit};
use actprof_results::{Bench, Report};
use actprof_runtime::journal::{self, Attempt, Key};
use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ValueEnum, value_parser};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// An interval wider than this share of the median cannot show a change of a few percent.
const NOISY: f64 = 0.1;

#[derive(clap::Args)]
pub struct Args {
    /// The actions to benchmark
    #[arg(value_name = "SEL", required = true)]
    selectors: Vec<String>,
    /// How many attempts of each run to time
    #[arg(
        short = 'n',
        long,
        value_name = "N",
        default_value_t = 30,
        allow_negative_numbers = true
    )]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    attempts: u32,
    /// How many attempts to make before those
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(0..=100_000))]
    warmup: u32,
    /// Do not run these actions
    #[arg(long, value_name = "SEL")]
    skip: Vec<String>,
    #[arg(long, default_value = "table")]
    #[arg(value_parser = PossibleValuesParser::new(["table", "json", "markdown"]).try_map(|name| Format::from_str(&name, false)))]
    format: Format,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        Selection::parse(&self.selectors)?;
        let dir = scratch::dir()?;
        let times = 1 + self.warmup + self.attempts;
        let mut flags = vec![format!("--journal-dir={}", dir.path().display())];
        flags.extend(self.skip.iter().map(|selector| format!("--skip={selector}")));
        for selector in &self.selectors {
            flags.extend([
                format!("--repeat={selector}={times}"),
                format!("--journal={selector}"),
                format!("--time={selector}"),
            ]);
        }
        let mut compiled = self.target.probe(&flags)?;
        self.add_statistics(&mut compiled.report, &journal::read(dir.path())?);
        compiled.say_warnings();
        let (report, exit_code) = (&compiled.report, compiled.ended.adopt());
        let found = report.actions.iter().any(|row| row.bench.is_some());
        ensure!(found || exit_code != 0, "nothing was benchmarked");
        output::print(|out| match self.format {
            Format::Json => report.write_json(out),
            Format::Markdown => out.write_all(table(report).markdown().as_bytes()),
            _ => out.write_all(table(report).text().as_bytes()),
        })?;
        Ok(exit_code)
    }

    fn add_statistics(&self, report: &mut Report, attempts: &[Attempt]) {
        // For each row and run: how often the compiler ran it, and the times of the extra attempts.
        let mut rows = BTreeMap::<&Key, BTreeMap<u64, (u32, Vec<u64>)>>::new();
        for attempt in attempts {
            let (own, times) =
                rows.entry(&attempt.key).or_default().entry(attempt.run).or_default();
            *own += u32::from(!attempt.extra);
            times.extend(attempt.nanoseconds.filter(|_| attempt.extra));
        }
        let mut noisy = vec![];
        for ([kind, name, unit], runs) in rows {
            if runs.values().any(|(own, _)| *own > 1) {
                report.warn("several compilations have the same action and unit; the figures are of the first");
            }
            let sum = |index: u32| {
                runs.values().map(|(_, times)| times.get(index as usize)).sum::<Option<u64>>()
            };
            let times: Vec<_> = (self.warmup..self.warmup + self.attempts).map_while(sum).collect();
            let row =
                report.row_mut(kind, name, unit).filter(|row| *row.unit == **unit && !row.inflated);
            if let (Some(row), Some(bench)) = (row, statistics(times)) {
                let width = bench.interval_ns.map(|[low, high]| (high - low) as f64);
                if width.is_none_or(|width| width > NOISY * bench.median_ns as f64) {
                    noisy.push((Reverse(bench.median_ns), view::selector(kind, name, unit)));
                }
                row.bench = Some(Box::new(bench));
            }
        }
        if let Some((_, longest)) = noisy.iter().min() {
            let others = if noisy.len() > 1 {
                format!(" and {} more", noisy.len() - 1)
            } else {
                String::new()
            };
            report.warn(format!(
                "noise is high for {longest}{others}: the median is not known to within {}%; raise -n, or \
                 use a quieter machine",
                NOISY * 100.0
            ));
        }
    }
}

fn statistics(mut times: Vec<u64>) -> Option<Bench> {
    times.sort_unstable();
    let (min_ns, n) = (*times.first()?, times.len());
    Some(Bench {
        attempts: n as u64,
        min_ns,
        median_ns: times[(n - 1) / 2].midpoint(times[n / 2]),
        spread_ns: times[n - 1 - n / 4] - times[n / 4],
        interval_ns: values_outside_interval(n)
            .map(|outside| [times[outside], times[n - 1 - outside]]),
    })
}

/// How many of `n` sorted values can be left off each end, with the true median still between the
/// rest 95 times in 100. Each value falls below the median as a coin does, whatever the distribution.
fn values_outside_interval(n: usize) -> Option<usize> {
    let (mut log_chance, mut tail) = (n as f64 * 0.5_f64.ln(), 0.0);
    let is_unlikely = |&below: &usize| {
        tail += log_chance.exp();
        log_chance += ((n - below) as f64 / (below + 1) as f64).ln();
        tail <= 0.025
    };
    (0..n).take_while(is_unlikely).last()
}

fn table(report: &Report) -> Grid {
    let time = |nanoseconds: u64| view::value(view::Measure::Time, nanoseconds as i64);
    let mut rows: Vec<_> =
        report.actions.iter().filter_map(|row| Some((row, row.bench.as_ref()?))).collect();
    rows.sort_by_key(|(_, bench)| Reverse(bench.median_ns));
    let mut grid = Grid::new(
        &["median", "95% interval", "min", "spread", "attempts", "runs"],
        &["action", "unit"],
    );
    for (row, bench) in rows {
        let interval = bench
            .interval_ns
            .map_or("-".into(), |[low, high]| format!("{} to {}", time(low), time(high)));
        let (name, unit) = (print_name(&row.kind, &row.name), print_unit(&row.unit));
        let (median, min, spread) =
            (time(bench.median_ns), time(bench.min_ns), time(bench.spread_ns));
        grid.push(vec![
            median,
            interval,
            min,
            spread,
            count(bench.attempts),
            count(row.runs),
            name,
            unit,
        ]);
    }
    grid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_has_the_ranks_of_the_binomial_tables() {
        for (n, ranks) in
            [(5, None), (6, Some([1, 6])), (30, Some([10, 21])), (100, Some([40, 61]))]
        {
            assert_eq!(statistics((1..=n).rev().collect()).unwrap().interval_ns, ranks);
        }
    }

    #[test]
    fn an_outlier_moves_neither_median_nor_spread() {
        let bench = statistics(vec![12, 9000, 10, 14, 16, 18, 20, 22]).unwrap();
        assert_eq!((bench.min_ns, bench.median_ns, bench.spread_ns), (10, 17, 6));
    }
}
