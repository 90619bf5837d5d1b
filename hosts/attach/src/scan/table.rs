//! Looking names up in a symbol table.

use super::Elf;
use crate::Want;
use object::elf::Sym64;
use object::read::elf::{SectionHeader, Sym, SymbolTable};
use object::{Endianness, elf};
use rustc_hash::FxHashMap;
use std::ffi::CStr;

/// The suffixes of code that is jumped to from within a function, or never runs.
const PIECES: [&str; 5] = ["cold", "warm", "eh", "org", "__part"];
/// Names are looked up by their starts.
const HEAD_BYTES: usize = 16;

/// A symbol table with its names in memory, since a compiler has half a million of them.
pub struct Table<'a> {
    symbols: &'a [Sym64<Endianness>],
    names: &'a [u8],
    endian: Endianness,
}

#[derive(Clone, Copy)]
pub struct Defined {
    pub address: u64,
    pub size: u64,
}

impl<'a> Table<'a> {
    /// `.dynsym`
    pub fn dynamic(elf: &Elf<'a>) -> Self {
        Self::new(elf, elf.elf_dynamic_symbol_table())
    }

    /// `.symtab`
    pub fn full(elf: &Elf<'a>) -> Self {
        Self::new(elf, elf.elf_symbol_table())
    }

    fn new<R: object::ReadRef<'a>>(
        elf: &Elf<'a>,
        table: &SymbolTable<'a, elf::FileHeader64<Endianness>, R>,
    ) -> Self {
        let section = elf.elf_section_table().section(table.string_section()).ok();
        let names = section.and_then(|section| section.data(elf.endian(), elf.data()).ok());
        Self { symbols: table.symbols(), names: names.unwrap_or(&[]), endian: elf.endian() }
    }

    /// The name of a symbol, and whatever follows it in the table.
    fn name_and_rest(&self, symbol: &Sym64<Endianness>) -> &'a [u8] {
        self.names.get(symbol.st_name(self.endian) as usize..).unwrap_or(&[])
    }

    /// The names that it leaves to other files.
    pub fn imports(&self) -> impl Iterator<Item = &'a [u8]> {
        let undefined = self.symbols.iter().filter(|symbol| symbol.is_undefined(self.endian));
        let names = undefined
            .filter_map(|symbol| self.name_and_rest(symbol).split(|&byte| byte == 0).next());
        names.filter(|name| !name.is_empty())
    }

    /// Every function that can be called, by its name without the suffix of a compiler's copy.
    pub fn functions(&self) -> impl Iterator<Item = (&'a str, Defined)> {
        let is_function = |symbol: &&Sym64<_>| {
            symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(self.endian)
        };
        self.symbols.iter().filter(is_function).filter_map(|symbol| {
            let name =
                CStr::from_bytes_until_nul(self.name_and_rest(symbol)).ok()?.to_str().ok()?;
            let name = name.split('@').next()?;
            // Rust's older symbols have dots of their own, always two together.
            let is_suffix =
                |&(at, _): &(usize, _)| !name[..at].ends_with('.') && !name[at..].starts_with("..");
            let (name, suffix) = name
                .split_at(name.match_indices('.').find(is_suffix).map_or(name.len(), |dot| dot.0));
            let is_piece = name == "_start" || suffix.split('.').any(|part| PIECES.contains(&part));
            let defined = Defined {
                address: symbol.st_value(self.endian),
                size: symbol.st_size(self.endian),
            };
            (!is_piece).then_some((name, defined))
        })
    }

    /// The definition of each want, by its best spelling.
    pub fn find(&self, wants: &[&Want]) -> Vec<Option<Defined>> {
        let mut found = vec![None::<(usize, Defined)>; wants.len()];
        let mut spellings = FxHashMap::<&[u8], Vec<_>>::default();
        for (index, want) in wants.iter().enumerate() {
            for (rank, text) in want.symbols.iter().map(|text| text.as_bytes()).enumerate() {
                spellings.entry(head(text)).or_default().push((index, rank, text));
            }
        }
        for symbol in self.symbols.iter().filter(|symbol| !symbol.is_undefined(self.endian)) {
            let name = self.name_and_rest(symbol);
            let alike = spellings.get(head(name)).into_iter().flatten();
            for &(index, rank, _) in alike.filter(|spelling| matches(spelling.2, name)) {
                if found[index].is_none_or(|(best, _)| rank < best) {
                    let (address, size) =
                        (symbol.st_value(self.endian), symbol.st_size(self.endian));
                    found[index] = Some((rank, Defined { address, size }));
                }
            }
        }
        found.into_iter().map(|found| found.map(|(_, defined)| defined)).collect()
    }
}

fn head(name_and_rest: &[u8]) -> &[u8] {
    let start = &name_and_rest[..name_and_rest.len().min(HEAD_BYTES)];
    start.split(|byte| b"\0.@".contains(byte)).next().unwrap_or(start)
}

/// Link-time optimisation renames a function with these suffixes, and leaves its arguments alone.
/// Other suffixes, such as `.cold` and `.isra`, mark a piece or a variant of it.
const RENAMED: [&[u8]; 2] = [b".llvm.", b".lto_priv."];

fn matches(spelling: &[u8], name_and_rest: &[u8]) -> bool {
    let prefix = spelling.strip_suffix(b"*");
    let Some(rest) = name_and_rest.strip_prefix(prefix.unwrap_or(spelling)) else { return false };
    let rest = rest.split(|&byte| byte == 0).next().unwrap_or(&[]);
    let (more, suffix) =
        rest.split_at(rest.iter().position(|byte| b".@".contains(byte)).unwrap_or(rest.len()));
    let is_number = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
    let is_whole = suffix.first().is_none_or(|&byte| byte == b'@')
        || RENAMED.iter().any(|mark| suffix.strip_prefix(*mark).is_some_and(is_number));
    is_whole && (more.is_empty() || prefix.is_some())
}

#[test]
fn a_renamed_function_matches_and_a_piece_of_one_does_not() {
    for (name, exactly, by_prefix) in [
        ("_Z3runv\0_Z1x.cold", true, true),
        ("_Z3runv.llvm.123\0", true, true),
        ("_Z3runv.lto_priv.0\0", true, true),
        ("_Z3runv@@LLVM_22\0", true, true),
        ("_Z3runvv\0", false, true),
        ("_Z3runv.cold\0", false, false),
        ("_Z3runv.llvm.123.cold\0", false, false),
        ("_Z3runv.isra.0\0", false, false),
        ("_Z3ru\0", false, false),
    ] {
        let found =
            [&b"_Z3runv"[..], b"_Z3run*"].map(|spelling| matches(spelling, name.as_bytes()));
        assert_eq!(found, [exactly, by_prefix], "{name}");
    }
}
