//! From each process's counts by address to named functions by action, unit and input, and to a
//! profile for each action name.

use super::process::{Actions, Address, Binaries, Process};
use crate::stored::{EXTENSION, stamp};
use actprof_callgrind::{Profile, Profiles, file_name};
use actprof_core::select::print_name;
use actprof_plugin::anyhow::ensure;
use actprof_plugin::{Outputs, Result, read_sources};
use actprof_stacks::{Function, INSTRUCTIONS_FILE, MOST_BY_UNIT, Place, Stacks};
use actprof_symbols::Symbols;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const NO_FILE: &str = "[generated code]";
/// Only so many of a binary's heaviest functions get a file and line. For all of them, nearly all
/// of a compiler's DWARF would have to be read.
const MOST_WITH_LINES: usize = 1000;

type Totals<Key> = BTreeMap<Actions, FxHashMap<Key, u64>>;

fn add<Key: std::hash::Hash + Eq>(sums: &mut FxHashMap<Key, u64>, key: Key, count: u64) {
    let sum = sums.entry(key).or_default();
    *sum = sum.saturating_add(count);
}

pub fn write(work: &Path, outputs: &mut Outputs) -> Result<()> {
    let (paths, sources) = (actprof_arena::files(work, EXTENSION)?, read_sources(work));
    let (mut binaries, mut by_address, mut is_whole) = (Binaries::default(), Totals::new(), true);
    for path in &paths {
        let process = Process::open(path, &mut binaries)?;
        is_whole &= process.is_whole();
        for (actions, counts) in process.totals() {
            let sums = by_address.entry(actions.clone()).or_default();
            counts.for_each(|(address, count)| add(sums, address, count));
        }
    }
    let mut stacks = Stacks::default();
    let indices = name(&binaries, &by_address, &mut stacks);
    let by_function = |counts: &mut dyn Iterator<Item = (Address, u64)>| {
        let mut sums = FxHashMap::default();
        let named = counts.filter_map(|(address, count)| Some((*indices.get(&address)?, count)));
        named.for_each(|(function, count)| add(&mut sums, function, count));
        sums
    };
    let named = by_address.into_iter().map(|(at, sums)| (at, by_function(&mut sums.into_iter())));
    let totals: Totals<u32> = named.collect();
    write_profiles(&totals, &stacks.functions, outputs)?;

    // The files are read again, since all their units would not fit in memory.
    let mut floor = 0;
    for path in &paths {
        let (process, input) = (Process::open(path, &mut binaries)?, sources.input_of(path));
        for ((actions, unit), counts) in process.by_unit() {
            let place = Place { input: input.clone(), actions: actions.clone(), unit: unit.into() };
            let large = by_function(&mut counts.into_iter()).into_iter().filter(|at| at.1 > floor);
            stacks.add(place, large.map(|(function, count)| ([function].into(), count)));
        }
        if stacks.count_by_unit() > 2 * MOST_BY_UNIT {
            floor = floor.max(stacks.pool_smallest(MOST_BY_UNIT));
        }
    }
    stacks.pool_smallest(MOST_BY_UNIT);
    pool_the_rest(totals, &mut stacks);
    if !stacks.places.is_empty() {
        stacks.append_to(&outputs.claim(INSTRUCTIONS_FILE)?)?;
    }
    ensure!(
        is_whole,
        "the counts by function lack some functions, for which there was no room; free some disk \
         space, or select fewer names"
    );
    Ok(())
}

/// Adds the function at each address to `stacks`, and returns its index there.
fn name(
    binaries: &Binaries,
    totals: &Totals<Address>,
    stacks: &mut Stacks,
) -> FxHashMap<Address, u32> {
    let mut weights = vec![FxHashMap::default(); binaries.0.len()];
    for (&(binary, address), &count) in totals.values().flatten() {
        add(&mut weights[binary], address, count);
    }
    let mut indices = FxHashMap::default();
    indices.insert((0, 0), stacks.intern(Function::new(NO_FILE, "")));
    // In a fixed order, so that equal counts give equal files.
    let files: BTreeMap<_, _> = binaries.0.iter().zip(0..).skip(1).collect();
    for ((file, old_stamp), binary) in files.into_iter().filter(|at| !weights[at.1].is_empty()) {
        let (path, weights) = (Path::new(file), &weights[binary]);
        let mut addresses = Vec::from_iter(weights.keys().copied());
        addresses.sort_unstable_by_key(|address| Reverse(weights[address]));
        let too_light = addresses.get(MOST_WITH_LINES).map_or(0, |address| weights[address]);
        addresses.sort_unstable();
        // The symbols of a file that has been rebuilt would be wrong.
        let image = (stamp(path) == Some(*old_stamp)).then(|| actprof_symbols::map(path)).flatten();
        let mut symbols = Symbols::new(path, image.as_deref().unwrap_or_default());
        let named = symbols.name(&addresses, &addresses, |at| weights[&addresses[at]] > too_light);
        stacks.describe(file, symbols.binary());
        // A count is for a whole function, with all that is inlined in it.
        let outermost = named.into_iter().map(|mut functions| functions.swap_remove(0));
        for (&address, function) in addresses.iter().zip(outermost) {
            indices.insert((binary, address), stacks.intern(function));
        }
    }
    indices
}

/// Adds what `stacks` lack of `totals`, with no unit or input.
fn pool_the_rest(mut totals: Totals<u32>, stacks: &mut Stacks) {
    for (place, counts) in &stacks.places {
        let Some(rest) = totals.get_mut(&place.actions) else { continue };
        for (frames, &count) in counts {
            rest.entry(frames[0]).and_modify(|rest| *rest = rest.saturating_sub(count));
        }
    }
    for (actions, rest) in totals {
        let rest = rest.into_iter().map(|(function, count)| ([function].into(), count));
        stacks.add(Place::pooled(actions), rest);
    }
}

fn write_profiles(
    totals: &Totals<u32>,
    functions: &[Function],
    outputs: &mut Outputs,
) -> Result<()> {
    let mut by_name = BTreeMap::<String, FxHashMap<u32, u64>>::new();
    for (actions, counts) in totals {
        for name in BTreeSet::from_iter(actions.iter().map(|(kind, name)| print_name(kind, name))) {
            let sums = by_name.entry(name).or_default();
            counts.iter().for_each(|(&function, &count)| add(sums, function, count));
        }
    }
    for (action, counts) in by_name {
        let (mut profiles, mut profile) = (Profiles::default(), Profile::default());
        for (function, count) in BTreeMap::from_iter(counts) {
            let Function { name, binary, .. } = &functions[function as usize];
            profiles.charge(
                &mut profile,
                if binary.is_empty() { NO_FILE } else { binary },
                name,
                count,
            );
        }
        profiles.save(profile, &action, &outputs.claim(&file_name(&action))?)?;
    }
    Ok(())
}
