//! `report --by symbol`: what each native function cost.

use super::{Grid, count, printable};
use crate::native::{Function, Native, file_name};
use actprof_results::Report;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};

/// A stack that ends in its action has no function of its own.
const NO_FRAME: &str = "[no frame]";
/// A compiler runs thousands of functions, and Markdown is for a comment.
const MOST_IN_MARKDOWN: usize = 50;

struct Line {
    function: Function,
    /// The value of the stacks that end in it.
    own: u64,
    /// The value of the stacks that hold it.
    total: u64,
}

/// The functions of one source, with the most costly first.
pub struct Symbols {
    metric: &'static str,
    has_callers: bool,
    lines: Vec<Line>,
    /// Whether the selected rows have more than their functions do.
    is_partial: bool,
    notes: Vec<String>,
}

impl Symbols {
    /// `totals` has a row for each selected action.
    pub fn new(native: &Native, totals: &Report) -> Self {
        let (mut lines, mut by_name) = (Vec::<Line>::new(), HashMap::new());
        let no_frame = Function::new(NO_FRAME, "");
        let functions = Vec::from_iter(native.functions.iter().chain([&no_frame]));
        // The copies that are inlined and the one that is called are one function.
        let line_of = Vec::from_iter(functions.iter().map(|&function| {
            let key = (&function.name, file_name(&function.binary), &function.build_id);
            *by_name.entry(key).or_insert_with(|| {
                lines.push(Line { function: function.clone(), own: 0, total: 0 });
                lines.len() - 1
            })
        }));
        let (mut last_stack, mut weights) =
            (vec![usize::MAX; lines.len()], vec![0_u64; functions.len()]);
        let bare = [native.functions.len() as u32];
        for (index, stack) in native.stacks.iter().enumerate() {
            let frames = if stack.frames.is_empty() { &bare } else { &stack.frames[..] };
            for (from_leaf, &frame) in frames.iter().rev().enumerate() {
                let (at, weight) = (line_of[frame as usize], &mut weights[frame as usize]);
                *weight = weight.saturating_add(stack.value);
                let line = &mut lines[at];
                if from_leaf == 0 {
                    line.own = line.own.saturating_add(stack.value);
                }
                if std::mem::replace(&mut last_stack[at], index) != index {
                    line.total = line.total.saturating_add(stack.value);
                }
            }
        }
        let mut heaviest = vec![0; lines.len()];
        for ((function, at), weight) in functions.into_iter().zip(line_of).zip(weights) {
            if weight > heaviest[at] {
                (heaviest[at], lines[at].function) = (weight, function.clone());
            }
        }
        lines.retain(|line| line.total > 0);
        lines.sort_by(|a, b| {
            let key = |line: &Line| Reverse((line.own, line.total));
            key(a).cmp(&key(b)).then_with(|| a.function.cmp(&b.function))
        });

        let selected =
            HashSet::<_>::from_iter(totals.actions.iter().map(|at| (&at.kind, &at.name)));
        let is_selected = |(kind, name): &(_, _)| selected.contains(&(kind, name));
        let known = native.sum(|stack| stack.actions.last().is_none_or(is_selected));
        let metric = native.metric;
        let own = totals.actions.iter().filter_map(|row| row.metrics.get(&own_metric(native)));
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
        Self { metric, has_callers: native.has_callers, lines, is_partial: known < measured, notes }
    }

    pub fn grid(&self, is_markdown: bool) -> Grid {
        let sum = self.lines.iter().fold(0_u64, |sum, line| sum.saturating_add(line.own));
        let has_sources = self.lines.iter().any(|line| line.function.file.is_some());
        let numbers: &[_] =
            if self.has_callers { &["share", "self", "total"] } else { &["share", self.metric] };
        let mut grid =
            Grid::new(numbers, &["symbol", if has_sources { "source" } else { "binary" }]);
        let shown = if is_markdown { MOST_IN_MARKDOWN } else { usize::MAX };
        let mark = if self.is_partial { "~" } else { "" };
        for Line { function, own, total } in self.lines.iter().take(shown) {
            let mut cells = vec![format!("{:.1}%", 100.0 * *own as f64 / sum as f64)];
            let values = [Some(own), self.has_callers.then_some(total)].into_iter().flatten();
            cells.extend(values.map(|value| format!("{mark}{}", count(*value))));
            let inlined = if function.inlined { " (inlined)" } else { "" };
            let source = function.source().unwrap_or_else(|| file_name(&function.binary).into());
            cells.extend([printable(&function.short) + inlined, printable(&source)]);
            grid.push(cells);
        }
        if let Some(more @ 1..) = self.lines.len().checked_sub(shown) {
            grid.notes.push(format!("... and {} more; the table shows all", count(more as u64)));
        }
        let (sum, metric) = (count(sum), self.metric);
        grid.notes.push(match self.has_callers {
            true => format!(
                "share: self out of {sum} {metric} in the selected actions; total adds callees"
            ),
            false => format!(
                "share: out of {sum} {metric} in the selected actions; callees are not added"
            ),
        });
        if self.lines.iter().take(shown).any(|line| line.function.short.contains('…')) {
            grid.notes
                .push("… stands for long arguments; --format json has the whole names".into());
        }
        grid.notes.extend(self.notes.iter().map(|note| printable(note)));
        grid
    }

    pub fn write_json(&self, report: &Report, mut out: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Row<'a> {
            #[serde(flatten)]
            function: &'a Function,
            short: &'a str,
            metrics: BTreeMap<&'a str, u64>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            partial: &'a [&'a str],
        }
        #[derive(Serialize)]
        struct Listing<'a> {
            complete: bool,
            warnings: Vec<String>,
            notes: &'a [String],
            rows: Vec<Row<'a>>,
        }
        let names = [self.metric, &format!("self_{}", self.metric)];
        let rows = self.lines.iter().map(|Line { function, own, total }| Row {
            function,
            short: &function.short,
            metrics: names.into_iter().zip([*total, *own]).collect(),
            partial: if self.is_partial { &names } else { &[] },
        });
        let (complete, warnings) = (report.complete, super::doubts(report));
        let listing = Listing { complete, warnings, notes: &self.notes, rows: rows.collect() };
        serde_json::to_writer_pretty(&mut out, &listing)?;
        writeln!(out)
    }
}

/// The metric of the rows that the stacks add up to.
fn own_metric(native: &Native) -> String {
    format!("{}{}", if native.has_callers { "" } else { "self_" }, native.metric)
}
