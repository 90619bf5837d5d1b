//! Putting back the mappings that an attempt has made, removed or changed.

use crate::fork::mappings::Mapping;
use crate::fork::sys;
use actprof_arena::open_marked;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub struct Layout<'a> {
    maps: File,
    statm: File,
    /// What `maps` said at first, and room for what it says later.
    pub first: &'a [u8],
    later: &'a mut [u8],
    first_sizes: [Option<u64>; 2],
    heap_end: libc::c_long,
    /// Where the last attempt made mappings, if it left the others alone.
    added: Option<[Range<usize>; 8]>,
}

impl<'a> Layout<'a> {
    pub fn note(first: &'a mut [u8], later: &'a mut [u8]) -> io::Result<Self> {
        let maps = open_marked(c"/proc/self/maps", libc::O_RDONLY)?;
        let statm = open_marked(c"/proc/self/statm", libc::O_RDONLY)?;
        let (first, first_sizes) = (read(&maps, first)?, sizes(&statm)?);
        // SAFETY: with 0 the call changes nothing.
        let heap_end = unsafe { libc::syscall(libc::SYS_brk, 0_usize) };
        Ok(Self { maps, statm, first, later, first_sizes, heap_end, added: None })
    }

    /// The contents of what is mapped anew are still to be read back.
    pub fn put_back(&mut self) -> io::Result<()> {
        // SAFETY: nothing uses the heap until its contents are back too.
        unsafe { libc::syscall(libc::SYS_brk, self.heap_end) };
        // To list the mappings takes as long as a short pass, and attempts do what the last one did.
        if let Some(added) = self.added.take() {
            added.iter().filter(|range| !range.is_empty()).try_for_each(unmap)?;
            if sizes(&self.statm)? == self.first_sizes {
                self.added = Some(added);
                return Ok(());
            }
        }
        let (first, now) = (self.first, read(&self.maps, self.later)?);
        let (mut added, mut were_kept) = ([const { 0..0 }; _], true);
        let mut free = added.iter_mut();
        each_difference(first, now, |range, first| {
            match first {
                Some(first) if first.can_be_made_anew() => map_anew(&range, first)?,
                Some(_) => return Err(io::ErrorKind::Unsupported.into()),
                None => unmap(&range)?,
            }
            were_kept &= first.is_none() && free.next().map(|slot| *slot = range).is_some();
            Ok(())
        })?;
        self.added = were_kept.then_some(added);
        Ok(())
    }
}

/// Hands over each range in which two lists of mappings differ, with what the first has there.
fn each_difference(
    first: &[u8],
    now: &[u8],
    mut visit: impl FnMut(Range<usize>, Option<&Mapping>) -> io::Result<()>,
) -> io::Result<()> {
    if first == now {
        return Ok(());
    }
    let (mut lists, mut start) = ([first, now].map(|maps| Mapping::all(maps).peekable()), 0);
    loop {
        let next = lists.each_mut().map(|list| {
            while list.next_if(|mapping| mapping.addresses.end <= start).is_some() {}
            list.peek()
        });
        let edges = next.iter().flatten().flat_map(|at| [at.addresses.start, at.addresses.end]);
        let Some(end) = edges.filter(|&edge| edge > start).min() else { return Ok(()) };
        match next.map(|next| next.filter(|mapping| mapping.addresses.contains(&start))) {
            [Some(first), Some(now)] if first.agrees_with(now) => {}
            [None, None] => {}
            [first, _] => visit(start..end, first)?,
        }
        start = end;
    }
}

fn read<'a>(file: &File, room: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let mut length = 0;
    while length < room.len() {
        match file.read_at(&mut room[length..], length as u64)? {
            0 => return Ok(&room[..length]),
            more => length += more,
        }
    }
    Err(io::ErrorKind::OutOfMemory.into())
}

/// The pages of all mappings, and of those that can be stored to.
fn sizes(statm: &File) -> io::Result<[Option<u64>; 2]> {
    let mut room = [0; 256];
    let length = statm.read_at(&mut room, 0)?;
    let mut numbers = str::from_utf8(&room[..length]).unwrap_or_default().split(' ');
    Ok([0, 4].map(|skipped| numbers.nth(skipped)?.parse().ok()))
}

fn unmap(range: &Range<usize>) -> io::Result<()> {
    // SAFETY: only the attempt that has exited knew of a mapping there.
    let result = unsafe { libc::munmap(range.start as _, range.len()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn map_anew(range: &Range<usize>, first: &Mapping) -> io::Result<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
    let rights = sys::protection(first);
    // SAFETY: what is replaced was the attempt's, and the first contents are read back next.
    sys::mapped(unsafe { libc::mmap(range.start as _, range.len(), rights, flags, -1, 0) })
        .map(drop)
}
