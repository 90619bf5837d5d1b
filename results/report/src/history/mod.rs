//! `actprof history`: a store's results over commits.

mod line;
mod moves;
mod page;
mod store;
mod table;

pub use store::{Commit, Conditions, Entry, Store};

use crate::gate::Flags;
use crate::output;
use crate::select::Select;
use actprof_core::fold;
use anyhow::{Context, Result, ensure};
use line::{Line, Point};
use moves::{Move, Moves, own_metric};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The condition of a workload that holds its command.
pub const COMMAND: &str = "the command";

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// The folder that `actprof gate --store` has filled
    #[arg(long, value_name = "DIR")]
    pub store: PathBuf,
    /// Show only these actions
    #[arg(long, value_name = "SEL")]
    select: Vec<String>,
    /// Show only the workloads whose command holds this text
    #[arg(long, value_name = "TEXT")]
    workload: Option<String>,
    /// How to print the history
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    limits: Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Aligned columns
    Table,
    /// For programs
    Json,
    /// One page with charts, which needs no other file
    Html,
}

/// What `history --format json` prints.
#[derive(Serialize)]
struct History<'a> {
    /// Oldest first.
    commits: Vec<Measured<'a>>,
    steps: Vec<Move>,
    drifts: Vec<Move>,
    notes: Vec<String>,
    /// The metric that the table and the page show.
    #[serde(skip)]
    metric: actprof_core::Metric<'a>,
}

#[derive(Serialize)]
struct Measured<'a> {
    #[serde(flatten)]
    commit: &'a Commit,
    /// Why its numbers cannot be compared with those of the commit before.
    #[serde(rename = "break", skip_serializing_if = "Option::is_none")]
    break_reason: Option<String>,
    labels: BTreeMap<String, String>,
    /// Of the whole compile, or of the selected actions.
    metrics: BTreeMap<&'a str, i64>,
    actions: Vec<Action<'a>>,
}

#[derive(Serialize)]
struct Action<'a> {
    kind: &'a str,
    name: &'a str,
    metrics: BTreeMap<&'a str, i64>,
}

impl HistoryArgs {
    /// Refuses bad selectors and limits.
    pub fn check(&self) -> Result<()> {
        Select::parse(&self.select)?;
        self.limits.check()
    }

    pub fn execute(&self) -> Result<u8> {
        let select = Select::parse(&self.select)?;
        let is_selected = |entry: &Entry, (kind, name): (&str, &str)| {
            select.as_ref().is_none_or(|select| {
                let candidates = select.candidates(entry.head.site(kind, name));
                candidates.takes("") && !candidates.refuses("")
            })
        };
        let mut entries = Store(self.store.clone()).entries("")?;
        entries.retain(|entry| {
            let command = entry.workload.get(COMMAND).map_or("", String::as_str);
            self.workload.as_ref().is_none_or(|text| command.contains(text))
        });
        let line = Line::new(&entries);
        let newest = line.points.last().map(|point| point.entry).with_context(|| {
            format!(
                "{} holds no such result; fill it with `actprof gate --store` or `history --fill`",
                self.store.display()
            )
        })?;
        let leading = newest.leading_metric().context("the newest result has no metric")?;
        let flags = self.limits.or_one_percent(leading.name);
        let mut moves = Moves::new(&flags, self.format == Format::Html, &is_selected);
        line.segments.iter().try_for_each(|segment| moves.search(segment))?;

        let measured =
            |point| Measured::new(point, &moves.refusals, select.is_some(), &is_selected);
        let commits = Vec::from_iter(line.points.into_iter().map(measured));
        ensure!(
            commits.iter().any(|commit| !commit.actions.is_empty()),
            "--select matches no action; it takes no units here, and without it the page shows the names"
        );
        let Moves { steps, drifts, comparisons, .. } = moves;
        let history = History { commits, steps, drifts, notes: line.notes, metric: leading };
        output::print(|out| match self.format {
            Format::Table => out.write_all(table::text(&history).as_bytes()),
            Format::Json => {
                serde_json::to_writer(&mut *out, &history)?;
                writeln!(out)
            }
            Format::Html => page::write(&history, &comparisons, out),
        })?;
        Ok(0)
    }
}

impl<'a> Measured<'a> {
    fn new(
        Point { entry, break_reason }: Point<'a>,
        refusals: &BTreeMap<String, String>,
        is_narrowed: bool,
        is_selected: &dyn Fn(&Entry, (&str, &str)) -> bool,
    ) -> Self {
        let mut actions = vec![];
        for (kind, names) in &entry.runs.actions {
            for (name, series) in names.iter().filter(|(name, _)| is_selected(entry, (kind, name)))
            {
                let mean = |(metric, all): (&'a String, &Vec<i64>)| {
                    let sum: i128 = all.iter().copied().map(i128::from).sum();
                    Some((&**metric, sum.checked_div(all.len() as i128)? as i64))
                };
                actions.push(Action {
                    kind,
                    name,
                    metrics: series.iter().filter_map(mean).collect(),
                });
            }
        }
        let total = |(metric, &whole): (&'a String, &i64)| {
            // Several actions may hold each other, so their own amounts are added.
            let part = if actions.len() > 1 { own_metric(entry, metric) } else { metric.clone() };
            let amounts = actions.iter().filter_map(|action| action.metrics.get(&*part).copied());
            let selected = amounts.reduce(|a, b| fold(metric, a, b));
            Some((&**metric, if is_narrowed { selected? } else { whole }))
        };
        Self {
            commit: &entry.commit,
            break_reason: break_reason.or_else(|| refusals.get(&entry.commit.hash).cloned()),
            labels: entry.head.labels(),
            metrics: entry.metrics.iter().filter_map(total).collect(),
            actions,
        }
    }
}
