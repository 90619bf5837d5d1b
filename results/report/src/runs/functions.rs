//! What each native function ran itself, in each nest of actions and each compile.

use crate::Catalog;
use crate::native::file_name;
use actprof_results::{Report, Text};
use actprof_stacks::{Function, Place, Stacks, file_of};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// A kind and a name.
type Action = (Text, Text);
/// The open actions, outermost first.
type Actions = Vec<Action>;

/// [`Functions::compact`] keeps a function that has this part of its action, and at least this much.
const KEPT_PART: i64 = 1000;
const LEAST_KEPT: i64 = 2000;

/// An action's amount by the innermost action and the native function that it was spent in.
#[derive(Default)]
pub struct ByFunction<'a> {
    /// The file name of the function's binary, and its amount in each compile.
    pub amounts: HashMap<(&'a Action, &'a str), (&'a str, Vec<f64>)>,
    /// For each innermost action, the amount under which its functions are not listed.
    pub least: HashMap<&'a Action, i64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Functions {
    /// Each has only the file name of its binary.
    names: Vec<Function>,
    nests: Vec<Nest>,
}

#[derive(Serialize, Deserialize)]
struct Nest {
    actions: Actions,
    /// A function's index, its amount in the first compile, and then, unless all are equal, how far
    /// each further compile was from the first.
    amounts: Vec<Vec<i64>>,
    /// See [`ByFunction::least`].
    least: i64,
}

impl Functions {
    /// Reads the folder of each compile, for each exact metric that all of them have stacks of.
    pub fn of_runs(dirs: &[&Path], report: &Report) -> Result<BTreeMap<String, Self>> {
        let mut all = BTreeMap::new();
        for metric in report.files.iter().filter_map(|file| actprof_stacks::metric_of(file)) {
            let paths = Vec::from_iter(dirs.iter().map(|dir| dir.join(file_of(metric))));
            if Catalog(&[report]).get(metric).exact && paths.iter().all(|path| path.is_file()) {
                all.insert(metric.into(), Self::read(&paths)?);
            }
        }
        Ok(all)
    }

    fn read(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let (mut names, mut indices) = (vec![], HashMap::new());
        let mut nests = BTreeMap::<Actions, BTreeMap<usize, Vec<i64>>>::new();
        for (run, path) in paths.iter().map(AsRef::as_ref).enumerate() {
            let stacks =
                Stacks::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let mut index = |at: &Function| {
                *indices.entry(at.name.clone()).or_insert_with(|| {
                    names.push(Function { binary: file_name(&at.binary).into(), ..at.clone() });
                    names.len() - 1
                })
            };
            let mut known = vec![None; stacks.functions.len()];
            for (place, values) in &stacks.places {
                let nest = nests.entry(place.actions.clone()).or_default();
                let mut values = Vec::from_iter(values);
                // The indices must not depend on the order of a hash table, or the file would vary.
                values.sort_unstable();
                for (frames, &value) in values {
                    let mut frames = frames.iter().map(|&frame| frame as usize);
                    let Some(own) = frames.rfind(|&at| !stacks.functions[at].inlined) else {
                        continue;
                    };
                    let function = *known[own].get_or_insert_with(|| index(&stacks.functions[own]));
                    let amount =
                        &mut nest.entry(function).or_insert_with(|| vec![0; paths.len()])[run];
                    *amount = amount.saturating_add_unsigned(value);
                }
            }
        }
        let packed = |(function, amounts): (usize, Vec<i64>)| {
            let varies = amounts.iter().any(|amount| *amount != amounts[0]);
            let distances = amounts[1..].iter().map(|amount| amount - amounts[0]);
            [function as i64, amounts[0]].into_iter().chain(distances.filter(|_| varies)).collect()
        };
        let nest = |(actions, functions): (_, BTreeMap<_, _>)| Nest {
            actions,
            amounts: functions.into_iter().map(packed).collect(),
            least: 0,
        };
        Ok(Self { names, nests: nests.into_iter().map(nest).collect() })
    }

    pub(super) fn change_nests(&mut self, change: impl Fn(&mut Actions)) {
        self.nests.iter_mut().for_each(|nest| change(&mut nest.actions));
    }

    /// With `is_own`, the actions nested in this one are left out.
    pub fn of_action(&self, action: (&str, &str), is_own: bool, count: usize) -> ByFunction<'_> {
        let holds = |nest: &&Nest| {
            let mut outwards = nest.actions.iter().rev().take(if is_own { 1 } else { usize::MAX });
            outwards.any(|(kind, name)| (&**name, &**kind) == (action.1, action.0))
        };
        let mut sums = ByFunction::default();
        for nest in self.nests.iter().filter(holds) {
            let Some(innermost) = nest.actions.last() else { continue };
            sums.least.insert(innermost, nest.least);
            for numbers in &nest.amounts {
                let [function, first, distances @ ..] = &numbers[..] else { continue };
                let Some(at) = self.names.get(*function as usize) else { continue };
                let entry = sums.amounts.entry((innermost, &at.name));
                let (_, sums) = entry.or_insert_with(|| (&at.binary, vec![0.0; count]));
                let distances = [0].iter().chain(distances).chain(std::iter::repeat(&0));
                for (sum, distance) in sums.iter_mut().zip(distances) {
                    *sum += *first as f64 + *distance as f64;
                }
            }
        }
        sums
    }

    /// Forgets the functions that are a small part of their innermost action.
    pub fn compact(&mut self) {
        let (mut totals, mut sums) = (HashMap::<_, i64>::new(), HashMap::<_, i64>::new());
        for nest in &self.nests {
            for numbers in &nest.amounts {
                *totals.entry(nest.actions.last().cloned()).or_default() += numbers[1];
                // The allocator has work that only some layouts do. Without those, it would seem new.
                let most = numbers[1] + numbers[2..].iter().fold(0, |most, &more| more.max(most));
                *sums.entry((nest.actions.last().cloned(), numbers[0])).or_default() += most;
            }
        }
        let (mut names, mut indices) = (vec![], HashMap::new());
        for nest in &mut self.nests {
            let innermost = nest.actions.last().cloned();
            nest.least = (totals.get(&innermost).unwrap_or(&0) / KEPT_PART).max(LEAST_KEPT);
            nest.amounts.retain(|numbers| sums[&(innermost.clone(), numbers[0])] >= nest.least);
            for numbers in &mut nest.amounts {
                numbers[0] = *indices.entry(numbers[0]).or_insert_with(|| {
                    names.push(self.names[numbers[0] as usize].clone());
                    names.len() as i64 - 1
                });
            }
        }
        self.names = names;
    }

    /// Whether every entry has a function and an amount, as [`Self::compact`] needs.
    pub(super) fn is_whole(&self) -> bool {
        let mut entries = self.nests.iter().flat_map(|nest| &nest.amounts);
        entries.all(|numbers| numbers.len() >= 2 && (numbers[0] as usize) < self.names.len())
    }

    /// The last compile as stacks of one frame, for a result that keeps no others.
    pub fn to_stacks(&self) -> Stacks {
        let mut stacks = Stacks::default();
        let indices = Vec::from_iter(self.names.iter().map(|at| stacks.intern(at.clone())));
        for Nest { actions, amounts, .. } in &self.nests {
            let last =
                |numbers: &Vec<i64>| numbers[1].saturating_add(*numbers[2..].last().unwrap_or(&0));
            let stack = |at: &Vec<i64>| ([indices[at[0] as usize]].into(), last(at).max(0) as u64);
            stacks.add(Place::pooled(actions.clone()), amounts.iter().map(stack));
        }
        stacks
    }
}

#[test]
fn a_function_that_ran_in_any_compile_is_kept() {
    let amounts = vec![vec![0, 500_000], vec![1, 0, 14_000, 0], vec![2, 100, 50, -20]];
    let nest = Nest { actions: vec![("pass".into(), "cse".into())], amounts, least: 0 };
    let names = ["walk", "consolidate", "small"].map(|name| Function::new(name, "opt")).into();
    let mut functions = Functions { names, nests: vec![nest] };
    functions.compact();
    assert!(functions.names.iter().map(|function| &function.name).eq(["walk", "consolidate"]));
}
