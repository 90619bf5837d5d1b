//! Marks a program that links this crate as a compiler.
//!
//! A Rust executable exports no symbols, so the loader looks for this ELF note when it decides which
//! of a build's programs to restart under Valgrind.

#[repr(C)]
struct Note {
    name_size: u32,
    data_size: u32,
    kind: u32,
    name: [u8; 8],
}

// SAFETY: the section holds nothing but this well-formed note, which no code refers to.
#[unsafe(link_section = ".note.actprof")]
#[used]
static MARKER: Note = Note { name_size: 8, data_size: 0, kind: 1, name: *b"actprof\0" };
