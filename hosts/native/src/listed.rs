//! Lets another host, whose actions also begin in one call and end in another, use this thread's list.

use crate::open::{self, Entry};
use actprof_core::{Bookkeeping, Hints, Hook, Outcome, Unit};

/// Begins an action that [`end_listed`] ends, or else the end of the process. `key` is any address
/// that stays in use until then. Without a `unit` it takes that of the listed action around it.
/// Without a `hook` it only marks a place in the list.
pub fn begin_listed(key: usize, hook: Option<&'static Hook>, unit: Option<&str>) {
    let _bookkeeping = Bookkeeping::start();
    let named = |name: &str| Unit { name: name.to_owned().into(), symbol: None };
    let action = hook.filter(|hook| hook.is_watched()).and_then(|hook| {
        open::begin(hook, unit.map_or_else(open::enclosing_unit, named), Hints::default())
    });
    open::with_entries(|entries| entries.push(Entry { key, place: None, action }));
}

/// Ends this thread's innermost action with that key, if it has one, and any that are open inside it.
pub fn end_listed(key: usize, outcome: Outcome) {
    let _bookkeeping = Bookkeeping::start();
    open::end(key, outcome);
}
