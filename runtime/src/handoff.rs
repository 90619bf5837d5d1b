//! Notices when an action's work leaves the thread that a profiler follows.

use crate::plugins::Flag;
use crate::sys::Usage;
use actprof_core::{Action, Handler, Outcome};
use actprof_filter::print_name;
use std::cell::RefCell;
use std::time::Duration;

thread_local!(static AT_BEGIN: RefCell<Vec<Option<Usage>>> = const { RefCell::new(vec![]) });

/// Marks a flag's per-thread metrics as partial for such an action, and warns.
pub struct Handoff {
    pub flag: Flag,
    /// Idle pool threads use a little time on their way to sleep; more than this is work.
    pub noise: Duration,
}

impl Handoff {
    fn others_worked(&self, before: Usage) -> bool {
        let now = Usage::now();
        let own = now.thread.saturating_sub(before.thread);
        let others = now.process.saturating_sub(before.process).saturating_sub(own);
        now.waits > before.waits && others > self.noise.max(own / 10)
    }
}

impl Handler for Handoff {
    fn begin(&self, action: &Action) {
        let _ = AT_BEGIN
            .try_with(|open| open.borrow_mut().push(action.hints().exclusive.then(Usage::now)));
    }

    fn end(&self, action: &Action, _: Outcome) {
        let before = AT_BEGIN.try_with(|open| open.borrow_mut().pop()).ok().flatten().flatten();
        if action.hints().handed_off || before.is_some_and(|before| self.others_worked(before)) {
            self.flag.per_thread.iter().for_each(|metric| action.mark_partial(metric));
            action.sink().warn(&format!(
                "{} handed work to other threads, which --{} does not count for it; turn the \
                 compiler's threads off (--mlir-disable-threading)",
                print_name(&action.site().kind, &action.site().name),
                self.flag.name
            ));
        }
    }
}
