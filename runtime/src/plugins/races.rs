//! `--races`

use super::findings::Findings;
use super::*;
use actprof_valgrind::Races;
use actprof_valgrind::findings::Fault;

const RACES: &str = "races";
const FILE: &str = "races.txt";
const SUPPRESSIONS: &str = "race-suppressions";

pub struct Entry;

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        let flag = Flag::new("races", Role::Valgrind, "Find their data races under Helgrind");
        Flag { per_thread: &[RACES], outputs: &[FILE], ..flag }
    }

    fn settings(&self) -> Vec<clap::Arg> {
        vec![findings::suppressions_setting(SUPPRESSIONS)]
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        let built_in = setup.work.join("atomics.supp");
        std::fs::write(&built_in, Races::SUPPRESSIONS)?;
        let mut options = Vec::from(Races::OPTIONS.map(Into::into));
        options.push(findings::suppressions_option(&built_in));
        findings::launch(setup, launch, options, SUPPRESSIONS)
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        let races = Races::new().map_err(anyhow::Error::from_boxed)?;
        let mut handlers: Vec<Box<dyn Handler>> = vec![Box::new(races.watch())];
        handlers.extend(only(self, setup, races)?);
        Ok(handlers)
    }

    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let mut found = Findings::default();
        let read = found.read_valgrind(setup, report, (Fault::Race, RACES));
        findings::warn(report, RACES, ("had", "data race"), FILE);
        found.write(outputs, FILE).and(read)
    }
}
