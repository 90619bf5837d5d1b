//! The executable mappings that the thread has run, their files, and where functions start.

use crate::maps::{self, Mapping};
use crate::memory::{List, PAGE};
use crate::sys::File;
use std::ops::Range;

pub const MOST_REGIONS: usize = 1024;
pub const MOST_MODULES: usize = 4096;
pub const LONGEST_PATH: usize = 4096;

/// The version and encodings of `.eh_frame_hdr` that every common linker writes.
const USUAL_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
/// Where an unwinding table of that form has its function's size.
const SIZE_FIELD: u64 = 12;

#[derive(Clone, Copy)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub readable_end: u64,
    pub is_volatile: bool,
    pub is_kernel: bool,
    /// 0 for code that is in no ELF file.
    pub module: u32,
    /// What was added to the file's addresses.
    pub bias: u64,
    /// Its part of [`Regions::starts`].
    starts: (usize, usize),
}

/// A file. Unlike regions, these are never forgotten, because counts refer to them.
#[derive(Clone, Copy)]
pub struct Module {
    inode: u64,
    path: (usize, usize),
}

pub struct Regions {
    pub regions: List<Region>,
    pub modules: List<Module>,
    pub paths: List<u8>,
    /// The addresses of functions within their files, sorted for each file.
    pub starts: List<u32>,
    /// For reading the list of mappings, and a path from it.
    pub buffer: List<u8>,
}

impl Regions {
    /// `None` if there is no code at `address` that can be read.
    pub fn find(&mut self, address: u64) -> Option<Region> {
        let known = self.regions.iter().find(|known| (known.start..known.end).contains(&address));
        known.copied().or_else(|| self.add(address))
    }

    #[cold]
    fn add(&mut self, address: u64) -> Option<Region> {
        let (path, lines) = self.buffer.split_at_mut(LONGEST_PATH);
        let mapping = maps::find(address, lines, path).filter(|found| found.is_executable)?;
        let Range { start, end } = mapping.addresses;
        let mut region = Region {
            start,
            end,
            readable_end: end + if mapping.is_continued { PAGE as u64 } else { 0 },
            is_volatile: mapping.is_volatile,
            is_kernel: path[..mapping.path_length] == *b"[vdso]",
            module: 0,
            bias: 0,
            starts: (0, 0),
        };
        self.read_file(&mapping, &mut region);
        self.regions.push(region);
        Some(region)
    }

    /// Reads through the kernel, which reports an unmapped address instead of raising a signal.
    fn read_file(&mut self, mapping: &Mapping, region: &mut Region) -> Option<()> {
        let (memory, header) = (File::open(c"/proc/thread-self/mem")?, mapping.header?);
        let (bias, index) = layout(memory.read_at(header, &mut self.buffer[LONGEST_PATH..]))?;
        (region.module, region.bias) = (self.module(mapping)?, header.wrapping_sub(bias));
        let is_same = |known: &&Region| (known.module, known.bias) == (region.module, region.bias);
        let known = self.regions.iter().find(is_same).map(|known| known.starts);
        region.starts = known.or_else(|| self.read_starts(&memory, region.bias, index?))?;
        Some(())
    }

    fn module(&mut self, mapping: &Mapping) -> Option<u32> {
        let path = &self.buffer[..mapping.path_length];
        let is_same = |id: &u32| {
            self.modules[*id as usize - 1].inode == mapping.inode && self.path(*id) == Some(path)
        };
        if let Some(id) = (1..=self.modules.len() as u32).find(is_same) {
            return Some(id);
        }
        (self.modules.room() > 0 && self.paths.room() >= path.len()).then(|| {
            let path = (self.paths.extend(path), self.paths.len());
            self.modules.push(Module { inode: mapping.inode, path }) as u32 + 1
        })
    }

    pub fn path(&self, module: u32) -> Option<&[u8]> {
        let (from, to) = self.modules.get(module.checked_sub(1)? as usize)?.path;
        Some(&self.paths[from..to])
    }

    /// The index of the unwinding tables lists every function, even in a stripped file.
    fn read_starts(&mut self, memory: &File, bias: u64, index: u64) -> Option<(usize, usize)> {
        let mut at = bias.wrapping_add(index);
        let header = memory.read_at(at, &mut self.buffer[..12]);
        let count =
            u32::from_le_bytes(*header.strip_prefix(&USUAL_INDEX)?.get(4..)?.first_chunk()?);
        let first = self.starts.len();
        let last = (self.starts.room() > count as usize).then_some(first + count as usize)?;
        at += 12;
        while self.starts.len() < last {
            let wanted = ((last - self.starts.len()) * 8).min(self.buffer.len());
            let (entries, _) = memory.read_at(at, &mut self.buffer[..wanted]).as_chunks::<8>();
            if entries.is_empty() {
                break;
            }
            for (start, &[a, b, c, d, ..]) in
                self.starts.grow(entries.len()).iter_mut().zip(entries)
            {
                *start = (index as u32).wrapping_add(u32::from_le_bytes([a, b, c, d]));
            }
            at += entries.len() as u64 * 8;
        }
        // lld puts the stubs of imported functions after the last function, and gives them no table.
        let last_start = self.starts[first..].last().copied();
        let size = function_size(memory, bias.wrapping_add(index), at - 8);
        if let Some(end) = last_start.zip(size).and_then(|(start, size)| start.checked_add(size)) {
            self.starts.push(end);
        }
        Some((first, self.starts.len()))
    }

    /// The addresses from the start of the function around `address` to that of the next one.
    pub fn function(&self, region: &Region, address: u64) -> Option<Range<u64>> {
        let starts = &self.starts[region.starts.0..region.starts.1];
        let offset = u32::try_from(address.wrapping_sub(region.bias)).ok()?;
        let next = starts.partition_point(|&start| start <= offset);
        let place = |&start: &u32| region.bias.wrapping_add(start.into());
        let function =
            place(starts.get(next.checked_sub(1)?)?)..starts.get(next).map_or(region.end, place);
        function.contains(&address).then_some(function)
    }

    /// Forgets the volatile regions among `addresses`, and says whether others remain there.
    pub fn remapped(&mut self, addresses: Range<u64>) -> bool {
        let overlaps = |known: &Region| known.start < addresses.end && addresses.start < known.end;
        while let Some(at) = self.regions.iter().position(|old| old.is_volatile && overlaps(old)) {
            let last = self.regions.len() - 1;
            self.regions.swap(at, last);
            self.regions.truncate(last);
        }
        self.regions.iter().any(overlaps)
    }

    pub fn clear(&mut self) {
        self.regions.truncate(0);
        self.starts.truncate(0);
    }
}

/// The size of the function of one entry of the index, both given by their addresses.
fn function_size(memory: &File, index: u64, entry: u64) -> Option<u32> {
    let read = |at: u64| memory.read_at(at, &mut [0; 4]).first_chunk::<4>().copied();
    let table = index.wrapping_add_signed(i32::from_le_bytes(read(entry + 4)?).into());
    read(table.wrapping_add(SIZE_FIELD)).map(u32::from_le_bytes)
}

/// From the start of an ELF file: the address of that start, and that of `.eh_frame_hdr`.
fn layout(file: &[u8]) -> Option<(u64, Option<u64>)> {
    let word = |bytes: &[u8], at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    file.starts_with(b"\x7fELF\x02").then_some(())?;
    let table = file.get(word(file, 32)? as usize..)?;
    let segments = table.chunks_exact(size_of::<libc::Elf64_Phdr>());
    let segments = segments.take(word(file, 56)? as u16 as usize);
    let first = |kind: u32| segments.clone().find(|entry| entry.starts_with(&kind.to_le_bytes()));
    let loaded = first(libc::PT_LOAD)?;
    let index = first(libc::PT_GNU_EH_FRAME).and_then(|segment| word(segment, 16));
    Some((word(loaded, 16)?.wrapping_sub(word(loaded, 8)?), index))
}
