//! Which rows of two results stand for the same work.

use super::change::Pair;
use super::coverage::{Comparable, some_of};
use actprof_results::{Actions, Report, Row, Stored};
use std::collections::{BTreeSet, HashSet};

/// One of the two results. Its rows are unpacked one action at a time.
pub struct Side<'a> {
    /// With a row for each action.
    pub totals: Report,
    pub actions: Actions<'a>,
}

impl<'a> Side<'a> {
    pub fn new(stored: &'a Stored) -> Self {
        let actions = stored.actions();
        let mut totals = Report { actions: actions.totals(), ..stored.head.clone() };
        crate::earlier::add_facts(&mut totals);
        Self { totals, actions }
    }

    fn kinds(&self) -> BTreeSet<&'a str> {
        self.actions.names().map(|(kind, _)| kind).collect()
    }

    /// Whether version 0.1 wrote it.
    fn is_earlier_than(&self, other: &Self) -> bool {
        self.totals.coverage().is_none() && other.totals.coverage().is_some()
    }
}

/// The part of two results that can be compared.
pub struct Shared<'a> {
    /// Kinds and names, in order.
    pub actions: BTreeSet<(&'a str, &'a str)>,
    /// The kinds that one side could not have.
    pub later_kinds: BTreeSet<&'a str>,
    pub notes: Vec<String>,
    /// `None` if every unit counts.
    pub units: Option<HashSet<&'a str>>,
}

impl<'a> Shared<'a> {
    pub fn new(base: &Side<'a>, new: &Side<'a>, comparable: Comparable) -> Self {
        let (mut later_kinds, mut notes) = (BTreeSet::new(), vec![]);
        for (side, old, other) in [("BASE", base, new), ("NEW", new, base)] {
            let later = &other.kinds() - &old.kinds();
            if !later.is_empty() && old.is_earlier_than(other) {
                let kinds = some_of(&Vec::from_iter(later.iter().map(|&kind| kind.into())));
                notes.push(format!(
                    "{side} has no actions of these kinds, so they are left out: {kinds}"
                ));
                later_kinds.extend(later);
            }
        }
        let names = base.actions.names().chain(new.actions.names());
        let actions = names.filter(|(kind, _)| !later_kinds.contains(kind)).collect();
        let units = (comparable == Comparable::SharedUnits).then(|| {
            let in_base: HashSet<_> = base.actions.units().collect();
            new.actions.units().filter(|unit| in_base.contains(unit)).collect()
        });
        Self { actions, later_kinds, notes, units }
    }

    /// Whether a selector is for a kind that is not compared.
    pub fn leaves_out(&self, selector: &str) -> bool {
        let kind = selector.trim_start_matches('!').split_once(':').map(|(kind, _)| kind);
        kind.is_some_and(|kind| self.later_kinds.contains(kind))
    }

    /// Joins the rows of one action, which are in the order of their units.
    pub fn pairs<'r>(&self, base: &'r [Row], new: &'r [Row]) -> Vec<Pair<'r>> {
        let (mut pairs, mut new) = (Vec::with_capacity(base.len()), new.iter().peekable());
        let added = |row| Pair { row, base: None, new: Some(row) };
        for row in base {
            while let Some(earlier) = new.next_if(|new| new.unit < row.unit) {
                pairs.push(added(earlier));
            }
            pairs.push(Pair { row, base: Some(row), new: new.next_if(|new| new.unit == row.unit) });
        }
        pairs.extend(new.map(added));
        if let Some(units) = &self.units {
            pairs.retain(|pair| units.contains(&*pair.row.unit));
        }
        pairs
    }
}
