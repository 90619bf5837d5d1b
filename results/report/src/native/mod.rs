//! The native functions in result folders, by action, unit and compiled input.

mod advice;
mod earlier;
mod nests;
mod pairing;
pub(crate) mod ranking;
mod role;

pub use actprof_stacks::{Binary, Function, Naming, POOLED_UNIT};
pub(crate) use advice::file_name;
pub(crate) use nests::line_up;
pub(crate) use role::Role;

use actprof_results::{Report, Text, lasting, side_by_side};
use actprof_stacks::SAMPLES;
use actprof_stacks::{Amounts, CallTree, Place, Stacks, calls_file_of, file_of, metric_of};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::slice;

/// All that one source says of native functions.
pub struct Native {
    /// The metric whose amounts the stacks hold, from the file `native-METRIC.jsonl.gz`.
    pub metric: &'static str,
    /// False for counts that were stored without their callers, whose stacks have one frame.
    pub has_callers: bool,
    /// Whether all but the innermost function of each stack is an estimate.
    pub is_estimated: bool,
    pub functions: Vec<Function>,
    pub stacks: Vec<Stack>,
    /// How often each call was made, by actions alone. The last two frames are caller and callee.
    pub calls: Vec<Stack>,
    /// The lines of the stacks' frames. It has no amounts.
    pub(crate) tree: CallTree,
    /// What a reader should know, such as what would name the unnamed functions.
    pub notes: Vec<String>,
    /// By path. Empty for folders that were stored without them.
    pub binaries: BTreeMap<String, Binary>,
}

pub struct Stack {
    pub input: Option<Text>,
    /// Kinds and names, outermost first.
    pub actions: Vec<(Text, Text)>,
    /// The innermost action's, or [`POOLED_UNIT`] for counts that are kept by action alone.
    pub unit: Text,
    /// Indices into [`Native::functions`], outermost first.
    pub frames: Vec<u32>,
    /// Its node in [`Native::tree`].
    pub(crate) node: u32,
    pub value: u64,
}

/// The metrics for which one of the folders may have stacks.
fn metrics_with_stacks(dirs: &[PathBuf]) -> BTreeSet<&'static str> {
    let files = dirs.iter().flat_map(|dir| dir.read_dir()).flatten().flatten();
    let named = files.filter_map(|file| metric_of(file.file_name().to_str()?).map(lasting));
    named.chain(earlier::METRICS).collect()
}

/// The sum of the folders for each source that any of them has, in the order of their metrics' names.
pub fn load(dirs: &[PathBuf]) -> Result<Vec<Native>> {
    let mut all = read(dirs)?;
    all.iter_mut().for_each(Native::add_advice);
    Ok(all)
}

/// Each source that both folders have. Functions with one name are the same code on both sides.
pub fn load_pair([base, new]: &[PathBuf; 2]) -> Result<Vec<[Native; 2]>> {
    let (base, new) = side_by_side(|| read(slice::from_ref(base)), || read(slice::from_ref(new)));
    let (base, mut new) = (base?, new?);
    let pair = |base: Native| {
        let new = new.remove(new.iter().position(|new| new.metric == base.metric)?);
        let mut sides = [base, new];
        pairing::align(&mut sides);
        let advice = advice::on_names(&sides[1]);
        sides[1].notes.extend(advice);
        Some(sides)
    };
    Ok(base.into_iter().filter_map(pair).collect())
}

/// As [`load`], before [`Native::add_advice`].
pub(crate) fn read(dirs: &[PathBuf]) -> Result<Vec<Native>> {
    let mut all = vec![];
    for metric in metrics_with_stacks(dirs) {
        let (mut sum, mut notes) = (CallTree::default(), vec![]);
        for dir in dirs {
            let path = dir.join(file_of(metric));
            let damaged = || format!("cannot read {}; measure again, or remove it", path.display());
            sum.merge(match path.is_file() {
                true => {
                    with_calls(Stacks::read(&path).with_context(damaged)?, metric, dir, &mut notes)
                }
                false => earlier::read(metric, dir, &mut notes)?.into(),
            });
        }
        all.extend((!sum.places.is_empty()).then(|| Native::new(metric, sum, notes)));
    }
    Ok(all)
}

/// The folder's stacks with their lines and calls, if it has those for all of `stacks`.
fn with_calls(stacks: Stacks, metric: &str, dir: &Path, notes: &mut Vec<String>) -> CallTree {
    let path = dir.join(calls_file_of(metric));
    let cause = match CallTree::read(&path) {
        Ok(tree) if tree.total() == stacks.total() => return tree,
        Ok(_) => "is not of all the runs that were added to its folder".into(),
        Err(_) if !path.exists() => return stacks.into(),
        Err(error) => format!("cannot be read ({error})"),
    };
    notes.push(format!(
        "{} {cause}, so its lines and calls are left out; measure again",
        path.display()
    ));
    stacks.into()
}

fn list(amounts: Amounts, tree: &CallTree) -> Vec<Stack> {
    let mut stacks = vec![];
    for (Place { input, actions, unit }, values) in amounts {
        let mut values = Vec::from_iter(values);
        values.sort_unstable();
        stacks.extend(values.into_iter().map(|(node, value)| {
            let mut frames = Vec::from_iter(tree.frames(node).map(|frame| frame.function));
            frames.reverse();
            Stack {
                input: input.clone(),
                actions: actions.clone(),
                unit: unit.clone(),
                frames,
                node,
                value,
            }
        }));
    }
    stacks
}

impl Native {
    fn new(metric: &'static str, mut tree: CallTree, mut notes: Vec<String>) -> Self {
        notes.extend(std::mem::take(&mut tree.notes));
        let [stacks, calls] =
            [&mut tree.places, &mut tree.calls].map(std::mem::take).map(|at| list(at, &tree));
        let (functions, binaries) = (tree.names.functions.clone(), tree.names.binaries.clone());
        let is_estimated = tree.is_estimated;
        let has_callers =
            is_estimated || metric == SAMPLES || stacks.iter().any(|at| at.frames.len() > 1);
        Self { metric, has_callers, is_estimated, functions, stacks, calls, tree, notes, binaries }
    }

    /// Gives the source files of a commit that `gate` built from the top of the repository.
    pub(crate) fn make_relative(&mut self, report: &Report) {
        if let Some(checkout) = report.labels().get(crate::CHECKOUT_LABEL) {
            self.tree.strip_folder(checkout);
            self.functions.iter_mut().for_each(|function| function.strip_folder(checkout));
        }
    }

    pub(crate) fn roles(&self) -> Vec<Role> {
        self.functions.iter().map(Role::of).collect()
    }

    /// Notes what would name the functions that have no name.
    pub(crate) fn add_advice(&mut self) {
        self.notes.extend(advice::on_names(self));
    }

    pub(crate) fn to_stacks(&self) -> Stacks {
        let mut sum = Stacks::default();
        let indices = Vec::from_iter(self.functions.iter().map(|at| sum.intern(at.clone())));
        for Stack { input, actions, unit, frames, value, .. } in &self.stacks {
            let place =
                Place { input: input.clone(), actions: actions.clone(), unit: unit.clone() };
            sum.add(place, [(frames.iter().map(|&at| indices[at as usize]).collect(), *value)]);
        }
        sum
    }

    /// The sum of some stacks' values.
    pub fn sum(&self, counts: impl Fn(&Stack) -> bool) -> u64 {
        let counted = self.stacks.iter().filter(|stack| counts(stack));
        counted.fold(0, |sum, stack| sum.saturating_add(stack.value))
    }

    fn share(&self, part: u64) -> String {
        match 100.0 * part as f64 / self.sum(|_| true) as f64 {
            ..0.1 => "under 0.1%".into(),
            percent => format!("{percent:.1}%"),
        }
    }
}
