//! Stacks whose frames have source lines, kept as a tree, with the numbers of calls.

mod file;
mod spread;
mod thin;

pub use thin::Thinning;

use crate::function::within;
use crate::sum::{self, ByPlace};
use crate::{Frames, Function, Place, Stacks, Text};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The node of the stack that has no frames.
pub const ROOT: u32 = 0;

/// Values by place and by node.
pub type Amounts = ByPlace<u32>;

/// A line of a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    /// An index into the functions of [`CallTree::names`].
    pub function: u32,
    /// An index for [`CallTree::file`]. Like the line, it is 0 if it is not known.
    pub file: u32,
    /// The line in that file.
    pub line: u32,
}

/// Amounts by place and stack. A stack is a node, which stands for its parent's frames and one more.
///
/// The node of one function with those that are inlined into it, and no callers, is a *chain*.
#[derive(Debug)]
pub struct CallTree {
    /// The functions and binaries. It has no places.
    pub names: Stacks,
    /// What each stack's innermost frame ran itself.
    pub places: Amounts,
    /// How often each call was made, by pooled place. A node is the caller's chain, then the callee.
    pub calls: Amounts,
    /// Whether the callers in `places` are estimates. The innermost chains are exact either way.
    pub is_estimated: bool,
    /// What a reader should know of how the numbers were measured.
    pub notes: BTreeSet<String>,
    files: Vec<Text>,
    file_indices: FxHashMap<Text, u32>,
    /// A parent comes before its children.
    nodes: Vec<(u32, Location)>,
    children: FxHashMap<(u32, Location), u32>,
}

impl Default for CallTree {
    fn default() -> Self {
        let (names, places, calls, notes, file_indices, children) = Default::default();
        let (files, nodes) = (vec!["".into()], vec![Default::default()]);
        Self {
            names,
            places,
            calls,
            is_estimated: false,
            notes,
            files,
            file_indices,
            nodes,
            children,
        }
    }
}

impl From<Stacks> for CallTree {
    fn from(mut stacks: Stacks) -> Self {
        let places = std::mem::take(&mut stacks.places);
        let mut tree = Self { names: stacks, ..Self::default() };
        for (place, stacks) in places {
            let mut stacks = Vec::from_iter(stacks);
            stacks.sort_unstable();
            let nodes = stacks.into_iter().map(|(frames, value)| {
                (frames.iter().fold(ROOT, |node, &function| tree.enter(node, function)), value)
            });
            let nodes = nodes.collect();
            tree.places.insert(place, nodes);
        }
        tree
    }
}

impl CallTree {
    /// The index of a source file.
    pub fn intern_file(&mut self, path: &str) -> u32 {
        if path.is_empty() {
            return 0;
        }
        self.file_indices.get(path).copied().unwrap_or_else(|| {
            let (path, index) = (Text::from(path), self.files.len() as u32);
            self.file_indices.insert(path.clone(), index);
            self.files.push(path);
            index
        })
    }

    /// The path of a location's file, if its line is known.
    pub fn file(&self, location: Location) -> Option<&Text> {
        self.files.get(location.file as usize).filter(|path| !path.is_empty() && location.line > 0)
    }

    /// Makes the paths of the source files in `folder` relative to it.
    pub fn strip_folder(&mut self, folder: &str) {
        for path in &mut self.files {
            *path = within(folder, path).map_or(path.clone(), Text::from);
        }
        self.names.functions.iter_mut().for_each(|function| function.strip_folder(folder));
    }

    /// The node for one more frame.
    pub fn child(&mut self, parent: u32, location: Location) -> u32 {
        *self.children.entry((parent, location)).or_insert_with(|| {
            self.nodes.push((parent, location));
            self.nodes.len() as u32 - 1
        })
    }

    /// The node for one more frame, on no known line of `function`.
    pub fn enter(&mut self, parent: u32, function: u32) -> u32 {
        self.child(parent, Location { function, ..Location::default() })
    }

    /// The node for the frames of `chain` after those of `callers`.
    pub fn graft(&mut self, callers: u32, chain: u32) -> u32 {
        if chain == ROOT || callers == ROOT {
            return chain.max(callers);
        }
        let (outer, location) = self.nodes[chain as usize];
        let parent = self.graft(callers, outer);
        self.child(parent, location)
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The node without its innermost frame.
    pub fn parent(&self, node: u32) -> u32 {
        self.nodes[node as usize].0
    }

    /// A node's frames, innermost first.
    pub fn frames(&self, node: u32) -> impl Iterator<Item = Location> {
        self.ancestry(node).map(|node| self.nodes[node as usize].1)
    }

    fn ancestry(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node)))
            .take_while(|&at| at != ROOT)
    }

    /// The function of a location.
    pub fn function(&self, location: Location) -> &Function {
        &self.names.functions[location.function as usize]
    }

    /// The innermost function of a node that is not inlined, and the node of its callers.
    pub fn called(&self, node: u32) -> Option<(u32, u32)> {
        let mut frames = self.ancestry(node).map(|node| self.nodes[node as usize]);
        let (callers, location) = frames.find(|&(_, location)| !self.function(location).inlined)?;
        Some((location.function, callers))
    }

    /// For each node, whether the function of its innermost frame has an outer frame too.
    pub fn recursive_nodes(&self) -> Vec<bool> {
        let count = self.nodes.len();
        let (mut first_child, mut next_sibling) = (vec![ROOT; count], vec![ROOT; count]);
        for (node, &(parent, _)) in self.nodes.iter().enumerate().skip(1) {
            next_sibling[node] = std::mem::replace(&mut first_child[parent as usize], node as u32);
        }
        let (mut is_recursive, mut open) =
            (vec![false; count], vec![0_u32; self.names.functions.len()]);
        let function = |node: u32| self.nodes[node as usize].1.function as usize;
        let mut node = first_child[ROOT as usize];
        while node != ROOT {
            is_recursive[node as usize] = open[function(node)] > 0;
            open[function(node)] += 1;
            let mut next = first_child[node as usize];
            while node != ROOT && next == ROOT {
                open[function(node)] -= 1;
                (next, node) = (next_sibling[node as usize], self.parent(node));
            }
            node = next;
        }
        is_recursive
    }

    /// Adds to `amounts`, which may be apart from any tree.
    pub fn add(amounts: &mut Amounts, place: Place, values: impl IntoIterator<Item = (u32, u64)>) {
        sum::add(amounts, place, values);
    }

    /// As [`Stacks::pool_smallest`], once `amounts` has more than `allowed` values by unit. A costly
    /// unit keeps its small lines too.
    pub fn pool_smallest(amounts: &mut Amounts, allowed: usize, most: usize) -> u64 {
        if sum::count_by_unit(amounts) > allowed {
            sum::pool_smallest(amounts, most, sum::mean)
        } else {
            0
        }
    }

    /// The sum of all values.
    pub fn total(&self) -> u64 {
        sum::total(&self.places)
    }

    /// What each function ran itself, with all that is inlined in it.
    pub fn flatten(&self, amounts: &Amounts) -> Stacks {
        let (mut flat, mut indices) = (Stacks::default(), vec![None; self.names.functions.len()]);
        flat.binaries = self.names.binaries.clone();
        for (place, values) in amounts {
            let called =
                values.iter().filter_map(|(&node, &value)| Some((self.called(node)?.0, value)));
            let mut called = Vec::from_iter(called);
            called.sort_unstable();
            let stacks = called.into_iter().map(|(function, value)| {
                let intern = || flat.intern(self.names.functions[function as usize].clone());
                (Frames::from([*indices[function as usize].get_or_insert_with(intern)]), value)
            });
            let stacks = Vec::from_iter(stacks);
            flat.add(place.clone(), stacks);
        }
        flat
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: Self) {
        if self.names.functions.is_empty() && self.places.is_empty() {
            return *self = other;
        }
        let functions = self.names.add_names(other.names.binaries, other.names.functions);
        let files = Vec::from_iter(other.files.iter().map(|path| self.intern_file(path)));
        let mut nodes = vec![ROOT];
        for &(parent, at) in &other.nodes[1..] {
            let (function, file) = (functions[at.function as usize], files[at.file as usize]);
            nodes.push(self.child(nodes[parent as usize], Location { function, file, ..at }));
        }
        for (to, from) in [(&mut self.places, other.places), (&mut self.calls, other.calls)] {
            for (place, values) in from {
                sum::add(
                    to,
                    place,
                    values.into_iter().map(|(at, value)| (nodes[at as usize], value)),
                );
            }
        }
        self.is_estimated |= other.is_estimated;
        self.notes.extend(other.notes);
    }
}
