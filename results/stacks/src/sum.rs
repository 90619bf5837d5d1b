//! Adding up stacks, in bounded room.

use crate::{Binary, Function};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

/// A name that many stacks share.
pub type Text = Arc<str>;
/// Indices of functions, outermost first.
pub type Frames = Box<[u32]>;

/// The unit of the counts that are kept by action alone.
pub const POOLED_UNIT: &str = "(other units)";
/// How many counts [`Stacks::pool_smallest`] leaves with their unit and input.
pub const MOST_BY_UNIT: usize = 200_000;

/// Where in a build some work was done.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// What the process compiled, if that is known.
    pub input: Option<Text>,
    /// The kinds and names of the open actions, outermost first.
    pub actions: Vec<(Text, Text)>,
    /// The innermost action's unit.
    pub unit: Text,
}

impl Place {
    /// For work in `actions` on any unit of any input.
    pub fn pooled(actions: Vec<(Text, Text)>) -> Self {
        Self { input: None, actions, unit: POOLED_UNIT.into() }
    }

    fn is_pooled(&self) -> bool {
        self.input.is_none() && &*self.unit == POOLED_UNIT
    }
}

/// A function's name, binary and build id, and whether it is inlined.
type Identity = (String, String, Option<String>, bool);

/// Samples or instructions, by place and stack.
#[derive(Debug, Default)]
pub struct Stacks {
    /// By path.
    pub binaries: BTreeMap<String, Binary>,
    /// What frames are indices of.
    pub functions: Vec<Function>,
    /// The value of each stack in each place.
    pub places: BTreeMap<Place, FxHashMap<Frames, u64>>,
    indices: FxHashMap<Identity, u32>,
}

impl Stacks {
    /// The index of a function. Of those with one name in one binary, the first source is kept.
    pub fn intern(&mut self, function: Function) -> u32 {
        let Function { name, binary, build_id, inlined, .. } = &function;
        let next = self.functions.len() as u32;
        let identity = (name.clone(), binary.clone(), build_id.clone(), *inlined);
        let index = *self.indices.entry(identity).or_insert(next);
        match self.functions.get_mut(index as usize) {
            Some(known) if known.file.is_none() => *known = function,
            Some(_) => {}
            None => self.functions.push(function),
        }
        index
    }

    /// Says what is known of the binary at `path`.
    pub fn describe(&mut self, path: &str, binary: Binary) {
        match self.binaries.entry(path.into()) {
            Entry::Occupied(known) => known.into_mut().merge(binary),
            Entry::Vacant(new) => _ = new.insert(binary),
        }
    }

    /// Adds to the stacks of a place.
    pub fn add(&mut self, place: Place, stacks: impl IntoIterator<Item = (Frames, u64)>) {
        add(&mut self.places, place, stacks);
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: Self) {
        if self.functions.is_empty() && self.places.is_empty() {
            return *self = other;
        }
        other.binaries.into_iter().for_each(|(path, binary)| self.describe(&path, binary));
        let indices = Vec::from_iter(other.functions.into_iter().map(|at| self.intern(at)));
        for (place, stacks) in other.places {
            let renumber = |(mut frames, value): (Frames, u64)| {
                frames.iter_mut().for_each(|frame| *frame = indices[*frame as usize]);
                (frames, value)
            };
            self.add(place, stacks.into_iter().map(renumber));
        }
    }

    /// The sum of all values.
    pub fn total(&self) -> u64 {
        total(&self.places)
    }

    /// How many stacks have a unit or an input.
    pub fn count_by_unit(&self) -> usize {
        count_by_unit(&self.places)
    }

    /// Takes the unit and input from all but the `most` largest stacks, which leaves every sum by
    /// action and function as it is. Returns the value that a stack had to exceed.
    pub fn pool_smallest(&mut self, most: usize) -> u64 {
        pool_smallest(&mut self.places, most, |_| 0)
    }
}

/// Values by place and by stack, in whichever way stacks are given.
pub type ByPlace<Stack> = BTreeMap<Place, FxHashMap<Stack, u64>>;

pub fn add<S: Hash + Eq>(
    to: &mut ByPlace<S>,
    place: Place,
    stacks: impl IntoIterator<Item = (S, u64)>,
) {
    let mut stacks = stacks.into_iter().filter(|(_, value)| *value > 0).peekable();
    if stacks.peek().is_some() {
        let sums = to.entry(place).or_default();
        for (stack, value) in stacks {
            let sum = sums.entry(stack).or_default();
            *sum = sum.saturating_add(value);
        }
    }
}

pub fn total<S>(places: &ByPlace<S>) -> u64 {
    places.values().flat_map(|stacks| stacks.values()).fold(0, |a, b| a.saturating_add(*b))
}

pub fn count_by_unit<S>(places: &ByPlace<S>) -> usize {
    places.iter().filter(|(place, _)| !place.is_pooled()).map(|(_, at)| at.len()).sum()
}

pub fn mean<S>(stacks: &FxHashMap<S, u64>) -> u64 {
    stacks.values().fold(0_u64, |a, b| a.saturating_add(*b)) / stacks.len().max(1) as u64
}

/// Each stack of a place weighs at least what `least_weight` gives for that place.
pub fn pool_smallest<S: Hash + Eq>(
    places: &mut ByPlace<S>,
    most: usize,
    least_weight: fn(&FxHashMap<S, u64>) -> u64,
) -> u64 {
    if count_by_unit(places) <= most {
        return 0;
    }
    let mut weights = vec![];
    for (_, stacks) in places.iter().filter(|(place, _)| !place.is_pooled()) {
        let least = least_weight(stacks);
        weights.extend(stacks.values().map(|&value| value.max(least)));
    }
    let floor = *weights.select_nth_unstable_by(most, |a, b| b.cmp(a)).1;
    for (place, stacks) in std::mem::take(places) {
        let least = least_weight(&stacks);
        let (large, small): (Vec<_>, _) =
            stacks.into_iter().partition(|at| at.1.max(least) > floor);
        add(places, Place::pooled(place.actions.clone()), small);
        add(places, place, large);
    }
    floor
}
