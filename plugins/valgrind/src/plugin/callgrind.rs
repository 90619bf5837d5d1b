//! The flag `--callgrind`.

use super::valgrind;
use crate::callgrind::Callgrind;
use actprof_callgrind::METRICS;
use actprof_plugin::{Flag, Handlers, Launch, Plugin, Result, Role, Setup, anyhow};
#[cfg(not(actprof_library))]
use actprof_plugin::{Outputs, Report};

pub(super) const DUMPS: &str = "callgrind";

/// The plugin behind the flag `--callgrind`.
pub struct CallgrindPlugin;

impl Plugin for CallgrindPlugin {
    fn flag(&self) -> Flag {
        let help = "Count their instructions under Callgrind, and nothing else";
        Flag::new("callgrind", Role::Valgrind, help).metrics(METRICS)
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        let options = Callgrind::OPTIONS.into_iter().chain(["--combine-dumps=yes"]).map(Into::into);
        valgrind::launch(
            setup,
            launch,
            options.chain([valgrind::file_option("callgrind-out-file", setup.work, DUMPS)]),
        )
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let work = setup.work.to_owned();
        let callgrind = Callgrind::reading(move |pid| valgrind::log_file(&work, pid));
        let callgrind = callgrind.map_err(anyhow::Error::from_boxed)?;
        handlers.add_unrestricted(callgrind.idle_watch());
        handlers.add(callgrind)
    }

    #[cfg(not(actprof_library))]
    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        super::dumps::collect(setup, report, outputs)
    }
}
