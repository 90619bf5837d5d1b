//! Turns LLVM's passes, analyses and pipelines into actprof's actions, for the new pass manager and
//! for the code generator's legacy one.
//!
//! [`HOST`] attaches to any copy of LLVM through its symbols. When a pass manager starts, it finds
//! the passes in it and intercepts their calls, so it needs no instrumentation callbacks and sees
//! pipelines that LLVM builds within itself. This crate must never know a handler, or the name of a
//! compiler that is built on LLVM.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[allow(unsafe_code)]
mod attached;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use attached::{GUIDE, HOST};

/// The C++ files that a compiler has to build. There are none.
#[deprecated = "attaching to LLVM needs no C++; see `HOST`"]
pub const SOURCES: &[(&str, &str)] = &[];
