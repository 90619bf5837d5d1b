//! Gives callers to exact counts.
//!
//! What a function ran itself is known exactly, and its callers only from samples. So each function's
//! count is shared out among the stacks on which it was sampled, in proportion to their weights.

use super::{Amounts, CallTree, ROOT};
use crate::{Place, Text, sum};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

/// A stack that is made from the calls alone ends after so many.
const MOST_CALLERS: usize = 256;
/// Costs of calls become so many stacks for each place.
const WALKS: u64 = 16_384;

type Values = FxHashMap<u32, u64>;

/// The amounts of the places that have the same actions.
type ByActions<'a> = BTreeMap<&'a [(Text, Text)], Vec<(&'a Place, &'a Values)>>;

fn by_actions(amounts: &Amounts) -> ByActions<'_> {
    let mut all = ByActions::new();
    amounts.iter().for_each(|at| all.entry(&at.0.actions).or_default().push(at));
    all
}

/// Some of one function's count, or one sample of that function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    function: u32,
    /// An index into the places of its actions.
    place: usize,
    /// A count's chain, or a sample's callers.
    node: u32,
    amount: u64,
}

/// Finds callers for the functions that ran too little to be sampled.
struct Guesses {
    /// The callers that each function has on the heaviest sample that holds it, or as guessed so far.
    callers: FxHashMap<u32, u32>,
    /// For each function, the chains that called it, with the most frequent first.
    sites: FxHashMap<u32, Vec<(Reverse<u64>, u32)>>,
}

impl CallTree {
    /// Adds `own`, whose nodes are chains, under the callers that `samples` show. A function that no
    /// sample ends in goes under the one that called it most often, by [`Self::calls`].
    pub fn spread(&mut self, own: &Amounts, samples: &Amounts) {
        self.is_estimated = true;
        let (samples, mut visited) = (by_actions(samples), vec![usize::MAX; self.nodes.len()]);
        for (number, (actions, places)) in by_actions(own).into_iter().enumerate() {
            let indices = BTreeMap::from_iter(places.iter().map(|at| at.0).zip(0..));
            let sampled = samples.get(actions).into_iter().flatten();
            let sampled =
                sampled.map(|&(place, at)| (indices.get(place).copied().unwrap_or(usize::MAX), at));
            let sampled = self.parts(sampled, |_, callers| callers);
            let counted = self.parts(places.iter().map(|at| at.1).enumerate(), |chain, _| chain);
            let is_new =
                |node: u32| std::mem::replace(&mut visited[node as usize], number) != number;
            let mut guesses = self.guesses(actions, &sampled, is_new);
            let mut spread = vec![vec![]; places.len()];
            for counts in counted.chunk_by(|a, b| a.function == b.function) {
                let function = counts[0].function;
                let samples = range(&sampled, |part| part.function, function);
                let guess = samples.is_empty().then(|| self.guess(function, &mut guesses, 0));
                let mut put = |part: Part, callers| {
                    spread[part.place].push((self.graft(callers, part.node), part.amount));
                };
                match guess {
                    Some(callers) => {
                        counts.iter().for_each(|&part| put(part, callers.unwrap_or(ROOT)))
                    }
                    None => share_out(counts, samples, put),
                }
            }
            for ((place, _), values) in places.into_iter().zip(spread) {
                sum::add(&mut self.places, place.clone(), values);
            }
        }
    }

    /// Sorted. `pick` chooses between a node and the callers of its function.
    fn parts<'a>(
        &self,
        places: impl Iterator<Item = (usize, &'a Values)>,
        pick: impl Fn(u32, u32) -> u32,
    ) -> Vec<Part> {
        let mut parts = vec![];
        for (place, values) in places {
            parts.extend(values.iter().map(|(&node, &amount)| {
                let (function, callers) = self.called(node).unwrap_or((u32::MAX, ROOT));
                Part { function, place, node: pick(node, callers), amount }
            }));
        }
        parts.sort_unstable();
        parts
    }

    fn guesses(
        &self,
        actions: &[(Text, Text)],
        samples: &[Part],
        mut is_new: impl FnMut(u32) -> bool,
    ) -> Guesses {
        let (mut callers, mut sites) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        let mut heaviest_first = samples.to_vec();
        heaviest_first.sort_by_key(|sample| Reverse(sample.amount));
        for sample in heaviest_first {
            callers.entry(sample.function).or_insert(sample.node);
            for node in self.ancestry(sample.node).take_while(|&node| is_new(node)) {
                let (parent, location) = self.nodes[node as usize];
                callers.entry(location.function).or_insert(parent);
            }
        }
        for (&node, &times) in self.calls.get(&Place::pooled(actions.into())).into_iter().flatten()
        {
            let (site, callee) = self.nodes[node as usize];
            sites.entry(callee.function).or_default().push((Reverse(times), site));
        }
        sites.values_mut().for_each(|sites| sites.sort_unstable());
        Guesses { callers, sites }
    }

    /// `None` if every way up from the function leads back to one whose callers are being sought.
    fn guess(&mut self, function: u32, guesses: &mut Guesses, depth: usize) -> Option<u32> {
        if let Some(&known) = guesses.callers.get(&function) {
            return Some(known);
        }
        let Some(sites) = guesses.sites.get_mut(&function).filter(|_| depth < MOST_CALLERS) else {
            return Some(ROOT);
        };
        let found = std::mem::take(sites).into_iter().find_map(|(_, site)| {
            let callers = self.guess(self.called(site)?.0, guesses, depth + 1)?;
            Some(self.graft(callers, site))
        })?;
        guesses.callers.insert(function, found);
        Some(found)
    }

    /// Samples for a place whose stacks are not known, but where `costs` says what was spent in each
    /// call, in the form of [`Self::calls`]. Each function's total comes out as in `costs`, on the
    /// assumption that a function does the same work for all of its callers.
    pub fn samples_from_costs(&mut self, own: &Values, costs: &Values) -> Vec<(u32, u64)> {
        // For each function, the ways up from it: a site or the root, its cost, and what it has got.
        let mut ways = FxHashMap::<u32, Vec<(u32, u64, u64)>>::default();
        let (mut ran, mut uncalled) = (BTreeMap::<u32, u64>::new(), BTreeMap::<u32, i128>::new());
        for (&chain, &amount) in own {
            let Some((function, _)) = self.called(chain) else { continue };
            ran.entry(function)
                .and_modify(|sum| *sum = sum.saturating_add(amount))
                .or_insert(amount);
            *uncalled.entry(function).or_default() += i128::from(amount);
        }
        for (&node, &cost) in BTreeMap::from_iter(costs.iter().filter(|at| *at.1 > 0)) {
            let (site, callee) = self.nodes[node as usize];
            let Some((caller, _)) = self.called(site) else { continue };
            ways.entry(callee.function).or_default().push((site, cost, 0));
            *uncalled.entry(caller).or_default() += i128::from(cost);
            *uncalled.entry(callee.function).or_default() -= i128::from(cost);
        }
        for (function, amount) in uncalled.into_iter().filter(|at| at.1 > 0) {
            ways.entry(function).or_default().push((
                ROOT,
                amount.try_into().unwrap_or(u64::MAX),
                0,
            ));
        }
        let step = (ran.values().fold(0, |a: u64, b| a.saturating_add(*b)) / WALKS).max(1);
        let (mut samples, mut sites) = (vec![], vec![]);
        for (leaf, amount) in ran {
            let walks = amount.div_ceil(step).min(WALKS);
            for weight in (0..walks).map(|_| amount / walks) {
                let mut function = Some(leaf);
                while let Some(ways) =
                    function.and_then(|at| ways.get_mut(&at)).filter(|_| sites.len() < MOST_CALLERS)
                {
                    let fill = |way: &&mut (u32, u64, u64)| {
                        (way.2 as f64 + weight as f64 / 2.0) / way.1 as f64
                    };
                    let Some(emptiest) = ways.iter_mut().min_by(|a, b| fill(a).total_cmp(&fill(b)))
                    else {
                        break;
                    };
                    emptiest.2 = emptiest.2.saturating_add(weight);
                    sites.push(emptiest.0);
                    function = self.called(emptiest.0).map(|(caller, _)| caller);
                }
                let callers = sites.drain(..).rev().fold(ROOT, |node, site| self.graft(node, site));
                samples.push((self.enter(callers, leaf), weight));
            }
        }
        samples
    }
}

/// The items with that key, by which they are sorted.
fn range<K: Ord>(parts: &[Part], key: impl Fn(&Part) -> K, wanted: K) -> &[Part] {
    let rest = &parts[parts.partition_point(|part| key(part) < wanted)..];
    &rest[..rest.partition_point(|part| key(part) == wanted)]
}

/// Shares out one function's counts. A place goes by its own samples, or else by those of all places.
fn share_out(counts: &[Part], samples: &[Part], mut put: impl FnMut(Part, u32)) {
    let mut unsampled = vec![];
    for counts in counts.chunk_by(|a, b| a.place == b.place) {
        match range(samples, |sample| sample.place, counts[0].place) {
            [] => unsampled.extend_from_slice(counts),
            own => pour(counts, own, 0, &mut put),
        }
    }
    if !unsampled.is_empty() {
        let mut samples = samples.to_vec();
        samples.sort_unstable_by_key(|sample| (sample.node, sample.amount));
        // To split a count that is smaller than any sample would only make the result larger.
        let least = samples.iter().map(|sample| sample.amount).min().unwrap_or(0);
        pour(&unsampled, &samples, least, &mut put);
    }
}

/// Lays the counts along a line, and the samples along the same line. Each piece of a count goes to
/// the callers of the samples beside it. A piece of up to `least` stays whole.
fn pour(counts: &[Part], samples: &[Part], least: u64, put: &mut impl FnMut(Part, u32)) {
    if let [only] = samples {
        return counts.iter().for_each(|&part| put(part, only.node));
    }
    let sum =
        |parts: &[Part]| parts.iter().fold(0, |sum: u64, part| sum.saturating_add(part.amount));
    let (total, weights) = (sum(counts), sum(samples));
    // Lines are cut up and mixed, so that no line seems to run for only some of the callers.
    let largest =
        if counts.len() > 1 { (total / samples.len() as u64).max(least).max(1) } else { total };
    let mut pieces = vec![];
    for part in counts {
        let (whole, rest) = (part.amount / largest, part.amount % largest);
        let amounts = (0..whole).map(|_| largest).chain((rest > 0).then_some(rest));
        let mixed = |(index, amount)| {
            (FxBuildHasher.hash_one((part.place, part.node, index)), Part { amount, ..*part })
        };
        pieces.extend((0_u64..).zip(amounts).map(mixed));
    }
    pieces.sort_unstable();
    let mut weight = 0_u64;
    let ends = samples.iter().map(|sample| {
        weight = weight.saturating_add(sample.amount);
        (sample.node, u128::from(total) * u128::from(weight) / u128::from(weights))
    });
    let (mut ends, mut position) = (ends.peekable(), 0);
    for (_, mut piece) in pieces {
        let middle = if piece.amount <= least { u128::from(piece.amount / 2) } else { 0 };
        while piece.amount > 0 {
            while ends.next_if(|&(_, end)| end <= position + middle).is_some() {}
            let (callers, end) = ends.peek().copied().unwrap_or((ROOT, u128::MAX));
            let room = if middle > 0 { u128::MAX } else { end - position };
            let amount = room.min(piece.amount.into()) as u64;
            put(Part { amount, ..piece }, callers);
            (position, piece.amount) = (position + u128::from(amount), piece.amount - amount);
        }
    }
}
