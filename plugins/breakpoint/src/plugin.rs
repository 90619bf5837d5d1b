//! The flag `--break`.

use crate::Breakpoint;
use actprof_plugin::anyhow::{Context, ensure};
use actprof_plugin::{
    Flag, Handlers, Launch, Plugin, Result, Role, Setting, Settings, Setup, Takes,
};
use std::path::PathBuf;

/// Tells the loader that the words before each compiler are a debugger's.
pub const DEBUGGED_VARIABLE: &str = "ACTPROF_DEBUGGED";

const DEBUGGER: &str = "debugger";
const SETTINGS: &[Setting] = &[Setting::new(
    DEBUGGER,
    Takes::One("CMD"),
    "The words to put before the compiler; '' for none [default: gdb --args]",
)];

/// The plugin behind the flag `--break`.
pub struct BreakPlugin;

fn debugger(settings: &Settings) -> Result<Vec<String>> {
    shlex::split(settings.value(DEBUGGER).unwrap_or("gdb --args"))
        .context("a quote in --debugger is not closed")
}

/// The debugger's absolute path, since the loader may start it from any folder.
fn find(program: &str) -> Option<PathBuf> {
    let search = std::env::var_os("PATH").filter(|_| !program.contains('/')).unwrap_or_default();
    let found =
        std::env::split_paths(&search).map(|dir| dir.join(program)).find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

impl Plugin for BreakPlugin {
    fn flag(&self) -> Flag {
        Flag::new("break", Role::Anywhere, "Stop in a debugger as they begin")
            .settings(SETTINGS)
            .follows_no_child()
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        ensure!(
            debugger(settings)?.is_empty() || settings.is_native(),
            "a debugger needs the compiler to run natively; give --break a run of its own"
        );
        Ok(())
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        if let [program, arguments @ ..] = &debugger(setup.settings)?[..] {
            let path = find(program).with_context(|| {
                format!(
                    "{program} is not installed; install it, or name a debugger with --debugger"
                )
            })?;
            launch.compiler_wrapper.push(path.into());
            launch.compiler_wrapper.extend(arguments.iter().map(Into::into));
            launch.variables.push((DEBUGGED_VARIABLE, "1".into()));
        }
        Ok(())
    }

    fn install(&self, _: &Setup, handlers: &mut Handlers) -> Result<()> {
        handlers.add(Breakpoint::default())
    }

    /// The doctor does not try this flag, since a debugger would wait for its user.
    fn trial(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}
