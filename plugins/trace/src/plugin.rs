//! The flag `--trace`.

use crate::{FILE, Trace};
use actprof_plugin::anyhow::{Context, ensure};
use actprof_plugin::{Flag, Handlers, Outputs, Plugin, Report, Result, Role, Setup};

/// The plugin behind the flag `--trace`.
pub struct TracePlugin;

impl Plugin for TracePlugin {
    fn flag(&self) -> Flag {
        let help = "Put them on a timeline for Perfetto, in trace.json";
        Flag::new("trace", Role::Native, help).outputs(&[FILE])
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        handlers.add(Trace::new(setup.work).context("cannot store the timeline")?)
    }

    fn collect(&self, setup: &Setup, _: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let summary = crate::collect(setup.work, &outputs.claim(FILE)?)
            .with_context(|| format!("cannot write {FILE}"))?;
        ensure!(
            summary.cut_short == 0,
            "the timeline stops early in {} of the processes; free some disk space, or select fewer \
             than 20 million actions",
            summary.cut_short
        );
        Ok(())
    }
}
