//! What a process has only one of, so that actprof has to share it with the compiler.
//!
//! [`files`] lists the loaded files, and [`signals`] owns the signal handlers. No other code that runs
//! inside a compiler asks the dynamic linker for its list or installs a handler. This crate must never
//! know what a file holds or why a signal is wanted.
#![allow(unsafe_code)]

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub mod files;
#[cfg(unix)]
pub mod signals;
