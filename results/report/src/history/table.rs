//! A history as text: what moved, and then the latest commits.

use super::{History, Move};
use crate::gate::Amounts;
use crate::view::{Grid, Measure, count, printable, value};
use actprof_core::select::print_name;

const LATEST_COMMITS: usize = 30;
const SHORT_HASH: usize = 10;

fn short(hash: &str) -> &str {
    hash.get(..SHORT_HASH).unwrap_or(hash)
}

/// A change in percent, or what stands for it where one side has no amount.
pub fn percent(amounts: Amounts) -> String {
    match (amounts.percent(), amounts.new) {
        (Some(percent), _) => format!("{percent:+.2}%"),
        (None, Some(_)) => "added".into(),
        (None, None) => "removed".into(),
    }
}

/// The commit of a step, or the range of a drift.
pub fn commits_of(moved: &Move, is_drift: bool) -> String {
    let since = if is_drift { format!("{}..", short(&moved.since)) } else { String::new() };
    since + short(&moved.commit)
}

pub fn headline(history: &History) -> String {
    let counted = |number: usize, noun: &str| {
        format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
    };
    let breaks = history.commits.iter().filter(|commit| commit.break_reason.is_some()).count();
    format!(
        "{}, {} and {} in {}",
        counted(history.steps.len(), "step"),
        counted(history.drifts.len(), "drift"),
        counted(breaks, "break"),
        counted(history.commits.len(), "commit")
    )
}

pub fn text(history: &History) -> String {
    let mut text = headline(history) + "\n";
    if !history.steps.is_empty() || !history.drifts.is_empty() {
        text += &format!("\n{}", moves(history).text());
    }
    text += &format!("\n{}", commits(history).text());
    text.extend(history.notes.iter().map(|note| format!("note: {}\n", printable(note))));
    text
}

fn moves(history: &History) -> Grid {
    let names = ["metric", "what", "commit", "action", "function", "source"];
    let mut grid = Grid::new(&["base", "new", "%"], &names);
    for (moves, what) in [(&history.steps, "step"), (&history.drifts, "drift")] {
        for moved in moves {
            let side =
                |side: Option<i64>| side.map_or("-".into(), |side| value(moved.measure, side));
            let text = |text: &Option<String>| printable(text.as_deref().unwrap_or_default());
            grid.push(vec![
                side(moved.amounts.base),
                side(moved.amounts.new),
                percent(moved.amounts),
                printable(&moved.metric),
                what.into(),
                commits_of(moved, what == "drift"),
                print_name(&moved.kind, &moved.name),
                text(&moved.function),
                text(&moved.source),
            ]);
        }
    }
    grid
}

fn commits(History { commits, metric, .. }: &History) -> Grid {
    let mut grid = Grid::new(&[metric.name.trim_end_matches("_ns"), "%"], &["commit", "subject"]);
    let (hidden, mut before) = (commits.len().saturating_sub(LATEST_COMMITS), None);
    for (at, measured) in commits.iter().enumerate() {
        let amounts = Amounts { base: before, new: measured.metrics.get(metric.name).copied() };
        before = amounts.new;
        if at < hidden && measured.break_reason.is_none() {
            continue;
        }
        let change = match &measured.break_reason {
            Some(reason) => {
                grid.notes.push(format!(
                    "break at {}: {}",
                    measured.commit.short(),
                    printable(reason)
                ));
                "break".into()
            }
            None => amounts.percent().map_or(String::new(), |_| percent(amounts)),
        };
        let amount = amounts.new.map_or("-".into(), |amount| value(Measure::of(*metric), amount));
        grid.push(vec![
            amount,
            change,
            measured.commit.short().into(),
            printable(&measured.commit.subject),
        ]);
    }
    grid.notes.extend((hidden > 0).then(|| {
        format!("... these are the latest {LATEST_COMMITS} and the breaks; --format html shows all")
    }));
    grid
}
