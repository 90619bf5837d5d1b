//! One entry for each handler flag. A new plugin is a file here and a line in [`ALL`], and
//! one in `absent.rs` if it is a cargo feature.

mod absent;
#[cfg(feature = "valgrind")]
mod callgrind;
mod count;
#[cfg(feature = "perf")]
mod counters;
#[cfg(feature = "valgrind")]
mod findings;
#[cfg(feature = "flamegraph")]
mod flamegraph;
#[cfg(feature = "heap")]
mod heap;
#[cfg(feature = "itt")]
mod itt;
mod journal;
#[cfg(feature = "valgrind")]
mod leaks;
#[cfg(feature = "perf")]
mod perf;
#[cfg(feature = "valgrind")]
mod races;
mod repeat;
mod skip;
mod time;
#[cfg(feature = "trace")]
mod trace;
#[cfg(feature = "valgrind")]
mod valgrind;

use crate::{Launch, Options};
use actprof_core::{Handler, Sink};
use actprof_filter::{Only, Selection};
use actprof_results::{Outputs, Report};
use anyhow::Result;
use std::path::Path;

pub use count::Count;

/// The stacking order, outermost first. The more a handler costs, the further out it is, and the
/// more exact it is, the further in.
pub static ALL: &[&dyn Plugin] = &[
    &skip::Entry,
    &repeat::Entry,
    &count::Entry,
    #[cfg(feature = "perf")]
    &perf::Entry,
    #[cfg(feature = "trace")]
    &trace::Entry,
    #[cfg(feature = "flamegraph")]
    &flamegraph::Entry,
    #[cfg(feature = "itt")]
    &itt::Entry,
    #[cfg(feature = "heap")]
    &heap::Entry,
    #[cfg(feature = "perf")]
    &counters::Entry,
    &time::Entry,
    #[cfg(feature = "valgrind")]
    &leaks::Entry,
    #[cfg(feature = "valgrind")]
    &races::Entry,
    &journal::Entry,
    #[cfg(feature = "valgrind")]
    &callgrind::Entry,
];

/// [`ALL`], and stand-ins for the plugins that this build leaves out.
pub fn all() -> impl Iterator<Item = &'static dyn Plugin> {
    ALL.iter().copied().chain(absent::stand_ins())
}

/// A handler flag.
pub struct Flag {
    /// Without its dashes.
    pub name: &'static str,
    /// Empty hides the flag.
    pub help: &'static str,
    pub value_name: &'static str,
    pub role: Role,
    /// The metrics that miss what an action hands to other threads.
    pub per_thread: &'static [&'static str],
    /// The files that it always writes to the result folder.
    pub outputs: &'static [&'static str],
}

impl Flag {
    pub const fn new(name: &'static str, role: Role, help: &'static str) -> Self {
        Self { name, help, value_name: "SEL", role, per_thread: &[], outputs: &[] }
    }
}

/// How a plugin gets on with Valgrind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It works the same there.
    Anywhere,
    /// Its numbers would be false there.
    Native,
    /// It needs a Valgrind tool of its own.
    Valgrind,
}

/// What a plugin knows of the run.
pub struct Setup<'a> {
    pub options: &'a Options,
    /// The folder that all processes of this run write their raw data to. It is deleted afterwards.
    pub work: &'a Path,
}

/// A plugin's part in each step of a run. `check`, `launch` and `collect` run in `actprof run`, and
/// `handlers` in every compiler process. A program that reads `ACTPROF` by itself runs all but `launch`.
#[allow(unused_variables)]
pub trait Plugin: Sync {
    fn flag(&self) -> Flag;

    /// Further flags, which are accepted only beside the main one.
    fn settings(&self) -> Vec<clap::Arg> {
        vec![]
    }

    /// The selectors among the flag's values.
    fn selectors<'a>(&self, options: &'a Options) -> Vec<&'a str> {
        options.values(self.flag().name)
    }

    fn selection(&self, options: &Options) -> Result<Selection> {
        Ok(Selection::parse(self.selectors(options))?)
    }

    /// Refuses bad values.
    fn check(&self, options: &Options) -> Result<()> {
        self.selection(options).map(drop)
    }

    /// Prepares the compiler's start. An error stops the run before the compiler starts.
    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        Ok(())
    }

    /// The handlers for this process, usually one from [`only`]. An error becomes a warning, the
    /// selected actions are still counted, and the compile goes on.
    fn handlers(&self, setup: &Setup, sink: &dyn Sink) -> Result<Vec<Box<dyn Handler>>>;

    /// Turns the raw data of all processes into files and metrics. `report` is this run's alone.
    /// An error becomes a warning and makes the report incomplete.
    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        Ok(())
    }
}

/// Restricts `handler` to the plugin's selection.
pub fn only(
    plugin: &(impl Plugin + ?Sized),
    setup: &Setup,
    handler: impl Handler + 'static,
) -> Result<Vec<Box<dyn Handler>>> {
    Ok(vec![Box::new(Only::new(plugin.selection(setup.options)?, handler))])
}
