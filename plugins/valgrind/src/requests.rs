//! The client requests, where Valgrind exists.

use actprof_core::Error;

#[cfg(target_os = "linux")]
pub use crabgrind::callgrind;

#[cfg(not(target_os = "linux"))]
pub mod callgrind {
    pub fn dump_stats(_: &str) {}
    pub fn zero_stats() {}
    pub fn toggle_collect() {}
    pub fn start_instrumentation() {}
    pub fn stop_instrumentation() {}
}

pub fn require_valgrind() -> Result<(), Error> {
    #[cfg(target_os = "linux")]
    if crabgrind::run_mode() != crabgrind::RunMode::Native {
        return Ok(());
    }
    Err("this process does not run under Valgrind; make it the command of `actprof run`".into())
}
