//! The flag `--counters`.

use crate::{Counters, Event};
use actprof_core::{Meaning, Measure, Metric};
use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Setting, Settings, Setup, Takes};

const EVENT: &str = "event";
const SETTINGS: &[Setting] = &[Setting::new(
    EVENT,
    Takes::Many("NAME"),
    "An event for --counters, by perf's name, or a group {a,b}; may be repeated [default: task-clock, page-faults, \
     and cycles and instructions:u where they exist]",
)];

/// The plugin behind the flag `--counters`.
pub struct CountersPlugin;

fn events(settings: &Settings) -> Result<Vec<Event>> {
    let groups = settings.values(EVENT).into_iter().map(Event::group);
    Ok(groups.collect::<Result<Vec<_>, _>>()?.concat())
}

fn declaration(event: &'static str) -> Metric<'static> {
    let metric = Metric::undeclared(event).per_thread();
    match event.split(':').next() {
        Some("instructions") => metric.meaning(Meaning::Cost).floor(10_000),
        Some("cycles") => metric.meaning(Meaning::Cost),
        _ if metric.measure == Measure::Nanoseconds => metric.meaning(Meaning::Cost),
        _ => metric,
    }
}

impl Plugin for CountersPlugin {
    fn flag(&self) -> Flag {
        Flag::new("counters", Role::Native, "Read perf counters around them").settings(SETTINGS)
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        events(settings).map(drop)
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let events = events(setup.settings)?;
        let counters = if events.is_empty() { Counters::usual() } else { Counters::new(events) }?;
        // The flag cannot list its metrics: they depend on the settings and the machine.
        for name in counters.metrics() {
            handlers.declare(declaration(name));
        }
        handlers.add(counters)
    }
}
