//! The C++ sources of the shim that turns LLVM's passes, analyses and pipelines into calls of
//! actprof's C ABI, for the new pass manager and for the code generator's legacy one.
//!
//! A shim must match the compiler's C++ ABI, so nothing is compiled here. The `actprof` program
//! carries these files and builds them on first use against the compiler's own headers.
//!
//! ```
//! assert!(actprof_llvm::SOURCES.iter().any(|(name, _)| *name == "Attach.cpp"));
//! ```

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../shim/", $name)))),*] };
}

/// Each file's name and text. Those that end in `.cpp` are compiled.
pub const SOURCES: &[(&str, &str)] = sources!(
    "AddressMap.h",
    "Attach.cpp",
    "CodeGenerator.h",
    "Instrumentation.h",
    "Members.h",
    "Sites.h",
    "VirtualCalls.h"
);
