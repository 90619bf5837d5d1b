//! The symbols that Fedora and RHEL leave in a stripped file, as an ELF file packed with xz.

use crate::{Elf, naming};
use actprof_stacks::Naming;
use object::{Object, ObjectSection};
use std::io::{self, Write};

/// A small damaged section may unpack to any size.
const MOST_BYTES: usize = 1 << 30;

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(MOST_BYTES - self.0.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The file in the section `.gnu_debugdata`. It names the functions that `elf` does not export.
pub fn symbols(elf: &Elf, problem: &mut Option<String>) -> Option<Vec<u8>> {
    let (mut packed, mut file) =
        (elf.section_by_name(".gnu_debugdata")?.data().ok()?, Bounded(vec![]));
    let has_symbols = lzma_rs::xz_decompress(&mut packed, &mut file).is_ok()
        && Elf::parse(&*file.0).is_ok_and(|elf| naming(&elf) > Naming::Exports);
    if !has_symbols {
        problem.get_or_insert_with(|| {
            "its section .gnu_debugdata is damaged; install it again".into()
        });
    }
    has_symbols.then_some(file.0)
}
