//! The memory that a child would fault in while it is being measured.
//!
//! A child inherits no page tables for files, and its first store to any other page copies it. To touch
//! all of a compiler's memory takes many times as long as a short pass, so one child rehearses the
//! action, and the others touch what it has.

use super::mappings::Mapping;
use super::sys;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// A larger mapping is a reservation or a sanitizer's shadow memory, and is not touched.
const LARGEST_MAPPING_BYTES: usize = 1 << 30;

// The bits of an entry of `/proc/self/pagemap`.
const IS_PRESENT: u64 = 1 << 63;
const IS_OF_FILE: u64 = 1 << 61;
const IS_EXCLUSIVE: u64 = 1 << 56;

pub struct Pages {
    pub addresses: Range<usize>,
    pub is_written: bool,
}

/// The pages of the private mappings in `maps` that this child has faulted in, in the form that
/// [`decode`] reads.
pub fn touched(maps: &[u8]) -> io::Result<Vec<u8>> {
    let (page_table, page, mut words) =
        (File::open("/proc/self/pagemap")?, sys::page_size(), vec![]);
    let is_written = |entry: &[u8; 8]| match u64::from_ne_bytes(*entry) {
        entry if entry & IS_PRESENT == 0 => None,
        entry if entry & IS_OF_FILE != 0 => Some(false),
        entry => (entry & IS_EXCLUSIVE != 0).then_some(true),
    };
    let is_wanted = |mapping: &Mapping| {
        matches!(mapping.access, [b'r', _, _, b'p'])
            && mapping.addresses.len() <= LARGEST_MAPPING_BYTES
    };
    for Mapping { addresses, .. } in Mapping::all(maps).filter(is_wanted) {
        let (mut entries, mut start) = (vec![0; addresses.len() / page * 8], addresses.start);
        page_table.read_exact_at(&mut entries, (start / page * 8) as u64)?;
        for run in entries.as_chunks().0.chunk_by(|a, b| is_written(a) == is_written(b)) {
            let end = start + run.len() * page;
            words.extend(
                is_written(&run[0]).map(|is_written| [start | usize::from(is_written), end]),
            );
            start = end;
        }
    }
    Ok(words.as_flattened().iter().flat_map(|word| word.to_ne_bytes()).collect())
}

pub fn decode(bytes: &[u8]) -> Vec<Pages> {
    let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)));
    let pages = |&[start, end]: &[usize; 2]| Pages {
        addresses: start & !1..end,
        is_written: start & 1 != 0,
    };
    words.as_chunks().0.iter().map(pages).collect()
}
