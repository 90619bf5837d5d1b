//! Finds an address in the kernel's list of this process's mappings.
//!
//! Unlike the dynamic loader's list, that one has generated code and the real permissions, and
//! reading it takes no lock that the interrupted thread may hold.

use crate::sys::File;
use std::ops::Range;

/// Room for the longest line and then some.
pub const BUFFER_BYTES: usize = 8192;

pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_executable: bool,
    /// Its contents can change with no system call.
    pub is_volatile: bool,
    /// The next mapping is readable and adjacent, so an instruction may reach into it.
    pub is_continued: bool,
    /// Where in its file it starts. For anonymous memory it is `None`, and the other fields describe
    /// the file that is mapped before it.
    pub offset: Option<u64>,
    /// Where the start of the file is mapped.
    pub header: Option<u64>,
    pub inode: u64,
    pub path_length: usize,
}

struct Line<'a> {
    addresses: Range<u64>,
    permissions: [u8; 4],
    offset: u64,
    inode: u64,
    path: &'a [u8],
}

fn parse(line: &[u8]) -> Option<Line<'_>> {
    let number = |digits, radix| u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut bounds = fields.next()?.split(|&byte| byte == b'-');
    Some(Line {
        addresses: number(bounds.next()?, 16)?..number(bounds.next()?, 16)?,
        permissions: fields.next()?.try_into().ok()?,
        offset: number(fields.next()?, 16)?,
        inode: number(fields.nth(1)?, 10)?,
        path: fields.next().unwrap_or_default().trim_ascii_start(),
    })
}

/// Visits the lines while `visit` returns true.
fn each_line(buffer: &mut [u8], mut visit: impl FnMut(Line) -> bool) -> Option<()> {
    let file = File::open(c"/proc/thread-self/maps")?;
    let (mut offset, mut kept) = (0, 0);
    loop {
        let length = file.read_at(offset, &mut buffer[kept..]).len();
        let Some(end) = buffer[..kept + length].iter().rposition(|&byte| byte == b'\n') else {
            return Some(());
        };
        if !buffer[..end].split(|&byte| byte == b'\n').filter_map(parse).all(&mut visit) {
            return Some(());
        }
        buffer.copy_within(end + 1..kept + length, 0);
        (offset, kept) = (offset + length as u64, kept + length - end - 1);
    }
}

/// The mapping that holds `address`, whose file's name goes to `path`.
pub fn find(address: u64, buffer: &mut [u8], path: &mut [u8]) -> Option<Mapping> {
    let (mut found, mut header) = (None::<Mapping>, (0, 0));
    let (mut inode, mut path_length) = (0, 0);
    each_line(buffer, |line| {
        let [read, write, execute, private] = line.permissions;
        if let Some(found) = &mut found {
            found.is_continued = line.addresses.start == found.addresses.end && read == b'r';
            return false;
        }
        let is_vdso = line.path == b"[vdso]";
        let is_file = line.inode != 0 || is_vdso;
        // A linker may map a small file's first page once for each segment.
        let is_repeated = header.0 == line.inode && line.addresses.start - header.1 < 4 << 12;
        if is_file && line.offset == 0 && !is_repeated {
            header = (line.inode, line.addresses.start);
        }
        if is_file {
            (inode, path_length) = (line.inode, line.path.len().min(path.len()));
            path[..path_length].copy_from_slice(&line.path[..path_length]);
        }
        if line.addresses.contains(&address) {
            found = Some(Mapping {
                addresses: line.addresses,
                is_executable: read == b'r' && execute == b'x',
                is_volatile: write == b'w' || private != b'p' || !is_file,
                is_continued: false,
                offset: is_file.then_some(line.offset),
                header: (header.0 == inode).then_some(header.1),
                inode,
                path_length,
            });
        }
        true
    })?;
    found
}
