//! What can be known of a command before it runs.

use super::binary::Binary;
use super::cache::LOADER_NAME;
use actprof_preload::RUNTIME_NAME;
use anyhow::{Context, Result};
use object::read::ReadCache;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Object, ObjectSymbol};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Programs that only start compilers. Anything else may be one, or load one later.
const BUILD_TOOLS: &[&str] = &[
    "bash", "bazel", "cargo", "cmake", "ctest", "dash", "env", "gmake", "make", "meson", "ninja",
    "rustup", "sh", "timeout", "xargs", "zsh",
];

/// A sanitized program defines one of these, or takes it from the sanitizer's shared library.
const SANITIZER_SYMBOLS: &[&str] =
    &["__asan_init", "__lsan_init", "__lsan_do_leak_check", "__msan_init", "__tsan_init"];

pub struct Program {
    pub path: PathBuf,
    /// The shared libraries that it starts with.
    libraries: Vec<PathBuf>,
    binary: Binary,
    /// Whether it has the runtime of a sanitizer that Valgrind cannot run.
    pub has_sanitizer: bool,
}

impl Program {
    pub fn find(name: &OsStr) -> Result<Self> {
        let path = which::which(name).ok();
        let path = path.with_context(|| {
            format!("cannot find the program {name:?}; check its spelling and PATH")
        })?;
        let libraries = libraries(&path).unwrap_or_default();
        let has_sanitizer = uses_sanitizer(&path) == Some(true) || is_sanitizer_preloaded();
        Ok(Self { libraries, binary: Binary::read(&path), has_sanitizer, path })
    }

    /// The library whose file name starts with `prefix`.
    pub fn library(&self, prefix: &str) -> Option<&Path> {
        let has_prefix = |path: &&Path| {
            path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
        };
        self.libraries.iter().map(PathBuf::as_path).find(has_prefix)
    }

    pub fn is_build_tool(&self) -> bool {
        self.path.file_name().is_some_and(|name| BUILD_TOOLS.iter().any(|tool| name == *tool))
    }

    /// Whether MLIR's pass manager is in the program's own file, where the loader cannot get at it.
    pub fn has_static_mlir(&self) -> bool {
        self.binary.holds_mlir && self.library("libMLIR.").is_none()
    }

    /// What to say first if `command` will run MLIR passes that no route reaches.
    pub fn unreached_mlir(&self, command: &[OsString]) -> Option<String> {
        let has_plugin = command.iter().any(|word| word.to_string_lossy().contains(LOADER_NAME));
        let is_linked_in = self.binary.uses_actprof || self.library(RUNTIME_NAME).is_some();
        if !self.has_static_mlir() || has_plugin || is_linked_in {
            return None;
        }
        let advice = if self.binary.exports_mlir {
            "add --load-dialect-plugin=\"$(actprof plugin)\" to its flags, or link actprof in"
        } else {
            "it exports no symbols for a plugin either, so link actprof in"
        };
        Some(format!(
            "{} links MLIR statically, so no handler will reach its MLIR passes, not even --skip; \
             {advice} (docs/hosts.md)",
            self.path.display()
        ))
    }

    /// Why the command may have dispatched no action, and what to do then.
    pub fn without_host(&self) -> String {
        let name = self.path.display();
        if self.has_static_mlir() && !self.binary.uses_actprof {
            return format!("{name} links MLIR statically and loaded no actprof plugin");
        }
        if self.library(RUNTIME_NAME).is_some() {
            return format!("{name} links actprof but never called attach or actprof_start");
        }
        if self.library("libMLIR").is_some() {
            return format!("{name} has MLIR but ran no pass manager; give it passes to run");
        }
        if self.library("libLLVM").is_some() {
            return format!("{name} has LLVM but ran no passes; give it something to compile");
        }
        format!(
            "nothing that {name} started ran passes from a shared libMLIR or libLLVM; a compiler that links them \
             statically needs the plugin flag or the attach call of docs/hosts.md"
        )
    }
}

/// Asks the program's own dynamic linker, which runs none of the program for this.
fn libraries(program: &Path) -> Option<Vec<PathBuf>> {
    let file = ReadCache::new(File::open(program).ok()?);
    let elf = ElfFile64::<object::Endianness, _>::parse(&file).ok()?;
    let mut segments = elf.elf_program_headers().iter();
    let linker = segments.find_map(|segment| segment.interpreter(elf.endian(), &file).ok()?)?;
    let listing = Command::new(OsStr::from_bytes(linker))
        .arg("--list")
        .arg(program.canonicalize().ok()?)
        .output()
        .ok()?;
    let listing = String::from_utf8_lossy(&listing.stdout);
    let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0.into());
    Some(listing.lines().filter_map(path).collect())
}

fn uses_sanitizer(program: &Path) -> Option<bool> {
    let file = ReadCache::new(File::open(program).ok()?);
    let elf = ElfFile64::<object::Endianness, _>::parse(&file).ok()?;
    let mut names = elf.dynamic_symbols().filter_map(|symbol| symbol.name().ok());
    Some(names.any(|name| SANITIZER_SYMBOLS.contains(&name)))
}

/// That is how a sanitized extension is used from a plain interpreter.
fn is_sanitizer_preloaded() -> bool {
    let names = ["libasan.", "liblsan.", "libtsan.", "libclang_rt.asan", "libclang_rt.tsan"];
    std::env::var("LD_PRELOAD").is_ok_and(|list| names.iter().any(|name| list.contains(name)))
}
