//! A comparison as text.

use super::{Grid, Measure, count, markdown, printable, value};
use crate::gate::{Amounts, Change, Diff, Finding, Symbol, Total, UnitChange, Verdict};
use actprof_core::select::{print_name, print_unit};

// These keep the usual comment well under GitHub's 65,536 characters.
const MOST_SLOWER: usize = 25;
const MOST_OTHERS: usize = 10;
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

/// The change in the whole compile, in a sentence.
pub fn total(total: &Total) -> String {
    let finding = Finding { amounts: total.amounts, spread: total.spread, ..Finding::default() };
    let [base, new, change, percent] = numbers(total.measure, &finding);
    let spread = finding.spread_percent().map(|spread| format!(", spread ±{spread:.2}%"));
    let (metric, spread) = (printable(total.metric), spread.unwrap_or_default());
    format!("{metric} of {}: {percent} ({change}, from {base} to {new}{spread})", total.subject)
}

/// A refused comparison has no total that could be trusted.
pub fn totals<'a>(diff: &'a Diff) -> impl Iterator<Item = String> + 'a {
    diff.totals.iter().filter(|_| diff.verdict != Verdict::Refused).map(total)
}

/// The words beside a number.
pub fn marks(finding: &Finding) -> Vec<String> {
    let over = finding.exceeds.iter().map(|limit| format!("over {limit}"));
    // One run's numbers may show less than all the runs prove.
    let is_understated = finding.exceeds.is_some() && finding.growth() > finding.amounts.increase();
    let proven = finding.amounts.share(finding.growth()).filter(|_| is_understated);
    let over = over.chain(proven.map(|proven| format!("{proven:+.2}% over all runs")));
    let is_noise = finding.proven == Some(0) && finding.amounts.increase() != 0;
    over.chain(is_noise.then(|| "noise".into()))
        .chain(finding.status.into_iter().chain(finding.doubt).map(String::from))
        .collect()
}

pub fn diff_text(diff: &Diff, all: bool) -> String {
    let tables =
        grids(diff, all).map(|(metric, grid)| format!("{}\n{}\n", printable(metric), grid.text()));
    let notes = diff.notes.iter().map(|note| format!("note: {}\n", printable(note)));
    let totals = String::from_iter(totals(diff).map(|line| line + "\n"));
    let gap = if totals.is_empty() { "" } else { "\n" };
    totals + gap + &tables.chain(notes).collect::<String>() + &headline(diff) + "\n"
}

pub fn diff_markdown(diff: &Diff, all: bool) -> String {
    let mut text = format!("### actprof: {}\n\n", markdown::plain(&headline(diff)));
    text.extend(totals(diff).map(|line| format!("**{}**\n\n", markdown::plain(&line))));
    text += &markdown::doubts("Error", &diff.problems);
    text += &markdown::doubts("Warning", &diff.warnings);
    text += &markdown::doubts("Note", &diff.notes);
    for (metric, grid) in grids(diff, all) {
        text += &format!("#### {}\n\n{}\n", markdown::code(metric), grid.markdown());
    }
    text
}

/// A table for each metric.
fn grids<'a>(diff: &'a Diff, all: bool) -> impl Iterator<Item = (&'a str, Grid)> {
    let is_news = move |change: &&Change| all || change.is_news(diff.verdict);
    diff.changes.chunk_by(|a, b| a.metric == b.metric).map(move |changes| {
        let metric = changes[0].metric;
        let mut shown: Vec<_> = changes.iter().filter(is_news).collect();
        let slower = shown.iter().take_while(|at| at.fails() || at.own_increase > 0).count();
        if !all {
            shown.truncate(slower + MOST_OTHERS);
            shown.drain(slower.min(MOST_SLOWER)..slower);
        }
        let explained = &shown[..shown.len().min(if all { usize::MAX } else { MOST_EXPLAINED })];
        let has_symbols = explained.iter().any(|change| !behind(change).1.is_empty());
        let names = &["action", "unit", "symbol", "source"][..if has_symbols { 4 } else { 2 }];
        let has_spread = changes.iter().any(|change| change.finding.spread.is_some());
        let numbers =
            ["base", "new", "change", "%"].into_iter().chain(has_spread.then_some("spread"));
        let mut grid = Grid::new(&Vec::from_iter(numbers.chain(["note"])), names);
        for (rank, change) in shown.iter().enumerate() {
            add_rows(&mut grid, change, all, has_spread);
            if rank < explained.len() {
                add_symbols(&mut grid, change, has_spread);
            }
        }
        let hidden = changes.len() - shown.len();
        if shown.is_empty() && changes.iter().all(|change| change.finding.amounts.increase() == 0) {
            grid.notes.push("no action's total changed".into());
        } else if shown.is_empty() && changes.iter().all(|change| change.finding.growth() == 0) {
            grid.notes.push("no action changed by more than its spread explains".into());
        } else if hidden > 0 {
            grid.notes.push(format!("... and {} more; --all shows them", count(hidden as u64)));
        }
        (metric, grid)
    })
}

fn add_rows(grid: &mut Grid, change: &Change, all: bool, has_spread: bool) {
    let name = print_name(change.kind, change.name);
    let mut push = |finding: &Finding, marks: Vec<String>, unit: String| {
        let mut cells = cells(change.measure, finding, has_spread);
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
        grid.push([vec![String::new(); 5 + usize::from(has_spread)], vec![name, more]].concat());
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

fn add_symbols(grid: &mut Grid, change: &Change, has_spread: bool) {
    let (unit, symbols) = behind(change);
    // Samples may stand below a time.
    let metric = change.symbols_metric.filter(|metric| !change.metric.ends_with(metric));
    for symbol in symbols {
        let doubts = [symbol.partial.then_some("partial"), symbol.estimated.then_some("estimate")];
        let under =
            symbol.under.as_ref().map(|under| format!(" under {under}")).unwrap_or_default();
        let [base, new] = [symbol.base, symbol.new].map(|side| i64::try_from(side).ok());
        let finding = Finding { amounts: Amounts { base, new }, ..Finding::default() };
        let mut cells = cells(Measure::Count, &finding, has_spread);
        cells.push(
            Vec::from_iter(metric.into_iter().chain(doubts.into_iter().flatten())).join(", "),
        );
        cells.extend([
            print_name(change.kind, change.name),
            unit.clone(),
            printable(&format!("{}{under}", symbol.short)),
        ]);
        cells.push(printable(symbol.source.as_deref().unwrap_or_default()));
        grid.push(cells);
    }
}

fn cells(measure: Measure, finding: &Finding, has_spread: bool) -> Vec<String> {
    let spread = finding.spread_percent().map(|spread| format!("±{spread:.2}%"));
    let spread = has_spread.then(|| spread.unwrap_or_default());
    numbers(measure, finding).into_iter().chain(spread).collect()
}

fn numbers(measure: Measure, finding: &Finding) -> [String; 4] {
    let amounts = finding.amounts;
    let side = |side: Option<i64>| side.map_or("-".into(), |side| value(measure, side));
    let increase = amounts.increase().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    let change = format!("{}{}", if increase > 0 { "+" } else { "" }, value(measure, increase));
    let percent = amounts.percent().map(|percent| format!("{percent:+.2}%"));
    let if_comparable =
        |text: Option<String>| text.filter(|_| finding.doubt.is_none()).unwrap_or("-".into());
    [side(amounts.base), side(amounts.new), if_comparable(Some(change)), if_comparable(percent)]
}
