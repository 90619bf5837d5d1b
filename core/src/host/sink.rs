use crate::{Action, fold};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes numbers and warnings as they arise, so that a sink can keep them through a crash.
///
/// On each thread, `started` and `ended` nest, and `record` is about the innermost open action.
#[allow(unused_variables)]
pub trait Sink: Send + Sync {
    /// A selected action is about to be attempted. The result is its [`Action::ticket`].
    fn started(&self, action: &Action) -> u64 {
        0
    }
    /// Adds `value` to a metric of the action's row, as [`fold`] does.
    fn record(&self, action: &Action, metric: &'static str, value: i64) {}
    /// As [`Self::record`], for several metrics at once.
    fn record_all(&self, action: &Action, values: &[(&'static str, i64)]) {
        values.iter().for_each(|&(metric, value)| self.record(action, metric, value));
    }
    /// The metric misses some of the action's work or is an estimate.
    fn mark_partial(&self, action: &Action, metric: &'static str) {}
    /// The attempt is over.
    fn ended(&self, action: &Action) {}
    /// A selected action was vetoed.
    fn skipped(&self, action: &Action) {}
    /// Keeps a fact about the run. Saying the same thing twice changes nothing.
    fn note(&self, topic: &str, text: &str) {}
    /// Tells the user of a doubt about the results: the cause, then the fix.
    fn warn(&self, message: &str) {
        self.note("warning", message);
    }
}

/// What [`Totals`] holds for one kind, name and unit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Total {
    /// The compiler's own executions.
    pub runs: u64,
    /// Vetoed executions.
    pub skipped: u64,
    /// Extra attempts.
    pub repeats: u64,
    /// Each metric's total over the runs and the repeats.
    pub metrics: BTreeMap<&'static str, i64>,
    /// Metrics that miss some work or are estimates.
    pub partial: BTreeSet<&'static str>,
}

/// A simple sink in memory, for tests and small programs. It takes a lock for every call.
#[derive(Default)]
pub struct Totals {
    rows: Mutex<BTreeMap<[String; 3], Total>>,
    notes: Mutex<BTreeSet<(String, String)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Totals {
    /// Every row, by kind, name and unit.
    pub fn rows(&self) -> BTreeMap<[String; 3], Total> {
        lock(&self.rows).clone()
    }

    /// One row. It is empty if no handler selected such an action.
    pub fn row(&self, kind: &str, name: &str, unit: &str) -> Total {
        lock(&self.rows).get(&[kind, name, unit].map(String::from)).cloned().unwrap_or_default()
    }

    /// The notes on one topic.
    pub fn notes(&self, topic: &str) -> Vec<String> {
        lock(&self.notes).iter().filter(|note| note.0 == topic).map(|note| note.1.clone()).collect()
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<String> {
        self.notes("warning")
    }

    fn update(&self, action: &Action, change: impl FnOnce(&mut Total)) {
        let (site, unit) = (action.site(), action.unit());
        let key = [site.kind.clone(), site.name.clone(), unit.name.to_string()];
        change(lock(&self.rows).entry(key).or_default());
    }
}

impl Sink for Totals {
    fn record(&self, action: &Action, metric: &'static str, value: i64) {
        self.update(action, |row| {
            let total = row.metrics.get(metric).map_or(value, |&old| fold(metric, old, value));
            row.metrics.insert(metric, total);
        });
    }

    fn mark_partial(&self, action: &Action, metric: &'static str) {
        self.update(action, |row| row.partial.extend([metric]));
    }

    fn ended(&self, action: &Action) {
        let count = u64::from(!action.is_piece());
        self.update(action, |row| {
            *if action.is_extra() { &mut row.repeats } else { &mut row.runs } += count;
        });
    }

    fn skipped(&self, action: &Action) {
        self.update(action, |row| row.skipped += u64::from(!action.is_extra()));
    }

    fn note(&self, topic: &str, text: &str) {
        lock(&self.notes).insert((topic.into(), text.into()));
    }
}
