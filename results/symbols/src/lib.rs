//! Names the functions at addresses of an ELF file, so that every profiler calls them the same.
//!
//! It runs outside the compiler, and must never know who recorded the addresses.
//!
//! ```no_run
//! use actprof_symbols::{Symbols, map};
//!
//! let program = std::env::current_exe()?;
//! let image = map(&program).ok_or("the program is gone")?;
//! let mut symbols = Symbols::new(&program, &image);
//! let (address, function_start) = (0x1234, 0x1200);
//! for function in &symbols.name(&[address], &[function_start], |_| true)[0] {
//!     println!("{} at {:?}", function.name, function.file);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod debug_file;
mod debuginfod;
mod demangle;
mod lines;
mod table;

pub use debug_file::debug_dirs;

use actprof_stacks::{Binary, Function, Naming};
use debug_file::DebugFile;
use memmap2::Mmap;
use object::Object;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

type Elf<'a> = object::read::elf::ElfFile64<'a, object::LittleEndian>;

/// Set to 0, it saves the time that reading a large compiler's DWARF takes.
const LINES_VARIABLE: &str = "ACTPROF_SOURCE_LINES";
/// Nobody changes these to speed up a pass, and unpacking their DWARF would slow every run.
const C_LIBRARY: [&str; 4] = ["libc.so", "libm.so", "libpthread.so", "ld-linux"];

/// An executable or library with its debug file.
pub struct Symbols<'a> {
    path: &'a Path,
    elf: Option<Elf<'a>>,
    debug: Option<DebugFile>,
    wants_lines: bool,
    binary: Binary,
}

impl<'a> Symbols<'a> {
    /// Looks for the debug file of `image`, which holds the bytes of `path`, or none if that file
    /// is no longer the one that ran.
    pub fn new(path: &'a Path, image: &'a [u8]) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let wants_lines = std::env::var_os(LINES_VARIABLE).is_none_or(|value| value != "0")
            && !C_LIBRARY.iter().any(|start| name.starts_with(start));
        let wanted = if wants_lines { Naming::Lines } else { Naming::Symbols };
        let (elf, mut binary) = (Elf::parse(image).ok(), Binary::default());
        let own = elf.as_ref().map_or(Naming::Exports, naming);
        let searched = elf.as_ref().filter(|_| own < wanted);
        let debug =
            searched.and_then(|elf| debug_file::find(path, elf, wanted, &mut binary.problem));
        let debug = debug.filter(|debug| debug.naming > own);
        binary.naming = debug.as_ref().map_or(own, |debug| debug.naming).min(wanted);
        Self { path, elf, debug, wants_lines, binary }
    }

    /// How well the functions could be named.
    pub fn binary(&self) -> Binary {
        self.binary.clone()
    }

    /// For each of `addresses`, which are sorted: its function, then those inlined there, each with
    /// the line that the address belongs to. `starts` says where each address's function starts.
    /// Lines are looked up only at the indices that `needs_lines` takes.
    pub fn name(
        &mut self,
        addresses: &[u64],
        starts: &[u64],
        needs_lines: impl Fn(usize) -> bool,
    ) -> Vec<Vec<Function>> {
        let debug = self.debug.as_ref().and_then(|debug| Elf::parse(&*debug.image).ok());
        let symbols = table::covering(debug.iter().chain(&self.elf), addresses, starts);
        let (binary, build_id) =
            (self.path.to_string_lossy(), self.elf.as_ref().and_then(build_id));
        let library = self.path.file_name().unwrap_or_default().display();
        let mut known = HashMap::new();
        let mut by_symbol = |mangled| {
            let new = || Function::new(&demangle::name(mangled), &binary);
            known.entry(mangled).or_insert_with(new).clone()
        };
        let outermost = symbols.into_iter().zip(starts).map(|(symbol, start)| match symbol {
            Some(mangled) => vec![by_symbol(mangled)],
            None => {
                let unnamed = Function::new(&format!("{library}+{start:#x}"), &binary);
                vec![Function { build_id: build_id.clone(), ..unnamed }]
            }
        });
        let mut named: Vec<_> = outermost.collect();

        if self.wants_lines && self.binary.naming == Naming::Lines {
            let path = self.debug.as_ref().map_or(self.path, |debug| &debug.path);
            let shared = debug.as_ref().or(self.elf.as_ref());
            let shared = shared.and_then(|elf| debug_file::supplement(path, elf));
            let places = named.iter_mut().zip(addresses).enumerate();
            let places = places.filter(|(index, _)| needs_lines(*index)).map(|(_, place)| place);
            if let Err(cause) = lines::add(path, shared.as_deref(), places) {
                let problem = format!("some lines in {} cannot be read: {cause}", path.display());
                self.binary.problem = Some(problem);
            }
        }
        named
    }
}

/// The debug file with the symbol table that a stripped file lacks. A compile may be waiting for the
/// answer, so no server is asked.
pub fn symbol_file(stripped: &Path) -> Option<PathBuf> {
    let path = stripped.canonicalize().ok()?;
    let image = map(&path)?;
    let elf = Elf::parse(&*image).ok()?;
    let debug = debug_file::find_locally(&path, &elf, Naming::Symbols, &mut None)?;
    (debug.naming >= Naming::Symbols).then_some(debug.path)
}

fn naming(elf: &Elf) -> Naming {
    let has = |name| elf.section_by_name(name).is_some();
    if has(".debug_info") || has(".zdebug_info") {
        Naming::Lines
    } else if elf.elf_symbol_table().is_empty() {
        Naming::Exports
    } else {
        Naming::Symbols
    }
}

fn build_id(elf: &Elf) -> Option<String> {
    elf.build_id().ok()?.filter(|id| id.len() > 1).map(hex)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The bytes of an executable or library.
#[allow(unsafe_code)]
pub fn map(path: &Path) -> Option<Mmap> {
    // Opening a FIFO would wait for its writer.
    let file = path.is_file().then(|| std::fs::File::open(path))?.ok()?;
    // SAFETY: linkers and installers replace a program's files and do not write into them.
    unsafe { Mmap::map(&file) }.ok()
}
