//! The memory layouts of `--runs`. Each moves the heap, the libraries, the stack and hash seeds.

use anyhow::{Context, Result};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};
use std::mem::offset_of;

/// Tells `layout/stir.c`, and whatever else has seeds, which layout a process is to have.
pub const VARIABLE: &str = "ACTPROF_LAYOUT";
pub const LIBRARY_NAME: &str = "libactprof_layout.so";

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stir.so"));
const PAGE_BYTES: u64 = 4096;
/// The kernel aligns large libraries to 2 MiB, so moving them takes more than that.
const ALIGNMENT_PAGES: u64 = 512;
const PLACES: u64 = 16;

/// The number of a layout, from 1. The same number gives the same layout.
#[derive(Clone, Copy)]
pub struct Layout(pub u32);

impl Layout {
    /// The layout that `actprof gate` has chosen for the runs that its command starts.
    pub fn inherited() -> Option<Self> {
        std::env::var(VARIABLE).ok()?.parse().ok().map(Self)
    }

    /// A number below `bound` that has no simple relation to those of the other layouts.
    fn pick(self, bound: u64) -> u64 {
        let mixed = u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % bound
    }

    /// How far to move the stack.
    pub fn stack_bytes(self) -> usize {
        16 * self.pick(512) as usize
    }

    /// The library that stirs the heap. It also claims unused pages, which moves every library that
    /// is loaded after it.
    pub fn library(self) -> Result<Vec<u8>> {
        let file = ElfFile64::<LE>::parse(LIBRARY)?;
        let segments = file.elf_program_headers();
        let last = segments.iter().rposition(|segment| segment.p_type(LE) == elf::PT_LOAD);
        let last = last.context("the layout library has no segment")?;
        let pages = u64::from(self.0) * 3 % PLACES * ALIGNMENT_PAGES + self.pick(ALIGNMENT_PAGES);
        let size = segments[last].p_memsz(LE) + PAGE_BYTES * pages;
        let at = file.elf_header().e_phoff(LE) as usize
            + last * size_of::<elf::ProgramHeader64<LE>>()
            + offset_of!(elf::ProgramHeader64<LE>, p_memsz);
        let mut bytes = LIBRARY.to_vec();
        bytes[at..at + size_of::<u64>()].copy_from_slice(&size.to_le_bytes());
        Ok(bytes)
    }
}
