//! The flag `--races`.

use super::findings::{self, Findings};
use crate::Races;
use crate::findings::Fault;
use actprof_core::{Measure, Metric};
use actprof_plugin::{
    Flag, Handlers, Launch, Outputs, Plugin, Report, Result, Role, Setting, Setup, anyhow,
};

const RACES: &str = "races";
const FILE: &str = "races.txt";
const SUPPRESSIONS: &str = "race-suppressions";
const SETTINGS: &[Setting] = &[findings::suppressions_setting(SUPPRESSIONS)];
const METRICS: &[Metric] = &[Metric::new(RACES, Measure::Count).fault().per_thread().rank(80)];

/// The plugin behind the flag `--races`.
pub struct RacesPlugin;

impl Plugin for RacesPlugin {
    fn flag(&self) -> Flag {
        let flag = Flag::new("races", Role::Valgrind, "Find their data races under Helgrind");
        flag.settings(SETTINGS).metrics(METRICS).outputs(&[FILE])
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        let built_in = setup.work.join("atomics.supp");
        std::fs::write(&built_in, Races::SUPPRESSIONS)?;
        let mut options = Vec::from(Races::OPTIONS.map(Into::into));
        options.push(findings::suppressions_option(&built_in));
        findings::launch(setup, launch, options, SUPPRESSIONS)
    }

    fn install(&self, _: &Setup, handlers: &mut Handlers) -> Result<()> {
        let races = Races::new().map_err(anyhow::Error::from_boxed)?;
        handlers.add_unrestricted(races.watch());
        handlers.add(races)
    }

    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let mut found = Findings::default();
        let read = found.read_valgrind(setup, report, (Fault::Race, RACES));
        findings::warn(report, RACES, ("had", "data race"), FILE);
        found.write(outputs, FILE).and(read)
    }
}
