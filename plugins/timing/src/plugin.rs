//! The flag `--time`.

use crate::clock::Clock;
use crate::family::Family;
use crate::{SELF_WALL, Timing, UNAPPLIED_WALL, WALL};
use actprof_core::{Meaning, Measure, Metric};
use actprof_plugin::{Flag, Handlers, Launch, Plugin, Result, Role, Setup};

/// The length of a tick in nanoseconds, which spares each compiler of a run from measuring it.
const TICK_VARIABLE: &str = "ACTPROF_TICK";

/// The path of the table through which the processes of a run learn of their waits for each other.
const FAMILY_VARIABLE: &str = "ACTPROF_WAITS";

const METRICS: &[Metric] = &[
    Metric::new(SELF_WALL, Measure::Nanoseconds).rank(60),
    Metric::new(WALL, Measure::Nanoseconds).rank(59).meaning(Meaning::Cost),
    Metric::new(UNAPPLIED_WALL, Measure::Nanoseconds).rank(8),
];

/// The plugin behind the flag `--time`.
pub struct TimePlugin;

impl Plugin for TimePlugin {
    fn flag(&self) -> Flag {
        Flag::new("time", Role::Native, "Time them; with no handler flag, every pass is timed")
            .metrics(METRICS)
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        let table = Family::found(setup.work).unwrap_or_default();
        launch.variables.push((FAMILY_VARIABLE, table.into()));
        if let Clock::TimeStampCounter { nanoseconds_per_tick } = Clock::default() {
            launch.variables.push((TICK_VARIABLE, format!("{nanoseconds_per_tick:.12}").into()));
        }
        Ok(())
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let given = std::env::var(TICK_VARIABLE).ok().filter(|_| setup.is_launched);
        let clock = given.and_then(|tick| Clock::with_tick(tick.parse().ok()?)).unwrap_or_default();
        let given = std::env::var_os(FAMILY_VARIABLE).filter(|_| setup.is_launched);
        let table = given.map(Into::into).or_else(|| Family::found(setup.work));
        let family = table.and_then(|table| Family::join(&table));
        let (open, taken, visits) = Default::default();
        handlers.add(Timing { clock, open, taken, family, visits })
    }
}
