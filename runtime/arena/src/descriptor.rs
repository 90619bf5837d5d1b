//! A descriptor inside a host, which may close it and reuse its number at any time.

use std::fs::File;
use std::mem::ManuallyDrop;

/// A file that is used and closed only while its descriptor is still the one that was opened.
#[derive(Debug)]
pub struct Descriptor {
    file: ManuallyDrop<File>,
    identity: Option<u64>,
    identify: fn(&File) -> Option<u64>,
}

impl Descriptor {
    /// Keeps a file whose inode is enough to tell it from any file that the host may open.
    pub fn new(file: File) -> Self {
        Self::identified_by(file, inode)
    }

    /// For kinds of file that share an inode. `identify` must do no harm to any other file.
    pub fn identified_by(file: File, identify: fn(&File) -> Option<u64>) -> Self {
        let file = out_of_the_way(file);
        Self { identity: identify(&file), file: ManuallyDrop::new(file), identify }
    }

    /// The file, unless the host has closed it. It costs a system call, and is async-signal-safe.
    pub fn get(&self) -> Option<&File> {
        ((self.identify)(&self.file) == self.identity).then_some(&self.file)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

#[cfg(unix)]
fn inode(file: &File) -> Option<u64> {
    use std::os::unix::fs::MetadataExt;
    file.metadata().ok().map(|found| found.ino() ^ found.dev().rotate_left(40))
}

/// Leaves the low numbers to the host, which may count on them or lack a standard stream.
#[cfg(unix)]
fn out_of_the_way(file: File) -> File {
    use std::os::fd::{AsRawFd, FromRawFd};
    // The kernel's first table has 64 places, and to grow it stalls a process that has threads.
    for lowest in [40, 3] {
        // SAFETY: the call takes no pointer, and nobody else owns the new descriptor.
        unsafe {
            let moved = libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest);
            if moved >= 0 {
                return File::from_raw_fd(moved);
            }
        }
    }
    file
}

#[cfg(not(unix))]
fn inode(_: &File) -> Option<u64> {
    None
}

#[cfg(not(unix))]
fn out_of_the_way(file: File) -> File {
    file
}
