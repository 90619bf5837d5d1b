//! What a process compiles, as far as its command line shows.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

/// The extensions of what compilers read.
const SOURCES: &str = "c cc cpp cxx c++ cppm ixx h hh hpp i ii m mm cu hip cl hlsl f for f77 f90 \
    f95 f03 f08 rs swift zig d jl mojo py ll bc mir mlir mlirbc fir ttir ttgir clif wat wasm sv v";

/// The options that are followed by a file other than the input.
const FILE_OPTIONS: &str = "-o --output -MF -MT -MQ -dependency-file -include -include-pch \
    -imacros -main-file-name -serialize-diagnostic-file -load -plugin -dynamic-linker -T";

fn is_listed(list: &str, word: &OsStr) -> bool {
    list.split(' ').any(|listed| word.eq_ignore_ascii_case(listed))
}

/// The arguments that name source files, or else the first that names any file.
pub fn among(arguments: &[OsString]) -> Vec<&Path> {
    let is_value = |before: &OsString| FILE_OPTIONS.split(' ').any(|option| before == option);
    let files = || {
        let operands = arguments.windows(2).filter(|pair| !is_value(&pair[0]));
        let operands = operands.filter(|pair| !pair[1].as_encoded_bytes().starts_with(b"-"));
        operands.map(|pair| Path::new(&pair[1]))
    };
    let is_source = |path: &&Path| path.extension().is_some_and(|end| is_listed(SOURCES, end));
    let sources: Vec<_> = files().filter(is_source).filter(|path| path.is_file()).collect();
    if sources.is_empty() { Vec::from_iter(files().find(|path| path.is_file())) } else { sources }
}

/// What to call the work of a process that had these inputs.
pub fn together(inputs: &BTreeSet<String>) -> String {
    const MOST_NAMED: usize = 3;
    let named = Vec::from_iter(inputs.iter().take(MOST_NAMED).map(String::as_str)).join(", ");
    match inputs.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// The name under which two runs of one build agree on an input: relative to the folder that the
/// run was started in, and without the random name of a temporary file.
pub fn name(compilers_dir: &str, input: &str, runs_dir: &Path) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(compilers_dir).join(input).components() {
        if part != Component::ParentDir || !path.pop() {
            path.push(part);
        }
    }
    if is_temporary(&path, runs_dir) {
        return format!("(a temporary .{} file)", path.extension().unwrap_or_default().display());
    }
    path.strip_prefix(runs_dir).unwrap_or(&path).display().to_string()
}

/// Whether the file lies in the folder for temporary files, or was deleted during the run and may
/// have had a random name.
fn is_temporary(path: &Path, runs_dir: &Path) -> bool {
    let temporary_dir = std::env::temp_dir();
    let may_be_random = || match path.strip_prefix(runs_dir) {
        Ok(relative) => looks_random(relative),
        Err(_) => path.starts_with(&temporary_dir) || looks_random(path),
    };
    path.parent() == Some(&temporary_dir) && runs_dir != temporary_dir
        || may_be_random() && !path.exists()
}

/// The makers of temporary files add six or more letters and digits, which are seldom a word.
fn looks_random(path: &Path) -> bool {
    let is_no_word = |run: &str| {
        run.starts_with("tmp")
            || run.bytes().all(|byte| byte.is_ascii_hexdigit())
            || !run.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
    };
    let path = path.to_string_lossy();
    path.split(|at: char| !at.is_ascii_alphanumeric()).any(|run| run.len() >= 6 && is_no_word(run))
}
