//! The handler.

use super::meter::{Meter, Runs};
use super::{Label, Zone, instrumentation};
use crate::requests::{callgrind, require_valgrind};
use actprof_core::{Action, Error, Handler, Interest, Outcome, Site};
use std::cell::RefCell;
use std::path::PathBuf;
use thread_local::ThreadLocal;

/// The metric that counts the runs that were dumped, so that a reader can tell if some are missing.
pub const ZONES: &str = "callgrind_zones";

/// Turns Callgrind's collection on within actions. A stack may hold only one.
pub struct Callgrind {
    threads: ThreadLocal<RefCell<Thread>>,
    /// Reads Callgrind's counter at each edge of an action. Without a meter, every run is dumped.
    meter: Option<Meter>,
}

#[derive(Default)]
struct Thread {
    pid: u32,
    /// The open zones, with those that a fork inherited.
    depth: usize,
    pauses: usize,
    /// The open zones of this process.
    label: Label,
    runs: Runs,
}

impl Thread {
    /// The zones that a fork inherited, and their counts so far, are the parent's.
    fn notice_fork(&mut self) {
        let pid = std::process::id();
        if std::mem::replace(&mut self.pid, pid) != pid {
            (self.label, self.runs) = Default::default();
        }
    }

    /// Disposes of the instructions counted since the last edge. Collection must be off.
    fn dump(&mut self, ended: bool) {
        self.label.ended = ended;
        if self.label.zones.is_empty() {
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

    /// Dumps a labelled profile at the end of every run. Fails where the process does not run under
    /// Valgrind.
    pub fn new() -> Result<Self, Error> {
        require_valgrind()?;
        Ok(Self { threads: ThreadLocal::new(), meter: None })
    }

    /// Records the counts itself, and seldom dumps. `log_of` gives the file that Valgrind's
    /// `--log-file` names for a process id.
    pub fn reading(log_of: impl Fn(u32) -> PathBuf + Send + Sync + 'static) -> Result<Self, Error> {
        Ok(Self { meter: Some(Meter::new(log_of)), ..Self::new()? })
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
            let thread = &mut *thread;
            if thread.depth == 0 {
                instrumentation::enter();
            } else {
                callgrind::toggle_collect();
            }
            thread.notice_fork();
            if self.meter.is_none() && thread.depth > 0 {
                thread.dump(false);
            }
            thread.depth += 1;
            thread.label.zones.push(Zone::of(action));
            if let Some(meter) = &self.meter {
                meter.edge(&mut thread.runs, &thread.label.zones, true);
                thread.runs.push();
            }
        }
        callgrind::toggle_collect();
    }

    fn end(&self, action: &Action, _: Outcome) {
        callgrind::toggle_collect();
        let mut thread = self.threads.get_or_default().borrow_mut();
        thread.notice_fork();
        if let Some(meter) = &self.meter {
            let Thread { runs, label, depth, .. } = &mut *thread;
            label.zones.pop();
            meter.edge(runs, &label.zones, *depth > 1);
            runs.pop(action);
        } else {
            thread.dump(true);
            thread.label.zones.pop();
            action.record(ZONES, 1);
        }
        thread.depth -= 1;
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
