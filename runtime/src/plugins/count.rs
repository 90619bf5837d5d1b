//! The flag `--count`: rows that only count runs, which is all that `actprof list` needs.

use actprof_core::{Action, Handler, Measure, Metric};
use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Setup};

/// The stack records these for every selected attempt of a pattern or fold.
const METRICS: &[Metric] = &[
    Metric::new(Action::UNAPPLIED, Measure::Count).exact().rank(1),
    Metric::new(Action::APPLIED, Measure::Count).exact(),
];

/// Selecting an action is enough to have its runs counted.
pub struct Count;

impl Handler for Count {}

/// `--count`
pub struct CountPlugin;

impl Plugin for CountPlugin {
    fn flag(&self) -> Flag {
        Flag::new(
            "count",
            Role::Anywhere,
            "Count their runs, and name those that run during a crash",
        )
        .metrics(METRICS)
    }

    fn install(&self, _: &Setup, handlers: &mut Handlers) -> Result<()> {
        handlers.add(Count)
    }
}
