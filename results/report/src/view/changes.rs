//! A comparison as text.

use super::{Grid, Measure, count, markdown, printable, value};
use crate::gate::{Amounts, Change, Diff, Finding, Symbol, UnitChange, Verdict};
use actprof_core::select::{print_name, print_unit};

// These keep the usual comment well under GitHub's 65,536 characters.
const MOST_ACTIONS: usize = 25;
pub const MOST_UNITS: usize = 3;
const MOST_SYMBOLS: usize = 3;
/// So many of the first actions show their functions.
const MOST_EXPLAINED: usize = 5;

/// The verdict in a sentence.
pub fn headline(diff: &Diff) -> String {
    let failures = diff.changes.iter().filter(|change| change.fails());
    let failed: std::collections::BTreeSet<_> =
        failures.map(|change| (change.kind, change.name)).collect();
    match diff.verdict {
        Verdict::Compared => "Compared without limits".into(),
        Verdict::Passed => "Passed: every action is within its limits".into(),
        Verdict::Failed if failed.len() == 1 => "Failed: 1 action is over its limit".into(),
        Verdict::Failed => format!("Failed: {} actions are over their limits", failed.len()),
        Verdict::Refused => "Refused: the results cannot be judged".into(),
    }
}

/// The words beside a number.
pub fn marks(finding: &Finding) -> Vec<String> {
    let over = finding.exceeds.iter().map(|limit| format!("over {limit}"));
    over.chain(finding.status.into_iter().chain(finding.doubt).map(String::from)).collect()
}

pub fn diff_text(diff: &Diff, all: bool) -> String {
    let tables =
        grids(diff, all).map(|(metric, grid)| format!("{}\n{}\n", printable(metric), grid.text()));
    let notes = diff.notes.iter().map(|note| format!("note: {}\n", printable(note)));
    tables.chain(notes).collect::<String>() + &headline(diff) + "\n"
}

pub fn diff_markdown(diff: &Diff, all: bool) -> String {
    let mut text = format!("### actprof: {}\n\n", markdown::plain(&headline(diff)));
    text += &markdown::doubts("Error", &diff.problems);
    text += &markdown::doubts("Warning", &diff.warnings);
    text += &markdown::doubts("Note", &diff.notes);
    for (metric, grid) in grids(diff, all) {
        text += &format!("#### {}\n\n{}\n", markdown::code(metric), grid.markdown());
    }
    text
}

/// A table for each metric. Where an action fails, what else merely moved would distract from it.
fn grids<'a>(diff: &'a Diff, all: bool) -> impl Iterator<Item = (&'a str, Grid)> {
    let is_news = move |change: &&Change| {
        let finding = &change.finding;
        let moved = diff.verdict != Verdict::Failed && finding.amounts.increase() != 0;
        all || moved || change.fails() || finding.is_added_or_removed() || finding.doubt.is_some()
    };
    diff.changes.chunk_by(|a, b| a.metric == b.metric).map(move |changes| {
        let metric = changes[0].metric;
        let mut shown: Vec<_> = changes.iter().filter(is_news).collect();
        shown.sort_by_key(|change| (!change.fails(), !change.finding.is_added_or_removed()));
        shown.truncate(if all { usize::MAX } else { MOST_ACTIONS });
        let explained = &shown[..shown.len().min(if all { usize::MAX } else { MOST_EXPLAINED })];
        let has_symbols = explained.iter().any(|change| !behind(change).1.is_empty());
        let names = &["action", "unit", "symbol", "source"][..if has_symbols { 4 } else { 2 }];
        let mut grid = Grid::new(&["base", "new", "change", "%", "note"], names);
        for (rank, change) in shown.iter().enumerate() {
            add_rows(&mut grid, change, all);
            if rank < explained.len() {
                add_symbols(&mut grid, change);
            }
        }
        let (hidden, mut rest) = (changes.len() - shown.len(), changes.iter());
        if shown.is_empty() && rest.all(|change| change.finding.amounts.increase() == 0) {
            grid.notes.push("no action's total changed".into());
        } else if hidden > 0 {
            grid.notes.push(format!("... and {} more; --all shows them", count(hidden as u64)));
        }
        (metric, grid)
    })
}

fn add_rows(grid: &mut Grid, change: &Change, all: bool) {
    let name = print_name(change.kind, change.name);
    let mut push = |finding: &Finding, marks: Vec<String>, unit: String| {
        let mut cells = numbers(change.measure, finding);
        cells.extend([marks.join(", "), name.clone(), unit]);
        grid.push(cells);
    };
    if let [only] = &change.units[..] {
        let judged = if only.finding.exceeds.is_some() { &only.finding } else { &change.finding };
        return push(judged, marks(judged), print_unit(&only.unit));
    }
    push(&change.finding, marks(&change.finding), "*".into());
    let units = if all { change.units.len() } else { change.explanation() };
    let shown = if all { units } else { units.min(MOST_UNITS) };
    for unit in &change.units[..shown] {
        push(&unit.finding, marks(&unit.finding), print_unit(&unit.unit));
    }
    if shown < units {
        let more = format!("({} more)", count((units - shown) as u64));
        grid.push([vec![String::new(); 5], vec![name, more]].concat());
    }
}

/// The unit, or `*`, and its functions that make up four fifths of what they all moved.
fn behind<'a>(change: &'a Change) -> (String, &'a [Symbol]) {
    let is_one_units = |unit: &&UnitChange| {
        let is_exact = unit.symbols.first().is_some_and(|symbol| !symbol.partial);
        let fails_alone = unit.finding.exceeds.is_some() && change.finding.exceeds.is_none();
        is_exact && change.explanation() == 1 || fails_alone && !unit.symbols.is_empty()
    };
    let (unit, symbols) = match (change.units.first().filter(is_one_units), &change.units[..]) {
        (Some(unit), _) => (print_unit(&unit.unit), &unit.symbols),
        (None, [only]) => (print_unit(&only.unit), &change.symbols),
        (None, _) => ("*".into(), &change.symbols),
    };
    let (moved, mut explained) = (symbols.iter().map(|at| at.increase().abs()).sum::<i128>(), 0);
    let needed = symbols.iter().take(MOST_SYMBOLS).take_while(|symbol| {
        let is_needed = explained * 5 < moved * 4;
        explained += symbol.increase().abs();
        is_needed
    });
    (unit, &symbols[..needed.count()])
}

fn add_symbols(grid: &mut Grid, change: &Change) {
    let (unit, symbols) = behind(change);
    // Samples may stand below a time.
    let metric = change.symbols_metric.filter(|metric| !change.metric.ends_with(metric));
    for symbol in symbols {
        let [base, new] = [symbol.base, symbol.new].map(|side| i64::try_from(side).ok());
        let finding =
            Finding { amounts: Amounts { base, new }, status: None, doubt: None, exceeds: None };
        let mut cells = numbers(Measure::Count, &finding);
        cells.push(
            Vec::from_iter(metric.into_iter().chain(symbol.partial.then_some("partial")))
                .join(", "),
        );
        cells.extend([
            print_name(change.kind, change.name),
            unit.clone(),
            printable(&symbol.short),
        ]);
        cells.push(printable(symbol.source.as_deref().unwrap_or_default()));
        grid.push(cells);
    }
}

fn numbers(measure: Measure, finding: &Finding) -> Vec<String> {
    let amounts = finding.amounts;
    let side = |side: Option<i64>| side.map_or("-".into(), |side| value(measure, side));
    let increase = amounts.increase().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    let change = format!("{}{}", if increase > 0 { "+" } else { "" }, value(measure, increase));
    let percent = amounts.percent().map(|percent| format!("{percent:+.2}%"));
    let if_comparable =
        |text: Option<String>| text.filter(|_| finding.doubt.is_none()).unwrap_or("-".into());
    vec![side(amounts.base), side(amounts.new), if_comparable(Some(change)), if_comparable(percent)]
}
