//! A child's mappings. Its stores are kept away from those that the compiler shares with files and
//! processes.

use super::sys;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};

/// Memory with no file to map again has to be copied, for every attempt.
const MOST_COPIED_BYTES: usize = 256 << 20;

/// A larger mapping is a reservation or a sanitizer's shadow memory.
const MOST_TOUCHED_BYTES: usize = 1 << 30;

/// A line of `/proc/self/maps`.
pub struct Mapping<'a> {
    pub addresses: Range<usize>,
    /// The mapping's permissions, such as `rw-s`.
    pub access: [u8; 4],
    offset: u64,
    inode: u64,
    path: &'a [u8],
}

impl<'a> Mapping<'a> {
    pub fn all(maps: &'a [u8]) -> impl Iterator<Item = Self> {
        maps.split(|&byte| byte == b'\n').filter_map(Self::parse)
    }

    /// Those that are this process's own and can be stored to.
    pub fn writable(maps: &'a [u8]) -> impl Iterator<Item = Self> {
        Self::all(maps).filter(|mapping| matches!(mapping.access, [_, b'w', _, b'p']))
    }

    /// Whether both show the same thing at the addresses that they share.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let base = |of: &Self| of.offset.wrapping_sub(of.addresses.start as u64);
        (self.access, self.inode) == (other.access, other.inode)
            && (self.inode == 0 || base(self) == base(other))
    }

    /// Whether a new mapping and the pages that can be stored to would give all of it back.
    pub fn can_be_made_anew(&self) -> bool {
        self.inode == 0 && matches!(self.access, [b'-', _, _, b'p'] | [_, b'w', _, b'p'])
    }

    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let [addresses, access, offset, _device, inode] =
            [text()?, text()?, text()?, text()?, text()?];
        let (start, end) = addresses.split_once('-')?;
        let address = |hex| usize::from_str_radix(hex, 16).ok();
        Some(Self {
            addresses: address(start)?..address(end)?,
            access: access.as_bytes().try_into().ok()?,
            offset: u64::from_str_radix(offset, 16).ok()?,
            inode: inode.parse().ok()?,
            path: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }

    /// Arenas carry the attempt's numbers to the report, and Valgrind has a mapping for its debugger.
    fn is_compilers_and_shared(&self) -> bool {
        self.access[3] == b's'
            && !self.path.windows(9).any(|part| part == b"vgdb-pipe")
            && !actprof_arena::is_arena(self.addresses.start)
    }

    fn make_private(&self) -> io::Result<()> {
        let path = OsStr::from_bytes(self.path);
        if fs::metadata(path).is_ok_and(|found| found.is_file() && found.ino() == self.inode)
            && let Ok(file) = File::open(path)
        {
            return sys::map_privately(self, &file, self.offset);
        }
        if self.addresses.len() > MOST_COPIED_BYTES {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        // The kernel does the reading, because pages past the end of a file would raise SIGBUS.
        let memory = File::open("/proc/self/mem")?;
        sys::replace_with_copy(self, |copy| {
            memory.read_at(copy, self.addresses.start as u64).map(drop)
        })
    }
}

/// Gives this process its own copy of each shared mapping but the one at `kept`. One that it cannot
/// write to may stay.
pub fn make_private(maps: &[u8], kept: usize) -> io::Result<()> {
    let shared = Mapping::all(maps).filter(Mapping::is_compilers_and_shared);
    shared.filter(|at| !at.addresses.contains(&kept)).try_for_each(|at| {
        at.make_private().or_else(|error| if at.access[1] == b'w' { Err(error) } else { Ok(()) })
    })
}

/// Takes every page fault that an attempt could take, which is slow.
pub fn touch_all(maps: &[u8]) {
    let is_wanted = |mapping: &Mapping| {
        matches!(mapping.access, [b'r', _, _, b'p'])
            && mapping.addresses.len() <= MOST_TOUCHED_BYTES
    };
    Mapping::all(maps).filter(is_wanted).for_each(|mapping| sys::populate(&mapping));
}
