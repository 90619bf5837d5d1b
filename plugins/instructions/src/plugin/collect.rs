//! From each process's counts, calls and samples by address to stacks of named functions by action,
//! unit and input.

use super::naming::Named;
use super::process::{Actions, Call, Known, Process, Sample};
use super::profiles;
use crate::INSTRUCTIONS;
use crate::stored::EXTENSION;
use actprof_plugin::anyhow::ensure;
use actprof_plugin::{Outputs, Result, read_sources, side_by_side};
use actprof_stacks::{
    Amounts, CallTree, INSTRUCTIONS_FILE, MOST_BY_UNIT, Place, ROOT, Text, Thinning, calls_file_of,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::Path;

/// So many counts by line keep their unit and input.
const MOST_LINES_BY_UNIT: usize = 2 * MOST_BY_UNIT;

pub fn write(work: &Path, has_callers: bool, outputs: &mut Outputs) -> Result<()> {
    let (paths, sources) = (actprof_arena::files(work, EXTENSION)?, read_sources(work));
    // By input, so that the order in which a build started its compiles changes nothing.
    let mut files = Vec::from_iter(paths.iter().map(|path| (sources.input_of(path), path)));
    files.sort();
    let (mut known, mut is_whole, mut last) = (Known::default(), true, None);
    let (mut by_code, mut by_call) = (Amounts::new(), Amounts::new());
    for (_, path) in &files {
        let process = last.insert(Process::open(path, &mut known)?);
        is_whole &= process.is_whole();
        for (actions, counts) in process.totals() {
            CallTree::add(&mut by_code, Place::pooled(actions.clone()), counts);
        }
        for (&nest, actions) in &process.nests {
            CallTree::add(&mut by_call, Place::pooled(actions.clone()), process.calls(nest));
        }
    }
    let mut tree = CallTree::default();
    let named = Named::new(&known, &mut tree);
    add_calls(by_call, &known.calls.all, &named, &mut tree);

    // The files are read again, since all their units would not fit in memory.
    let (mut own, mut floor, mut sampled) = (Amounts::new(), 0, Sampled::new(&by_code));
    for (input, path) in files.iter().rev() {
        let process = last.take().map_or_else(|| Process::open(path, &mut known), Ok)?;
        for ((actions, unit), counts) in process.by_unit() {
            let place = Place { input: input.clone(), actions: actions.clone(), unit: unit.into() };
            let lines = counts.into_iter().flat_map(|(code, count)| named.divide(code, count));
            CallTree::add(&mut own, place, lines.filter(|at| at.1 > floor));
        }
        floor = floor.max(CallTree::pool_smallest(
            &mut own,
            2 * MOST_LINES_BY_UNIT,
            MOST_LINES_BY_UNIT,
        ));
        sampled.add(&process, input, &known.calls.all, &named, &mut tree);
    }
    CallTree::pool_smallest(&mut own, MOST_LINES_BY_UNIT, MOST_LINES_BY_UNIT);
    pool_the_rest(by_code, &named, &mut own);
    if !own.is_empty() {
        save(tree, &own, has_callers.then_some(&sampled.stacks), outputs)?;
    }
    ensure!(
        is_whole,
        "the counts by function lack some functions, for which there was no room; free some disk \
         space, or select fewer names"
    );
    Ok(())
}

/// The three kinds of file are written side by side, since the user is waiting for them.
fn save(
    mut tree: CallTree,
    own: &Amounts,
    samples: Option<&Amounts>,
    outputs: &mut Outputs,
) -> Result<()> {
    let flat_file = outputs.claim(INSTRUCTIONS_FILE)?;
    let mut flat = tree.flatten(own);
    let mut save_flat = || {
        flat.pool_smallest(MOST_BY_UNIT);
        flat.append_to(&flat_file)
    };
    let Some(samples) = samples else { return Ok(save_flat()?) };
    let calls_file = outputs.claim(&calls_file_of(INSTRUCTIONS))?;
    side_by_side(save_flat, || tree.spread(own, samples)).0?;
    let (calls, profiles) =
        side_by_side(|| tree.append_to(&calls_file), || profiles::write(&tree, outputs));
    profiles.and(Ok(calls?))
}

fn add_calls(by_call: Amounts, calls: &[Call], named: &Named, tree: &mut CallTree) {
    let function = |code: u32| named.functions[code as usize];
    let node = |call: &Call| {
        // A jump between the hot and the cold part of one function is no call. One to an overload is.
        let (site, callee) = (call.site, call.callee?);
        let has_cold_end = named.is_cold[site as usize] || named.is_cold[callee as usize];
        let is_within = call.is_jump && has_cold_end && function(callee) == function(site);
        (!is_within).then(|| tree.enter(named.chain(site), function(callee)))
    };
    let nodes = Vec::from_iter(calls.iter().map(node));
    for (place, counts) in by_call {
        let counts =
            counts.into_iter().filter_map(|(call, times)| Some((nodes[call as usize]?, times)));
        CallTree::add(&mut tree.calls, place, counts);
    }
}

/// Adds what `own` lacks of the sums by code, with no unit or input.
fn pool_the_rest(by_code: Amounts, named: &Named, own: &mut Amounts) {
    let mut rests = Amounts::new();
    for (place, counts) in by_code {
        CallTree::add(
            &mut rests,
            place,
            counts.into_iter().flat_map(|(code, count)| named.divide(code, count)),
        );
    }
    for (place, counts) in &*own {
        let Some(rest) = rests.get_mut(&Place::pooled(place.actions.clone())) else { continue };
        for (&chain, &count) in counts {
            rest.entry(chain).and_modify(|rest| *rest = rest.saturating_sub(count));
        }
    }
    rests.into_iter().for_each(|(place, rest)| CallTree::add(own, place, rest));
}

/// The samples of all processes, thinned to as many as are useful.
struct Sampled {
    stacks: Amounts,
    thinnings: BTreeMap<Actions, Thinning>,
}

/// A sample's stack up to and with one of its calls.
#[derive(Clone, Copy, Default)]
struct Prefix {
    node: u32,
    /// If the last call is a jump: the function that made it, and the node of that one's callers.
    jump: Option<(u32, u32)>,
}

impl Prefix {
    /// A function that runs again after it jumped away was only in its cold part, or in a loop of
    /// tail calls.
    fn callers_of(self, function: u32) -> u32 {
        self.jump
            .filter(|&(jumper, _)| jumper == function)
            .map_or(self.node, |(_, callers)| callers)
    }
}

impl Sampled {
    fn new(by_code: &Amounts) -> Self {
        let sum =
            |counts: &FxHashMap<u32, u64>| counts.values().fold(0_u64, |a, b| a.saturating_add(*b));
        let whole = by_code.values().map(sum).fold(0, u64::saturating_add);
        let thinnings = by_code
            .iter()
            .map(|(at, counts)| (at.actions.clone(), Thinning::new(sum(counts), whole)));
        Self { stacks: Amounts::new(), thinnings: thinnings.collect() }
    }

    fn add(
        &mut self,
        process: &Process,
        input: &Option<Text>,
        calls: &[Call],
        named: &Named,
        tree: &mut CallTree,
    ) {
        let (mut picked, mut prefixes) = (FxHashMap::<_, Vec<_>>::default(), Vec::<Prefix>::new());
        let indices = BTreeMap::from_iter(self.thinnings.keys().zip(0_usize..));
        let nests = process
            .nests
            .iter()
            .filter_map(|(&nest, actions)| Some((nest, *indices.get(actions)?)));
        let nests = FxHashMap::from_iter(nests);
        let mut thinnings = Vec::from_iter(self.thinnings.values_mut());
        process.samples(|Sample { nest, unit, weight, kept, calls: stack, leaf }| {
            prefixes.truncate(kept);
            let weight @ 1.. = nests.get(&nest).map_or(0, |&at| thinnings[at].weigh(weight)) else {
                return;
            };
            for call in &stack[prefixes.len()..] {
                let before = prefixes.last().copied().unwrap_or(Prefix { node: ROOT, jump: None });
                prefixes.push(call.map_or(before, |call| {
                    let Call { site, is_jump, .. } = calls[call as usize];
                    let caller = named.functions[site as usize];
                    let callers = before.callers_of(caller);
                    Prefix {
                        node: tree.graft(callers, named.chain(site)),
                        jump: is_jump.then_some((caller, callers)),
                    }
                }));
            }
            let leaf = named.functions[leaf as usize];
            let callers = prefixes.last().map_or(ROOT, |prefix| prefix.callers_of(leaf));
            picked.entry((nest, unit)).or_default().push((tree.enter(callers, leaf), weight));
        });
        for ((nest, unit), stacks) in picked {
            let pooled = Place::pooled(process.nests[&nest].clone());
            let place = match unit {
                0 => pooled,
                _ => Place { input: input.clone(), unit: process.text(unit).into(), ..pooled },
            };
            CallTree::add(&mut self.stacks, place, stacks);
        }
    }
}
