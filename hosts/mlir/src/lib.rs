//! The C++ sources of the shim that turns MLIR's actions into calls of actprof's C ABI.
//!
//! A shim must match the compiler's C++ ABI, so nothing is compiled here. The `actprof` program
//! carries these files and builds them on first use against the compiler's own headers.
//!
//! ```
//! assert!(actprof_mlir::SOURCES.iter().any(|(name, _)| *name == "Attach.cpp"));
//! ```

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../shim/", $name)))),*] };
}

/// Each file's name and text. Those that end in `.cpp` are compiled.
pub const SOURCES: &[(&str, &str)] =
    sources!("actprof_mlir.h", "Attach.cpp", "Dispatcher.h", "Sites.h", "Snapshot.h");
