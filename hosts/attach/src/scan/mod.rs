//! Makes the [`Survey`] of a file.

mod clues;
mod frames;
mod functions;
mod image;
mod table;

use crate::{Found, Guide, Host, Survey, Symbol, Use, Want};
use actprof_patch::Prologue;
use image::Image;
use memchr::memmem;
use object::read::ReadCache;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Object, ObjectSection, ObjectSegment, elf};
use std::cell::LazyCell;
use std::fs::File;
use std::path::Path;
use table::{Defined, Table};

type Elf<'a> = ElfFile64<'a, object::Endianness, &'a ReadCache<File>>;

/// What to look for in a file.
pub struct Search<'a> {
    /// The hosts.
    pub hosts: &'a [&'a Host],
    /// How the names start that it may take from other files.
    pub imports: &'a [&'a str],
    /// The kind and name of the function with a symbol, if it is wanted.
    pub recognise: &'a dyn Fn(&str) -> Option<(&'static str, String)>,
    /// Whether so many functions of a kind are few enough.
    pub is_within_limit: &'a dyn Fn(&str, usize) -> bool,
}

impl Survey {
    /// Searches a file. One that is no x86-64 ELF file holds nothing.
    pub fn of_file(path: &Path, search: &Search) -> std::io::Result<Self> {
        Self::of_file_guided(path, search, &[])
    }

    /// As [`Self::of_file`], and follows the guides' clues where symbols are missing.
    pub fn of_file_guided(
        path: &Path,
        search: &Search,
        guides: &[&Guide],
    ) -> std::io::Result<Self> {
        let file = ReadCache::new(File::open(path)?);
        let elf =
            Elf::parse(&file).ok().filter(|elf| elf.architecture() == object::Architecture::X86_64);
        Ok(elf.map(|elf| Self::of_elf(path, &elf, search, guides)).unwrap_or_default())
    }

    fn of_elf(path: &Path, elf: &Elf, search: &Search, guides: &[&Guide]) -> Self {
        let Search { hosts, imports, .. } = search;
        let dynamic = Table::dynamic(elf);
        let is_stripped = elf.elf_symbol_table().is_empty();
        let debug_path = is_stripped.then(|| actprof_symbols::symbol_file(path)).flatten();
        let debug_file = debug_path.and_then(|path| File::open(path).ok()).map(ReadCache::new);
        let debug_elf = debug_file.as_ref().and_then(|file| Elf::parse(file).ok());
        let full = Table::full(debug_elf.as_ref().unwrap_or(elf));
        let imported: Vec<_> = dynamic.imports().collect();
        let is_imported =
            |prefix: &str| imported.iter().any(|name| name.starts_with(prefix.as_bytes()));

        let mut headers = elf.elf_program_headers().iter();
        let has_interpreter = headers.any(|header| header.p_type(elf.endian()) == elf::PT_INTERP);
        let is_static = !has_interpreter && imported.is_empty();
        let uses_actprof = is_imported("actprof_start");
        // actprof's own files hold every signature, and a compiler that links it in needs no symbols.
        let has_runtime = uses_actprof || elf.section_by_name(".note.actprof").is_some();
        let constants = || elf.section_by_name(".rodata").and_then(|section| section.data().ok());

        let image = LazyCell::new(|| Image::new(elf));

        let find = |host: &&Host| {
            let mut found = find_symbols(host, elf, &dynamic, &full);
            let has_code = found.symbols.keys().any(|name| is_redirected(host, name));
            let may_hold_it = found.is_core(host) || !has_runtime && !is_imported(host.namespace);
            let is_signed = || {
                let holds = |constants| memmem::find(constants, host.signature.as_bytes());
                !host.signature.is_empty() && constants().and_then(holds).is_some()
            };
            if !found.is_enough(host) && may_hold_it && is_signed() {
                let guide = guides.iter().find(|guide| guide.host.title == host.title);
                match guide.and_then(|guide| follow_clues(guide, elf, &image, &found)) {
                    Some(completed) => found = completed,
                    None if has_code => {}
                    None => found = Found::default(),
                }
            } else if !has_code && !found.is_exported {
                return None;
            }
            found.version =
                constants().and_then(|constants| version(constants, host.version_prefix));
            Some((host.title.to_owned(), found))
        };
        let (functions, unlisted_functions) = functions::find(elf, [&dynamic, &full], search);
        Self {
            functions,
            unlisted_functions,
            hosts: hosts.iter().filter_map(find).collect(),
            is_program: has_interpreter || is_static,
            is_static,
            uses_actprof,
            imports: imports
                .iter()
                .filter(|name| is_imported(name))
                .map(|&name| name.into())
                .collect(),
        }
    }
}

fn is_redirected(host: &Host, name: &str) -> bool {
    host.wants.iter().any(|want| want.name == name && want.usage == Use::Redirect)
}

fn find_symbols(host: &Host, elf: &Elf, dynamic: &Table, full: &Table) -> Found {
    let (exported, others) = (dynamic.find(host.wants), full.find(host.wants));
    let mut found = Found { is_exported: exported.iter().any(Option::is_some), ..Found::default() };
    for ((want, exported), other) in host.wants.iter().zip(exported).zip(others) {
        let Some(defined) = exported.or(other) else { continue };
        found.symbols.insert(want.name.into(), symbol(elf, want, defined));
    }
    found
}

/// Adds what the clues find to what the symbols did. `None` if that is still too little.
fn follow_clues<'a>(
    guide: &Guide,
    elf: &Elf,
    image: &LazyCell<Option<Image<'a>>, impl FnOnce() -> Option<Image<'a>>>,
    known: &Found,
) -> Option<Found> {
    let mut found = Found { symbols: known.symbols.clone(), version: None, ..*known };
    for (want, clue) in guide.clues.iter().filter(|(want, _)| !known.has(want)) {
        if let Some(defined) = clues::locate(image.as_ref()?, want, clue) {
            let symbol = symbol(elf, want, defined);
            if symbol.prologue.as_ref().is_none_or(Result::is_ok) {
                found.symbols.entry(want.name.into()).or_insert(symbol);
            }
        }
    }
    found.is_enough(guide.host).then_some(found)
}

fn symbol(elf: &Elf, want: &Want, defined: Defined) -> Symbol {
    let prologue = (want.usage != Use::Address).then(|| plan(elf, defined));
    Symbol { address: defined.address, prologue }
}

fn plan(elf: &Elf, Defined { address, size }: Defined) -> Result<Prologue, String> {
    let code = elf.segments().find_map(|segment| segment.data_range(address, size).ok()?);
    Prologue::plan(code.ok_or("its code is not in the file")?).map_err(|error| error.to_string())
}

/// Bitcode and bytecode writers sign their files with a text such as `MLIR22.1.8`.
fn version(constants: &[u8], prefix: &str) -> Option<String> {
    memmem::find_iter(constants, Some(prefix).filter(|prefix| !prefix.is_empty())?).find_map(|at| {
        let rest = &constants[at + prefix.len()..];
        let numbers =
            rest.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
        let suffix = if rest[numbers..].starts_with(b"git") { 3 } else { 0 };
        let text = str::from_utf8(&rest[..numbers + suffix]).ok()?;
        (text.split('.').filter(|part| !part.is_empty()).count() == 3).then(|| text.to_owned())
    })
}
