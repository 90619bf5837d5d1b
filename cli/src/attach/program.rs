//! What can be known of a command before it runs.

use super::{cache, survey};
use actprof_preload::RUNTIME_NAME;
use anyhow::{Context, Result};
use object::read::ReadCache;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Object, ObjectSymbol};
use std::ffi::OsStr;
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
}

impl Program {
    pub fn find(name: &OsStr) -> Result<Self> {
        let path = which::which(name).ok();
        let path = path.with_context(|| {
            format!("cannot find the program {name:?}; check its spelling and PATH")
        })?;
        Ok(Self { path })
    }

    /// The shared libraries that it starts with.
    pub fn libraries(&self) -> Vec<PathBuf> {
        libraries(&self.path).unwrap_or_default()
    }

    /// Whether it has the runtime of a sanitizer that Valgrind cannot run.
    pub fn has_sanitizer(&self) -> bool {
        uses_sanitizer(&self.path) == Some(true) || is_sanitizer_preloaded()
    }

    pub fn is_build_tool(&self) -> bool {
        self.path.file_name().is_some_and(|name| BUILD_TOOLS.iter().any(|tool| name == *tool))
    }

    /// Why a compiler with no dynamic linker cannot be attached to, and what to do.
    pub fn fully_static(&self) -> String {
        format!(
            "{} is linked fully statically, so nothing can be loaded into it; link it without -static, \
             and keep its symbol table",
            self.path.display()
        )
    }

    /// Why the command may have dispatched no action, and what to do then.
    pub fn without_host(&self) -> String {
        let (name, libraries, loader) =
            (self.path.display(), self.libraries(), cache::loader().ok());
        if libraries.iter().any(|library| library.ends_with(RUNTIME_NAME)) {
            return format!("{name} links actprof but never called attach or actprof_start");
        }
        let surveys = [&self.path]
            .into_iter()
            .chain(&libraries)
            .flat_map(|file| survey::of(file, loader.as_deref()));
        match surveys.flat_map(|survey| survey.hosts.into_keys()).max() {
            Some(host) => {
                format!("{name} has {host} but ran no passes; give it something to compile")
            }
            None => format!(
                "nothing that {name} started ran passes of {}; `actprof doctor -- COMPILER` \
                 says what a compiler has",
                super::titles()
            ),
        }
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
