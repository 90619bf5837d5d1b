//! The flag `--flamegraph` and `--frequency`.

use crate::{DEFAULT_FREQUENCY, MAX_FREQUENCY, SAMPLES, Sampler};
use crate::{FOLDED_FILE, PPROF_FILE, SVG_FILE};
use actprof_core::{Meaning, Measure, Metric};
use actprof_plugin::anyhow::Context;
use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Setting, Settings, Setup, Takes};
#[cfg(feature = "profile")]
use actprof_plugin::{Outputs, Report};

const FREQUENCY: &str = "frequency";
#[cfg(feature = "profile")]
const FILES: &[&str] = &[SVG_FILE, FOLDED_FILE, PPROF_FILE, actprof_stacks::SAMPLES_FILE];
#[cfg(not(feature = "profile"))]
const FILES: &[&str] = &[SVG_FILE, FOLDED_FILE, PPROF_FILE];
const METRICS: &[Metric] = &[Metric::new(SAMPLES, Measure::Count)
    .per_thread()
    .rank(50)
    .meaning(Meaning::TimeSamples)
    .moved_by("sampling_clock")];
const SETTINGS: &[Setting] = &[Setting::new(
    FREQUENCY,
    Takes::One("HZ"),
    "Samples a second for --flamegraph, up to 5000 [default: 999]",
)];
const _: () = assert!(MAX_FREQUENCY == 5000 && DEFAULT_FREQUENCY == 999, "the help is out of date");

fn frequency(settings: &Settings) -> Result<u32> {
    let Some(text) = settings.value(FREQUENCY) else { return Ok(DEFAULT_FREQUENCY) };
    let frequency = text.parse().ok().filter(|hertz| (1..=MAX_FREQUENCY).contains(hertz));
    frequency.with_context(|| format!("--{FREQUENCY} {text} is not in 1..={MAX_FREQUENCY}"))
}

/// The plugin behind the flag `--flamegraph`.
pub struct FlamegraphPlugin;

impl Plugin for FlamegraphPlugin {
    fn flag(&self) -> Flag {
        let help = "Sample their stacks, for a flamegraph and a pprof profile";
        Flag::new("flamegraph", Role::Native, help)
            .settings(SETTINGS)
            .metrics(METRICS)
            .outputs(FILES)
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        frequency(settings).map(drop)
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        handlers.add(Sampler::in_dir(setup.work, frequency(setup.settings)?)?)
    }

    #[cfg(feature = "profile")]
    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        use crate::Profile;

        let sources = actprof_plugin::read_sources(setup.work);
        let mut profile = crate::collect_by_input(setup.work, |log| sources.input_of(log))
            .context("cannot read the samples")?;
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
        let stacks = profile.by_function();
        if stacks.functions.iter().any(|function| function.line.is_some()) {
            let path = outputs.claim(&actprof_stacks::calls_file_of(SAMPLES))?;
            profile.by_line(&stacks).write(&path).context("cannot write the samples by line")?;
        }
        let save_data = || {
            stacks.write(&dir.join(actprof_stacks::SAMPLES_FILE))?;
            profile.write_data(&stacks, dir)
        };
        let (data, picture) =
            actprof_plugin::side_by_side(save_data, || profile.write_picture(&stacks, dir));
        data.and(picture).with_context(|| format!("cannot write to {}", dir.display()))
    }
}
