//! The flag `--itt`.

mod advice;
mod options;
mod vtune;

use crate::{Itt, NoCollector};
use actprof_core::Handler;
use actprof_plugin::anyhow::{bail, ensure};
use actprof_plugin::{Flag, Handlers, Launch, Outputs, Plugin, Report, Result, Role};
use actprof_plugin::{Setting, Settings, Setup, Takes, say};
use options::Options;

const PAUSE: &str = "itt-pause";
const VTUNE: &str = "vtune";
const OPTIONS: &str = "vtune-options";
const DEFAULT_ANALYSIS: &str = "hotspots";
const SETTINGS: &[Setting] = &[
    Setting::new(
        PAUSE,
        Takes::Nothing,
        "Collect only while a task is open, for `vtune -start-paused`",
    ),
    Setting::new(
        VTUNE,
        Takes::Optional("ANALYSIS", DEFAULT_ANALYSIS),
        "Start the command under `vtune -collect ANALYSIS` [default: hotspots]",
    ),
    Setting::new(
        OPTIONS,
        Takes::Options("WORDS"),
        "More options for `vtune`, such as '-knob sampling-mode=hw'; implies --vtune",
    ),
];

/// The analysis to collect, if actprof is to start `vtune`.
fn analysis(settings: &Settings) -> Option<&str> {
    settings.value(VTUNE).or(settings.has(OPTIONS).then_some(DEFAULT_ANALYSIS))
}

struct CountOnly;

impl Handler for CountOnly {}

/// The plugin behind the flag `--itt`.
pub struct IttPlugin;

impl Plugin for IttPlugin {
    fn flag(&self) -> Flag {
        Flag::new("itt", Role::Anywhere, "Mark them as VTune tasks").settings(SETTINGS)
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        let Some(analysis) = analysis(setup.settings) else { return Ok(()) };
        ensure!(
            !setup.settings.has_role(Role::Valgrind),
            "--vtune would measure Valgrind; give each a run of its own"
        );
        vtune::launch(&Options::new(analysis, setup.settings)?, setup, launch)
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let itt = Itt::new();
        match itt.collector() {
            Ok(()) if setup.settings.has(PAUSE) => {
                handlers.add(itt.pausing_together(&setup.work.join("itt-pause.lock")))?;
            }
            Ok(()) => handlers.add(itt)?,
            // The run already has a warning that VTune did not start.
            Err(_) if vtune::has_refused(setup) => return handlers.add(CountOnly),
            Err(NoCollector::Absent) if setup.is_launched && analysis(setup.settings).is_some() => {
                bail!("VTune took no tasks from a compiler; choose an analysis that has user tasks")
            }
            Err(NoCollector::Absent) => {
                bail!("nothing receives the tasks; add --vtune, or start actprof under vtune")
            }
            Err(NoCollector::Broken) => {
                bail!("the collector cannot be loaded; check INTEL_LIBITTNOTIFY64")
            }
        }
        if analysis(setup.settings).is_some() {
            handlers.declare(advice::TASK_TIME);
            handlers.add(advice::Stopwatch::default())?;
        }
        Ok(())
    }

    fn collect(&self, setup: &Setup, report: &mut Report, _: &mut Outputs) -> Result<()> {
        if let Some(collection) = vtune::Collection::load(setup.work) {
            let lines = advice::lines(&collection, report, &self.selectors(setup.settings));
            lines.iter().for_each(|line| say(VTUNE, line));
        }
        Ok(())
    }

    fn trial(&self, pass: &str) -> Option<Vec<String>> {
        let vtune = which::which(VTUNE).is_ok().then(|| format!("--{VTUNE}"));
        Some([format!("--itt={pass}")].into_iter().chain(vtune).collect())
    }
}
