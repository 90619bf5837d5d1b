//! The runtime library that this program carries. `build.rs` makes it.

/// The contents of `libactprof.so.1`.
pub static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libactprof.so"));

/// A hash of the library's contents, which saves every run from reading them.
pub const ID: &str = env!("ACTPROF_LIBRARY_ID");
