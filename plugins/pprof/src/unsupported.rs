//! The same interface for systems that have no sampler.

#[cfg(feature = "profile")]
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
    /// Always fails, since the sampler does not support this system.
    pub fn new(_frequency: u32) -> io::Result<Self> {
        refuse()
    }

    /// Always fails, since the sampler does not support this system.
    pub fn in_dir(_raw: &Path, _frequency: u32) -> io::Result<Self> {
        refuse()
    }

    /// Is never called, since no sampler can be made on this system.
    #[cfg(feature = "profile")]
    pub fn profile(&self) -> io::Result<Profile> {
        match *self {}
    }
}

impl Handler for Sampler {}

/// Always fails, since the sampler does not support this system.
#[cfg(feature = "profile")]
pub fn collect(_raw: &Path) -> io::Result<Profile> {
    refuse()
}

/// Always fails, since the sampler does not support this system.
#[cfg(feature = "profile")]
pub fn collect_by_input(
    _raw: &Path,
    _input_of: impl Fn(&Path) -> Option<actprof_stacks::Text>,
) -> io::Result<Profile> {
    refuse()
}

#[cfg(feature = "profile")]
pub fn encode(_: &Profile) -> io::Result<Vec<u8>> {
    refuse()
}

#[cfg(feature = "profile")]
pub fn decode(_: &[u8]) -> io::Result<Profile> {
    refuse()
}
