//! The native functions in result folders, by action, unit and compiled input.

mod advice;
mod earlier;
mod nests;
mod pairing;

pub use actprof_stacks::{Binary, Function, Naming, POOLED_UNIT};
pub(crate) use advice::file_name;
pub(crate) use nests::line_up;

use actprof_results::{Text, lasting};
use actprof_stacks::SAMPLES;
use actprof_stacks::{Place, Stacks, file_of, metric_of};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// All that one source says of native functions.
pub struct Native {
    /// The metric whose amounts the stacks hold, from the file `native-METRIC.jsonl.gz`.
    pub metric: &'static str,
    /// False for instruction counts, whose stacks have one frame.
    pub has_callers: bool,
    pub functions: Vec<Function>,
    pub stacks: Vec<Stack>,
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
    let (base, mut new) = (read(std::slice::from_ref(base))?, read(std::slice::from_ref(new))?);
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
        let (mut sum, mut notes) = (Stacks::default(), vec![]);
        for dir in dirs {
            let path = dir.join(file_of(metric));
            let damaged = || format!("cannot read {}; measure again, or remove it", path.display());
            sum.merge(match path.is_file() {
                true => Stacks::read(&path).with_context(damaged)?,
                false => earlier::read(metric, dir, &mut notes)?,
            });
        }
        all.extend((!sum.places.is_empty()).then(|| Native::new(metric, sum, notes)));
    }
    Ok(all)
}

impl Native {
    fn new(metric: &'static str, sum: Stacks, notes: Vec<String>) -> Self {
        let mut stacks = vec![];
        for (place, values) in sum.places {
            let mut values = Vec::from_iter(values);
            values.sort_unstable();
            stacks.extend(values.into_iter().map(|(frames, value)| Stack {
                input: place.input.clone(),
                actions: place.actions.clone(),
                unit: place.unit.clone(),
                frames: frames.into(),
                value,
            }));
        }
        let (functions, binaries) = (sum.functions, sum.binaries);
        let has_callers = metric == SAMPLES || stacks.iter().any(|stack| stack.frames.len() > 1);
        Self { metric, has_callers, functions, stacks, notes, binaries }
    }

    /// Notes what would name the functions that have no name.
    pub(crate) fn add_advice(&mut self) {
        self.notes.extend(advice::on_names(self));
    }

    pub(crate) fn to_stacks(&self) -> Stacks {
        let mut sum = Stacks::default();
        let indices = Vec::from_iter(self.functions.iter().map(|at| sum.intern(at.clone())));
        for Stack { input, actions, unit, frames, value } in &self.stacks {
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
