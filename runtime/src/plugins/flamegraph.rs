//! `--flamegraph` and `--frequency`

use super::*;
use actprof_pprof::{DEFAULT_FREQUENCY, MAX_FREQUENCY, Profile, SAMPLES, Sampler};
use actprof_pprof::{FOLDED_FILE, PPROF_FILE, SVG_FILE};
use anyhow::Context;
use clap::{Arg, value_parser};

const FREQUENCY: &str = "frequency";
const FILES: &[&str] = &[SVG_FILE, FOLDED_FILE, PPROF_FILE];

pub struct Entry;

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        let help = "Sample their stacks, for a flamegraph and a pprof profile";
        let flag = Flag::new("flamegraph", Role::Native, help);
        Flag { per_thread: &[SAMPLES], outputs: FILES, ..flag }
    }

    fn settings(&self) -> Vec<Arg> {
        let help = format!(
            "Samples a second for --flamegraph, up to {MAX_FREQUENCY} [default: {DEFAULT_FREQUENCY}]"
        );
        let range = value_parser!(u32).range(1..=i64::from(MAX_FREQUENCY));
        vec![Arg::new(FREQUENCY).long(FREQUENCY).value_name("HZ").value_parser(range).help(help)]
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        let frequency = setup.options.setting(FREQUENCY).copied().unwrap_or(DEFAULT_FREQUENCY);
        only(self, setup, Sampler::in_dir(setup.work, frequency)?)
    }

    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let mut profile = actprof_pprof::collect(setup.work).context("cannot read the samples")?;
        if let Some(clock) = profile.clock() {
            report.describe("sampling_clock", clock);
        }
        // Where nothing was selected, another warning says why, and repeating would not help.
        let selected = report.actions.iter().any(|row| row.metrics.get(SAMPLES).is_some());
        if !selected && profile.samples() == 0 {
            return Ok(());
        }
        let paths = FILES.iter().map(|name| outputs.claim(name)).collect::<Result<Vec<_>>>()?;
        let dir = paths[0].parent().context("the result folder has no path")?;
        profile.merge(Profile::read(dir)?);
        // In a build, only the sum over all the files has to be enough.
        report.withdraw(Profile::TOO_FEW);
        profile.warnings().into_iter().for_each(|warning| report.warn(warning));
        profile.write(dir).with_context(|| format!("cannot write to {}", dir.display()))
    }
}
