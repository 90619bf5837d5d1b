//! Finds the functions and lines that a change is due to.
//!
//! Work in an allocator or a container goes to the first function of the compiler's own above it,
//! since that is the one to change.

use super::Symbol;
use crate::native::{Function, Native, Role, Stack};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

/// So many functions of a change are listed.
const MOST_SYMBOLS: usize = 20;
/// Estimated callers rest on at least so many samples of an action, or on samples this far apart.
const LEAST_SAMPLES: u64 = 2048;
const SHORTEST_PERIOD: u64 = 1024;
/// So many standard deviations of an estimate are more than chance.
const DEVIATIONS: f64 = 3.0;

/// Some stacks of the base and of the new side.
pub struct Blame<'a> {
    pub sides: &'a [Native; 2],
    pub roles: &'a [Vec<Role>; 2],
    pub stacks: &'a [Vec<&'a Stack>; 2],
}

/// A function's amounts on both sides: those that are in its own code, and those in all that it answers for.
#[derive(Default)]
struct Sums {
    exact: [u64; 2],
    all: [u64; 2],
}

/// A stack, and the place in its frames of the function that answers for it.
type Charged<'a> = (&'a Stack, usize);

fn each<'a>(group: &[Vec<Charged<'a>>; 2]) -> impl Iterator<Item = (usize, Charged<'a>)> {
    (0..2).flat_map(|side| group[side].iter().map(move |&charged| (side, charged)))
}

impl<'a> Blame<'a> {
    fn function(&self, side: usize, (stack, at): Charged) -> &'a Function {
        &self.sides[side].functions[stack.frames[at] as usize]
    }

    /// The innermost frame that is the compiler's, or else the innermost of all.
    fn owner(&self, side: usize, stack: &Stack) -> Option<usize> {
        let own =
            stack.frames.iter().rposition(|&at| self.roles[side][at as usize] != Role::Utility);
        own.or(stack.frames.len().checked_sub(1))
    }

    /// Whether all frames after the charged one are inlined, so that the amount is exactly its own.
    fn is_exact(&self, side: usize, (stack, at): Charged) -> bool {
        (at + 1..stack.frames.len()).all(|inner| self.function(side, (stack, inner)).inlined)
    }

    /// The stacks of each side by the name of the function that `choose` charges them to.
    fn group(
        &self,
        choose: impl Fn(usize, Charged) -> usize,
    ) -> HashMap<&'a str, [Vec<Charged<'a>>; 2]> {
        let mut groups = HashMap::<_, [Vec<_>; 2]>::new();
        for (side, stacks) in self.stacks.iter().enumerate() {
            for &stack in stacks {
                let Some(owner) = self.owner(side, stack) else { continue };
                let charged = (stack, choose(side, (stack, owner)));
                groups.entry(&*self.function(side, charged).name).or_default()[side].push(charged);
            }
        }
        groups
    }

    fn sums(&self, group: &[Vec<Charged>; 2]) -> Sums {
        let mut sums = Sums::default();
        for (side, charged) in each(group) {
            let exact = if self.is_exact(side, charged) { charged.0.value } else { 0 };
            sums.exact[side] = sums.exact[side].saturating_add(exact);
            sums.all[side] = sums.all[side].saturating_add(charged.0.value);
        }
        sums
    }

    /// The functions that moved most.
    pub fn symbols(&self, partial: bool) -> Vec<Symbol> {
        let is_estimated = self.sides[1].is_estimated;
        let whole = self.stacks[1].iter().fold(0_u64, |sum, stack| sum.saturating_add(stack.value));
        let period = (whole / LEAST_SAMPLES).max(SHORTEST_PERIOD) as f64;
        let is_beyond_chance = |[base, new]: [u64; 2]| {
            base.abs_diff(new) as f64 > DEVIATIONS * ((base as f64 + new as f64) * period).sqrt()
        };
        // A function whose own code ran exactly as before most likely made the same calls, and then
        // only the samples of them differ. What it called stays with the callees.
        let has_moved = |Sums { exact, all }: Sums| {
            !is_estimated
                || exact[0] != exact[1]
                || is_beyond_chance([0, 1].map(|at| all[at] - exact[at]))
        };
        let owners = self.group(|_, (_, owner)| owner);
        let moved: HashMap<_, _> =
            owners.iter().map(|(&name, group)| (name, has_moved(self.sums(group)))).collect();
        let is_kept = |side, charged: Charged| {
            moved[&*self.function(side, charged).name] || self.is_exact(side, charged)
        };
        let groups =
            self.group(
                |side, (stack, owner)| {
                    if is_kept(side, (stack, owner)) { owner } else { stack.frames.len() - 1 }
                },
            );
        // What is left to a callee, once some of its callers have their share, is an estimate as well.
        let mut shared = HashSet::new();
        for (side, charged) in owners.values().flat_map(each) {
            if is_estimated && is_kept(side, charged) && !self.is_exact(side, charged) {
                shared.insert(&*self.function(side, (charged.0, charged.0.frames.len() - 1)).name);
            }
        }
        let mut all =
            Vec::from_iter(groups.iter().map(|(&name, group)| (name, self.sums(group), group)));
        all.retain(|(name, Sums { all, .. }, _)| {
            all[0] != all[1] && (!shared.contains(name) || is_beyond_chance(*all))
        });
        all.sort_unstable_by_key(|&(name, Sums { all: [base, new], .. }, _)| {
            (Reverse(base.abs_diff(new)), base > new, name)
        });
        let symbols = all.into_iter().take(MOST_SYMBOLS).filter_map(|(name, sums, group)| {
            let copies = each(group).map(|(side, at)| self.function(side, at));
            let function = copies.max_by_key(|function| function.file.is_some())?;
            let ([base, new], estimated) =
                (sums.all, is_estimated && sums.all != sums.exact || shared.contains(name));
            let source = (new > base)
                .then(|| self.grown_line(group))
                .flatten()
                .or_else(|| function.source());
            let under =
                (Role::of(function) == Role::Unnamed).then(|| self.named_caller(group)).flatten();
            let (name, short) = (function.name.clone(), function.short.clone());
            Some(Symbol { name, short, base, new, source, partial, estimated, under })
        });
        symbols.collect()
    }

    fn named_caller(&self, group: &[Vec<Charged>; 2]) -> Option<String> {
        let mut changes = BTreeMap::<&str, i128>::new();
        for (side, sign) in [(0, -1), (1, 1)] {
            for &(stack, at) in &group[side] {
                let is_named = |&frame: &u32| self.roles[side][frame as usize] == Role::Own;
                let Some(caller) = stack.frames[..at].iter().rposition(is_named) else { continue };
                *changes.entry(&self.function(side, (stack, caller)).short).or_default() +=
                    sign * i128::from(stack.value);
            }
        }
        changes.into_iter().max_by_key(|(_, change)| change.abs()).map(|(name, _)| name.into())
    }

    /// Each line of a function on one side, with the amount in its own code and with that of its callees.
    fn lines(&self, side: usize, charged: &[Charged]) -> Vec<((u32, &'a str), [u64; 2])> {
        let (tree, mut lines) = (&self.sides[side].tree, BTreeMap::<_, [u64; 2]>::new());
        for &(stack, at) in charged {
            let frame = tree.frames(stack.node).find(|frame| frame.function == stack.frames[at]);
            let Some(line) = frame.and_then(|frame| Some((frame.line, &**tree.file(frame)?)))
            else {
                continue;
            };
            let [exact, all] = lines.entry(line).or_default();
            *exact = exact.saturating_add(if self.is_exact(side, (stack, at)) {
                stack.value
            } else {
                0
            });
            *all = all.saturating_add(stack.value);
        }
        lines.into_iter().collect()
    }

    /// An edit moves the lines after it, so a line of the new side is first paired with one of the
    /// base that cost the same, and only then with the one that has its number.
    fn grown_line(&self, group: &[Vec<Charged>; 2]) -> Option<String> {
        type Pairing = fn(bool, [u64; 2], [u64; 2]) -> bool;
        let pairings: [Pairing; 5] = [
            |is_same_line, old, new| is_same_line && old[0] == new[0],
            |_, old, new| old[0] == new[0] && new[0] > 0,
            |is_same_line, old, new| is_same_line && old[1].abs_diff(new[1]) <= new[1] / 10,
            |_, old, new| old[1].abs_diff(new[1]) <= new[1] / 10,
            |is_same_line, _, _| is_same_line,
        ];
        let ([mut base, mut unpaired], mut growths) =
            ([0, 1].map(|side| self.lines(side, &group[side])), vec![]);
        for pairs in pairings {
            unpaired.retain(|&(line, new)| {
                let fitting = base
                    .iter()
                    .enumerate()
                    .filter(|(_, (old, was))| pairs(old.0 == line.0, *was, new));
                let nearest = fitting
                    .min_by_key(|(_, (old, _))| old.0.abs_diff(line.0))
                    .map(|(index, _)| index);
                growths.extend(
                    nearest
                        .map(|index| (new[1].saturating_sub(base.swap_remove(index).1[1]), line)),
                );
                nearest.is_none()
            });
        }
        growths.extend(unpaired.into_iter().map(|(line, [_, all])| (all, line)));
        growths
            .into_iter()
            .max()
            .filter(|at| at.0 > 0)
            .map(|(_, (line, file))| format!("{file}:{line}"))
    }
}
