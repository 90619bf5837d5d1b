//! The flag `--size`.

use crate::{CHANGED, SIZE_AFTER, SIZE_BEFORE, SIZE_CHANGE, Size, UNCHANGED};
use actprof_core::{Meaning, Measure, Metric};
use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Setup};

const METRICS: &[Metric] = &[
    Metric::new(SIZE_BEFORE, Measure::Count).exact().rank(5).meaning(Meaning::InputSize),
    Metric::new(SIZE_AFTER, Measure::Count).exact().rank(4),
    Metric::new(CHANGED, Measure::Count).exact().rank(3).meaning(Meaning::ChangingRuns),
    Metric::new(SIZE_CHANGE, Measure::Count).exact().rank(2),
    Metric::new(UNCHANGED[0].1, Measure::Nanoseconds).rank(1),
    Metric::new(UNCHANGED[1].1, Measure::Count).rank(2).floor(10_000),
];

/// The plugin behind the flag `--size`.
pub struct SizePlugin;

impl Plugin for SizePlugin {
    fn flag(&self) -> Flag {
        let help = "Measure their IR before and after, and whether they changed it";
        Flag::new("size", Role::Anywhere, help).metrics(METRICS)
    }

    fn install(&self, _: &Setup, handlers: &mut Handlers) -> Result<()> {
        let size = Size::default();
        handlers.add_unrestricted(size.costs());
        handlers.add(size)
    }

    /// The doctor does not try this flag, which works on any machine.
    fn trial(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}
