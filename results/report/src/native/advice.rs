//! What would give names to the functions that have none.

use super::Native;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

const MOST_BINARIES: usize = 4;
/// Every binary has some code without a name, such as its stubs for imports.
pub const NEGLIGIBLE_PART: u64 = 100;

/// A note for each binary whose unnamed functions matter, and for each failed search for symbols.
pub fn on_names(native: &Native) -> Vec<String> {
    let mut unnamed = BTreeMap::<&str, u64>::new();
    for stack in &native.stacks {
        let Some(leaf) = stack.frames.last().map(|&at| &native.functions[at as usize]) else {
            continue;
        };
        if let Some(library) = leaf.unnamed_in() {
            let path = if leaf.binary.is_empty() { library } else { &leaf.binary };
            let sum = unnamed.entry(path).or_default();
            *sum = sum.saturating_add(stack.value);
        }
    }
    let least = native.sum(|_| true) / NEGLIGIBLE_PART;
    let mut unnamed = Vec::from_iter(unnamed.into_iter().filter(|(_, value)| *value > least));
    unnamed.sort_by_key(|(_, value)| Reverse(*value));
    unnamed.truncate(MOST_BINARIES);

    let packages = debian_packages(unnamed.iter().map(|(path, _)| *path));
    let advice = unnamed.iter().map(|&(path, value)| {
        let remedy = match packages.get(without_usr(path)).map(String::as_str) {
            Some("libc6") => "install libc6-dbg, or set DEBUGINFOD_URLS".into(),
            Some(package) => format!("install {package}-dbgsym, or set DEBUGINFOD_URLS"),
            None => "build it with -g and do not strip it, or say where its debug file is with \
                     ACTPROF_DEBUG_DIRS or DEBUGINFOD_URLS"
                .into(),
        };
        format!(
            "{} of the {} are in functions of {} that have no name; {remedy}, and measure again",
            native.share(value),
            native.metric,
            file_name(path)
        )
    });
    let problems = native.binaries.iter().filter_map(|(path, binary)| {
        Some(format!("debug information for {}: {}", file_name(path), binary.problem.as_ref()?))
    });
    advice.chain(problems.take(MOST_BINARIES)).collect()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A package may list as `/lib/x` what is now `/usr/lib/x`.
fn without_usr(path: &str) -> &str {
    path.strip_prefix("/usr").unwrap_or(path)
}

/// The packages that own those of the paths that are the system's, by [`without_usr`].
fn debian_packages<'a>(paths: impl Iterator<Item = &'a str>) -> BTreeMap<String, String> {
    let paths = paths.filter(|path| path.starts_with("/usr/") && Path::new(path).is_file());
    let paths = Vec::from_iter(paths.flat_map(|path| [path, without_usr(path)]));
    let mut query = Command::new("dpkg-query");
    query.arg("--search").args(&paths).stdin(Stdio::null());
    let answer = if paths.is_empty() { None } else { query.output().ok() };
    let answer = answer.map(|output| output.stdout).unwrap_or_default();
    let owner = |line: &str| {
        let (packages, path) = line.split_once(": ")?;
        let package = packages.split([':', ',']).next().filter(|name| !name.contains(' '))?;
        Some((without_usr(path).into(), package.into()))
    };
    String::from_utf8_lossy(&answer).lines().filter_map(owner).collect()
}
