//! The handler that counts events for each action.

use crate::{Counter, Event, Reading, Unavailable};
use actprof_arena::thread_id;
use actprof_core::{Action, Handler, Outcome};
use std::cell::RefCell;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use thread_local::ThreadLocal;

const CLOSED: &str =
    "the compiler closed a counter's descriptor inside an action, which so has no count";
const USUAL: [&str; 4] = ["task-clock", "page-faults", "cycles", "instructions:u"];

/// Records a metric for each event, under the event's name, nested actions included.
///
/// An event that cannot be counted gives no metric and one warning. One that had to share a
/// hardware counter is scaled and marked partial.
pub struct Counters {
    events: Vec<(&'static str, Event)>,
    /// The warnings that arose as the handler was made, when there was no sink to tell yet.
    warnings: Vec<String>,
    warned: AtomicBool,
    threads: ThreadLocal<RefCell<Thread>>,
}

#[derive(Default)]
struct Thread {
    tid: u32,
    /// This thread's counter for each event.
    counters: Vec<Option<Counter>>,
    /// Each event's reading at the start of each open action.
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
                Ok(event) if events.iter().any(|(known, _)| *known == event.name()) => {}
                Ok(event) => {
                    if by_name && event != asked {
                        warnings.push(format!(
                            "{asked} is denied in the kernel, so {event} is counted; ask for that"
                        ));
                    }
                    // The name is leaked, because a sink keeps a metric's name for the life of the
                    // process.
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
        let mut counters = vec![];
        for group in self.events.chunk_by(|(_, a), (_, b)| a.group.is_some() && a.group == b.group)
        {
            let events: Vec<_> = group.iter().map(|(_, event)| event.clone()).collect();
            let opened = Counter::open_group(&events)
                .inspect_err(|error| action.sink().warn(&error.to_string()));
            let mut opened = opened.unwrap_or_default().into_iter();
            counters.extend(group.iter().map(|_| opened.next()));
        }
        // The open actions began on counters that no longer exist, so they get no reading.
        let open = if thread.tid == thread_id() { thread.at_begin.len() } else { 0 };
        *thread = Thread { tid: thread_id(), counters, at_begin: vec![None; open], at_end: vec![] };
    }
}

fn read(counter: &Option<Counter>) -> Option<Reading> {
    counter.as_ref()?.read().ok()
}

fn is_closed(counter: &Option<Counter>) -> bool {
    let error = counter.as_ref().and_then(|counter| counter.read().err());
    error.is_some_and(|error| error.kind() == io::ErrorKind::NotConnected)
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
    fn follows_handouts(&self) -> bool {
        true
    }

    fn begin(&self, action: &Action) {
        let thread = &mut *self.threads.get_or_default().borrow_mut();
        // The slot may come from a thread that has ended, or from before a fork.
        if thread.tid != thread_id() {
            self.open(thread, action);
        }
        let first = thread.at_begin.len();
        thread.at_begin.extend(thread.counters.iter().map(read));
        if thread.at_begin[first..].contains(&None) && thread.counters.iter().any(is_closed) {
            thread.at_begin.truncate(first);
            if first > 0 {
                action.sink().warn(CLOSED);
            }
            self.open(thread, action);
            thread.at_begin.extend(thread.counters.iter().map(read));
        }
    }

    fn end(&self, action: &Action, _: Outcome) {
        let thread = &mut *self.threads.get_or_default().borrow_mut();
        // A forked child also ends the actions that its parent began and counts.
        let first = thread.at_begin.len().checked_sub(self.events.len());
        let Some(first) = first.filter(|_| thread.tid == thread_id()) else { return };
        // In reverse, and before any recording, so that the last event sees least of the others.
        thread.at_end.extend(thread.counters.iter().rev().map(read));
        if thread.at_end.contains(&None) && thread.counters.iter().any(is_closed) {
            action.sink().warn(CLOSED);
        }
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
        let groups = [vec![actprof_arena::Descriptor::new(file)]].into();
        let counter = Counter { groups, index: 0 };
        let mut counters = Counters::new([]).unwrap();
        counters.events.push(("cycles", "cycles".parse().unwrap()));
        *counters.threads.get_or_default().borrow_mut() =
            Thread { tid: thread_id(), counters: vec![Some(counter)], ..Thread::default() };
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
