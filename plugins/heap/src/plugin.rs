//! The flag `--heap`.

use crate::{ALLOC_BYTES, ALLOC_COUNT, Heap, MALLOC_HOOKS, PEAK_BYTES, RETAINED_BYTES};
use actprof_core::{Meaning, Measure, Metric};
use actprof_plugin::{Flag, Handlers, Launch, Plugin, Result, Role, Setup, anyhow};

const METRICS: &[Metric] = &[
    Metric::new(ALLOC_BYTES, Measure::Bytes).exact().per_thread().rank(40).meaning(Meaning::Cost),
    Metric::new(ALLOC_COUNT, Measure::Count).exact().per_thread(),
    Metric::new(PEAK_BYTES, Measure::Bytes).exact().per_thread(),
    Metric::new(RETAINED_BYTES, Measure::Bytes).exact().per_thread(),
];

/// The plugin behind the flag `--heap`.
pub struct HeapPlugin;

impl Plugin for HeapPlugin {
    fn flag(&self) -> Flag {
        let help = "Count their allocations, and their peak and retained bytes";
        Flag::new("heap", Role::OutsideValgrind, help).metrics(METRICS)
    }

    fn launch(&self, _: &Setup, launch: &mut Launch) -> Result<()> {
        launch.preloads.push(("libactprof_heap.so", MALLOC_HOOKS));
        Ok(())
    }

    fn install(&self, _: &Setup, handlers: &mut Handlers) -> Result<()> {
        handlers.add(Heap::new().map_err(anyhow::Error::from_boxed)?)
    }
}
