//! Notices when an action's work leaves the thread that a profiler follows.

use crate::sys::Usage;
use actprof_core::select::print_name;
use actprof_core::{Action, Handler, Outcome, PerAction};
use actprof_plugin::{Flag, Role};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Marks a flag's per-thread metrics as partial for such an action, and warns.
pub struct Handoff {
    flag: &'static str,
    metrics: Vec<&'static str>,
    /// Whether the flag's handler follows the work that a host hands out.
    follows: bool,
    open: PerAction<Begun>,
    /// The nanoseconds of CPU time in all the pieces of work that were followed so far.
    followed_ns: AtomicU64,
    /// The most CPU time of other threads that is ignored, since idle pool threads spin briefly.
    noise: Duration,
}

struct Begun {
    /// Taken for an exclusive action, and for a thread's outermost piece.
    usage: Option<Usage>,
    followed_ns: u64,
}

impl Handoff {
    pub fn new(flag: &Flag, metrics: Vec<&'static str>, follows: bool) -> Self {
        let noise = Duration::from_millis(if flag.role == Role::Valgrind { 50 } else { 2 });
        let (open, followed_ns) = Default::default();
        Self { flag: flag.name, metrics, follows, open, followed_ns, noise }
    }

    fn others_worked(&self, before: Usage, followed: Duration) -> bool {
        let now = Usage::now();
        let counted = now.thread.saturating_sub(before.thread) + followed;
        let others = now.process.saturating_sub(before.process).saturating_sub(counted);
        now.waits > before.waits && others > self.noise.max(counted / 10)
    }
}

impl Handler for Handoff {
    fn follows_handouts(&self) -> bool {
        self.follows
    }

    fn begin(&self, action: &Action) {
        self.open.with_open(|open| {
            let is_timed = action.hints().exclusive || action.is_piece() && open.is_empty();
            let followed_ns = self.followed_ns.load(Relaxed);
            open.push(Begun { usage: is_timed.then(Usage::now), followed_ns });
        });
    }

    fn end(&self, action: &Action, _: Outcome) {
        let Some(Begun { usage, followed_ns }) = self.open.pop() else { return };
        if action.is_piece() {
            let used = usage.map(|before| Usage::now().thread.saturating_sub(before.thread));
            self.followed_ns.fetch_add(used.unwrap_or_default().as_nanos() as u64 + 1, Relaxed);
            return;
        }
        let followed = Duration::from_nanos(self.followed_ns.load(Relaxed) - followed_ns);
        if action.hints().handed_off && followed.is_zero()
            || usage.is_some_and(|before| self.others_worked(before, followed))
        {
            self.metrics.iter().for_each(|metric| action.mark_partial(metric));
            action.sink().warn(&format!(
                "{} handed work to other threads, which --{} does not count for it; turn the \
                 compiler's threads off",
                print_name(&action.site().kind, &action.site().name),
                self.flag
            ));
        }
    }
}
