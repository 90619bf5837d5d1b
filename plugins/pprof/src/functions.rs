//! From a profile, whose frames have lines, to stacks of functions.

use crate::Profile;
use crate::profile::{Frame, Stack};
use actprof_stacks::{CallTree, Frames, Location, Place, ROOT, Stacks};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

fn place(stack: &Stack) -> Place {
    let actions = stack.actions.iter().map(|(kind, name)| ((&**kind).into(), (&**name).into()));
    Place {
        input: stack.input.clone(),
        actions: actions.collect(),
        unit: stack.unit.as_str().into(),
    }
}

impl Profile {
    /// The samples with the line of every frame. `stacks` are those of [`Self::by_function`].
    pub fn by_line(&self, stacks: &Stacks) -> CallTree {
        let (mut tree, mut chains) = (CallTree::default(), HashMap::<*const Frame, u32>::new());
        tree.names.binaries = stacks.binaries.clone();
        stacks.functions.iter().for_each(|function| _ = tree.names.intern(function.clone()));
        for (stack, weight) in &self.stacks {
            let mut node = ROOT;
            for frame in &stack.frames {
                let chain = *chains.entry(Arc::as_ptr(frame)).or_insert_with(|| {
                    frame.0.iter().fold(ROOT, |outer, at| {
                        let file = tree.intern_file(at.file.as_deref().unwrap_or_default());
                        let (function, line) =
                            (tree.names.intern(at.clone()), at.line.unwrap_or(0));
                        tree.child(outer, Location { function, file, line })
                    })
                });
                node = tree.graft(node, chain);
            }
            CallTree::add(&mut tree.places, place(stack), [(node, weight.samples)]);
        }
        tree
    }

    /// The samples by function. Each function gets the line that most samples passed through.
    pub fn by_function(&self) -> Stacks {
        let mut stacks = Stacks::default();
        self.binaries.iter().for_each(|(path, binary)| stacks.describe(path, binary.clone()));
        // The indices of a frame's functions, and its samples.
        let mut known = HashMap::<*const Frame, (&Frame, Vec<u32>, u64)>::new();
        for (stack, weight) in &self.stacks {
            let mut frames = vec![];
            for frame in &stack.frames {
                let (_, indices, samples) = known.entry(Arc::as_ptr(frame)).or_insert_with(|| {
                    (frame, frame.0.iter().map(|at| stacks.intern(at.clone())).collect(), 0)
                });
                *samples = samples.saturating_add(weight.samples);
                frames.extend_from_slice(indices);
            }
            stacks.add(place(stack), [(Frames::from(frames), weight.samples)]);
        }
        let mut by_line = BTreeMap::<_, u64>::new();
        for (frame, indices, samples) in known.into_values() {
            for (function, index) in frame.0.iter().zip(indices).filter(|at| at.0.line.is_some()) {
                let sum = by_line.entry((index, &function.file, function.line)).or_default();
                *sum = sum.saturating_add(samples);
            }
        }
        let mut by_line = Vec::from_iter(by_line);
        by_line.sort_by_key(|&((index, ..), samples)| (index, Reverse(samples)));
        by_line.dedup_by_key(|((index, ..), _)| *index);
        for ((index, file, line), _) in by_line {
            let function = &mut stacks.functions[index as usize];
            (function.file, function.line) = (file.clone(), line);
        }
        stacks
    }
}
