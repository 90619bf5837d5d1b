//! Writes a file in Callgrind's format for each action name.

use actprof_callgrind::{Cost, FileId, FunctionId, Profile, Profiles, Source, file_name};
use actprof_core::select::print_name;
use actprof_plugin::{Outputs, Result};
use actprof_stacks::{Amounts, CallTree, Location, ROOT};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// The amounts that belong to each action name, those of nested actions included.
fn by_name(amounts: &Amounts) -> BTreeMap<String, Vec<&FxHashMap<u32, u64>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (place, values) in amounts {
        for name in
            BTreeSet::from_iter(place.actions.iter().map(|(kind, name)| print_name(kind, name)))
        {
            all.entry(name).or_default().push(values);
        }
    }
    all
}

/// A tree's functions and files, as the profiles know them.
struct Names<'a> {
    tree: &'a CallTree,
    profiles: Profiles,
    functions: Vec<FunctionId>,
    files: FxHashMap<u32, FileId>,
}

impl Names<'_> {
    /// The innermost line of a node, in the function that is not inlined.
    fn source(&mut self, node: u32) -> Option<Source> {
        let (location, (function, _)) = (self.tree.frames(node).next()?, self.tree.called(node)?);
        let (function, path) = (self.functions[function as usize], self.tree.file(location));
        let Location { file, line, .. } = location;
        let file =
            path.map(|path| *self.files.entry(file).or_insert_with(|| self.profiles.file(path)));
        Some(Source { function, file, line })
    }
}

pub fn write(tree: &CallTree, outputs: &mut Outputs) -> Result<()> {
    let mut profiles = Profiles::default();
    let functions = tree.names.functions.iter().map(|function| {
        let object = if function.binary.is_empty() { &function.name } else { &function.binary };
        profiles.function(object, function.file.as_deref(), &function.name)
    });
    let mut names =
        Names { tree, functions: functions.collect(), profiles, files: FxHashMap::default() };
    let (calls, mut totals) = (by_name(&tree.calls), Totals::new(tree));
    for (action, places) in by_name(&tree.places) {
        let mut profile = Profile::default();
        let mut call = |names: &mut Names, site, callee: u32, cost| {
            let line = tree.names.functions[callee as usize].line.unwrap_or(0);
            let callee = (names.functions[callee as usize], line);
            names.source(site).into_iter().for_each(|site| profile.add_call(site, callee, cost));
        };
        for (&node, &calls) in calls.get(&action).into_iter().flatten().copied().flatten() {
            let Some((callee, site)) = tree.called(node) else { continue };
            call(&mut names, site, callee, Cost { calls, instructions: 0 });
        }
        for (site, callee, instructions) in totals.of_calls(&places) {
            call(&mut names, site, callee, Cost { calls: 0, instructions });
        }
        profile.drop_calls_never_made();
        for (&node, &count) in places.into_iter().flatten() {
            names.source(node).into_iter().for_each(|source| profile.add_own(source, count));
        }
        names.profiles.save(profile, &action, &outputs.claim(&file_name(&action))?)?;
    }
    Ok(())
}

/// Adds up the stacks of some places by node, in time that depends on those places alone.
struct Totals<'a> {
    tree: &'a CallTree,
    sums: Vec<u64>,
    /// Whether a node's function is among its callers too.
    is_recursive: Vec<bool>,
}

impl<'a> Totals<'a> {
    fn new(tree: &'a CallTree) -> Self {
        Self { tree, sums: vec![0; tree.node_count()], is_recursive: tree.recursive_nodes() }
    }

    /// The calling node, the callee and the cost of each call. A function's cost is counted at its
    /// outermost call alone, since viewers add up the calls to a function to get its total.
    fn of_calls(&mut self, places: &[&FxHashMap<u32, u64>]) -> Vec<(u32, u32, u64)> {
        let (tree, mut nodes, mut calls) = (self.tree, vec![], vec![]);
        for (&leaf, &count) in places.iter().copied().flatten() {
            // A sum is one too high while it is in use, which marks its node as listed.
            let mut node = leaf;
            while node != ROOT && self.sums[node as usize] == 0 {
                self.sums[node as usize] = 1;
                nodes.push(node);
                node = tree.parent(node);
            }
            self.sums[leaf as usize] = self.sums[leaf as usize].saturating_add(count);
        }
        nodes.sort_unstable();
        for node in nodes.into_iter().rev() {
            let (sum, parent) =
                (std::mem::take(&mut self.sums[node as usize]) - 1, tree.parent(node));
            let Some(location) = tree.frames(node).next().filter(|_| parent != ROOT) else {
                continue;
            };
            self.sums[parent as usize] = self.sums[parent as usize].saturating_add(sum);
            if !tree.function(location).inlined && !self.is_recursive[node as usize] {
                calls.push((parent, location.function, sum));
            }
        }
        calls
    }
}
