//! `--counters`

use super::*;
use crate::handoff::Handoff;
use actprof_perf::{Counters, Event};
use clap::{Arg, ArgAction};
use std::time::Duration;

const EVENT: &str = "event";

pub struct Entry;

fn events(options: &Options) -> Result<Vec<Event>> {
    Ok(options.values(EVENT).into_iter().map(str::parse).collect::<Result<_, _>>()?)
}

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        Flag::new("counters", Role::Native, "Read perf counters around them")
    }

    fn settings(&self) -> Vec<Arg> {
        let help = "An event for --counters, by perf's name; may be repeated [default: task-clock, \
                    page-faults, and cycles and instructions:u where they exist]";
        vec![Arg::new(EVENT).long(EVENT).value_name("NAME").action(ArgAction::Append).help(help)]
    }

    fn check(&self, options: &Options) -> Result<()> {
        events(options)?;
        self.selection(options).map(drop)
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        let events = events(setup.options)?;
        let counters = if events.is_empty() { Counters::usual() } else { Counters::new(events) }?;
        // The flag cannot list its per-thread metrics: they depend on the options and the machine.
        let flag = Flag { per_thread: counters.metrics().leak(), ..self.flag() };
        let mut handlers = only(self, setup, Handoff { flag, noise: Duration::from_millis(2) })?;
        handlers.extend(only(self, setup, counters)?);
        Ok(handlers)
    }
}
