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
mod lines;
mod packed;
mod table;

pub use debug_file::debug_dirs;

use actprof_stacks::{Binary, CallTree, Function, Naming, ROOT};
use debug_file::DebugFile;
use lines::Lines;
use memmap2::Mmap;
use object::{Object, ObjectSegment};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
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
    /// The symbols that a stripped file keeps in a section of its own, unpacked.
    packed: Option<Vec<u8>>,
    wants_lines: bool,
    binary: Binary,
    /// The starts that have turned out to be those of cold parts.
    cold_parts: BTreeSet<u64>,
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
        let bare = elf.as_ref().filter(|_| own == Naming::Exports && debug.is_none());
        let packed = bare.and_then(|elf| packed::symbols(elf, &mut binary.problem));
        let own = if packed.is_some() { Naming::Symbols } else { own };
        binary.naming = debug.as_ref().map_or(own, |debug| debug.naming).min(wanted);
        Self { path, elf, debug, packed, wants_lines, binary, cold_parts: BTreeSet::new() }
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
        let mut tree = CallTree::default();
        let chains = self.find_chains(addresses, starts, needs_lines, &mut tree);
        let functions = |chain| {
            let frames = tree.frames(chain).map(|at| {
                let (file, line) = (tree.file(at).map(|path| path.to_string()), at.line);
                Function { file, line: (line > 0).then_some(line), ..tree.function(at).clone() }
            });
            let mut functions = Vec::from_iter(frames);
            functions.reverse();
            functions
        };
        chains.into_iter().map(functions).collect()
    }

    /// As [`Self::name`], but adds the functions to `tree` and returns each address's chain there,
    /// which takes far less memory for many addresses.
    pub fn locate(&mut self, addresses: &[u64], starts: &[u64], tree: &mut CallTree) -> Vec<u32> {
        self.find_chains(addresses, starts, |_| true, tree)
    }

    /// Whether the code at one of the starts that were located was split off a function.
    pub fn is_cold_part(&self, start: u64) -> bool {
        self.cold_parts.contains(&start)
    }

    fn find_chains(
        &mut self,
        addresses: &[u64],
        starts: &[u64],
        needs_lines: impl Fn(usize) -> bool,
        tree: &mut CallTree,
    ) -> Vec<u32> {
        let debug = self.debug.as_ref().map(|debug| &*debug.image).or(self.packed.as_deref());
        let debug = debug.and_then(|image| Elf::parse(image).ok());
        let symbols = table::covering(debug.iter().chain(&self.elf), addresses, starts);
        let is_cold = |symbol: &str| symbol.contains(".cold") || symbol.contains(".__part.");
        let cold = symbols.iter().zip(starts).filter(|(symbol, _)| symbol.is_some_and(is_cold));
        self.cold_parts.extend(cold.map(|(_, &start)| start));
        let (binary, build_id) =
            (self.path.to_string_lossy(), self.elf.as_ref().and_then(build_id));
        let library = self.path.file_name().unwrap_or_default().display();

        let path = self.debug.as_ref().map_or(self.path, |debug| &debug.path);
        // One unit of DWARF that cannot be read does not keep the others from being read.
        let mut complain = |cause| {
            self.binary.problem =
                Some(format!("some lines in {} cannot be read: {cause}", path.display()));
        };
        let has_lines = self.wants_lines && self.binary.naming == Naming::Lines;
        let shared = debug.as_ref().or(self.elf.as_ref()).filter(|_| has_lines);
        let mut lines = shared.and_then(|elf| {
            let shared = debug_file::supplement(path, elf);
            Lines::open(path, shared.as_deref(), &binary).map_err(&mut complain).ok()
        });

        let mut known = FxHashMap::default();
        let chains = symbols.into_iter().enumerate().map(|(index, symbol)| {
            let start = starts[index];
            let function = *known.entry(symbol.ok_or(start)).or_insert_with(|| {
                tree.names.intern(match symbol {
                    Some(mangled) => {
                        Function::new(&actprof_demangle::profile_name(mangled), &binary)
                    }
                    None => {
                        let unnamed = Function::new(&format!("{library}+{start:#x}"), &binary);
                        Function { build_id: build_id.clone(), ..unnamed }
                    }
                })
            });
            let lines = lines.as_mut().filter(|_| needs_lines(index));
            let chain = lines.and_then(|lines| {
                lines.chain(addresses[index], function, tree).map_err(&mut complain).ok()?
            });
            chain.unwrap_or_else(|| tree.enter(ROOT, function))
        });
        chains.collect()
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn code(&self, address: u64) -> &'a [u8] {
        let mut segments = self.elf.iter().flat_map(|elf| elf.segments());
        let rest = segments.find_map(|segment| {
            let offset = address.checked_sub(segment.address())? as usize;
            segment.data().ok()?.get(offset..).filter(|rest| !rest.is_empty())
        });
        rest.unwrap_or_default()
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

/// An ELF file with the symbol table that a stripped file lacks: its [debug file](symbol_file), or else
/// the one that is packed inside it.
pub fn open_symbols(stripped: &Path) -> Option<File> {
    if let Some(path) = symbol_file(stripped) {
        return File::open(path).ok();
    }
    let symbols = packed::symbols(&Elf::parse(&*map(stripped)?).ok()?, &mut None)?;
    let mut file = tempfile::tempfile().ok()?;
    file.write_all(&symbols).ok().map(|()| file)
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
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    // SAFETY: linkers and installers replace a program's files and do not write into them.
    unsafe { Mmap::map(&file) }.ok()
}
