//! What to tell the user once VTune has collected: how to see just the tasks, and whether they were
//! long enough to be sampled.

use super::vtune::Collection;
use crate::task_name;
use actprof_arena::monotonic_ns;
use actprof_core::{Action, Handler, Measure, Metric, Outcome, PerAction};
use actprof_plugin::Report;
use std::cmp::Reverse;

/// The time in an action's tasks. A task belongs to one thread, so work on others is not in it.
pub const TASK_TIME: Metric = Metric::new("task_ns", Measure::Nanoseconds).per_thread();

/// With fewer samples, a function that takes a tenth of the time is not told from one of a twentieth.
const FEWEST_SAMPLES: f64 = 100.0;
const ADVISED_SAMPLES: f64 = 500.0;
/// The largest count that `--repeat` takes.
const MOST_ATTEMPTS: f64 = 1e6;
/// So many of the longest tasks get a command of their own.
const NAMED_TASKS: usize = 3;

/// Records [`TASK_TIME`].
#[derive(Default)]
pub struct Stopwatch(PerAction<u64>);

impl Handler for Stopwatch {
    fn begin(&self, _: &Action) {
        self.0.push(monotonic_ns());
    }

    fn end(&self, action: &Action, _: Outcome) {
        let Some(start) = self.0.pop() else { return };
        action.record(TASK_TIME.name, monotonic_ns().saturating_sub(start) as i64);
    }
}

struct Task {
    name: String,
    milliseconds: f64,
    /// How many attempts each run had, on average.
    attempts: f64,
}

fn longest_first(report: &Report) -> Vec<Task> {
    let mut rows = report.by_action();
    rows.sort_by_key(|row| Reverse(row.metrics.get(TASK_TIME.name)));
    let tasks = rows.iter().filter_map(|row| {
        Some(Task {
            milliseconds: row.metrics.get(TASK_TIME.name)? as f64 / 1e6,
            name: task_name(&row.kind, &row.name),
            attempts: 1.0 + row.repeats as f64 / row.runs.max(1) as f64,
        })
    });
    tasks.collect()
}

fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // `shlex` also quotes a word for its `=` or `,`, which need no quotes in an argument.
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_=,./:".contains(letter);
    let quote = |word: &'a str| match word.chars().all(is_plain) {
        true => word.into(),
        false => shlex::try_quote(word).unwrap_or_default(),
    };
    Vec::from_iter(words.into_iter().map(quote)).join(" ")
}

/// The lines to print. `selectors` are those of `--itt`.
pub fn lines(collection: &Collection, report: &Report, selectors: &[&str]) -> Vec<String> {
    let tasks = longest_first(report);
    let mut lines =
        Vec::from_iter(tasks.first().and_then(|task| too_short(collection, task, selectors)));
    let start = ["vtune", "-report", "hotspots", "-result-dir", &collection.result];
    for task in tasks.iter().take(NAMED_TASKS) {
        let filter = format!("task={}", task.name);
        let report = command(start.into_iter().chain(["-filter", &filter]));
        lines.push(format!("for the functions in {} alone: {report}", task.name));
    }
    if tasks.len() > 1 {
        let each = ["-group-by", "task,function", "-filter", "task!=[Outside any task]"];
        lines.push(format!("for those in each task: {}", command(start.into_iter().chain(each))));
    }
    lines
}

fn too_short(collection: &Collection, longest: &Task, selectors: &[&str]) -> Option<String> {
    let samples = longest.milliseconds / collection.interval_ms;
    let attempts = (ADVISED_SAMPLES / samples * longest.attempts).ceil().min(MOST_ATTEMPTS);
    let included = selectors.iter().filter(|selector| !selector.starts_with('!'));
    let values: Vec<_> = included.map(|selector| format!("{selector}={attempts}")).collect();
    (samples < FEWEST_SAMPLES).then(|| {
        format!(
            "{} ran for {:.2} ms, which is too short for a sample every {} ms; add {}",
            longest.name,
            longest.milliseconds,
            collection.interval_ms,
            command(values.iter().flat_map(|value| ["--repeat", value])),
        )
    })
}
