//! The handler that counts events for each action.

use crate::{Counter, Event, Reading, Unavailable};
use actprof_arena::thread_id;
use actprof_core::{Action, Handler, Outcome};
use std::cell::RefCell;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use thread_local::ThreadLocal;

const USUAL: [&str; 4] = ["task-clock", "page-faults", "cycles", "instructions:u"];

/// Records a metric for each event, under the event's name, nested actions included.
///
/// An event that cannot be counted gives no metric and one warning. One that had to share a
/// hardware counter is scaled and marked partial.
pub struct Counters {
    events: Vec<(&'static str, Event)>,
    /// Found at construction, when there is no sink to tell yet.
    warnings: Vec<String>,
    warned: AtomicBool,
    threads: ThreadLocal<RefCell<Thread>>,
}

#[derive(Default)]
struct Thread {
    pid: u32,
    tid: u32,
    /// One for each event.
    counters: Vec<Option<Counter>>,
    /// One for each event and open action.
    at_begin: Vec<Option<Reading>>,
    at_end: Vec<Option<Reading>>,
}

impl Counters {
    /// Counts `events`. As in perf, `cycles` becomes `cycles:u` where the kernel is off limits.
    pub fn new(events: impl IntoIterator<Item = Event>) -> io::Result<Self> {
        Self::probe(events, true)
    }

    /// Counts `task-clock` and `page-faults`, and `cycles` and `instructions:u` where they exist.
    pub fn usual() -> io::Result<Self> {
        Self::probe(USUAL.iter().filter_map(|name| name.parse().ok()), false)
    }

    /// The names of the metrics that will be recorded.
    pub fn metrics(&self) -> Vec<&'static str> {
        self.events.iter().map(|(metric, _)| *metric).collect()
    }

    fn probe(wanted: impl IntoIterator<Item = Event>, by_name: bool) -> io::Result<Self> {
        crate::require_linux()?;
        let (mut events, mut warnings) = (Vec::<(_, Event)>::new(), vec![]);
        for asked in wanted {
            let open = |event: Event| Counter::open(&event).map(|_| event);
            let found = open(asked.clone()).or_else(|error| match (&error, asked.in_user_mode()) {
                (Unavailable::Denied { .. }, Some(narrower)) => open(narrower),
                _ => Err(error),
            });
            match found {
                Ok(event) if events.iter().any(|(_, known)| *known == event) => {}
                Ok(event) => {
                    if by_name && event != asked {
                        warnings.push(format!(
                            "{asked} is denied in the kernel, so {event} is counted; ask for that"
                        ));
                    }
                    // Sinks keep the names of metrics for good.
                    events.push((&*event.name().to_owned().leak(), event));
                }
                Err(error) if by_name || asked.is_software() && warnings.is_empty() => {
                    warnings.push(error.to_string());
                }
                Err(_) => {}
            }
        }
        Ok(Self { events, warnings, warned: AtomicBool::new(false), threads: ThreadLocal::new() })
    }

    #[cold]
    fn open(&self, thread: &mut Thread, action: &Action) {
        if !self.warned.swap(true, Relaxed) {
            self.warnings.iter().for_each(|warning| action.sink().warn(warning));
        }
        let (pid, inherited) = (std::process::id(), std::mem::take(thread));
        if inherited.pid == pid {
            drop(inherited);
        } else {
            // A forked child may have closed these descriptors and given their numbers to others.
            inherited.counters.into_iter().for_each(std::mem::forget);
        }
        let warn = |error: &Unavailable| action.sink().warn(&error.to_string());
        let counters =
            self.events.iter().map(|(_, event)| Counter::open(event).inspect_err(warn).ok());
        *thread =
            Thread { pid, tid: thread_id(), counters: counters.collect(), ..Thread::default() };
    }
}

fn read(counter: &Option<Counter>) -> Option<Reading> {
    counter.as_ref()?.read().ok()
}

fn record(action: &Action, metric: &'static str, reading: Option<Reading>) {
    if let Some(count) = reading.and_then(Reading::estimate) {
        action.record(metric, count.try_into().unwrap_or(i64::MAX));
    }
    if !reading.is_some_and(Reading::is_exact) {
        action.mark_partial(metric);
    }
    if reading.is_some_and(|reading| !reading.is_exact()) {
        action.sink().warn(&format!(
            "{metric} had a counter for only part of the time, so its counts are estimates; count \
             fewer events, or stop other profilers"
        ));
    }
}

impl Handler for Counters {
    fn begin(&self, action: &Action) {
        let thread = &mut *self.threads.get_or_default().borrow_mut();
        // The slot may come from a thread that has ended, or from before a fork.
        if thread.tid != thread_id() {
            self.open(thread, action);
        }
        thread.at_begin.extend(thread.counters.iter().map(read));
    }

    fn end(&self, action: &Action, _: Outcome) {
        let thread = &mut *self.threads.get_or_default().borrow_mut();
        // A forked child also ends the actions that its parent began and counts.
        let first = thread.at_begin.len().checked_sub(self.events.len());
        let Some(first) = first.filter(|_| thread.tid == thread_id()) else { return };
        // In reverse, and before any recording, so that the last event sees least of the others.
        thread.at_end.extend(thread.counters.iter().rev().map(read));
        let readings = thread.at_begin.drain(first..).zip(thread.at_end.drain(..).rev());
        for ((metric, _), (begin, end)) in self.events.iter().zip(readings) {
            record(action, metric, end.zip(begin).map(|(end, begin)| end.since(begin)));
        }
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;
    use actprof_core::{Site, Stack, Total, Totals};
    use std::io::{Seek, Write};
    use std::sync::Arc;

    /// Only hardware counters take turns, so a file stands in for the kernel.
    fn count_cycles(readings: &[[u64; 3]]) -> (Total, Vec<String>) {
        let mut file = tempfile::tempfile().unwrap();
        readings
            .as_flattened()
            .iter()
            .for_each(|word| file.write_all(&word.to_ne_bytes()).unwrap());
        file.rewind().unwrap();
        let mut counters = Counters::new([]).unwrap();
        counters.events.push(("cycles", "cycles".parse().unwrap()));
        *counters.threads.get_or_default().borrow_mut() =
            Thread { tid: thread_id(), counters: vec![Some(Counter(file))], ..Thread::default() };
        let totals = Arc::new(Totals::default());
        let stack = Stack::builder().with(counters).sink(totals.clone()).build();
        stack.hook(Site::pass("cse")).run("f", || ());
        (totals.row("pass", "cse", "f"), totals.warnings())
    }

    #[test]
    fn a_counter_that_ran_18_percent_of_the_time_is_scaled_and_partial() {
        let (row, warnings) = count_cycles(&[[7, 50, 50], [7 + 900, 150, 68]]);
        assert_eq!((row.metrics["cycles"], row.partial.contains("cycles")), (5000, true));
        assert!(warnings[0].contains("only part of the time"), "{warnings:?}");
    }

    #[test]
    fn a_counter_that_never_ran_or_cannot_be_read_is_absent() {
        for readings in [&[[7, 50, 20], [7, 150, 20]][..], &[[7, 50, 50]]] {
            let (row, _) = count_cycles(readings);
            assert!(row.metrics.is_empty() && row.partial.contains("cycles"), "{row:?}");
        }
    }

    #[test]
    fn turns_taken_before_an_action_do_not_make_it_partial() {
        let (row, warnings) = count_cycles(&[[7, 50, 20], [107, 150, 120]]);
        assert_eq!((row.metrics["cycles"], row.partial.len(), warnings.len()), (100, 0, 0));
    }
}
