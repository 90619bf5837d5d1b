//! Notices when an action's work leaves the thread that a profiler follows.

use crate::sys::Usage;
use actprof_core::select::print_name;
use actprof_core::{Action, Handler, Outcome, PerAction};
use actprof_plugin::{Flag, Role};
use std::time::Duration;

/// Marks a flag's per-thread metrics as partial for such an action, and warns.
pub struct Handoff {
    flag: &'static str,
    metrics: Vec<&'static str>,
    at_begin: PerAction<Option<Usage>>,
    /// The most CPU time of other threads that is ignored, since idle pool threads spin briefly.
    noise: Duration,
}

impl Handoff {
    pub fn new(flag: &Flag, metrics: Vec<&'static str>) -> Self {
        let noise = Duration::from_millis(if flag.role == Role::Valgrind { 50 } else { 2 });
        Self { flag: flag.name, metrics, at_begin: PerAction::default(), noise }
    }

    fn others_worked(&self, before: Usage) -> bool {
        let now = Usage::now();
        let own = now.thread.saturating_sub(before.thread);
        let others = now.process.saturating_sub(before.process).saturating_sub(own);
        now.waits > before.waits && others > self.noise.max(own / 10)
    }
}

impl Handler for Handoff {
    fn begin(&self, action: &Action) {
        self.at_begin.push(action.hints().exclusive.then(Usage::now));
    }

    fn end(&self, action: &Action, _: Outcome) {
        let before = self.at_begin.pop().flatten();
        if action.hints().handed_off || before.is_some_and(|before| self.others_worked(before)) {
            self.metrics.iter().for_each(|metric| action.mark_partial(metric));
            action.sink().warn(&format!(
                "{} handed work to other threads, which --{} does not count for it; turn the \
                 compiler's threads off (--mlir-disable-threading)",
                print_name(&action.site().kind, &action.site().name),
                self.flag
            ));
        }
    }
}
