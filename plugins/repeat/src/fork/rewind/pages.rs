//! Finding the pages that an attempt has changed.
//!
//! A process shares each page with its copy until it stores to it, and `/proc/self/pagemap` says
//! which pages are a process's alone.

use crate::fork::mappings::Mapping;
use crate::fork::sys;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

// The bits of an entry.
const IS_PRESENT: u64 = 1 << 63;
const IS_SWAPPED: u64 = 1 << 62;
const IS_OF_FILE: u64 = 1 << 61;
const IS_EXCLUSIVE: u64 = 1 << 56;

pub struct Pages<'a> {
    table: File,
    /// Where the memory that can be stored to starts and ends.
    spans: &'a [[Word; 2]],
    /// For each of its pages, whether it had contents that no file holds.
    had_contents: &'a [u8],
}

type Word = [u8; size_of::<usize>()];

/// The bytes that [`Pages::note`] needs.
pub fn room_for(maps: &[u8]) -> usize {
    let page = sys::page_size();
    let bytes = |mapping: Mapping| size_of::<[Word; 2]>() + mapping.addresses.len() / page;
    Mapping::writable(maps).map(bytes).sum()
}

fn has_contents(entry: u64) -> bool {
    entry & (IS_PRESENT | IS_SWAPPED) != 0 && entry & IS_OF_FILE == 0
}

impl<'a> Pages<'a> {
    /// Takes note of the mappings in `maps` as they are now.
    pub fn note(maps: &[u8], room: &'a mut [u8]) -> io::Result<Self> {
        let table = actprof_arena::open_marked(c"/proc/self/pagemap", libc::O_RDONLY)?;
        let room = room.get_mut(..room_for(maps)).ok_or(io::ErrorKind::OutOfMemory)?;
        let (spans, mut count) = (room.as_chunks_mut().0.as_chunks_mut().0, 0);
        for (span, Mapping { addresses, .. }) in spans.iter_mut().zip(Mapping::writable(maps)) {
            (*span, count) = ([addresses.start, addresses.end].map(usize::to_ne_bytes), count + 1);
        }
        let (spans, room) = room.split_at_mut(count * size_of::<[Word; 2]>());
        let spans = spans.as_chunks().0.as_chunks().0;
        each_entry(&table, spans, |index, _, entry| {
            // Room that is never stored to takes no memory.
            if has_contents(entry) {
                room[index] = 1;
            }
            Ok(())
        })?;
        Ok(Self { table, spans, had_contents: room })
    }

    /// Hands over each page that was stored to or given back to the kernel.
    pub fn each_changed(
        &self,
        mut visit: impl FnMut(Range<usize>) -> io::Result<()>,
    ) -> io::Result<()> {
        each_entry(&self.table, self.spans, |index, page, entry| {
            // The kernel does not say who shares a page that is swapped out.
            let is_changed = if has_contents(entry) {
                entry & (IS_EXCLUSIVE | IS_SWAPPED) != 0
            } else {
                self.had_contents[index] != 0
            };
            if is_changed { visit(page) } else { Ok(()) }
        })
    }
}

fn each_entry(
    table: &File,
    spans: &[[Word; 2]],
    mut visit: impl FnMut(usize, Range<usize>, u64) -> io::Result<()>,
) -> io::Result<()> {
    let (page, mut buffer, mut index) = (sys::page_size(), [[0; 8]; 2048], 0);
    for [start, end] in spans.iter().map(|span| span.map(usize::from_ne_bytes)) {
        for start in (start..end).step_by(buffer.len() * page) {
            let count = buffer.len().min((end - start) / page);
            table.read_exact_at(buffer[..count].as_flattened_mut(), (start / page * 8) as u64)?;
            for (address, &entry) in (start..).step_by(page).zip(&buffer[..count]) {
                visit(index, address..address + page, u64::from_ne_bytes(entry))?;
                index += 1;
            }
        }
    }
    Ok(())
}
