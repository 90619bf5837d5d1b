//! Keeping a child's stores away from the memory that the compiler shares with files and processes.

use super::sys;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};

/// Memory with no file to map again has to be copied, for every attempt.
const MOST_COPIED_BYTES: usize = 256 << 20;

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
        let is_valgrinds = self.path.windows(9).any(|part| part == b"vgdb-pipe");
        self.access[3] == b's' && !is_valgrinds && !actprof_arena::is_arena(self.addresses.start)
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

/// Gives this process its own copy of each shared mapping. One that it cannot write to may stay.
pub fn make_private(maps: &[u8]) -> io::Result<()> {
    let mut shared = Mapping::all(maps).filter(Mapping::is_compilers_and_shared);
    shared.try_for_each(|at| {
        at.make_private().or_else(|error| if at.access[1] == b'w' { Err(error) } else { Ok(()) })
    })
}
