//! The stored form of a tree: as for stacks, gzip members of one JSON line each, which add up.

use super::{Amounts, CallTree, Location, ROOT};
use crate::file::{FORMAT, StoredPlace, Texts, append, pack, read_lines, replace};
use crate::{Binary, Function, Text, sum};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

/// No profiler goes deeper, even with inlined frames, so a deeper stack is from a damaged file.
const DEEPEST: u32 = 16384;

/// The numbers of a place are pairs: how far a node comes after the one before, and its value.
#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    estimated: bool,
    #[serde(default)]
    notes: BTreeSet<String>,
    binaries: BTreeMap<String, Binary>,
    functions: Vec<Function>,
    texts: Vec<Text>,
    nodes: Nodes,
    places: Vec<StoredPlace>,
    calls: Vec<StoredPlace>,
}

/// Every node but the root, which is number 0.
#[derive(Default, Serialize, Deserialize)]
struct Nodes {
    /// How far the parent comes before the node.
    parent: Vec<u32>,
    function: Vec<u32>,
    /// The index of a text. These two lists are empty if no line is known.
    file: Vec<u32>,
    line: Vec<u32>,
}

impl CallTree {
    /// Reads and sums a file.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut sum = Self::default();
        read_lines(path, |line: &Line| line.format, |line| sum.add_line(line))?;
        Ok(sum)
    }

    fn add_line(&mut self, line: Line) -> Option<()> {
        let Nodes { parent, function, file, line: lines } = &line.nodes;
        let functions = self.names.add_names(line.binaries, line.functions);
        let (mut nodes, mut files) = (vec![(ROOT, 0)], vec![None; line.texts.len()]);
        self.children.reserve(parent.len());
        for (index, (&distance, &function)) in parent.iter().zip(function).enumerate() {
            let (parent, depth) = *nodes.get(nodes.len().checked_sub(distance as usize)?)?;
            let file = match file.get(index).map(|&text| text as usize) {
                Some(text) => {
                    *files.get_mut(text)?.get_or_insert_with(|| self.intern_file(&line.texts[text]))
                }
                None => 0,
            };
            let function = *functions.get(function as usize)?;
            let location =
                Location { function, file, line: lines.get(index).copied().unwrap_or(0) };
            nodes.push((self.child(parent, location), (depth < DEEPEST).then_some(depth + 1)?));
        }
        for (to, from) in [(&mut self.places, line.places), (&mut self.calls, line.calls)] {
            for stored in from {
                let mut index = 0_usize;
                let values = stored.3.as_chunks().0.iter().map(|&[distance, value]| {
                    index = index.checked_add(distance as usize)?;
                    Some((nodes.get(index)?.0, value))
                });
                sum::add(to, stored.place(&line.texts)?, values.collect::<Option<Vec<_>>>()?);
            }
        }
        self.is_estimated |= line.estimated;
        self.notes.extend(line.notes);
        Some(())
    }

    /// Only the nodes that are in use are stored, in the order in which the places need them.
    fn packed(&self) -> io::Result<Vec<u8>> {
        let (mut texts, mut nodes) = (Texts::default(), Nodes::default());
        let files = Vec::from_iter(self.files.iter().map(|path| texts.index(path) as u32));
        let (mut numbers, mut missing) = (vec![0_u32; self.nodes.len()], vec![]);
        let mut store = |amounts: &Amounts| {
            let places = amounts.iter().map(|(place, values)| {
                let mut values = Vec::from_iter(values.iter().map(|(&node, &value)| (node, value)));
                values.sort_unstable();
                for (node, _) in &mut values {
                    missing
                        .extend(self.ancestry(*node).take_while(|&at| numbers[at as usize] == 0));
                    for new in missing.drain(..).rev() {
                        let ((parent, at), number) =
                            (self.nodes[new as usize], nodes.parent.len() as u32 + 1);
                        numbers[new as usize] = number;
                        nodes.parent.push(number - numbers[parent as usize]);
                        nodes.function.push(at.function);
                        if files.len() > 1 {
                            nodes.file.push(files[at.file as usize]);
                            nodes.line.push(at.line);
                        }
                    }
                    *node = numbers[*node as usize];
                }
                values.sort_unstable();
                let mut last = 0;
                let pairs = values.into_iter().flat_map(|(node, value)| {
                    [u64::from(node - std::mem::replace(&mut last, node)), value]
                });
                StoredPlace::new(place, pairs.collect(), &mut texts)
            });
            Vec::from_iter(places)
        };
        let (places, calls) = (store(&self.places), store(&self.calls));
        let (binaries, functions) = (self.names.binaries.clone(), self.names.functions.clone());
        let (estimated, notes, texts) = (self.is_estimated, self.notes.clone(), texts.all);
        pack(&Line {
            format: FORMAT,
            estimated,
            notes,
            binaries,
            functions,
            texts,
            nodes,
            places,
            calls,
        })
    }

    /// Replaces the file, or leaves it whole if the disk fills.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        replace(path, &self.packed()?)
    }

    /// Adds to the file, whose size stays bounded. Nobody else may write to it meanwhile.
    pub fn append_to(&self, path: &Path) -> io::Result<()> {
        if !append(path, &self.packed()?)? {
            return Ok(());
        }
        let mut sum = Self::read(path)?;
        sum.shrink();
        sum.write(path)
    }
}
