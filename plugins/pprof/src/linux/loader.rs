//! Asks the dynamic loader what is loaded, and maps those files.

use actprof_process::files;
use memmap2::{Mmap, MmapOptions};
use std::ffi::OsStr;
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::slice;

/// Stands for the path of the code that the kernel maps into every process.
pub const VDSO: &str = "[vdso]";

/// An executable or library in this process.
#[derive(PartialEq)]
pub struct Loaded {
    pub path: PathBuf,
    /// What was added to the file's addresses.
    pub bias: u64,
    pub addresses: Range<u64>,
    /// The file offsets and contents of its notes, which include the build id.
    pub notes: Vec<(usize, Vec<u8>)>,
}

fn vdso_address() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) }
}

pub fn loaded() -> Vec<Loaded> {
    let mut all = vec![];
    files::each(|file| {
        let mapped = file.segments(libc::PT_LOAD).map(|segment| segment.addresses);
        let Some(whole) = mapped.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            return;
        };
        let addresses = whole.start as u64..whole.end as u64;
        let notes = file.segments(libc::PT_NOTE);
        let notes = notes.filter_map(|note| Some((note.offset, file.contents(&note)?.to_vec())));
        let path = match file.name() {
            _ if addresses.start == vdso_address() => VDSO.into(),
            [] => std::env::current_exe().unwrap_or_default(),
            name => OsStr::from_bytes(name).into(),
        };
        all.push(Loaded { path, bias: file.bias() as u64, addresses, notes: notes.collect() });
    });
    all
}

/// The bytes of an ELF file. The mapping is our own, so a `dlclose` cannot take it from a signal
/// handler that is reading it.
pub enum Image {
    File(Mmap),
    Vdso(&'static [u8]),
}

impl Image {
    pub fn open(path: &Path) -> Option<Self> {
        if path == Path::new(VDSO) {
            // SAFETY: the kernel maps a whole ELF file there for the life of the process, and the
            // section headers are its last part.
            return unsafe {
                let start = vdso_address() as *const u8;
                let header = start.cast::<libc::Elf64_Ehdr>().as_ref()?;
                let table = usize::from(header.e_shnum) * usize::from(header.e_shentsize);
                Some(Self::Vdso(slice::from_raw_parts(start, header.e_shoff as usize + table)))
            };
        }
        Self::map(path, &MmapOptions::new())
    }

    /// Maps only `bytes` of a file.
    pub fn part(path: &Path, bytes: Range<usize>) -> Option<Self> {
        Self::map(path, MmapOptions::new().offset(bytes.start as u64).len(bytes.len()))
    }

    /// The mapping is private, since each forked attempt has to replace those that are shared.
    fn map(path: &Path, options: &MmapOptions) -> Option<Self> {
        let file = std::fs::File::open(path).ok()?;
        // SAFETY: linkers and installers replace a program's files and do not write into them.
        unsafe { options.map_copy_read_only(&file) }.ok().map(Self::File)
    }
}

/// The file that the kernel has mapped at `address`.
pub fn file_at(address: u64) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let start = format!("{address:08x}-");
    let line = maps.split(|&byte| byte == b'\n').find(|line| line.starts_with(start.as_bytes()))?;
    Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::File(map) => map,
            Self::Vdso(bytes) => bytes,
        }
    }
}
