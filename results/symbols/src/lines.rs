//! Inlined functions, files and lines, from DWARF.

use actprof_demangle::profile_name;
use actprof_stacks::{CallTree, Function, Location, ROOT};
use addr2line::Loader;
use rustc_hash::FxHashMap;
use std::error::Error;
use std::path::{Component, Path, PathBuf};

/// The debug information of one binary.
pub struct Lines<'a> {
    loader: Loader,
    binary: &'a str,
    /// The tree's indices for symbols that are called and for those that are inlined, and for files.
    functions: [FxHashMap<String, u32>; 2],
    files: FxHashMap<String, u32>,
}

impl<'a> Lines<'a> {
    pub fn open(
        path: &Path,
        supplement: Option<&Path>,
        binary: &'a str,
    ) -> Result<Self, Box<dyn Error>> {
        let (functions, files) = Default::default();
        Ok(Self { loader: Loader::new_with_sup(path, supplement)?, binary, functions, files })
    }

    /// The chain at `address`, if anything is known of it. The symbol table says that the address is
    /// in `function`. A function that has no line yet gets the one from here.
    pub fn chain(
        &mut self,
        address: u64,
        function: u32,
        tree: &mut CallTree,
    ) -> Result<Option<u32>, Box<dyn Error>> {
        let (mut frames, mut found) = (vec![], self.loader.find_frames(address)?);
        while let Some(frame) = found.next()? {
            frames.push(frame);
        }
        let mut chain = ROOT;
        for (depth, frame) in frames.into_iter().rev().enumerate() {
            // The symbol table's name is kept, since DWARF may give it without its namespaces.
            let is_named =
                depth == 0 && tree.names.functions[function as usize].unnamed_in().is_none();
            let symbol = frame.function.as_ref().map(|name| name.raw_name()).transpose()?;
            let function = match symbol.filter(|_| !is_named) {
                Some(symbol) => {
                    cached(&mut self.functions[usize::from(depth > 0)], &symbol, || {
                        let named = Function::new(&profile_name(&symbol), self.binary);
                        tree.names.intern(Function { inlined: depth > 0, ..named })
                    })
                }
                None if depth > 0 => continue,
                None => function,
            };
            let (path, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let file = path
                .map_or(0, |path| cached(&mut self.files, path, || tree.intern_file(&tidy(path))));
            let known = &mut tree.names.functions[function as usize];
            if known.line.is_none() && path.is_some() {
                (known.file, known.line) = (path.map(tidy), line);
            }
            chain = tree.child(chain, Location { function, file, line: line.unwrap_or(0) });
        }
        Ok((chain != ROOT).then_some(chain))
    }
}

fn cached(known: &mut FxHashMap<String, u32>, key: &str, make: impl FnOnce() -> u32) -> u32 {
    known.get(key).copied().unwrap_or_else(|| *known.entry(key.into()).or_insert(make()))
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
