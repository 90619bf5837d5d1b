//! Turns MLIR's actions into actprof's: passes, pipelines, patterns and any other tag.
//!
//! [`HOST`] attaches to any copy of MLIR through its symbols. It puts a handler in each new context,
//! beside the compiler's own. A compiler that links actprof in builds [`SOURCES`], which only hand
//! the same addresses over.
//! This crate must never know a handler, or the name of a compiler that is built on MLIR.
//!
//! ```
//! assert!(actprof_mlir::SOURCES.iter().any(|(name, _)| *name == "Attach.cpp"));
//! ```

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[allow(unsafe_code)]
mod attached;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use attached::{GUIDE, HOST, attach_linked_in};

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../shim/", $name)))),*] };
}

/// The name and text of each file that a compiler builds to link actprof in. Those that end in
/// `.cpp` are compiled.
pub const SOURCES: &[(&str, &str)] = sources!("actprof_mlir.h", "Attach.cpp");
