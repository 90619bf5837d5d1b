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

use actprof_attach::Guide;
use actprof_native::{PHASE, PROCESS};
use actprof_results::Report;
use actprof_runtime::capi::{GUIDES, HOSTS};
use anyhow::{Result, ensure};
use std::path::PathBuf;

/// The kinds of compiler that actprof finds, as in "A, B or C".
fn titles() -> String {
    let mut titles: Vec<_> = HOSTS.iter().map(|host| host.title).collect();
    let last = titles.pop().unwrap_or_default();
    format!("{} or {last}", titles.join(", "))
}

/// What the hosts' guides say of the versions that ran, where phases were wanted and none was seen.
pub fn caveats(report: &Report) -> Vec<String> {
    let has_kind = |kind: &str| report.groups().any(|rows| *rows[0].kind == *kind);
    let asks_for_phases = report.selectors.keys().any(|selector| selector.starts_with(PHASE));
    if has_kind(PHASE) || !has_kind(PROCESS) && !asks_for_phases {
        return vec![];
    }
    let caveat = |guide: &&Guide| {
        (guide.caveat)(report.environment.get(&guide.host.title.to_lowercase())?.as_str()?)
    };
    GUIDES.iter().filter_map(caveat).collect()
}

/// Returns the loader, unless the program is a compiler that nothing can be loaded into.
pub fn prepare(program: &Program) -> Result<PathBuf> {
    let loader = cache::loader()?;
    // A program may be executable and not readable, and still start a compiler.
    let survey = survey::of(&program.path, Some(&loader)).unwrap_or_default();
    ensure!(!survey.is_static || survey.hosts.is_empty(), "{}", program.fully_static());
    Ok(loader)
}
