//! The handler.

use super::{Label, Zone, instrumentation};
use crate::requests::{callgrind, require_valgrind};
use actprof_core::{Action, Error, Handler, Interest, Outcome, Site};
use std::cell::RefCell;
use thread_local::ThreadLocal;

/// The metric that counts closed zones, so that a reader can tell whether dumps are missing.
pub const ZONES: &str = "callgrind_zones";

/// Turns Callgrind's collection on within actions. A stack may hold only one.
pub struct Callgrind {
    threads: ThreadLocal<RefCell<Thread>>,
}

#[derive(Default)]
struct Thread {
    pid: u32,
    /// The open zones, with those that a fork inherited.
    depth: usize,
    pauses: usize,
    /// The open zones of this process.
    label: Label,
}

impl Thread {
    /// Disposes of the instructions counted since the last edge. Collection must be off.
    fn dump(&mut self, ended: bool) {
        let pid = std::process::id();
        if std::mem::replace(&mut self.pid, pid) != pid {
            self.label.zones.clear();
        }
        self.label.ended = ended;
        if self.label.zones.is_empty() {
            // The zones and their counts so far are the parent's.
            callgrind::zero_stats();
        } else {
            callgrind::dump_stats(self.label.to_string().as_str());
        }
    }
}

impl Callgrind {
    /// The options that `valgrind` needs for zones to work.
    pub const OPTIONS: [&str; 4] = [
        "--tool=callgrind",
        "--instr-atstart=no",
        "--collect-atstart=no",
        "--separate-threads=yes",
    ];

    /// Fails where the process does not run under Valgrind.
    pub fn new() -> Result<Self, Error> {
        require_valgrind()?;
        Ok(Self { threads: ThreadLocal::new() })
    }

    /// A handler to stack unrestricted beside this one. It looks at the clock before each pass, and
    /// lets the compile speed up again when no zone has come for a while. It selects nothing.
    pub fn idle_watch(&self) -> impl Handler + use<> {
        IdleWatch
    }
}

// A toggle flips collection for this thread, so every path here must toggle in pairs.
impl Handler for Callgrind {
    fn begin(&self, action: &Action) {
        {
            let mut thread = self.threads.get_or_default().borrow_mut();
            if thread.depth == 0 {
                instrumentation::enter();
                thread.pid = std::process::id();
            } else {
                callgrind::toggle_collect();
                thread.dump(false);
            }
            thread.depth += 1;
            thread.label.zones.push(Zone::of(action));
        }
        callgrind::toggle_collect();
    }

    fn end(&self, action: &Action, _: Outcome) {
        callgrind::toggle_collect();
        let mut thread = self.threads.get_or_default().borrow_mut();
        thread.dump(true);
        thread.label.zones.pop();
        thread.depth -= 1;
        action.record(ZONES, 1);
        if thread.depth == 0 {
            instrumentation::leave();
        } else {
            callgrind::toggle_collect();
        }
    }

    fn pause(&self) {
        let Some(mut thread) = self.threads.get().map(RefCell::borrow_mut) else { return };
        if thread.depth > 0 && thread.pauses == 0 {
            callgrind::toggle_collect();
        }
        thread.pauses += 1;
    }

    fn resume(&self) {
        let Some(mut thread) = self.threads.get().map(RefCell::borrow_mut) else { return };
        thread.pauses -= 1;
        if thread.depth > 0 && thread.pauses == 0 {
            callgrind::toggle_collect();
        }
    }
}

struct IdleWatch;

impl Handler for IdleWatch {
    fn interest(&self, site: &Site) -> Interest {
        if site.kind == "pass" { Interest::Ask } else { Interest::Never }
    }

    fn selects(&self, _: &Action) -> bool {
        instrumentation::stop_if_idle();
        false
    }
}
