//! The executable mappings that the thread has run, their files, and where functions start.

use crate::image::Image;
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
    /// Whether its blocks are counted apart, so that counts can be traced to source lines.
    pub has_lines: bool,
    /// The first and last address at which its code may keep initialised pointers.
    pub pointers: (u64, u64),
    /// Its part of [`Regions::starts`].
    starts: (usize, usize),
}

/// A file. Unlike regions, these are never forgotten, because counts refer to them.
#[derive(Clone, Copy)]
pub struct Module {
    inode: u64,
    has_lines: bool,
    path: (usize, usize),
}

/// Says from a file's path, and from whether debug information for it seems to be at hand, whether
/// to count its blocks apart. It may be called in the middle of `malloc`, so it must not allocate.
pub type WantsLines = fn(&[u8], bool) -> bool;

/// What is known of the code with which a tool has redirected functions. Both get an address that the
/// thread is about to run.
#[derive(Clone, Copy)]
pub struct Detours {
    /// Whether the instruction with these bytes is the tool's own, and so does not count.
    pub is_added: fn(u64, &[u8]) -> bool,
    /// The function whose first instructions were moved there, if any were.
    pub moved_from: fn(u64) -> Option<u64>,
}

impl Default for Detours {
    fn default() -> Self {
        Self { is_added: |_, _| false, moved_from: |_| None }
    }
}

pub struct Regions {
    pub regions: List<Region>,
    pub modules: List<Module>,
    pub paths: List<u8>,
    /// The addresses of functions within their files, sorted for each file.
    pub starts: List<u32>,
    /// For reading the list of mappings, and a path from it.
    pub buffer: List<u8>,
    pub wants_lines: Option<WantsLines>,
    pub detours: Detours,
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
            is_kernel: mapping.offset.is_some() && path[..mapping.path_length] == *b"[vdso]",
            module: 0,
            bias: 0,
            has_lines: false,
            pointers: (0, u64::MAX),
            starts: (0, 0),
        };
        self.read_file(&mapping, address, &mut region);
        self.regions.push(region);
        Some(region)
    }

    fn read_file(&mut self, mapping: &Mapping, address: u64, region: &mut Region) -> Option<()> {
        let (path, buffer) = self.buffer.split_at_mut(LONGEST_PATH);
        let image = Image::open(mapping, &path[..mapping.path_length], buffer)?;
        let layout = image.layout(mapping, address, buffer)?;
        (region.module, region.bias) = (self.module(mapping, &image)?, layout.bias);
        region.has_lines = self.modules[region.module as usize - 1].has_lines;
        region.pointers = (layout.pointers.start, layout.pointers.end);
        let known = self.regions.iter().find(|known| known.module == region.module);
        let known = known.map(|known| known.starts);
        region.starts = known.or_else(|| self.read_starts(&image.file, layout.index?))?;
        Some(())
    }

    fn module(&mut self, mapping: &Mapping, image: &Image) -> Option<u32> {
        let path = &self.buffer[..mapping.path_length];
        let is_same = |id: &u32| {
            self.modules[*id as usize - 1].inode == mapping.inode && self.path(*id) == Some(path)
        };
        if let Some(id) = (1..=self.modules.len() as u32).find(is_same) {
            return Some(id);
        }
        let (path, buffer) = self.buffer.split_at_mut(LONGEST_PATH);
        let path = &path[..mapping.path_length];
        (self.modules.room() > 0 && self.paths.room() >= path.len()).then(|| {
            let has_lines = self
                .wants_lines
                .is_some_and(|wants| wants(path, image.may_have_lines(path, buffer)));
            let path = (self.paths.extend(path), self.paths.len());
            self.modules.push(Module { inode: mapping.inode, has_lines, path }) as u32 + 1
        })
    }

    pub fn path(&self, module: u32) -> Option<&[u8]> {
        let (from, to) = self.modules.get(module.checked_sub(1)? as usize)?.path;
        Some(&self.paths[from..to])
    }

    /// The index of the unwinding tables lists every function, even in a stripped file.
    fn read_starts(&mut self, file: &File, (index, place): (u64, u64)) -> Option<(usize, usize)> {
        let mut at = place;
        let header = file.read_at(at, &mut self.buffer[..12]);
        let count =
            u32::from_le_bytes(*header.strip_prefix(&USUAL_INDEX)?.get(4..)?.first_chunk()?);
        let first = self.starts.len();
        let last = (self.starts.room() > count as usize).then_some(first + count as usize)?;
        at += 12;
        while self.starts.len() < last {
            let wanted = ((last - self.starts.len()) * 8).min(self.buffer.len());
            let (entries, _) = file.read_at(at, &mut self.buffer[..wanted]).as_chunks::<8>();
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
        let size = function_size(file, place, at - 8);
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

/// The size of the function of one entry of the index, both given by their places in `file`.
fn function_size(file: &File, index: u64, entry: u64) -> Option<u32> {
    let read = |at: u64| file.read_at(at, &mut [0; 4]).first_chunk::<4>().copied();
    let table = index.wrapping_add_signed(i32::from_le_bytes(read(entry + 4)?).into());
    read(table.wrapping_add(SIZE_FIELD)).map(u32::from_le_bytes)
}
