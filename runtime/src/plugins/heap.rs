//! `--heap`

use super::*;
use actprof_heap::{ALLOC_BYTES, ALLOC_COUNT, Heap, MALLOC_HOOKS, PEAK_BYTES, RETAINED_BYTES};

pub struct Entry;

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        let help = "Count their allocations, and their peak and retained bytes";
        let per_thread = &[ALLOC_COUNT, ALLOC_BYTES, PEAK_BYTES, RETAINED_BYTES];
        Flag { per_thread, ..Flag::new("heap", Role::Native, help) }
    }

    fn launch(&self, _: &Setup, launch: &mut Launch) -> Result<()> {
        launch.preloads.push(("libactprof_heap.so", MALLOC_HOOKS));
        Ok(())
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        only(self, setup, Heap::new().map_err(anyhow::Error::from_boxed)?)
    }
}
