//! The cache of surveys, which the loader reads too, and `actprof survey`, by which it fills it.

use actprof_attach::unit::function_name;
use actprof_attach::{Search, Survey};
use actprof_core::select::Selector;
use actprof_native::FUNCTION;
use actprof_native::symbols::{MAX_FUNCTIONS, function_site, is_helper, recognise};
use actprof_preload::SURVEYS_NAME;
use actprof_runtime::FUNCTIONS_SEPARATOR;
use actprof_runtime::capi::HOSTS;
use anyhow::{Context, Result};
use std::fs;
use std::io::{Write, stdout};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Tools such as llvm-ar have libLLVM too, but call none of these.
const RUNS_PASSES: [&str; 5] = [
    "_ZN4llvm11PassBuilder22registerModuleAnalyses",
    "_ZN4llvm6legacy11PassManager3run",
    "LLVMRunPasses",
    "LLVMTargetMachineEmitTo",
    "LLVMOrcCreateLLJIT",
];
const LINKS: &str = "_ZN4llvm3lto3LTO3run";

const OWN_LIBRARIES: [&str; 9] = [
    "ld-linux",
    "libc.",
    "libc-",
    "libdl",
    "libpthread",
    "libgcc_s",
    "libm.",
    "libactprof",
    "vgpreload",
];

/// The bytes before the JSON: `enum role` and `enum verdict` of the loader.
const HEADER_BYTES: usize = 2;
const ASK_AGAIN: u8 = b'x';

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Any file in the loader's folder
    beside: PathBuf,
    /// The run's `fn:` selectors
    #[arg(default_value = "")]
    functions: String,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        stdout().write_all(&refresh(&self.file, Some(&self.beside), &self.functions)?)?;
        Ok(0)
    }
}

/// The survey of a file, from the cache beside `loader` if it is there.
pub fn of(file: &Path, loader: Option<&Path>) -> Result<Survey> {
    let parse =
        |text: &[u8]| Ok(serde_json::from_slice(text.get(HEADER_BYTES..).unwrap_or_default())?);
    let cached = loader.and_then(|loader| fs::read(cache_name(file, loader, "")?).ok());
    let cached = cached.filter(|text| text.get(1) != Some(&ASK_AGAIN));
    cached.and_then(|text| parse(&text).ok()).map_or_else(|| parse(&refresh(file, loader, "")?), Ok)
}

/// As the loader's `cache_path`. The time of the last change tells a new file from an old one in the
/// same place, even where a package manager sets the time of modification.
fn cache_name(file: &Path, loader: &Path, functions: &str) -> Option<PathBuf> {
    let facts = file.metadata().ok()?;
    let (device, inode, size) = (facts.dev(), facts.ino(), facts.size());
    let hash = functions
        .bytes()
        .fold(0u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let name = format!(
        "{device:x}-{inode:x}-{size:x}-{:x}-{:x}-{hash:x}",
        facts.ctime(),
        facts.ctime_nsec()
    );
    Some(loader.with_file_name(SURVEYS_NAME).join(name))
}

fn refresh(file: &Path, loader: Option<&Path>, functions: &str) -> Result<Vec<u8>> {
    let name = loader.and_then(|loader| cache_name(file, loader, functions));
    let selectors =
        functions.split_terminator(FUNCTIONS_SEPARATOR).filter(|_| !is_used_by_actprof(file));
    let selectors: Vec<Selector> = selectors.filter_map(|text| text.parse().ok()).collect();
    let selected = |symbol: &str| {
        let site =
            (!selectors.is_empty()).then(|| function_site(symbol, &function_name(symbol)))?;
        selectors.iter().any(|selector| selector.reaches(&site)).then_some((FUNCTION, site.name))
    };
    let known = |symbol: &str| {
        recognise(symbol, || function_name(symbol)).map(|(kind, name)| (kind, name.into()))
    };
    let search = Search {
        hosts: HOSTS,
        imports: &[&RUNS_PASSES[..], &[LINKS]].concat(),
        recognise: &|symbol| selected(symbol).or_else(|| known(symbol)),
        is_within_limit: &|kind, count| kind != FUNCTION || count <= MAX_FUNCTIONS,
    };
    let survey = Survey::of_file(file, &search)
        .with_context(|| format!("cannot read {}", file.display()))?;
    let text = [&[role(&survey), verdict(&survey)], &serde_json::to_vec(&survey)?[..]].concat();
    // A cache that cannot be written only costs time.
    let _ = name.map(|name| store(&name, &text));
    Ok(text)
}

/// An action in one of these files would begin while actprof is in the middle of calling it.
fn is_used_by_actprof(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    OWN_LIBRARIES.iter().any(|start| name.starts_with(start))
}

/// Other processes of a build may be reading the same name.
fn store(name: &Path, text: &[u8]) -> Result<()> {
    let folder = name.parent().context("the cache has no folder")?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text)?;
    file.persist(name)?;
    Ok(())
}

/// Whether a process with this file is to be restarted under Valgrind.
fn role(survey: &Survey) -> u8 {
    let imports = |names: &[&str]| survey.imports.iter().any(|name| names.contains(&name.as_str()));
    let runs_its_own = HOSTS.iter().any(|host| {
        let found = survey.hosts.get(host.title).filter(|found| found.is_core(host));
        let is_plain_llvm = host.title == actprof_llvm::HOST.title && !survey.is_program;
        found.is_some_and(|found| !(is_plain_llvm && found.is_exported))
    });
    if imports(&[LINKS]) && survey.is_program {
        b'l'
    } else if runs_its_own || imports(&RUNS_PASSES) {
        b'c'
    } else {
        b'-'
    }
}

/// A stripped host is surveyed again each time, so that a debug file works as soon as it is there.
fn verdict(survey: &Survey) -> u8 {
    let is_blocked = HOSTS.iter().any(|host| {
        let found = survey.hosts.get(host.title).filter(|found| !found.is_exported);
        found.is_some_and(|found| {
            found.symbols.is_empty() || (host.missing)(&|want| found.has(want)).is_some()
        })
    });
    if is_blocked {
        ASK_AGAIN
    } else if survey.hosts.is_empty() && !has_actions(survey) {
        b'-'
    } else {
        b'h'
    }
}

/// Every C++ library has `delete`, which only the time trace's functions need.
fn has_actions(survey: &Survey) -> bool {
    survey.unlisted_functions > 0 || survey.functions.iter().any(|named| !is_helper(named))
}
