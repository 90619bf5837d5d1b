//! The native stacks of one metric, as a tree that all sides share.

use super::column::{Column, pack_list};
use super::listings::Listings;
use super::names::Names;
use crate::native::{Function, Native, Role, Stack};
use actprof_results::{Coverage, Report, Text};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    metric: &'static str,
    has_callers: bool,
    is_estimated: bool,
    notes: Vec<String>,
    #[serde(serialize_with = "pack_list")]
    functions: Vec<Symbol>,
    /// Node 0 is the root, and a parent comes before its children.
    parent: Column,
    /// The index of a node's function, or the complement of its action's.
    label: Column,
    sides: Vec<Stacks>,
    calls: Vec<Calls>,
    source: Option<Listings>,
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
    role: Role,
}

#[derive(Default, Serialize)]
pub struct Stacks {
    node: Column,
    unit: Column,
    file: Column,
    value: Column,
}

/// How often one function called another, in the actions of a node.
#[derive(Default, Serialize)]
struct Calls {
    node: Column,
    caller: Column,
    callee: Column,
    count: Column,
}

/// A stack's node, unit and file on the page.
pub type Place = [i64; 3];

impl Stacks {
    pub fn push(&mut self, [node, unit, file]: Place, value: u64) {
        self.node.push(node);
        self.unit.push(unit);
        self.file.push(file);
        self.value.push(value.try_into().unwrap_or(i64::MAX));
    }
}

/// The inputs of a report.
struct Inputs {
    coverage: Coverage,
    /// Stacks that were pooled are of this input, if there was no other.
    only: Option<Text>,
}

impl Inputs {
    fn new(report: &Report) -> Self {
        let coverage = report.coverage().unwrap_or_default();
        let only =
            coverage.keys().next().filter(|_| coverage.len() == 1).map(|name| name.as_str().into());
        Self { coverage, only }
    }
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
            let calls = profile.add_calls(native, names);
            profile.calls.insert(0, calls);
            profile.is_estimated |= native.is_estimated;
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
        let inputs = Inputs::new(report);
        let kept = Vec::from_iter(native.stacks.iter().filter(|stack| keeps(stack)));
        let (mut stacks, labels) = (Stacks::default(), self.labels(&native.functions, &kept));
        for stack in kept {
            let [mut node, unit, file] = self.place(stack, &inputs, names);
            for &frame in &stack.frames {
                node = self.child(node, labels[frame as usize]);
            }
            stacks.push([node, unit, file], stack.value);
        }
        stacks
    }

    /// Its node is that of the stack's innermost action.
    fn place(&mut self, stack: &Stack, inputs: &Inputs, names: &mut Names) -> Place {
        let actions = stack.actions.iter();
        let node =
            actions.fold(0, |node, action| self.child(node, !(names.actions.index(action) as i64)));
        let file = names.file(stack.input.as_ref().or(inputs.only.as_ref()), &inputs.coverage);
        [node, names.units.index(&stack.unit) as i64, file as i64]
    }

    /// The page's index of each function that it has.
    fn known(&self, native: &Native) -> Vec<Option<i64>> {
        native.functions.iter().map(|function| self.by_name.get(&function.name).copied()).collect()
    }

    /// Only the calls between functions, and in actions, that the page has stacks of.
    fn add_calls(&self, native: &Native, names: &Names) -> Calls {
        let (labels, mut sums) = (self.known(native), BTreeMap::<_, u64>::new());
        let key = |call: &Stack| {
            let child = |node, action| {
                self.children.get(&(node, !(names.actions.get(action)? as i64))).copied()
            };
            let [caller, callee] = call.frames.last_chunk()?.map(|frame| labels[frame as usize]);
            Some([call.actions.iter().try_fold(0, child)?, caller?, callee?])
        };
        for (key, times) in native.calls.iter().filter_map(|call| Some((key(call)?, call.value))) {
            sums.entry(key).and_modify(|sum| *sum = sum.saturating_add(times)).or_insert(times);
        }
        let mut calls = Calls::default();
        for ([node, caller, callee], times) in sums {
            calls.node.push(node);
            calls.caller.push(caller);
            calls.callee.push(callee);
            calls.count.push(times.try_into().unwrap_or(i64::MAX));
        }
        calls
    }

    /// Adds the source of the costliest functions of `native`, which is the one side of the page.
    pub fn add_source(
        &mut self,
        native: &Native,
        report: &Report,
        dirs: &[PathBuf],
        names: &mut Names,
    ) {
        let (labels, inputs) = (self.known(native), Inputs::new(report));
        self.source =
            Some(Listings::new(native, &labels, dirs, |stack| self.place(stack, &inputs, names)));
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
                let role = Role::of(&functions[index]);
                self.functions.push(Symbol { name, short, binary, file, line, inlined, role });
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
