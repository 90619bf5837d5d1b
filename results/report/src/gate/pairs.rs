//! Which rows of two results stand for the same work.

use super::change::Pair;
use super::coverage::Comparable;
use crate::runs::Spread;
use actprof_results::{Actions, Report, Row, Stored};
use std::collections::{BTreeSet, HashSet};

/// One of the two results. Its rows are unpacked one action at a time.
pub struct Side<'a> {
    /// The report with a row for each action.
    pub totals: Report,
    pub actions: Actions<'a>,
    pub spread: Spread,
}

impl<'a> Side<'a> {
    pub fn new(stored: &'a Stored, spread: Spread) -> Self {
        let actions = stored.actions();
        let totals = Report { actions: actions.totals(), ..stored.head.clone() };
        Self { totals, actions, spread }
    }
}

/// The part of two results that can be compared.
pub struct Shared<'a> {
    /// Kinds and names, in order.
    pub actions: BTreeSet<(&'a str, &'a str)>,
    /// The units to compare, or `None` if every unit counts.
    pub units: Option<HashSet<&'a str>>,
}

impl<'a> Shared<'a> {
    pub fn new(base: &Side<'a>, new: &Side<'a>, comparable: Comparable) -> Self {
        let actions = base.actions.names().chain(new.actions.names()).collect();
        let units = (comparable == Comparable::SharedUnits).then(|| {
            let in_base: HashSet<_> = base.actions.units().collect();
            new.actions.units().filter(|unit| in_base.contains(unit)).collect()
        });
        Self { actions, units }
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
