//! The actions that lie beyond pass managers: a whole `process:`, its `phase:`s, and any `fn:`.
//!
//! They begin in one call and end in another, so they share one list of open actions for each
//! thread. This crate must never know a handler, or how a pass manager works.

mod listed;
// Without symbols, only the process is ever listed.
#[cfg_attr(not(feature = "symbols"), allow(dead_code))]
mod open;

#[cfg(all(feature = "symbols", target_os = "linux", target_arch = "x86_64"))]
#[allow(unsafe_code)]
pub mod symbols;

/// Stands in for the module where no function can be watched.
#[cfg(not(all(feature = "symbols", target_os = "linux", target_arch = "x86_64")))]
mod symbols {
    pub fn note_thread() {}
    pub fn report_misses() {}
    pub fn is_running(_: usize) -> bool {
        true
    }
}

pub use listed::{begin_listed, end_listed};
pub use open::{Counted, begin_process, end_all, set_input};

/// The kind of the action around all that a compiler's process does.
pub const PROCESS: &str = "process";
/// The kind of a compiler's own divisions of its work.
pub const PHASE: &str = "phase";
/// The kind of native functions.
pub const FUNCTION: &str = "fn";
/// A further name of each phase that is one of a compile's few large parts.
pub const OUTER: &str = "outer";
/// The variable that carries a run's `fn:` selectors, if it has any.
pub const FUNCTIONS_VARIABLE: &std::ffi::CStr = c"ACTPROF_FUNCTIONS";
