//! Keeps an action that runs inside itself from counting twice.
//!
//! A metric such as a time holds the actions nested in the measured one. A run inside another of the
//! same row is taken out of the outer run's amount. A run of the same action on another unit stays in
//! it, and is recorded as the outer row's [overlap](crate::Row::is_overlap) too, which sums leave out.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};

/// A random seed would move the compiler's heap from run to run.
type Map<K, V> = HashMap<K, V, BuildHasherDefault<DefaultHasher>>;

/// What one thread knows of its open actions. Every step takes constant time, at any depth.
#[derive(Default)]
pub struct Recursion {
    /// For each site's id, one more than its index in `actions`, or 0 if the site is new.
    by_site: Vec<u32>,
    /// The same by kind and name, which two sites may share.
    by_name: Map<u64, u32>,
    actions: Vec<Open>,
    /// For each metric, what [`Self::inside`] found last for the whole action.
    pub last_in_action: Vec<i64>,
}

/// The amounts of the runs that have ended inside an open run.
#[derive(Clone, Copy, Default)]
pub struct Inside {
    /// Those of the same action, on any unit.
    pub action: i64,
    /// Those of the same row.
    pub row: i64,
}

/// The open runs of one kind and name. An outermost run has level 0.
#[derive(Default)]
struct Open {
    runs: usize,
    outermost_row: usize,
    /// For each level from 1, its row, and the level of the nearest run of that row around it.
    inner: Vec<(usize, Option<usize>)>,
    /// The innermost level of each row in `inner`.
    levels: Map<usize, usize>,
    /// An entry for each level and metric. It is empty until the action runs inside itself.
    inside: Vec<Inside>,
}

impl Open {
    /// Adds a run's amounts to those of the runs around it.
    fn pass_out(&mut self, level: usize, (metric, metrics): (usize, usize), amounts: Inside) {
        let Some(outer) = level.checked_sub(1) else { return };
        self.inside[outer * metrics + metric].action += amounts.action;
        if let (_, Some(same_row)) = self.inner[outer] {
            self.inside[same_row * metrics + metric].row += amounts.row;
        }
    }

    #[inline(never)]
    fn begin_inner(&mut self, row: usize, metrics: usize) {
        let outermost = (row == self.outermost_row).then_some(0);
        self.inner.push((row, self.levels.insert(row, self.runs - 1).or(outermost)));
        self.inside.resize(self.runs * metrics, Inside::default());
    }

    /// What the run did not record, because a handler did not select it, is still inside the runs
    /// around it.
    #[inline(never)]
    fn end_recursive(&mut self, metrics: usize) {
        for metric in 0..metrics {
            let left = self.inside[self.runs * metrics + metric];
            self.pass_out(self.runs, (metric, metrics), left);
        }
        self.inside.truncate(self.runs * metrics);
        match self.inner.pop() {
            Some((row, Some(level @ 1..))) => self.levels.insert(row, level),
            Some((row, _)) => self.levels.remove(&row),
            None => None,
        };
    }
}

impl Recursion {
    /// A run of `site` begins in `row`. `name` stands for its kind and name. Returns whether it is
    /// inside another run of that name.
    #[inline]
    pub fn begin(
        &mut self,
        site: usize,
        name: impl FnOnce() -> u64,
        row: usize,
        metrics: usize,
    ) -> bool {
        if self.by_site.get(site).is_none_or(|&index| index == 0) {
            self.add_site(site, name());
        }
        let Some(open) = self.open(site) else { return false };
        open.runs += 1;
        if open.runs == 1 {
            open.outermost_row = row;
        } else {
            open.begin_inner(row, metrics);
        }
        open.runs > 1
    }

    #[cold]
    fn add_site(&mut self, site: usize, name: u64) {
        self.by_site.resize(self.by_site.len().max(site + 1), 0);
        self.by_site[site] = *self.by_name.entry(name).or_insert_with(|| {
            self.actions.push(Open::default());
            self.actions.len() as u32
        });
    }

    #[inline]
    fn open(&mut self, site: usize) -> Option<&mut Open> {
        self.actions.get_mut((*self.by_site.get(site)? as usize).checked_sub(1)?)
    }

    /// The innermost run of `site` records `amount` of one of so many metrics. Returns what the runs
    /// inside it have recorded of that amount already.
    pub fn inside(
        &mut self,
        site: usize,
        (metric, metrics): (usize, usize),
        amount: i64,
    ) -> Inside {
        let inside = self.open(site).and_then(|open| {
            let level = open.runs.checked_sub(1)?;
            let inside = std::mem::take(open.inside.get_mut(level * metrics + metric)?);
            open.pass_out(level, (metric, metrics), Inside { action: amount, row: amount });
            Some(inside)
        });
        self.last_in_action.resize(metrics, 0);
        self.last_in_action[metric] = inside.unwrap_or_default().action;
        inside.unwrap_or_default()
    }

    /// The innermost run of `site` ends.
    #[inline]
    pub fn end(&mut self, site: usize, metrics: usize) {
        let Some(open) = self.open(site).filter(|open| open.runs > 0) else { return };
        open.runs -= 1;
        if !open.inside.is_empty() || !open.inner.is_empty() {
            open.end_recursive(metrics);
        }
    }
}
