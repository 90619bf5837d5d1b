//! `--time`

use super::*;

pub struct Entry;

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        Flag::new("time", Role::Native, "Time them; with no handler flag, every pass is timed")
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        only(self, setup, actprof_timing::Timing::default())
    }
}
