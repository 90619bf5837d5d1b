//! The same interface for systems that have no sampler.

use crate::Profile;
use actprof_core::Handler;
use std::io;
use std::path::Path;

/// The handler, which cannot be made on this system.
#[derive(Clone)]
pub enum Sampler {}

fn refuse<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "sampling needs Linux on x86-64"))
}

impl Sampler {
    /// Fails.
    pub fn new(_frequency: u32) -> io::Result<Self> {
        refuse()
    }

    /// Fails.
    pub fn in_dir(_raw: &Path, _frequency: u32) -> io::Result<Self> {
        refuse()
    }

    /// Cannot be called.
    pub fn profile(&self) -> io::Result<Profile> {
        match *self {}
    }
}

impl Handler for Sampler {}

/// Fails.
pub fn collect(_raw: &Path) -> io::Result<Profile> {
    refuse()
}

pub fn encode(_: &Profile) -> io::Result<Vec<u8>> {
    refuse()
}

pub fn decode(_: &[u8]) -> io::Result<Profile> {
    refuse()
}
