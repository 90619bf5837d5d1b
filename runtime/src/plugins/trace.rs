//! `--trace`

use super::*;
use actprof_trace::{FILE, Trace};
use anyhow::{Context, ensure};

pub struct Entry;

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        let help = "Put them on a timeline for Perfetto, in trace.json";
        Flag { outputs: &[FILE], ..Flag::new("trace", Role::Native, help) }
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        only(self, setup, Trace::new(setup.work).context("cannot store the timeline")?)
    }

    fn collect(&self, setup: &Setup, _: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let summary = actprof_trace::collect(setup.work, &outputs.claim(FILE)?)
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
