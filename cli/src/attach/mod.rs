//! Getting into an unmodified C++ compiler: the loader, and the surveys that tell it where to go.

pub mod cache;
mod diagnosis;
mod functions;
mod program;
mod python;
pub mod survey;

pub use cache::{CACHE_VARIABLE, loader, preload};
pub use diagnosis::diagnose;
pub use program::Program;

use anyhow::{Result, ensure};
use std::path::PathBuf;

/// The kinds of compiler that actprof finds, as in "A, B or C".
fn titles() -> String {
    let mut titles: Vec<_> = actprof_runtime::capi::HOSTS.iter().map(|host| host.title).collect();
    let last = titles.pop().unwrap_or_default();
    format!("{} or {last}", titles.join(", "))
}

/// Returns the loader, unless the program is a compiler that nothing can be loaded into.
pub fn prepare(program: &Program) -> Result<PathBuf> {
    let loader = cache::loader()?;
    // A program may be executable and not readable, and still start a compiler.
    let survey = survey::of(&program.path, Some(&loader)).unwrap_or_default();
    ensure!(!survey.is_static || survey.hosts.is_empty(), "{}", program.fully_static());
    Ok(loader)
}
