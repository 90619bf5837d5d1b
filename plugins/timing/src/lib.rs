//! Records `wall_ns` and `self_wall_ns` for each action.
//!
//! It must never know a particular compiler or another plugin.
//!
//! Scope: the thread. Self time leaves out the timed actions nested on the same thread, so the self
//! times of a thread add up to the time of its outermost actions. An action that waits for other
//! threads keeps the wait as its own. Cost: two reads of the time-stamp counter.
//!
//! An action of the kind `process` is the exception. Its self time is the time in which no thread was
//! in a timed action, and its time is the sum of all self times.
//!
//! ```
//! use actprof_core::{Site, Stack, Totals};
//! use std::{sync::Arc, thread::sleep, time::Duration};
//!
//! let totals = Arc::new(Totals::default());
//! let stack = Stack::builder().with(actprof_timing::Timing::default()).sink(totals.clone()).build();
//! stack.hook(Site::pass("cse")).run("main", || sleep(Duration::from_millis(2)));
//! assert!(totals.row("pass", "cse", "main").metrics["wall_ns"] > 1_000_000);
//! ```

#[allow(unsafe_code)]
mod clock;
#[cfg(feature = "plugin")]
pub mod plugin;
mod process;

use actprof_core::{Action, Handler, Outcome, PerAction};
use clock::Clock;

/// The time from an action's begin to its end.
pub const WALL: &str = "wall_ns";
/// [`WALL`] less that of the timed actions inside.
pub const SELF_WALL: &str = "self_wall_ns";
/// The [`WALL`] of the attempts of a pattern or fold that were not applied.
pub const UNAPPLIED_WALL: &str = "unapplied_wall_ns";

/// The handler.
#[derive(Default)]
pub struct Timing {
    clock: Clock,
    open: PerAction<Frame>,
    taken: process::Taken,
}

struct Frame {
    start: u64,
    nested_ns: i64,
    place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Process,
    /// The first on its thread within a process.
    Outermost,
    Other,
}

impl Timing {
    #[inline(always)]
    fn push(&self, is_process: impl FnOnce() -> bool) {
        self.open.with_open(
            #[inline(always)]
            |open| {
                let place = match open.last() {
                    Some(outer) if outer.place != Place::Process => Place::Other,
                    _ if self.taken.is_open() => Place::Outermost,
                    _ if is_process() => Place::Process,
                    _ => Place::Other,
                };
                let start = self.clock.ticks();
                match place {
                    Place::Process => self.taken.open(),
                    Place::Outermost => self.taken.thread_starts(start),
                    Place::Other => {}
                }
                open.push(Frame { start, nested_ns: 0, place });
            },
        );
    }

    #[cold]
    fn end_process(&self, start: u64, now: u64) -> (i64, i64) {
        let (busy_ticks, actions_ns) = self.taken.close(now);
        let own = self.clock.nanoseconds(now.saturating_sub(start).saturating_sub(busy_ticks));
        (own + actions_ns, own)
    }
}

impl Handler for Timing {
    #[inline]
    fn begin(&self, action: &Action) {
        self.push(|| action.site().kind == "process");
    }

    #[inline]
    fn end(&self, action: &Action, _: Outcome) {
        let now = self.clock.ticks();
        let measured = self.open.with_open(|open| {
            let frame = open.pop()?;
            let wall = self.clock.nanoseconds(now.saturating_sub(frame.start));
            match frame.place {
                Place::Process => return Some(self.end_process(frame.start, now)),
                Place::Outermost => self.taken.thread_stops(now, wall),
                Place::Other => {
                    open.last_mut().into_iter().for_each(|outer| outer.nested_ns += wall)
                }
            }
            Some((wall, (wall - frame.nested_ns).max(0)))
        });
        let Some((wall, own)) = measured else { return };
        action.record_all(&[(WALL, wall), (SELF_WALL, own)]);
        if let Some(applied) = action.applied() {
            action.record(UNAPPLIED_WALL, if applied { 0 } else { wall });
        }
    }

    fn pause(&self) {
        self.push(|| false);
    }

    fn resume(&self) {
        self.open.with_open(|open| {
            let (Some(pause), now) = (open.pop(), self.clock.ticks()) else { return };
            if pause.place == Place::Outermost {
                self.taken.thread_stops(now, 0);
            }
            // The process has the pause taken out with the outermost action or pause around it.
            let paused = open.iter_mut().filter(|frame| frame.place != Place::Process);
            paused.for_each(|frame| frame.start += now.saturating_sub(pause.start));
        });
    }
}
