//! The native stacks of one metric, as a tree that all sides share.

use super::column::{Column, pack_list};
use super::names::Names;
use crate::native::{Function, Native, Stack};
use actprof_results::Report;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    metric: &'static str,
    has_callers: bool,
    notes: Vec<String>,
    #[serde(serialize_with = "pack_list")]
    functions: Vec<Symbol>,
    /// Node 0 is the root, and a parent comes before its children.
    parent: Column,
    /// The index of a node's function, or the complement of its action's.
    label: Column,
    sides: Vec<Stacks>,
    #[serde(skip)]
    children: HashMap<(i64, i64), i64>,
    #[serde(skip)]
    by_name: HashMap<String, i64>,
}

#[derive(Serialize)]
struct Symbol {
    name: String,
    short: String,
    binary: String,
    file: Option<String>,
    line: Option<u32>,
    inlined: bool,
}

#[derive(Default, Serialize)]
struct Stacks {
    node: Column,
    unit: Column,
    file: Column,
    value: Column,
}

impl Profile {
    /// Each side has the same metric, and the report that its stacks belong to.
    pub fn new(
        sides: &[(&Native, &Report)],
        keeps: impl Fn(&Stack) -> bool,
        names: &mut Names,
    ) -> Self {
        let mut profile = Self::default();
        profile.parent.push(0);
        profile.label.push(0);
        // The new side goes first, since its files and lines are the ones to edit.
        for &(native, report) in sides.iter().rev() {
            (profile.metric, profile.has_callers) = (native.metric, native.has_callers);
            let stacks = profile.add(native, report, &keeps, names);
            profile.sides.insert(0, stacks);
        }
        for note in sides.iter().flat_map(|(native, _)| &native.notes) {
            if !profile.notes.contains(note) {
                profile.notes.push(note.clone());
            }
        }
        profile
    }

    fn add(
        &mut self,
        native: &Native,
        report: &Report,
        keeps: impl Fn(&Stack) -> bool,
        names: &mut Names,
    ) -> Stacks {
        let coverage = report.coverage().unwrap_or_default();
        let only_input = coverage.keys().next().filter(|_| coverage.len() == 1);
        let only_input = only_input.map(|name| name.as_str().into());
        let kept = Vec::from_iter(native.stacks.iter().filter(|stack| keeps(stack)));
        let (mut stacks, labels) = (Stacks::default(), self.labels(&native.functions, &kept));
        for stack in kept {
            let mut node = 0;
            for action in &stack.actions {
                node = self.child(node, !(names.actions.index(action) as i64));
            }
            for &frame in &stack.frames {
                node = self.child(node, labels[frame as usize]);
            }
            let input = stack.input.as_ref().or(only_input.as_ref());
            stacks.node.push(node);
            stacks.unit.push(names.units.index(&stack.unit) as i64);
            stacks.file.push(names.file(input, &coverage) as i64);
            stacks.value.push(stack.value.try_into().unwrap_or(i64::MAX));
        }
        stacks
    }

    /// A name is one function, wherever it was inlined and whichever side's binary holds it. Its
    /// costliest copy gives the line. A function that no stack holds is left out.
    fn labels(&mut self, functions: &[Function], stacks: &[&Stack]) -> Vec<i64> {
        let mut weights = BTreeMap::<usize, u64>::new();
        for stack in stacks {
            for &frame in &stack.frames {
                let weight = weights.entry(frame as usize).or_default();
                *weight = weight.saturating_add(stack.value);
            }
        }
        let (mut used, mut labels) = (Vec::from_iter(weights), vec![0; functions.len()]);
        used.sort_by_key(|&(_, weight)| Reverse(weight));
        for (index, _) in used {
            let Function { name, short, binary, file, line, inlined, .. } =
                functions[index].clone();
            labels[index] = *self.by_name.entry(name.clone()).or_insert_with(|| {
                self.functions.push(Symbol { name, short, binary, file, line, inlined });
                self.functions.len() as i64 - 1
            });
        }
        labels
    }

    fn child(&mut self, parent: i64, label: i64) -> i64 {
        *self.children.entry((parent, label)).or_insert_with(|| {
            self.parent.push(parent);
            self.label.push(label);
            self.label.len() as i64 - 1
        })
    }
}
