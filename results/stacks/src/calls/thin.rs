//! Keeps the number of stacks bounded, however long a build is.

use super::{Amounts, CallTree, ROOT};
use crate::{MOST_BY_UNIT, Text, sum};
use std::collections::BTreeMap;

/// With so many samples of some actions, a share of them is right to about half a percent.
const ENOUGH_SAMPLES: u64 = 16_384;
const MOST_SAMPLES: u64 = 1_000_000;

/// Picks evenly from a series of samples, and gives those that it picks the weight of the others.
#[derive(Clone, Copy)]
pub struct Thinning {
    step: u64,
    carried: u64,
}

impl Thinning {
    /// For the samples of some actions that ran `amount`, in a result that has `whole`.
    pub fn new(amount: u64, whole: u64) -> Self {
        let step = (amount / ENOUGH_SAMPLES).max(whole / MOST_SAMPLES).max(1);
        Self { step, carried: step / 2 }
    }

    /// The new weight of the next sample, which is 0 if it is left out.
    pub fn weigh(&mut self, weight: u64) -> u64 {
        if weight >= self.step {
            return weight;
        }
        self.carried += weight;
        let picked = self.carried / self.step * self.step;
        self.carried -= picked;
        picked
    }
}

impl CallTree {
    /// Pools the smallest amounts, and keeps only a sample of the callers if those are estimates
    /// anyway. What each line ran itself in each action stays exact.
    pub(super) fn shrink(&mut self) {
        if !self.is_estimated {
            sum::pool_smallest(&mut self.places, MOST_BY_UNIT, sum::mean);
            return;
        }
        let (whole, mut totals) = (self.total(), BTreeMap::<Vec<(Text, Text)>, u64>::new());
        for (place, values) in &self.places {
            let total = totals.entry(place.actions.clone()).or_default();
            *total = values.values().fold(*total, |sum, value| sum.saturating_add(*value));
        }
        let thinnings =
            totals.into_iter().map(|(actions, total)| (actions, Thinning::new(total, whole)));
        let (mut thinnings, mut own, mut samples) =
            (BTreeMap::from_iter(thinnings), Amounts::new(), Amounts::new());
        for (place, values) in std::mem::take(&mut self.places) {
            let Some(thinning) = thinnings.get_mut(&place.actions) else { continue };
            let mut values = Vec::from_iter(values);
            values.sort_unstable();
            let picked = values.iter().map(|&(node, value)| (node, thinning.weigh(value)));
            sum::add(&mut samples, place.clone(), picked);
            sum::add(
                &mut own,
                place,
                values.into_iter().map(|(node, value)| (self.chain_of(node), value)),
            );
        }
        sum::pool_smallest(&mut own, MOST_BY_UNIT, sum::mean);
        self.spread(&own, &samples);
    }

    fn chain_of(&mut self, node: u32) -> u32 {
        let callers = self.called(node).map_or(ROOT, |(_, callers)| callers);
        let frames = self.ancestry(node).take_while(|&at| at != callers);
        let frames = Vec::from_iter(frames.map(|at| self.nodes[at as usize].1));
        frames.into_iter().rev().fold(ROOT, |parent, location| self.child(parent, location))
    }
}
