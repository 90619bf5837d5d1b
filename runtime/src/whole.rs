//! The actions that account for a whole compile: its processes, phases and native functions.

use crate::{FLAGS_VARIABLE, Options, protocol};
use actprof_core::select::Selector;
use actprof_core::{Sink, Site, Stack};
use actprof_native::{Counted, FUNCTION, PHASE, PROCESS};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

/// What is timed where no handler flag is given. Only the first has to match anything.
pub const DEFAULT_SELECTORS: [&str; 3] = ["*", "phase:outer", "process:*"];
/// Carries the `fn:` selectors to the loader, which has each file searched for them.
pub const FUNCTIONS_VARIABLE: &str = "ACTPROF_FUNCTIONS";
/// Ends each `fn:` selector in the list that the loader passes to `actprof survey`.
pub const FUNCTIONS_SEPARATOR: char = '\x1f';

fn selectors(options: &Options, kind: &str) -> Vec<Selector> {
    let texts = options.plugins().flat_map(|plugin| plugin.selectors(options.settings()));
    let selectors = texts.filter_map(|text| text.parse::<Selector>().ok());
    selectors.filter(|selector| selector.reaches_kind(kind)).collect()
}

pub fn functions_variable(options: &Options) -> Option<(&'static str, OsString)> {
    let ended = |selector| format!("{selector}{FUNCTIONS_SEPARATOR}");
    let list: String = selectors(options, FUNCTION).into_iter().map(ended).collect();
    (!list.is_empty()).then(|| (FUNCTIONS_VARIABLE, list.into()))
}

/// Whether the variables select actions of a kind. Asking does not make this process a compiler.
#[cfg_attr(not(feature = "capi"), allow(dead_code))]
pub fn is_asked_for(kind: &str) -> bool {
    let flags = std::env::var(FLAGS_VARIABLE).unwrap_or_default();
    let options = protocol::later_flags()
        .and_then(|later| Options::parse_known(&format!("{later} {flags}"))?.or_default());
    options.is_ok_and(|options| !selectors(&options, kind).is_empty())
}

/// The sink for a stack with these options.
pub fn sink(options: &Options, sink: Arc<dyn Sink>) -> Arc<dyn Sink> {
    let is_needed =
        [PROCESS, PHASE, FUNCTION].iter().any(|kind| !selectors(options, kind).is_empty());
    if is_needed { Arc::new(Counted(sink)) } else { sink }
}

/// Begins the process's action. That takes the main thread, since no other lasts as long.
pub fn begin(options: &Options, stack: &Stack) {
    let arguments: Vec<_> = std::env::args_os().collect();
    let input = actprof_results::inputs_among(&arguments)
        .first()
        .map(|input| input.to_string_lossy().into_owned());
    actprof_native::set_input(input.unwrap_or_default());
    if selectors(options, PROCESS).is_empty() || !crate::sys::is_main_thread() {
        return;
    }
    // A name such as clang++ is a link to a file with another name.
    let paths = arguments.first().map(Into::into).into_iter().chain(std::env::current_exe().ok());
    let mut names: Vec<_> = paths
        .filter_map(|path| Some(Path::file_name(&path)?.to_string_lossy().into_owned()))
        .collect();
    names.dedup();
    if let Some((name, others)) = names.split_first() {
        actprof_native::begin_process(
            stack,
            others.iter().fold(Site::new(PROCESS, name), Site::alias),
        );
    }
}
