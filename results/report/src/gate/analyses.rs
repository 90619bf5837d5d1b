//! Says which analyses a pass that grew now computes again, and which pass invalidates them.

use super::coverage::some_of;
use super::{Alignment, Diff};
use actprof_core::select::print_name;
use actprof_results::{Recomputation, Report};
use std::collections::{BTreeMap, BTreeSet};

/// So many of the passes that grew most are explained.
const MOST_EXPLAINED: usize = 5;

impl Diff<'_> {
    /// Call it once the changes are in their order.
    pub(super) fn explain_by_analyses(&mut self, [base, new]: [&Report; 2], alignment: &Alignment) {
        let (Some(before), Some(after)) = (base.recomputations(), new.recomputations()) else {
            return;
        };
        let renames: BTreeMap<&str, &str> =
            alignment.renames.iter().map(|(old, new)| (&*old.1, &*new.1)).collect();
        let now = |name| renames.get(name).copied().unwrap_or(name);
        let before = BTreeSet::from_iter(before.into_iter().map(|old| Recomputation {
            pass: now(old.pass),
            invalidator: old.invalidator.map(now),
            analysis: now(old.analysis),
        }));
        let any_fails = self.changes.iter().any(|change| change.fails());
        let mut seen = BTreeSet::new();
        let grown = self.changes.iter().filter(|change| {
            let is_news = if any_fails { change.fails() } else { change.finding.growth() > 0 };
            is_news
                && change.kind == "pass"
                && !change.finding.is_added_or_removed()
                && seen.insert(change.name)
        });
        for change in grown.take(MOST_EXPLAINED).filter(|_| self.problems.is_empty()) {
            let mut by_invalidator = BTreeMap::<_, Vec<_>>::new();
            for added in after.iter().filter(|at| at.pass == change.name && !before.contains(at)) {
                by_invalidator
                    .entry(added.invalidator)
                    .or_default()
                    .push(print_name("analysis", added.analysis));
            }
            for (invalidator, analyses) in by_invalidator {
                let cause = invalidator
                    .map_or("something between two passes".into(), |name| print_name("pass", name));
                self.notes.push(format!(
                    "{} grew, and in NEW it computes again what {cause} has invalidated: {}",
                    print_name(change.kind, change.name),
                    some_of(&analyses)
                ));
            }
        }
    }
}
