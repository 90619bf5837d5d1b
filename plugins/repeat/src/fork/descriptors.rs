//! Keeping a child's reads and writes away from the compiler's files.

use super::sys;
use std::fs::{self, File};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;

/// The descriptors that are the compiler's, listed before the fork so that those which profilers
/// open in the child are not among them.
/// Each has its offset if it is only read.
pub struct Descriptors(Vec<(RawFd, Option<u64>)>);

impl Descriptors {
    /// Leaves out `own`. A number that another thread closes meanwhile cannot become that one.
    pub fn list(own: RawFd) -> io::Result<Self> {
        let mut listed = vec![];
        for entry in fs::read_dir("/proc/self/fd")?.flatten() {
            let Some(fd) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            // The listing's own descriptor is about to be closed. Handlers look after perf events.
            let is_own = |name: &Path| name.ends_with("fd") && name.starts_with("/proc");
            let is_compilers = fd != own
                && fs::read_link(entry.path()).is_ok_and(|name| {
                    !is_own(&name) && name != Path::new("anon_inode:[perf_event]")
                });
            listed.extend(
                (is_compilers && sys::is_within_limit(fd))
                    .then(|| (fd, sys::offset_if_read_only(fd))),
            );
        }
        Ok(Self(listed))
    }

    /// Sends writes nowhere, and gives each file that is only read an offset of its own.
    pub fn disconnect(&self) {
        let Ok(nowhere) = File::options().read(true).write(true).open("/dev/null") else {
            sys::leave(0)
        };
        for &(fd, offset) in &self.0 {
            let copy = offset.and_then(|_| File::open(format!("/proc/self/fd/{fd}")).ok());
            sys::replace(fd, copy.as_ref().unwrap_or(&nowhere));
        }
    }

    /// Has an attempt read on from where the compiler is.
    pub fn seek(&self) {
        for &(fd, offset) in &self.0 {
            offset.inspect(|&offset| sys::seek(fd, offset));
        }
    }
}
