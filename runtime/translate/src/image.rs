//! Reads the ELF file behind a mapping, without allocating.

use crate::maps::Mapping;
use crate::sys::File;
use std::ffi::CStr;
use std::io::Write;
use std::ops::Range;

const SYSTEM_DEBUG_DIR: &[u8] = b"/usr/lib/debug";
const SEGMENT_BYTES: usize = size_of::<libc::Elf64_Phdr>();
const SECTION_BYTES: u64 = size_of::<libc::Elf64_Shdr>() as u64;

/// An ELF file, or this process's memory where the file is deleted or never had a name.
pub struct Image {
    pub file: File,
    /// Where the file starts in memory, if it is read from there.
    in_memory: Option<u64>,
    header: [u8; size_of::<libc::Elf64_Ehdr>()],
}

/// How a file is mapped.
pub struct Layout {
    /// What was added to the file's addresses.
    pub bias: u64,
    /// The address in the file of `.eh_frame_hdr`, and where [`Image::file`] has it.
    pub index: Option<(u64, u64)>,
    /// The addresses at which the file may keep initialised pointers.
    pub pointers: Range<u64>,
}

#[derive(Clone, Copy)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    size: u64,
}

/// The little-endian number of `width` bytes at `at`, or 0 past the end.
fn field(bytes: &[u8], at: usize, width: usize) -> u64 {
    let bytes = bytes.get(at..at + width).unwrap_or_default();
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Opens the path that `parts` spell, for which `buffer` is the room.
fn open(parts: &[&[u8]], buffer: &mut [u8]) -> Option<File> {
    let mut rest = &mut *buffer;
    parts.iter().chain([&&[0][..]]).try_for_each(|part| rest.write_all(part)).ok()?;
    File::open(CStr::from_bytes_until_nul(buffer).ok()?)
}

impl Image {
    pub fn open(mapping: &Mapping, path: &[u8], buffer: &mut [u8]) -> Option<Self> {
        let read = |file: File, in_memory: Option<u64>| {
            let mut header = [0; _];
            let is_elf =
                file.read_at(in_memory.unwrap_or(0), &mut header).starts_with(b"\x7fELF\x02");
            is_elf.then_some(Self { file, in_memory, header })
        };
        // Opening a device can have effects.
        let is_plain = path.starts_with(b"/") && !path.starts_with(b"/dev/");
        let on_disk = is_plain.then(|| read(open(&[path], buffer)?, None)).flatten();
        on_disk.or_else(|| read(File::memory()?, Some(mapping.header?)))
    }

    /// `None` unless the code at `address`, which is in `mapping`, is from this file.
    pub fn layout(&self, mapping: &Mapping, address: u64, buffer: &mut [u8]) -> Option<Layout> {
        // Tools that rewrite a file, such as BOLT and patchelf, move this table far from the header.
        let table = self.in_memory.unwrap_or(0).wrapping_add(field(&self.header, 32, 8));
        let bytes = (field(&self.header, 56, 2) as usize * SEGMENT_BYTES).min(buffer.len());
        let segments = self.file.read_at(table, &mut buffer[..bytes]).chunks_exact(SEGMENT_BYTES);
        let segments = segments.map(|entry| Segment {
            kind: field(entry, 0, 4) as u32,
            flags: field(entry, 4, 4) as u32,
            offset: field(entry, 8, 8),
            address: field(entry, 16, 8),
            size: field(entry, 32, 8),
        });
        let loaded = segments.clone().filter(|segment| segment.kind == libc::PT_LOAD);
        let is_code = |segment: &Segment| segment.flags & libc::PF_X != 0;
        let shift = |segment: Segment| segment.address.wrapping_sub(segment.offset);
        let bias = match mapping.offset {
            Some(offset) => {
                let offset = offset + (address - mapping.addresses.start);
                let holding = loaded.clone().filter(|at| offset.wrapping_sub(at.offset) < at.size);
                address.wrapping_sub(offset).wrapping_sub(shift(holding.max_by_key(is_code)?))
            }
            // A program may replace its code with a copy in huge pages, which belong to no file.
            None => {
                let bias = mapping.header?.wrapping_sub(shift(loaded.clone().next()?));
                let holds =
                    |at: Segment| address.wrapping_sub(bias).wrapping_sub(at.address) < at.size;
                loaded.clone().filter(is_code).any(holds).then_some(bias)?
            }
        };
        let index = segments.clone().find(|segment| segment.kind == libc::PT_GNU_EH_FRAME);
        let place =
            |at: Segment| self.in_memory.map_or(at.offset, |_| bias.wrapping_add(at.address));
        // Code that can be moved has its pointers relocated, which makes their segments writable.
        let data = loaded.filter(|segment| bias == 0 || segment.flags & libc::PF_W != 0);
        let start = data.clone().map(|at| at.address).min().unwrap_or(0);
        let end = data.map(|at| at.address.saturating_add(at.size)).max().unwrap_or(0);
        let pointers = bias.wrapping_add(start)..bias.wrapping_add(end);
        Some(Layout { bias, index: index.map(|at| (at.address, place(at))), pointers })
    }

    /// The first bytes of a section, as many as fit.
    fn section<'a>(&self, name: &CStr, contents: &'a mut [u8]) -> Option<&'a [u8]> {
        let entry = |index: u64| {
            let mut bytes = [0; SECTION_BYTES as usize];
            let at = field(&self.header, 40, 8).wrapping_add(index * SECTION_BYTES);
            self.file.read_at(at, &mut bytes);
            [(0, 4), (24, 8), (32, 8)].map(|(at, width)| field(&bytes, at, width))
        };
        let ([_, names, _], name) = (entry(field(&self.header, 62, 2)), name.to_bytes_with_nul());
        let [_, offset, size] = (0..field(&self.header, 60, 2)).map(entry).find(|[at, ..]| {
            self.file.read_at(names.wrapping_add(*at), &mut [0; 32][..name.len()]) == name
        })?;
        let length = contents.len().min(size as usize);
        Some(self.file.read_at(offset, &mut contents[..length]))
    }

    /// Whether the file has a table of source lines, or something is in one of the places where
    /// debuggers look for its debug file.
    pub fn may_have_lines(&self, path: &[u8], buffer: &mut [u8]) -> bool {
        if self.in_memory.is_some() {
            return false;
        }
        if [c".debug_line", c".zdebug_line"]
            .iter()
            .any(|name| self.section(name, &mut []).is_some())
        {
            return true;
        }
        let (folder, name) =
            path.split_at(path.iter().rposition(|&at| at == b'/').map_or(0, |at| at + 1));
        let (mut link, mut note, mut digits) = ([0; 256], [0; 80], [0; 128]);
        let link = self.section(c".gnu_debuglink", &mut link);
        let link = link.and_then(|link| CStr::from_bytes_until_nul(link).ok()).map(CStr::to_bytes);
        let [name, suffix]: [&[u8]; 2] = link.map_or([name, b".debug"], |link| [link, b""]);
        let places: [[&[u8]; 2]; 4] = [
            [folder, b""],
            [folder, b".debug/"],
            [SYSTEM_DEBUG_DIR, folder],
            [SYSTEM_DEBUG_DIR, b"/"],
        ];
        if places.iter().any(|&[a, b]| open(&[a, b, name, suffix], buffer).is_some()) {
            return true;
        }
        let note = self.section(c".note.gnu.build-id", &mut note).unwrap_or_default();
        let id = note.get(16..).unwrap_or_default();
        let mut rest = &mut digits[..];
        id.iter().for_each(|byte| _ = write!(rest, "{byte:02x}"));
        digits[..2 * id.len()].split_at_checked(2).is_some_and(|(first, rest)| {
            open(&[SYSTEM_DEBUG_DIR, b"/.build-id/", first, b"/", rest, b".debug"], buffer)
                .is_some()
        })
    }
}
