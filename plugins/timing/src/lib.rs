//! Records `wall_ns` and `self_wall_ns` for each action.
//!
//! It must never know a particular compiler or another plugin.
//!
//! Scope: the thread. Self time leaves out the timed actions nested on the same thread, so the self
//! times of a thread add up to the time of its outermost actions. An action that waits for other
//! threads keeps the wait as its own. Cost: two reads of the time-stamp counter.
//!
//! An action of the kind `process` is the exception. Its self time is the time in which no thread was
//! in a timed action, and its time is the sum of all self times, those of its forked copies included.
//!
//! Waiting for other timed work is no self time: an outer phase leaves out its wait for other threads,
//! and as a flag the handler leaves out any action's wait for another process.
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
#[cfg_attr(not(feature = "plugin"), allow(dead_code))]
mod family;
#[cfg(feature = "plugin")]
pub mod plugin;
mod process;

use actprof_arena::fork_generation;
use actprof_core::{Action, Handler, Outcome, PerAction};
use clock::Clock;
use family::{Family, Visit};

/// The time from an action's begin to its end.
pub const WALL: &str = "wall_ns";
/// [`WALL`] less that of the timed actions inside.
pub const SELF_WALL: &str = "self_wall_ns";
/// The [`WALL`] of the attempts of a pattern or fold that were not applied.
pub const UNAPPLIED_WALL: &str = "unapplied_wall_ns";

/// Times each action.
#[derive(Default)]
pub struct Timing {
    clock: Clock,
    open: PerAction<Frame>,
    taken: process::Taken,
    /// Present where the other timed processes of a run are known.
    family: Option<Family>,
    visits: PerAction<Visit>,
}

/// An open action, or a pause.
struct Frame {
    start: u64,
    nested_ns: i64,
    /// The ticks of the pauses inside.
    paused: u64,
    /// What the actions inside have left out as waiting for other processes.
    waited_ns: i64,
    /// [`Family::waited_ns`] at the start.
    waited_before: u64,
    /// For an outer phase: how long its thread had been idle at the start, and what the outermost
    /// actions of all threads had taken.
    at_rest: Option<(i64, i64)>,
    generation: u32,
    place: Place,
    /// Whether it has an entry in `visits`.
    is_visit: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// The action around the whole process.
    Process,
    /// The first on its thread within the process's action.
    Outermost,
    Other,
}

impl Timing {
    /// Opens a frame for `action`, or for a pause if there is none.
    #[inline(always)]
    fn push(&self, action: Option<&Action>) {
        let generation = fork_generation();
        self.open.with_open(
            #[inline(always)]
            |open| {
                // The frames that a fork has inherited are the parent's.
                let outer = open.last().filter(|outer| outer.generation == generation);
                let place = match open.last() {
                    Some(outer) if outer.place != Place::Process => Place::Other,
                    _ if self.taken.is_open() => Place::Outermost,
                    _ if action.is_some_and(|action| action.site().kind == "process") => {
                        Place::Process
                    }
                    _ => Place::Other,
                };
                // The process's own action stands for all that run inside it on other threads.
                let is_top = outer.is_none() && action.is_some() && !self.taken.covers(generation);
                let is_visit = is_top && self.begin_visit(generation);
                let waited_before = self.family.as_ref().map_or(0, Family::waited_ns);
                let is_phase = self.taken.is_open() && action.is_some_and(is_outer_phase);
                let at_rest = is_phase.then(|| self.at_rest()).flatten();
                let start = self.clock.ticks();
                match place {
                    Place::Process => self.taken.open(generation),
                    Place::Outermost => self.taken.thread_starts(start),
                    Place::Other => {}
                }
                let (nested_ns, paused, waited_ns) = (0, 0, 0);
                open.push(Frame {
                    start,
                    nested_ns,
                    paused,
                    waited_ns,
                    waited_before,
                    at_rest,
                    generation,
                    place,
                    is_visit,
                });
            },
        );
    }

    #[inline]
    fn begin_visit(&self, generation: u32) -> bool {
        let Some(family) = &self.family else { return false };
        family.notice_fork(generation);
        family.begin_visit().map(|visit| self.visits.push(visit)).is_some()
    }

    #[cold]
    fn end_visit(&self, frame: &Frame, wall_ns: i64) {
        let visit = self.visits.pop().filter(|_| frame.generation == fork_generation());
        if let Some((family, visit)) = self.family.as_ref().zip(visit) {
            family.end_visit(&visit, wall_ns);
        }
    }

    #[cold]
    fn at_rest(&self) -> Option<(i64, i64)> {
        Some((clock::thread_idle_ns()? as i64, self.taken.actions_ns()))
    }

    /// How much of its own time, `own_ns`, a frame spent waiting for other timed processes or threads.
    #[inline]
    fn own_wait(&self, frame: &Frame, own_ns: i64) -> i64 {
        let for_processes = self.family.as_ref().map_or(0, Family::waited_ns);
        let mut waited = for_processes.wrapping_sub(frame.waited_before) as i64;
        if let Some((before, now)) =
            frame.at_rest.and_then(|before| Some((before, self.at_rest()?)))
        {
            waited += (now.0 - before.0 - waited).min(now.1 - before.1).max(0);
        }
        (waited - frame.waited_ns).clamp(0, own_ns)
    }

    /// Returns the time, the self time and the waiting of an action that is no process. The time is
    /// without the waiting.
    #[inline(always)]
    fn end_action(&self, frame: &Frame, outer: Option<&mut Frame>, now: u64) -> (i64, i64, i64) {
        let elapsed = self.clock.nanoseconds(now.saturating_sub(frame.start + frame.paused));
        let own = (elapsed - frame.waited_ns - frame.nested_ns).max(0);
        let own_wait = self.own_wait(frame, own);
        let (wall, waited) = (frame.nested_ns + own - own_wait, frame.waited_ns + own_wait);
        if frame.place == Place::Outermost {
            self.taken.thread_stops(now, wall, waited);
        } else if let Some(outer) = outer {
            outer.nested_ns += wall;
            outer.waited_ns += waited;
            outer.paused += frame.paused;
        }
        (wall, own - own_wait, waited)
    }

    #[cold]
    fn end_process(&self, frame: &mut Frame, now: u64) -> (i64, i64, i64) {
        let (busy_ticks, actions_ns, waited_ns) = self.taken.close(now);
        frame.waited_ns = waited_ns;
        let own =
            self.clock.nanoseconds(now.saturating_sub(frame.start).saturating_sub(busy_ticks));
        let own = own - self.own_wait(frame, own);
        let in_forks = self.family.as_ref().map_or(0, Family::in_forks_ns) as i64;
        (own + actions_ns + in_forks, own, 0)
    }
}

#[inline]
fn is_outer_phase(action: &Action) -> bool {
    action.site().kind == "phase" && action.site().aliases.iter().any(|alias| alias == "outer")
}

impl Handler for Timing {
    #[inline]
    fn begin(&self, action: &Action) {
        self.push(Some(action));
    }

    #[inline]
    fn end(&self, action: &Action, _: Outcome) {
        let now = self.clock.ticks();
        let measured = self.open.with_open(|open| {
            let mut frame = open.pop()?;
            let times = match frame.place {
                Place::Process => self.end_process(&mut frame, now),
                _ => self.end_action(&frame, open.last_mut(), now),
            };
            if frame.is_visit {
                self.end_visit(&frame, times.0);
            }
            Some(times)
        });
        let Some((working, own, waiting)) = measured else { return };
        // Any other action may be waiting for one of its own name, whose time would then count twice.
        let wall = if waiting != 0 && is_outer_phase(action) { working + waiting } else { working };
        action.record_all(&[(WALL, wall), (SELF_WALL, own)]);
        if let Some(applied) = action.applied() {
            action.record(UNAPPLIED_WALL, if applied { 0 } else { wall });
        }
    }

    fn pause(&self) {
        self.push(None);
    }

    fn resume(&self) {
        self.open.with_open(|open| {
            let (Some(pause), now) = (open.pop(), self.clock.ticks()) else { return };
            // A pause directly inside the process counts as a busy thread, and so is not its own time.
            if pause.place == Place::Outermost {
                self.taken.thread_stops(now, 0, 0);
            } else if let Some(outer) = open.last_mut() {
                outer.paused += now.saturating_sub(pause.start);
            }
        });
    }
}
