//! `LD_PRELOAD` for a build in which some programs are 32-bit.
//!
//! Their dynamic linker complains on stderr about a 64-bit library. It replaces `${PLATFORM}` in
//! a path with the processor's name, so each name is a folder: the real one, or one with an empty
//! 32-bit library.

use crate::attach::cache::{self, Content};
use anyhow::{Context, Result};
use object::elf;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

const PLATFORMS_64: [&str; 3] = ["x86_64", "haswell", "xeon_phi"];
const PLATFORMS_32: [&str; 3] = ["i686", "i586", "i386"];

/// A path that leads each program to `library` or to nothing. Its folder holds what that of
/// `library` does.
pub fn for_any_program(library: &Path) -> Result<PathBuf> {
    let (folder, name) = library.parent().zip(library.file_name()).context("no library")?;
    let empty = empty_32_bit_library();
    let links = PLATFORMS_64.map(|platform| (platform.into(), Content::Link(folder)));
    let files =
        PLATFORMS_32.map(|platform| (Path::new(platform).join(name), Content::File(&empty)));
    let entry =
        cache::entry("platforms", library, &Vec::from_iter(links.into_iter().chain(files)))?;
    Ok(entry.join("${PLATFORM}").join(name))
}

/// The value of `LD_PRELOAD`, with the user's own libraries first.
pub fn list(libraries: impl IntoIterator<Item = PathBuf>) -> OsString {
    let own = std::env::var_os("LD_PRELOAD").into_iter();
    Vec::from_iter(own.chain(libraries.into_iter().map(Into::into))).join(OsStr::new(":"))
}

/// Written out here because building one would need a 32-bit toolchain.
fn empty_32_bit_library() -> Vec<u8> {
    const HEADER: u32 = 52;
    const SEGMENT: u32 = 32;
    const DYNAMIC: u32 = HEADER + 3 * SEGMENT;
    const DYNAMIC_SIZE: u32 = 3 * 8;
    // Zeros that serve as the null symbol and as the empty name.
    const TABLES: u32 = DYNAMIC + DYNAMIC_SIZE;
    const SIZE: u32 = TABLES + 16;
    const READ_WRITE: u32 = 6;
    const I386_LIBRARY: u32 = 3 << 16 | 3;
    let (load, dynamic, stack, strings, symbols) = (1, 2, 0x6474_e551, 5, 6);
    let segment = |kind, at, size, alignment| [kind, at, at, at, size, size, READ_WRITE, alignment];
    let words = [
        &[u32::from_le_bytes(elf::ELFMAG), 0x01_01_01, 0, 0][..],
        &[I386_LIBRARY, 1, 0, HEADER, 0, 0, SEGMENT << 16 | HEADER, 3, 0],
        &segment(load, 0, SIZE, 4096),
        &segment(dynamic, DYNAMIC, DYNAMIC_SIZE, 4),
        // Without it, the linker would make the program's stack executable.
        &segment(stack, 0, 0, 16),
        &[strings, TABLES, symbols, TABLES, 0, 0],
        &[0; 4],
    ];
    words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
}
