//! The memory that a child would fault in while it is being measured.
//!
//! A child inherits no page tables for files, and its first store to any other page copies it.

use super::mappings::Mapping;
use super::sys;
use actprof_core::Sink;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Copying more than this for every attempt would take too long.
const MOST_COPIED_BYTES: usize = 512 << 20;
/// A larger mapping is a reservation or a sanitizer's shadow memory, and is not touched.
const LARGEST_MAPPING_BYTES: usize = 1 << 30;

pub struct Pages {
    pub addresses: Range<usize>,
    pub writable: bool,
}

/// The private pages that this process can touch without a fault.
pub fn resident(sink: &dyn Sink) -> io::Result<Vec<Pages>> {
    let (maps, page_table) = (fs::read("/proc/self/maps")?, File::open("/proc/self/pagemap")?);
    let (page, mut resident) = (sys::page_size(), vec![]);
    let is_present = |entry: &[u8; 8]| u64::from_ne_bytes(*entry) >> 63 == 1;
    let is_wanted = |mapping: &Mapping| {
        matches!(mapping.access, [b'r', _, _, b'p'])
            && mapping.addresses.len() <= LARGEST_MAPPING_BYTES
    };
    for Mapping { addresses, access, .. } in Mapping::all(&maps).filter(is_wanted) {
        let writable = access[1] == b'w';
        let (mut entries, mut start) = (vec![0; addresses.len() / page * 8], addresses.start);
        page_table.read_exact_at(&mut entries, (start / page * 8) as u64)?;
        for run in entries.as_chunks().0.chunk_by(|a, b| is_present(a) == is_present(b)) {
            let end = start + run.len() * page;
            resident
                .extend(is_present(&run[0]).then_some(Pages { addresses: start..end, writable }));
            start = end;
        }
    }
    let copied: usize =
        resident.iter().filter(|pages| pages.writable).map(|pages| pages.addresses.len()).sum();
    if copied > MOST_COPIED_BYTES {
        resident.retain(|pages| !pages.writable);
        sink.warn(&format!(
            "the compiler uses over {} MiB, so the times of forked attempts hold copy-on-write \
             faults; use a smaller input, or --callgrind",
            MOST_COPIED_BYTES >> 20
        ));
    }
    Ok(resident)
}
