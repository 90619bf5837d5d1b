//! Inlined functions, files and lines, from DWARF.

use crate::demangle;
use actprof_stacks::Function;
use addr2line::Loader;
use std::collections::HashMap;
use std::error::Error;
use std::path::{Component, Path, PathBuf};

/// Gives each address's one function its line, and appends the functions that are inlined there.
/// One unit of DWARF that cannot be read does not keep the others from being read.
pub fn add<'a>(
    path: &Path,
    supplement: Option<&Path>,
    places: impl Iterator<Item = (&'a mut Vec<Function>, &'a u64)>,
) -> Result<(), Box<dyn Error>> {
    let loader = Loader::new_with_sup(path, supplement)?;
    let (mut names, mut outcome) = (HashMap::new(), Ok(()));
    for (functions, &address) in places {
        outcome = outcome.and(add_one(&loader, address, functions, &mut names));
    }
    outcome
}

fn add_one(
    loader: &Loader,
    address: u64,
    functions: &mut Vec<Function>,
    names: &mut HashMap<String, Function>,
) -> Result<(), Box<dyn Error>> {
    let (mut frames, mut found) = (vec![], loader.find_frames(address)?);
    while let Some(frame) = found.next()? {
        frames.push(frame);
    }
    let binary = functions[0].binary.clone();
    for (depth, frame) in frames.into_iter().rev().enumerate() {
        // The symbol table's name is kept, since DWARF may give it without its namespaces.
        let is_named = depth == 0 && functions[0].unnamed_in().is_none();
        let symbol = frame.function.as_ref().map(|name| name.raw_name()).transpose()?;
        if let Some(symbol) = symbol.filter(|_| !is_named) {
            let new = |symbol: &String| Function::new(&demangle::name(symbol), &binary);
            let function = names.entry(symbol.into_owned()).or_insert_with_key(new).clone();
            functions.truncate(depth);
            functions.push(Function { inlined: depth > 0, ..function });
        } else if depth > 0 {
            continue;
        }
        if let Some((function, location)) = functions.last_mut().zip(frame.location) {
            (function.file, function.line) = (location.file.map(tidy), location.line);
        }
    }
    Ok(())
}

/// Without the `.` and `..` that a build folder leaves in a path.
fn tidy(file: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(file).components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && path.file_name().is_some() {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path.to_string_lossy().into_owned()
}
