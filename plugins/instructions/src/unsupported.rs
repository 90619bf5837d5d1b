//! Stands in on systems that have no translator.

use actprof_core::{Error, Handler};
use std::path::Path;

/// The handler, which cannot be made on this system.
pub enum Instructions {}

impl Instructions {
    /// Always fails here.
    pub fn new() -> Result<Self, Error> {
        Err("it needs x86-64 Linux; use --callgrind".into())
    }

    /// Always fails here.
    pub fn by_function(_: &Path) -> Result<Self, Error> {
        Self::new()
    }
}

/// No process counts here, so no block is ever split into its instructions.
pub fn instruction_starts(_: &[u8]) -> impl Iterator<Item = u64> {
    std::iter::empty()
}

impl Handler for Instructions {}
