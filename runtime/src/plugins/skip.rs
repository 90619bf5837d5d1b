//! `--skip`

use super::*;

pub struct Entry;

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        Flag::new("skip", Role::Anywhere, "Do not run the selected actions")
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        Ok(vec![Box::new(actprof_filter::Skip::new(self.selection(setup.options)?))])
    }
}
