//! Makes the functions of two builds comparable by name.

use super::advice::{NEGLIGIBLE_PART, file_name};
use super::{Function, Naming, Native};
use std::collections::{BTreeSet, HashSet};

/// Stands for the functions that cannot be told apart on both sides.
const UNNAMED: &str = "[unnamed functions]";

/// Afterwards, functions with one name are the same code on both sides, and a name that one side
/// lacks did not run there.
pub fn align([base, new]: &mut [Native; 2]) {
    if base.has_callers && (has_fewer_lines(base, new) || has_fewer_lines(new, base)) {
        for side in [&mut *base, &mut *new] {
            let functions = &side.functions;
            let is_called = |frame: &u32| !functions[*frame as usize].inlined;
            side.stacks.iter_mut().for_each(|stack| stack.frames.retain(is_called));
        }
    }
    if base.has_callers != new.has_callers {
        for side in [&mut *base, &mut *new] {
            let functions = &side.functions;
            for stack in &mut side.stacks {
                let called =
                    stack.frames.iter().rfind(|frame| !functions[**frame as usize].inlined);
                stack.frames = Vec::from_iter(called.copied());
            }
            (side.has_callers, side.is_estimated) = (false, false);
        }
        new.notes.push(format!(
            "one side has its {} without callers and lines, so functions are compared by what they ran \
             themselves; measure it again to see who called them",
            new.metric
        ));
    }
    let (in_base, in_new) = (unpaired(base, new), unpaired(new, base));
    let (mut libraries, mut matters) = (BTreeSet::new(), false);
    for (side, unpaired) in [(&mut *base, in_base), (&mut *new, in_new)] {
        let pool = side.functions.len() as u32;
        for stack in &mut side.stacks {
            for frame in stack.frames.iter_mut().filter(|frame| unpaired[**frame as usize]) {
                let function = &side.functions[std::mem::replace(frame, pool) as usize];
                let library = function.unnamed_in().unwrap_or(file_name(&function.binary));
                if !libraries.contains(library) {
                    libraries.insert(library.to_owned());
                }
            }
            stack.frames.dedup_by(|a, b| *a == pool && *b == pool);
        }
        let pooled = side.sum(|stack| stack.frames.last() == Some(&pool));
        matters |= pooled > side.sum(|_| true) / NEGLIGIBLE_PART;
        side.functions.push(Function::new(UNNAMED, ""));
    }
    new.notes.extend(matters.then(|| {
        format!(
            "{UNNAMED} sums those of {} that have no name on one side or both, since addresses \
             differ between builds; measure builds that are not stripped",
            crate::gate::some_of(&Vec::from_iter(libraries))
        )
    }));
}

/// How well `side` could name the functions of the other side's binary at `path`. The two builds
/// may be in different folders, and two programs may differ in name too.
fn naming(side: &Native, path: &str, other: &Native) -> Naming {
    let has =
        |side: &Native, path: &str| side.binaries.keys().any(|at| file_name(at) == file_name(path));
    let is_shared = has(side, path);
    let is_counterpart =
        |at: &str| if is_shared { file_name(at) == file_name(path) } else { !has(other, at) };
    let counterparts = side.binaries.iter().filter(|(at, _)| is_counterpart(at));
    let unknown = if side.binaries.is_empty() { Naming::Exports } else { Naming::Lines };
    counterparts.map(|(_, binary)| binary.naming).min().unwrap_or(unknown)
}

/// Inlined functions would then seem to come from nowhere, and their callers to shrink.
fn has_fewer_lines(side: &Native, other: &Native) -> bool {
    let mut with_lines = other.binaries.iter().filter(|(_, at)| at.naming == Naming::Lines);
    with_lines.any(|(path, _)| naming(side, path, other) < Naming::Lines)
}

/// For each function of `side`, whether the other side may have it under another name.
fn unpaired(side: &Native, other: &Native) -> Vec<bool> {
    let names: HashSet<_> = other.functions.iter().map(|function| &*function.name).collect();
    let unnamed = || other.functions.iter().filter(|function| function.unnamed_in().is_some());
    let builds = |side: &Native, library: &str| -> BTreeSet<Option<String>> {
        let of_library = side.functions.iter().filter(|at| at.unnamed_in() == Some(library));
        of_library.map(|function| function.build_id.clone()).collect()
    };
    let libraries: BTreeSet<_> = unnamed().filter_map(Function::unnamed_in).collect();
    let is_one_build = |library: &&str| {
        let own = builds(side, library);
        own.len() == 1 && !own.contains(&None) && own == builds(other, library)
    };
    let unchanged: BTreeSet<_> = libraries.iter().copied().filter(is_one_build).collect();
    let better_named = side.binaries.iter().filter(|(path, binary)| {
        binary.naming > Naming::Exports && naming(other, path, side) == Naming::Exports
    });
    let better_named: HashSet<_> =
        better_named.map(|(path, _)| path).filter(|_| !libraries.is_empty()).collect();
    let is_unpaired = |function: &Function| match function.unnamed_in() {
        Some(library) => !unchanged.contains(library),
        None => better_named.contains(&function.binary) && !names.contains(&*function.name),
    };
    side.functions.iter().map(is_unpaired).collect()
}
