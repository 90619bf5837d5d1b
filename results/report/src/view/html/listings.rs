//! The source of the costliest functions, with what each line cost.

use super::column::{Column, pack_list};
use super::profile::{Place, Stacks};
use crate::native::{Native, Stack};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

const MOST_FUNCTIONS: usize = 500;
const MOST_FILE_BYTES: u64 = 16 << 20;
/// So many lines are shown before and after each one that has a cost.
const CONTEXT: u32 = 3;

#[derive(Default, Serialize)]
pub struct Listings {
    #[serde(serialize_with = "pack_list")]
    texts: Vec<Listing>,
    /// For each line and place, what ran in and under the line. The nodes are those of actions.
    stacks: Stacks,
    function: Column,
    line: Column,
    own: Column,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    function: i64,
    file: String,
    /// Whether the file was changed after the run, so that its lines may have moved.
    is_newer: bool,
    lines: Vec<(u32, String)>,
}

/// Hands over each line of a stack once, with its function and whether the stack ends there.
fn each_line<'a>(
    native: &'a Native,
    stack: &Stack,
    mut visit: impl FnMut(u32, &'a str, u32, bool),
) {
    let mut frames = Vec::from_iter(native.tree.frames(stack.node).zip(0..));
    frames.sort_unstable();
    frames.dedup_by_key(|(frame, _)| *frame);
    for (frame, depth) in frames {
        native
            .tree
            .file(frame)
            .into_iter()
            .for_each(|file| visit(frame.function, file, frame.line, depth == 0));
    }
}

fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MOST_FILE_BYTES)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

impl Listings {
    /// `labels` has the page's index of each function.
    pub fn new(
        native: &Native,
        labels: &[Option<i64>],
        dirs: &[PathBuf],
        mut place: impl FnMut(&Stack) -> Place,
    ) -> Self {
        let mut weights = BTreeMap::<(i64, &str), u64>::new();
        for stack in &native.stacks {
            each_line(native, stack, |function, file, _, _| {
                let Some(label) = labels[function as usize] else { return };
                let weight = weights.entry((label, file)).or_default();
                *weight = weight.saturating_add(stack.value);
            });
        }
        let mut heaviest = Vec::from_iter(weights);
        heaviest.sort_by_key(|&(_, weight)| Reverse(weight));
        let (mut files, mut chosen) = (HashMap::new(), BTreeMap::new());
        for ((label, file), _) in heaviest {
            if chosen.len() < MOST_FUNCTIONS
                && files.entry(file).or_insert_with(|| read(Path::new(file))).is_some()
            {
                chosen.entry(label).or_insert(file);
            }
        }

        let mut sums = BTreeMap::<(i64, u32, Place), [u64; 2]>::new();
        for stack in &native.stacks {
            let place = place(stack);
            each_line(native, stack, |function, file, line, is_own| {
                let Some(label) =
                    labels[function as usize].filter(|at| chosen.get(at) == Some(&file))
                else {
                    return;
                };
                let [own, total] = sums.entry((label, line, place)).or_default();
                *own = own.saturating_add(if is_own { stack.value } else { 0 });
                *total = total.saturating_add(stack.value);
            });
        }
        let (mut listings, mut shown) = (Self::default(), BTreeMap::<i64, Vec<u32>>::new());
        for ((function, line, place), [own, total]) in sums {
            listings.stacks.push(place, total);
            listings.function.push(function);
            listings.line.push(line.into());
            listings.own.push(own.try_into().unwrap_or(i64::MAX));
            let numbers = shown.entry(function).or_default();
            let first = line
                .saturating_sub(CONTEXT)
                .max(numbers.last().map_or(1, |last| last.saturating_add(1)));
            numbers.extend(first..=line.saturating_add(CONTEXT));
        }
        let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let measured = dirs.iter().filter_map(|dir| changed(dir)).min();
        for (function, numbers) in shown {
            let file = chosen[&function];
            let text = Vec::from_iter(files[file].iter().flat_map(|text| text.lines()));
            let lines = numbers
                .into_iter()
                .filter_map(|at| Some((at, (*text.get(at as usize - 1)?).into())));
            let is_newer = changed(Path::new(file)) > measured;
            listings.texts.push(Listing {
                function,
                file: file.into(),
                is_newer,
                lines: lines.collect(),
            });
        }
        listings
    }
}
