//! The client requests, where Valgrind exists.

use actprof_core::Error;

#[cfg(target_os = "linux")]
pub use crabgrind::{callgrind, disable_error_reporting, enable_error_reporting, monitor_command};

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

/// The bytes that Memcheck found in each state at a leak check.
#[derive(Default)]
pub struct LeakCheck {
    /// The bytes that are definitely or indirectly lost.
    pub lost: u64,
    pub reachable: u64,
}

/// Scans all memory. With `show_added`, Memcheck reports what was lost since its last scan.
#[cfg(target_os = "linux")]
pub fn leak_check(show_added: bool) -> LeakCheck {
    use crabgrind::memcheck::{self, LeakCheck::*};
    memcheck::leak_check(if show_added { Added } else { Quick });
    let bytes = memcheck::leaks_count();
    LeakCheck { lost: bytes.leaked as u64, reachable: bytes.reachable as u64 }
}

/// Adds a line, which must hold no NUL, to Valgrind's output.
#[cfg(target_os = "linux")]
pub fn print(line: &str) {
    crabgrind::println!("{line}");
}

#[cfg(not(target_os = "linux"))]
pub use elsewhere::*;

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    pub fn disable_error_reporting() {}
    pub fn enable_error_reporting() {}
    pub fn print(_: &str) {}
    pub fn monitor_command(_: &str) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
    pub fn leak_check(_: bool) -> super::LeakCheck {
        super::LeakCheck::default()
    }
}
