//! CPython as a host: imports and the stages of its compilers are phases, any function is a `py:`
//! action, and each compilation is an input.
//!
//! [`install`] puts a few modules in a running interpreter. One is native, and the others are the
//! files of `inside/`. The `actprof` package, in `package/`, is a thin layer over them. This crate
//! must never know a handler, a flag or a result.

#[allow(unsafe_code)]
mod api;
#[allow(unsafe_code)]
mod calls;
#[allow(unsafe_code)]
mod module;
mod sites;

use actprof_core::Stack;
use std::sync::OnceLock;

pub use api::is_interpreter;
pub use module::install;

/// The kind of Python functions.
pub const FUNCTION: &str = "py";

/// Tells a child process which input of its parent it works for. It is empty between inputs.
pub const INPUT_VARIABLE: &str = "ACTPROF_INPUT";

/// The process's actprof runtime, as Python sees it.
pub struct Runtime {
    /// The process's stack. The first call makes the process count as a compiler.
    pub stack: fn() -> &'static Stack,
    /// Whether any handler is at work. Asking does not make the process a compiler.
    pub is_on: fn() -> bool,
    /// Whether the flags select any action of a kind.
    pub is_asked_for: fn(&str) -> bool,
    /// Answers a request of the package. Both texts are JSON.
    pub serve: fn(&str) -> String,
    /// Ends what is open, because the process is about to end or to become another program.
    pub leave: fn(),
}

static RUNTIME: OnceLock<&'static Runtime> = OnceLock::new();

/// Whether [`install`] has been called.
pub fn is_installed() -> bool {
    RUNTIME.get().is_some()
}
