//! What a result depends on apart from its commit: its input files, and the tools around it.

use super::git::{self, Repository};
use actprof_report::history::Conditions;
use actprof_results::Report;
use anyhow::Result;
use object::{Object, ObjectSection, ReadCache};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

/// The mode of a file that cannot be run. One that can may be the compiler itself, as a script may.
const PLAIN_MODE: &str = "100644";
const SCRIPTS: [&str; 2] = ["py", "sh"];
/// No build writes below a folder with one of these names.
const INSTALLED: [&str; 5] = ["usr", "opt", "site-packages", "toolchains", "nix"];

/// A path from the top of the tree, where `named` is relative to its folder `inside`.
pub fn from_top(tree: &Path, inside: &Path, named: &Path) -> PathBuf {
    let mut path = PathBuf::new();
    for part in tree.join(inside).join(named).components() {
        if part != Component::ParentDir || !path.pop() {
            path.push(part);
        }
    }
    path.strip_prefix(tree).map(Path::to_path_buf).unwrap_or(path)
}

/// Those of `paths` that a commit has as files that are neither programs nor scripts.
pub fn plain_files(
    repository: &Repository,
    commit: &str,
    paths: &BTreeSet<PathBuf>,
) -> Result<BTreeSet<PathBuf>> {
    let is_script = |path: &Path| SCRIPTS.iter().any(|end| path.extension() == Some(end.as_ref()));
    let files = repository.files(commit)?.into_iter();
    let files = files
        .filter(|(mode, _, path)| mode == PLAIN_MODE && paths.contains(path) && !is_script(path));
    Ok(files.map(|(_, _, path)| path).collect())
}

/// The version of each input: of those in the repository as `commit` has it, and of those outside.
pub fn inputs(repository: &Repository, commit: &str, paths: &BTreeSet<PathBuf>) -> Conditions {
    let version = |path: &PathBuf| {
        let mut ask = match path.is_absolute() {
            true => {
                repository.git(["hash-object".as_ref(), "--no-filters".as_ref(), path.as_os_str()])
            }
            false => {
                repository.git(["rev-parse", "--verify", &format!("{commit}:{}", path.display())])
            }
        };
        let hash = String::from_utf8(git::output(&mut ask).ok()?).ok()?;
        Some((format!("the input {}", path.display()), hash.get(..10)?.into()))
    };
    paths.iter().filter_map(version).collect()
}

/// For each binary that the result in `dir` ran: its build id if it is installed, and otherwise the
/// compilers that built it.
pub fn tools(dir: &Path, report: &Report, tree: &Path, has_build: bool) -> Conditions {
    let files = report.files.iter().filter(|file| actprof_stacks::metric_of(file).is_some());
    let stacks = files.filter_map(|file| actprof_stacks::Stacks::read(&dir.join(file)).ok());
    let describe = |path: String| {
        let (path, bytes) = (Path::new(&path), ReadCache::new(File::open(&path).ok()?));
        let name = path.file_name()?.to_str().filter(|name| !name.starts_with("libactprof"))?;
        let file = object::File::parse(&bytes).ok()?;
        let is_installed = path.iter().any(|folder| INSTALLED.iter().any(|known| folder == *known));
        if !path.starts_with(tree) && (is_installed || !has_build) {
            let id = file.build_id().ok()??.iter().take(5).map(|byte| format!("{byte:02x}"));
            return Some((format!("the build id of {name}"), id.collect()));
        }
        let comment = file.section_by_name(".comment")?.data().ok()?;
        let makers = BTreeSet::from_iter(git::items(comment).map(String::from_utf8_lossy));
        Some((format!("the compiler of {name}"), Vec::from_iter(makers).join(", ")))
    };
    stacks.flat_map(|stacks| stacks.binaries.into_keys()).filter_map(describe).collect()
}
