//! `--count`: rows with no metric, which is all that `actprof list` needs.

use super::*;

/// Selecting an action is enough to have its runs counted.
pub struct Count;

impl Handler for Count {}

pub struct Entry;

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        Flag::new(
            "count",
            Role::Anywhere,
            "Count their runs, and name those that run during a crash",
        )
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        only(self, setup, Count)
    }
}
