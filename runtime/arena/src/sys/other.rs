//! Other systems have no arenas.

use std::ffi::CStr;
use std::io::{self, ErrorKind::Unsupported};
use std::sync::atomic::AtomicU64;

pub fn count_forks() {}

pub fn address_space_limit() -> usize {
    usize::MAX
}

pub fn grow(_: &CStr, _: usize, _: usize) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn map(_: &CStr, _: usize) -> io::Result<*mut AtomicU64> {
    Err(Unsupported.into())
}

pub unsafe fn unmap(_: *mut AtomicU64, _: usize) {}

pub unsafe fn release(_: *mut AtomicU64, _: usize) {}

/// Runs `write`. On this system a failed write raises no signal.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    write()
}

/// Shows the working folder to `visit`.
pub fn with_working_dir(visit: impl FnOnce(&[u8])) {
    if let Ok(dir) = std::env::current_dir() {
        visit(dir.as_os_str().as_encoded_bytes());
    }
}
