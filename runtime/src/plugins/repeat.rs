//! `--repeat`

use super::*;
use actprof_repeat::{MAX_TIMES, Repeat};
use anyhow::{Context, ensure};

/// Each value is a handler, and a stack's room is limited.
const MOST_COUNTS: usize = 32;

pub struct Entry;

/// `SEL=N`, or `!SEL`, which needs no count.
fn split(value: &str) -> (&str, Option<&str>) {
    match value.rsplit_once('=') {
        Some((_, count)) if value.starts_with('!') && count.parse::<u64>().is_err() => {
            (value, None)
        }
        Some((selector, count)) => (selector, Some(count)),
        None => (value, None),
    }
}

impl Entry {
    /// Last flag first, because the first handler that selects an action repeats it.
    fn repeaters(&self, options: &Options) -> Result<Vec<Box<dyn Handler>>> {
        let (exclusions, counted): (Vec<_>, Vec<_>) =
            options.values("repeat").into_iter().partition(|value| value.starts_with('!'));
        ensure!(
            counted.len() <= MOST_COUNTS,
            "it can be given {MOST_COUNTS} times; use a glob or ~regex"
        );
        let measures_time = options.plugins().any(|plugin| plugin.flag().role == Role::Native)
            && !options.needs_valgrind();
        let repeater = |value: &&str| {
            let (selector, count) = split(value);
            let repeat = count.and_then(|count| Repeat::new(count.parse().ok()?).ok());
            let repeat = repeat.with_context(|| {
                format!("'{value}' needs a count from 1 to {MAX_TIMES}, as in cse=100")
            })?;
            let selection =
                Selection::parse(exclusions.iter().map(|value| split(value).0).chain([selector]))?;
            Ok(Box::new(Only::new(selection, repeat.warming(measures_time))) as _)
        };
        counted.iter().rev().map(repeater).collect()
    }
}

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        let help = "Run them N times in all, each time on the same input";
        Flag { value_name: "SEL=N", ..Flag::new("repeat", Role::Anywhere, help) }
    }

    fn selectors<'a>(&self, options: &'a Options) -> Vec<&'a str> {
        options.values("repeat").into_iter().map(|value| split(value).0).collect()
    }

    fn check(&self, options: &Options) -> Result<()> {
        self.repeaters(options)?;
        self.selection(options).map(drop)
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        self.repeaters(setup.options)
    }
}
