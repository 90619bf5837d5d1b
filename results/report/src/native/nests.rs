//! Makes the stacks of two results line up, whatever actions are around them.

use super::Native;
use crate::gate::Alignment;
use actprof_results::Text;
use std::collections::{BTreeSet, HashMap};

type Action = (Text, Text);

/// Follows the alignment of the rows. Where an action then stands in other nests on the two sides,
/// it keeps only the outer actions that it has on both.
pub fn line_up(sides: &mut [Native; 2], alignment: &Alignment) {
    let mut nests = HashMap::<Action, [BTreeSet<Vec<Action>>; 2]>::new();
    for (index, side) in sides.iter_mut().enumerate() {
        for stack in &mut side.stacks {
            alignment.apply(&mut stack.actions, index == 0);
            let Some((innermost, outer)) = stack.actions.split_last() else { continue };
            let known = &mut nests.entry(innermost.clone()).or_default()[index];
            if !known.contains(outer) {
                known.insert(outer.into());
            }
        }
        side.stacks.retain(|stack| !stack.actions.is_empty());
    }
    nests.retain(|_, [base, new]| !base.is_empty() && !new.is_empty() && base.is_disjoint(new));
    for stack in sides.iter_mut().flat_map(|side| &mut side.stacks) {
        let Some(innermost) = stack.actions.pop() else { continue };
        if let Some(sides) = nests.get(&innermost) {
            let is_around = |outer: &Action, side: &BTreeSet<Vec<Action>>| {
                side.iter().any(|nest| nest.contains(outer))
            };
            stack.actions.retain(|outer| sides.iter().all(|side| is_around(outer, side)));
        }
        stack.actions.push(innermost);
    }
}
