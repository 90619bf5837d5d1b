//! The cache of surveys, which the loader reads too, and `actprof survey`, by which it fills it.

use super::functions::Functions;
use actprof_attach::unit::function_name;
use actprof_attach::{Guide, Search, Survey};
use actprof_native::FUNCTION;
use actprof_native::symbols::{MAX_FUNCTIONS, is_helper, recognise};
use actprof_preload::SURVEYS_NAME;
use actprof_runtime::FUNCTIONS_SEPARATOR;
use actprof_runtime::capi::{GUIDES, HOSTS};
use anyhow::{Context, Result};
use std::fs;
use std::io::{Write, stdout};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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

/// The bytes before the JSON: `enum role` and `enum verdict` of the loader, and a hash of all the rest.
const HEADER_BYTES: usize = 10;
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
        stdout().write_all(&text(&self.file, Some(&self.beside), &self.functions)?)?;
        Ok(0)
    }
}

/// The survey of a file, from the cache beside `loader` if it is there.
pub fn of(file: &Path, loader: Option<&Path>) -> Result<Survey> {
    Ok(serde_json::from_slice(&text(file, loader, "")?[HEADER_BYTES..])?)
}

/// As the loader's `hash_of`.
fn hash_of(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(1, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn with_header(flags: [u8; 2], json: &[u8]) -> Vec<u8> {
    [&flags, &hash_of(flags.iter().chain(json).copied()).to_le_bytes()[..], json].concat()
}

/// What the loader reads. A cached survey serves unless it is damaged, or a debug file has come.
fn text(file: &Path, loader: Option<&Path>, functions: &str) -> Result<Vec<u8>> {
    let name = loader.and_then(|loader| cache_name(file, loader, functions));
    let is_current = |text: &Vec<u8>| {
        text.split_first_chunk::<HEADER_BYTES>().is_some_and(|(&[role, verdict, ..], json)| {
            *text == with_header([role, verdict], json)
                && (verdict != ASK_AGAIN || actprof_symbols::symbol_file(file).is_none())
        })
    };
    if let Some(text) = name.as_ref().and_then(|name| fs::read(name).ok()).filter(is_current) {
        return Ok(text);
    }
    let survey = examine(file, functions)?;
    let text = with_header([role(&survey), verdict(file, &survey)], &serde_json::to_vec(&survey)?);
    // A cache that cannot be written only costs time.
    let _ = name.map(|name| store(&name, &text));
    Ok(text)
}

/// As the loader's `cache_path`. The time of the last change tells a new file from an old one in the
/// same place, even where a package manager sets the time of modification.
fn cache_name(file: &Path, loader: &Path, functions: &str) -> Option<PathBuf> {
    let facts = file.metadata().ok()?;
    let (device, inode, size) = (facts.dev(), facts.ino(), facts.size());
    let hash = hash_of(functions.bytes());
    let name = format!(
        "{device:x}-{inode:x}-{size:x}-{:x}-{:x}-{hash:x}",
        facts.ctime(),
        facts.ctime_nsec()
    );
    Some(loader.with_file_name(SURVEYS_NAME).join(name))
}

fn examine(file: &Path, functions: &str) -> Result<Survey> {
    let selectors =
        functions.split_terminator(FUNCTIONS_SEPARATOR).filter(|_| !is_used_by_actprof(file));
    let functions = Functions::new(selectors);
    let selected = |symbol: &str| functions.reached(symbol).map(|name| (FUNCTION, name));
    let known = |symbol: &str| {
        recognise(symbol, || function_name(symbol)).map(|(kind, name)| (kind, name.into()))
    };
    let imports = GUIDES.iter().flat_map(|guide| [guide.compiler_imports, guide.linker_imports]);
    let search = Search {
        hosts: HOSTS,
        imports: &Vec::from_iter(imports.flatten().copied()),
        recognise: &|symbol| selected(symbol).or_else(|| known(symbol)),
        is_within_limit: &|kind, count| kind != FUNCTION || count <= MAX_FUNCTIONS,
    };
    Survey::of_file_guided(file, &search, GUIDES)
        .with_context(|| format!("cannot read {}", file.display()))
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
    let is_compiler = |guide: &&Guide| {
        let found = survey.hosts.get(guide.host.title).filter(|found| found.is_core(guide.host));
        let serves_tools = !guide.compiler_imports.is_empty() && !survey.is_program;
        found.is_some_and(|found| !(serves_tools && found.is_exported))
            || imports(guide.compiler_imports)
    };
    if survey.is_program && GUIDES.iter().any(|guide| imports(guide.linker_imports)) {
        b'l'
    } else if GUIDES.iter().any(is_compiler) {
        b'c'
    } else {
        b'-'
    }
}

/// The loader asks about a stripped host each time, so that a debug file works as soon as it is there.
fn verdict(file: &Path, survey: &Survey) -> u8 {
    let lacks_symbols = HOSTS.iter().any(|host| {
        survey.hosts.get(host.title).is_some_and(|found| {
            found.is_by_clues(host) || !found.is_exported && !found.is_enough(host)
        })
    });
    if lacks_symbols && actprof_symbols::symbol_file(file).is_none() {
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
