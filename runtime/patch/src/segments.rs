//! How the loaded files are protected, and writing to them all the same.

use crate::threads::Writing;
use crate::{Error, PAGE};
use actprof_process::files::{self, Segment};
use libc::{PROT_EXEC, PROT_READ, PROT_WRITE, c_int};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The segments of the files that were loaded when this was made.
pub struct Segments {
    /// Where ranges overlap, the first holds.
    ranges: Vec<(Range<usize>, c_int)>,
}

impl Segments {
    /// Asks the dynamic linker.
    pub fn now() -> Self {
        // The dynamic linker leaves a last, partly covered page writable.
        let sealed = |Segment { addresses, .. }| {
            (addresses.start / PAGE * PAGE..addresses.end / PAGE * PAGE, PROT_READ)
        };
        let loaded = |Segment { addresses, flags, .. }| {
            let bits = [(libc::PF_R, PROT_READ), (libc::PF_W, PROT_WRITE), (libc::PF_X, PROT_EXEC)];
            (addresses, bits.iter().filter(|bit| flags & bit.0 != 0).map(|bit| bit.1).sum())
        };
        let mut ranges = vec![];
        files::each(|file| {
            ranges.extend(file.segments(libc::PT_GNU_RELRO).map(sealed));
            ranges.extend(file.segments(libc::PT_LOAD).map(loaded));
        });
        Self { ranges }
    }

    fn find(&self, address: usize) -> Option<&(Range<usize>, c_int)> {
        self.ranges.iter().find(|(range, _)| range.contains(&address))
    }

    /// Whether `address` is in the code of a loaded file.
    pub fn is_code(&self, address: usize) -> bool {
        self.find(address).is_some_and(|(_, protection)| protection & PROT_EXEC != 0)
    }

    /// Runs `write` while `range`, which lies in one segment, is writable. Code stays executable,
    /// since other threads may be running on the same page.
    pub(crate) fn unprotected(
        &self,
        _: &Writing,
        range: Range<usize>,
        write: impl FnOnce(),
    ) -> Result<(), Error> {
        let &(_, protection) = self.find(range.start).ok_or(Error::Unknown)?;
        if protection & PROT_WRITE != 0 {
            write();
            return Ok(());
        }
        let start = range.start / PAGE * PAGE;
        // SAFETY: the pages belong to a loaded file, and never get less access than they had.
        let protect =
            |protection| unsafe { libc::mprotect(start as _, range.end - start, protection) };
        if protect(protection | PROT_WRITE) != 0 {
            return Err(std::io::Error::last_os_error().into());
        }
        write();
        protect(protection);
        Ok(())
    }
}

/// Stores each value at its address in a loaded file, with two system calls for each segment.
/// Other threads see either the old value or the new.
///
/// # Safety
/// Each address must be that of an aligned word, and the program must be right with its new value.
pub unsafe fn overwrite(segments: &Segments, stores: &mut [(usize, usize)]) -> Result<(), Error> {
    let writing = Writing::begin();
    stores.sort_unstable();
    for group in stores.chunk_by(|a, b| segments.find(a.0) == segments.find(b.0)) {
        segments.unprotected(&writing, group[0].0..group[group.len() - 1].0 + 8, || {
            for &(address, value) in group {
                // SAFETY: the caller vouches for the word, which is writable now.
                unsafe { AtomicUsize::from_ptr(address as _) }.store(value, Ordering::Release);
            }
        })?;
    }
    Ok(())
}
