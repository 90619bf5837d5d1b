//! `report --by symbol`, `--by line`, `--callers` and `--callees`: what the compiler's own code cost.

use super::{Grid, count, printable};
use crate::native::ranking::{Ranking, Row, Scope};
use crate::native::{Function, Native, file_name};
use actprof_results::Report;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

/// A compiler runs thousands of functions, and Markdown is for a comment.
const MOST_IN_MARKDOWN: usize = 50;
const MOST_NAMED_MATCHES: usize = 3;

/// The functions or lines of one source, with the most costly first.
pub struct Symbols<'a> {
    native: &'a Native,
    scope: Scope<'a>,
    by_line: bool,
    ranking: Ranking,
    /// Whether the selected rows have more than their functions do.
    is_partial: bool,
    notes: Vec<String>,
}

impl<'a> Symbols<'a> {
    /// `totals` has a row for each selected action.
    pub fn new(
        native: &'a Native,
        scope: Scope<'a>,
        by_line: bool,
        totals: &Report,
    ) -> Result<Self> {
        let (metric, is_all) = (native.metric, matches!(scope, Scope::All));
        ensure!(
            is_all || native.has_callers,
            "these {metric} were stored without their callers; measure again, without --no-callers"
        );
        let ranking = Ranking::new(native, scope, by_line)?;
        ensure!(
            !by_line || ranking.without_line == 0 || !ranking.rows.is_empty(),
            "--by line: no line of these {metric} is known; build the compiler with -g, or say where its \
             debug file is with ACTPROF_DEBUG_DIRS or DEBUGINFOD_URLS, and measure again"
        );
        let selected =
            HashSet::<_>::from_iter(totals.actions.iter().map(|at| (&at.kind, &at.name)));
        let is_selected = |(kind, name): &(_, _)| selected.contains(&(kind, name));
        let known = native.sum(|stack| stack.actions.last().is_none_or(is_selected));
        // The stacks add up to the part of a metric that leaves out nested actions.
        let own_metric = format!("self_{metric}");
        let own = totals
            .actions
            .iter()
            .filter_map(|row| row.metrics.get(&own_metric).or(row.metrics.get(metric)));
        let measured = own.fold(0_u64, |sum, value| sum.saturating_add(value.max(0) as u64));
        let mut notes = native.notes.clone();
        notes.extend((known < measured).then(|| {
            format!(
                "these functions have {} of the selection's {} {metric}, so each may have more; a \
                 run with only this selection keeps more of them apart",
                count(known),
                count(measured)
            )
        }));
        notes.extend((ranking.without_line > 0).then(|| {
            let part = count(ranking.without_line);
            format!("{part} {metric} are in code whose lines are not known; --by symbol shows its functions")
        }));
        Ok(Self { native, scope, by_line, ranking, is_partial: known < measured, notes })
    }

    /// Calls go to a function and not to a line of it.
    fn has_calls(&self) -> bool {
        !self.native.calls.is_empty() && (!self.by_line || matches!(self.scope, Scope::Callers(_)))
    }

    pub fn grid(&self, is_markdown: bool) -> Grid {
        let (Native { metric, has_callers, .. }, rows) = (self.native, &self.ranking.rows);
        let shown =
            &rows[..rows.len().min(if is_markdown { MOST_IN_MARKDOWN } else { usize::MAX })];
        let (is_all, has_under) =
            (matches!(self.scope, Scope::All), shown.iter().any(|row| row.under.is_some()));
        let mut numbers = vec!["share"];
        numbers.extend(is_all.then_some(if *has_callers { "self" } else { metric }));
        numbers.extend(
            has_callers.then_some("total").into_iter().chain(self.has_calls().then_some("calls")),
        );
        let mut names = match self.scope {
            _ if self.by_line => vec!["line", "symbol"],
            Scope::All => vec!["symbol"],
            Scope::Callers(_) => vec!["caller"],
            Scope::Callees(_) => vec!["callee"],
        };
        let has_sources = rows.iter().any(|row| row.function.file.is_some());
        names.extend((!self.by_line).then_some(if has_sources { "source" } else { "binary" }));
        names.extend(has_under.then_some("mostly under"));
        let (mut grid, mark) =
            (Grid::new(&numbers, &names), if self.is_partial { "~" } else { "" });
        for Row { function, own, total, calls, under } in shown {
            let share =
                100.0 * *if is_all { own } else { total } as f64 / self.ranking.whole.max(1) as f64;
            let mut cells = vec![format!("{share:.1}%")];
            let values =
                [is_all.then_some(own), has_callers.then_some(total)].into_iter().flatten();
            cells.extend(values.map(|value| format!("{mark}{}", count(*value))));
            cells.extend(
                self.has_calls().then(|| if *calls > 0 { count(*calls) } else { "-".into() }),
            );
            let name =
                printable(&function.short) + if function.inlined { " (inlined)" } else { "" };
            let source =
                printable(&function.source().unwrap_or_else(|| file_name(&function.binary).into()));
            cells.extend(if self.by_line { [source, name] } else { [name, source] });
            cells.extend(under.iter().map(|under| printable(&under.short)));
            grid.push(cells);
        }
        if let more @ 1.. = rows.len() - shown.len() {
            grid.notes.push(format!("... and {} more; the table shows all", count(more as u64)));
        }
        grid.notes.extend(self.legend());
        if shown.iter().any(|row| row.function.short.contains('…')) {
            grid.notes
                .push("… stands for long arguments; --format json has the whole names".into());
        }
        grid.notes.extend(self.notes.iter().map(|note| printable(note)));
        grid
    }

    fn legend(&self) -> impl Iterator<Item = String> {
        let (sum, metric, matched) =
            (count(self.ranking.whole), self.native.metric, &self.ranking.matched);
        let mut names =
            Vec::from_iter(matched.iter().take(MOST_NAMED_MATCHES).map(|name| printable(name)));
        names.extend(
            (matched.len() > names.len())
                .then(|| format!("{} more", matched.len() - MOST_NAMED_MATCHES)),
        );
        let shares = match self.scope {
            Scope::All if self.native.has_callers => {
                format!(
                    "share: self out of {sum} {metric} in the selected actions; total adds callees"
                )
            }
            Scope::All => format!(
                "share: out of {sum} {metric} in the selected actions; callees are not added"
            ),
            _ => format!("share: total out of {sum} {metric} in and under {}", names.join(", ")),
        };
        let estimates =
            "total is an estimate from a sample of the stacks; self and calls are counted";
        std::iter::once(shares).chain(self.native.is_estimated.then(|| estimates.into()))
    }

    pub fn write_json(&self, report: &Report, mut out: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Entry<'a> {
            #[serde(flatten)]
            function: Function,
            short: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            symbol: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            under: Option<&'a str>,
            metrics: BTreeMap<&'a str, u64>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            partial: &'a [&'a str],
        }
        #[derive(Serialize)]
        struct Listing<'a> {
            complete: bool,
            warnings: Vec<String>,
            notes: &'a [String],
            estimated: &'a [&'a str],
            rows: Vec<Entry<'a>>,
        }
        let names = [self.native.metric, &format!("self_{}", self.native.metric)];
        let rows = self.ranking.rows.iter().map(|Row { function, own, total, calls, under }| {
            let name =
                function.source().filter(|_| self.by_line).unwrap_or_else(|| function.name.clone());
            let calls = (self.has_calls() && *calls > 0).then_some(("calls", *calls));
            Entry {
                function: Function { name, ..function.clone() },
                short: &function.short,
                symbol: self.by_line.then_some(&function.name),
                under: under.as_ref().map(|under| under.name.as_str()),
                metrics: names.into_iter().zip([*total, *own]).chain(calls).collect(),
                partial: if self.is_partial { &names } else { &[] },
            }
        });
        // How a function's own count divides among its callers is an estimate too.
        let estimated = match self.scope {
            _ if !self.native.is_estimated => &[],
            Scope::All => &names[..1],
            _ => &names[..],
        };
        let (complete, warnings) = (report.complete, super::doubts(report));
        let listing =
            Listing { complete, warnings, notes: &self.notes, estimated, rows: rows.collect() };
        serde_json::to_writer_pretty(&mut out, &listing)?;
        writeln!(out)
    }
}
