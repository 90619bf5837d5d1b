//! The flag `--repeat`.

use crate::long::{Long, Watch};
use crate::{MAX_TIMES, Repeat};
use actprof_core::select::{Only, Selection, print_selector};
use actprof_plugin::anyhow::{Context, ensure};
use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Settings, Setup};
use std::path::Path;

/// Each value is a handler, and a stack's room is limited.
const MOST_COUNTS: usize = 32;

/// The plugin behind the flag `--repeat`.
pub struct RepeatPlugin;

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

impl RepeatPlugin {
    /// Last flag first, because the first handler that selects an action repeats it.
    fn repeaters(&self, settings: &Settings, work: Option<&Path>) -> Result<Vec<Only<Repeat>>> {
        let (exclusions, counted): (Vec<_>, Vec<_>) =
            settings.values("repeat").into_iter().partition(|value| value.starts_with('!'));
        ensure!(
            counted.len() <= MOST_COUNTS,
            "it can be given {MOST_COUNTS} times; use a glob or ~regex"
        );
        let measures_time = settings.has_role(Role::Native) && settings.is_native();
        let repeater = |value: &&str| {
            let (selector, count) = split(value);
            let repeat = count.and_then(|count| Repeat::new(count.parse().ok()?).ok());
            let repeat = repeat.with_context(|| {
                format!("'{value}' needs a count from 1 to {MAX_TIMES}, as in cse=100")
            })?;
            let selection =
                Selection::parse(exclusions.iter().map(|value| split(value).0).chain([selector]))?;
            Ok(Only::new(
                selection,
                Repeat { watch: work.map(Watch::new), ..repeat.warming(measures_time) },
            ))
        };
        counted.iter().rev().map(repeater).collect()
    }
}

impl Plugin for RepeatPlugin {
    fn flag(&self) -> Flag {
        let help = "Run them N times in all, each time on the same input";
        Flag::new("repeat", Role::Anywhere, help).value_name("SEL=N")
    }

    fn selectors<'a>(&self, settings: &'a Settings) -> Vec<&'a str> {
        settings.values("repeat").into_iter().map(|value| split(value).0).collect()
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        self.repeaters(settings, None).map(drop)
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        for repeater in self.repeaters(setup.settings, setup.is_launched.then_some(setup.work))? {
            handlers.add_unrestricted(repeater);
        }
        Ok(())
    }

    fn notice(&self, setup: &Setup) -> Option<String> {
        let Long { kind, name, unit, times, each } = Long::read(setup.work)?;
        let run = print_selector(&kind, &name, &unit);
        let mut notice = format!(
            "--repeat will take long: it repeats every selected run, and one of {run} takes about {:.0?} with its attempts; lower the count",
            each.checked_mul(times)?
        );
        if !self.selectors(setup.settings).iter().all(|selector| selector.contains('#')) {
            let narrower = format!("{run}#1={times}");
            notice += ", or repeat fewer runs, as with --repeat ";
            notice += &shlex::try_quote(&narrower).ok()?;
        }
        Some(notice)
    }

    fn trial(&self, pass: &str) -> Option<Vec<String>> {
        Some(vec![format!("--repeat={pass}=2")])
    }
}
