//! The words through which a file calls the functions of other files.

use super::File;
use std::ffi::CStr;

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
/// How many relocations at the start of `DT_RELA` name no symbol.
const DT_RELACOUNT: usize = 0x6fff_fff9;

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    place: usize,
    info: usize,
    _addend: isize,
}

/// A symbol that the dynamic linker binds.
pub struct Import<'a> {
    /// As in the symbol table.
    pub name: &'a CStr,
    /// The address of the word that is bound. With lazy binding, it leads into the file until the first call.
    pub word: usize,
    /// The address of the file's own definition, if it has one.
    pub own: Option<usize>,
}

impl File<'_> {
    /// Shows `visit` each symbol that the dynamic linker binds for this file.
    pub fn each_import(&self, mut visit: impl FnMut(Import)) {
        let Some(dynamic) = self.segments(libc::PT_DYNAMIC).next() else { return };
        let (start, count) = (dynamic.addresses.start, dynamic.addresses.len() / 16);
        // SAFETY: the dynamic linker has read the same entries, and the file stays loaded.
        let entries = unsafe { std::slice::from_raw_parts(start as *const [usize; 2], count) };
        let value = |tag| {
            entries
                .iter()
                .take_while(|entry| entry[0] != 0)
                .find(|entry| entry[0] == tag)
                .map(|entry| entry[1])
        };
        // glibc has made the addresses absolute, where it could write to them.
        let address = |tag| value(tag).map(|at| if self.holds(at) { at } else { at + self.bias() });
        let (Some(symbols), Some(names)) = (address(DT_SYMTAB), address(DT_STRTAB)) else { return };
        let tables =
            [(DT_JMPREL, DT_PLTRELSZ, 0), (DT_RELA, DT_RELASZ, value(DT_RELACOUNT).unwrap_or(0))];
        for (table, size, unnamed) in tables {
            let (Some(table), Some(size)) = (address(table), value(size)) else { continue };
            for index in unnamed..size / size_of::<Relocation>() {
                // SAFETY: the dynamic linker has followed the same tables.
                unsafe {
                    let Relocation { place, info, .. } =
                        (table as *const Relocation).add(index).read();
                    let symbol = &*(symbols as *const libc::Elf64_Sym).add(info >> 32);
                    let name = CStr::from_ptr((names + symbol.st_name as usize) as _);
                    let own = (symbol.st_shndx != 0)
                        .then(|| self.bias().wrapping_add(symbol.st_value as usize));
                    visit(Import { name, word: place.wrapping_add(self.bias()), own });
                }
            }
        }
    }
}
