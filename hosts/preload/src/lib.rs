//! The loader that attaches actprof to an unmodified C++ compiler.
//!
//! `actprof run` preloads it, so every process of a build has it. It therefore needs nothing but
//! the C library, and does nothing until a pass manager is used. Then it loads the runtime from
//! [`RUNTIME_NAME`] in its own folder, and asks that for the shim that fits the compiler.
//!
//! ```
//! # #[cfg(target_os = "linux")]
//! assert!(actprof_preload::LOADER.starts_with(b"\x7fELF"));
//! ```

/// The shared library. It is empty on systems other than Linux.
pub const LOADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/loader.so"));

/// The runtime's file name and soname.
pub const RUNTIME_NAME: &str = "libactprof.so.1";

/// Holds a command, such as Valgrind's, under which each compiler of a build restarts itself.
pub const WRAPPER_VARIABLE: &str = "ACTPROF_WRAPPER";

/// Ends each word in [`WRAPPER_VARIABLE`].
pub const WRAPPER_SEPARATOR: &str = "\x1f";
