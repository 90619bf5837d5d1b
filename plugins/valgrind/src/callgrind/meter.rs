//! Counts each run by reading Callgrind's counter, and dumps only what the profiles need.
//!
//! A dump takes time in proportion to all the code that has run, however little the zone ran. So
//! a thread dumps only when the names of its open actions change. The dump's label gives the names
//! for what comes *after* it, which leaves nothing to do at exit.

use super::status::{self, Status};
use super::{Label, Zone};
use crate::requests::callgrind;
use actprof_callgrind::{INSTRUCTIONS, SELF_INSTRUCTIONS};
use actprof_core::Action;
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// After so many dumps, a process keeps all its actions in one profile.
pub const MOST_DUMPS: u32 = 300;
/// The kind of the one zone in the label that says so. No site has it.
pub const MIXED: &str = "*";

pub struct Meter {
    /// Where the log of the process with a given id is.
    log_of: Box<dyn Fn(u32) -> PathBuf + Send + Sync>,
    process: Mutex<Process>,
}

#[derive(Default)]
struct Process {
    pid: u32,
    /// Valgrind keeps answering in the log in which it first answered, even after a fork.
    log: PathBuf,
    dumps: u32,
    /// By Valgrind's number for a thread, the label of its last dump.
    labels: FxHashMap<u64, Label>,
}

/// One thread's open actions.
#[derive(Default)]
pub struct Runs {
    /// The counter when collection was last turned on.
    start: Option<u64>,
    /// For each open action, its own count and that of the actions inside, or `None` once a reading
    /// has failed.
    own_and_nested: Vec<Option<(u64, u64)>>,
}

impl Meter {
    pub fn new(log_of: impl Fn(u32) -> PathBuf + Send + Sync + 'static) -> Self {
        Self { log_of: Box::new(log_of), process: Mutex::default() }
    }

    /// Gives what was counted since the last edge to the innermost open action, and prepares for a
    /// stretch in which `zones` are open. Collection must be off; `is_collecting` says whether it
    /// will be on, which in a forked child it may be with no zone of the child's own.
    pub fn edge(&self, runs: &mut Runs, zones: &[Zone], is_collecting: bool) {
        let mut process = self.process.lock().unwrap_or_else(PoisonError::into_inner);
        let pid = std::process::id();
        if process.pid != pid {
            (process.pid, process.dumps, process.labels) = (pid, 0, FxHashMap::default());
        }
        let status = status::ask(&process.log).or_else(|| {
            process.log = (self.log_of)(pid);
            status::ask(&process.log)
        });
        if let Some(counts) = runs.own_and_nested.last_mut() {
            let counted = status.zip(runs.start).map(|(now, start)| now.count.wrapping_sub(start));
            *counts = counts.zip(counted).map(|((own, nested), more)| (own + more, nested));
        }
        runs.start = status.map(|status| {
            if is_collecting && process.switch(status, zones) { 0 } else { status.count }
        });
    }
}

impl Process {
    /// Dumps if the thread's costs so far belong to other names, and says whether it did.
    fn switch(&mut self, status: Status, zones: &[Zone]) -> bool {
        let last = self.labels.get(&status.thread).map_or(&[][..], |label| &label.zones);
        let is_same = last.iter().map(names).eq(zones.iter().map(names));
        if is_same || last.first().is_some_and(|zone| zone.kind == MIXED) {
            return false;
        }
        self.dumps += 1;
        let zone = |(kind, name): (&str, &str)| Zone {
            kind: kind.into(),
            name: name.into(),
            unit: "".into(),
        };
        let zones = match self.dumps > MOST_DUMPS {
            true => vec![zone((MIXED, MIXED))],
            false => zones.iter().map(names).map(zone).collect(),
        };
        let label = Label { zones, ended: false };
        callgrind::dump_stats(label.to_string().as_str());
        self.labels.insert(status.thread, label);
        true
    }
}

fn names(zone: &Zone) -> (&str, &str) {
    (&zone.kind, &zone.name)
}

impl Runs {
    pub fn push(&mut self) {
        self.own_and_nested.push(Some((0, 0)));
    }

    /// Records the innermost action, unless a fork inherited it.
    pub fn pop(&mut self, action: &Action) {
        let Some(counts) = self.own_and_nested.pop() else { return };
        if let Some(outer) = self.own_and_nested.last_mut() {
            *outer =
                outer.zip(counts).map(|((own, nested), inner)| (own, nested + inner.0 + inner.1));
        }
        let Some((own, nested)) = counts else {
            [INSTRUCTIONS, SELF_INSTRUCTIONS].iter().for_each(|metric| action.mark_partial(metric));
            let cause = "--callgrind could not read Callgrind's counter from its log; free some \
                         disk space, and let actprof start Valgrind";
            return action.sink().note("loss", cause);
        };
        action.record(INSTRUCTIONS, (own + nested) as i64);
        action.record(SELF_INSTRUCTIONS, own as i64);
    }
}
