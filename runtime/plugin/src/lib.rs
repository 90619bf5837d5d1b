//! The [`Plugin`] trait, which makes a handler a flag of `actprof run` and of `ACTPROF`.
//!
//! It must never know a particular plugin, a host, or how a command line is parsed.
//!
//! ```
//! use actprof_core::{Action, Handler, Measure, Metric, Outcome};
//! use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Setup};
//!
//! const FAILURES: Metric = Metric::new("failures", Measure::Count).exact();
//!
//! struct Failures;
//!
//! impl Handler for Failures {
//!     fn end(&self, action: &Action, outcome: Outcome) {
//!         action.record(FAILURES.name, (outcome == Outcome::Failed).into());
//!     }
//! }
//!
//! pub struct FailuresPlugin;
//!
//! impl Plugin for FailuresPlugin {
//!     fn flag(&self) -> Flag {
//!         Flag::new("failures", Role::Anywhere, "Count their failures").metrics(&[FAILURES])
//!     }
//!
//!     fn install(&self, _: &Setup, handlers: &mut Handlers) -> Result<()> {
//!         handlers.add(Failures)
//!     }
//! }
//! ```
#![forbid(unsafe_code)]

mod flag;
mod handlers;
mod launch;
mod settings;

pub use actprof_core::select::Selection;
pub use actprof_results::{Outputs, Report, Sources, read_sources, say, side_by_side};
pub use anyhow::{self, Result};
pub use flag::{Flag, Role, Setting, Takes};
pub use handlers::Handlers;
pub use launch::Launch;
pub use settings::{Settings, Setup};

use anyhow::Context;

/// A profiler's part in each step of a run.
///
/// [`check`](Self::check), [`launch`](Self::launch) and [`collect`](Self::collect) run in the
/// `actprof` program, and [`install`](Self::install) in every compiler process. Where a compiler
/// reads `ACTPROF` with no `actprof run` around it, there is no launch. The runtime library holds
/// no code of `launch`, `collect` or the doctor's methods, so they may be as heavy as they like.
#[allow(unused_variables)]
pub trait Plugin: Sync {
    /// Its flag, with the settings, metrics and files that belong to it.
    fn flag(&self) -> Flag;

    /// The selectors among the flag's values.
    fn selectors<'a>(&self, settings: &'a Settings) -> Vec<&'a str> {
        settings.values(self.flag().name)
    }

    /// Refuses bad values before anything starts. The runtime checks the flag's selectors itself.
    fn check(&self, settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Whether it can do nothing with these settings unless [`launch`](Self::launch) has run, and
    /// [`install`](Self::install) would not say so by failing.
    fn needs_launcher(&self, settings: &Settings) -> bool {
        self.flag().role == Role::Valgrind || self.flag().follows_no_child
    }

    /// Prepares the compiler's start. An error stops the run before the compiler starts.
    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        Ok(())
    }

    /// Adds its handlers in one compiler process. An error becomes a warning, the selected actions
    /// are still counted, and the compile goes on.
    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()>;

    /// What the user should know while the compile is still running. `actprof run` asks a few times
    /// a second, and prints the first answer.
    fn notice(&self, setup: &Setup) -> Option<String> {
        None
    }

    /// Turns the raw data of all processes into files and metrics. `report` is this run's alone.
    /// An error becomes a warning and makes the report incomplete. A plugin that has this method
    /// says so with [`Flag::outputs`].
    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        Ok(())
    }

    /// The flags with which `actprof doctor` tries it on a small compiler's one pass, or `None` if
    /// there is nothing to try.
    fn trial(&self, pass: &str) -> Option<Vec<String>> {
        Some(vec![format!("--{}={pass}", self.flag().name)])
    }

    /// What `actprof doctor` says of a trial that gave no warning: by default, its metrics.
    fn examine(&self, trial: &Report) -> Result<String> {
        let row = trial.actions.first().context("a trial compile reported nothing")?;
        Ok(row.metrics.iter().map(|(metric, _)| metric).collect::<Vec<_>>().join(" "))
    }
}
