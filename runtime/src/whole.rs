//! The actions that account for a whole compile: its processes, phases and native functions.

use crate::{FLAGS_VARIABLE, Options, blocks, protocol};
use actprof_core::select::Selector;
use actprof_core::{Sink, Site, Skippable, Stack};
use actprof_native::{Counted, FUNCTION, PHASE, PROCESS};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

/// What is timed where no handler flag is given. Only the first has to match anything.
pub const DEFAULT_SELECTORS: [&str; 3] = ["*", "phase:outer", "process:*"];
/// Carries the `fn:` selectors to the loader, which has each file searched for them.
pub const FUNCTIONS_VARIABLE: &str = "ACTPROF_FUNCTIONS";
/// Tells the loader the programs that `process:` selectors name, and with `*` of any wildcard.
const PROCESSES_VARIABLE: &str = "ACTPROF_PROCESSES";
/// Ends each item of the lists in those two variables.
pub const FUNCTIONS_SEPARATOR: char = '\x1f';

pub fn selectors(options: &Options, kind: &str) -> Vec<Selector> {
    let texts = options.plugins().flat_map(|plugin| plugin.selectors(options.settings()));
    let selectors = texts.filter_map(|text| text.parse::<Selector>().ok());
    selectors.filter(|selector| selector.reaches_kind(kind)).collect()
}

/// What the loader must know of the selectors before it has loaded the runtime.
pub fn loader_variables(options: &Options) -> impl Iterator<Item = (&'static str, OsString)> {
    let ended = |item: String| format!("{item}{FUNCTIONS_SEPARATOR}");
    let functions = selectors(options, FUNCTION).iter().map(|at| ended(at.to_string())).collect();
    let processes = selectors(options, PROCESS);
    let names = processes.iter().flat_map(|selector| selector.literal_names(PROCESS));
    let names = names.map(|name| ended(name.unwrap_or("*".into()))).collect();
    let lists: [(_, String); 2] = [(FUNCTIONS_VARIABLE, functions), (PROCESSES_VARIABLE, names)];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| (name, list.into()))
}

/// The input of a Python compiler that this process was started for.
pub fn parents_input() -> Option<String> {
    std::env::var(actprof_python::INPUT_VARIABLE).ok().filter(|input| !input.is_empty())
}

/// Whether the variables or a block select actions of a kind. Asking does not make this process a compiler.
#[cfg_attr(not(feature = "capi"), allow(dead_code))]
pub fn is_asked_for(kind: &str) -> bool {
    let flags = std::env::var(FLAGS_VARIABLE).unwrap_or_default();
    let options = protocol::later_flags()
        .and_then(|later| Options::parse_known(&format!("{later} {flags}"))?.or_default());
    options.is_ok_and(|options| !selectors(&options, kind).is_empty())
        || !blocks::selectors_for(kind).is_empty()
        || blocks::may_ask_for(kind)
}

/// The sink for a stack with these options.
pub fn sink(options: &Options, sink: Arc<dyn Sink>) -> Arc<dyn Sink> {
    let is_needed = [PROCESS, PHASE, FUNCTION, actprof_python::FUNCTION]
        .iter()
        .any(|kind| !selectors(options, kind).is_empty());
    if is_needed { Arc::new(Counted(sink)) } else { sink }
}

/// Begins the process's action. That takes the main thread, since no other lasts as long.
pub fn begin(options: &Options, stack: &Stack) {
    let arguments: Vec<_> = std::env::args_os().collect();
    let input = actprof_results::inputs_among(&arguments)
        .first()
        .map(|input| input.to_string_lossy().into_owned());
    actprof_native::set_input(parents_input().or(input).unwrap_or_default());
    if selectors(options, PROCESS).is_empty() || !crate::sys::is_main_thread() {
        return;
    }
    if let Some(site) = process_site() {
        actprof_native::begin_process(stack, site);
    }
}

/// The site of this process's action.
pub fn process_site() -> Option<Site> {
    // A name such as clang++ is a link to a file with another name.
    let paths =
        std::env::args_os().next().map(Into::into).into_iter().chain(std::env::current_exe().ok());
    let mut names: Vec<_> = paths
        .filter_map(|path| Some(Path::file_name(&path)?.to_string_lossy().into_owned()))
        .collect();
    names.dedup();
    let (name, others) = names.split_first()?;
    Some(others.iter().fold(Site::new(PROCESS, name).skippable(Skippable::No), Site::alias))
}
