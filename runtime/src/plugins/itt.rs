//! `--itt`

use super::*;
use actprof_itt::{Itt, NoCollector};
use anyhow::{Context, bail, ensure};
use clap::{Arg, ArgAction};

pub struct Entry;

fn pauses(options: &Options) -> bool {
    options.setting("itt-pause") == Some(&true)
}

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        Flag::new("itt", Role::Anywhere, "Mark them as VTune tasks")
    }

    fn settings(&self) -> Vec<Arg> {
        let pause = Arg::new("itt-pause").long("itt-pause").action(ArgAction::SetTrue);
        let vtune = Arg::new("vtune").long("vtune").value_name("ANALYSIS");
        let vtune = vtune.num_args(0..=1).require_equals(true).default_missing_value("hotspots");
        vec![
            pause.help("Collect only while a task is open, for `vtune -start-paused`"),
            vtune.help("Start the command under `vtune -collect ANALYSIS` [default: hotspots]"),
        ]
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        let Some(analysis) = setup.options.setting::<String>("vtune") else { return Ok(()) };
        ensure!(
            !setup.options.needs_valgrind(),
            "--vtune would measure Valgrind; give each a run of its own"
        );
        let vtune = which::which("vtune")
            .ok()
            .context("vtune is not on PATH; source its env/vars.sh first")?;
        // VTune puts the next free number in place of @@@, so it keeps its earlier results.
        let results = std::path::absolute(setup.options.dir())?.join("vtune@@@");
        launch.wrapper.extend([
            vtune.into(),
            "-collect".into(),
            analysis.into(),
            "-result-dir".into(),
            results.into(),
        ]);
        launch.wrapper.extend(["-quiet", "-no-summary", "-return-app-exitcode"].map(Into::into));
        launch.wrapper.extend(pauses(setup.options).then(|| "-start-paused".into()));
        launch.wrapper.push("--".into());
        Ok(())
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        let itt = Itt::new();
        match itt.collector() {
            Ok(()) => only(self, setup, if pauses(setup.options) { itt.pausing() } else { itt }),
            Err(NoCollector::Absent) => {
                bail!("nothing receives the tasks; add --vtune, or start actprof under vtune")
            }
            Err(NoCollector::Broken) => {
                bail!("the collector cannot be loaded; check INTEL_LIBITTNOTIFY64")
            }
        }
    }
}
