//! Runs an action several times on the same input, so that a short one can be profiled in place.
//!
//! It must never know what an IR looks like, or another plugin.
//!
//! The compile keeps the result of its own run and of no other. Where the host has a snapshot, the
//! extra attempts follow that run, on copies of the IR. Elsewhere each runs in a forked copy of the
//! process, under the measuring handlers. Cost: a clone of the IR for each attempt, or two forks for
//! all of them, outside every zone of the action.
//!
//! ```
//! use actprof_core::{Site, Stack};
//! use actprof_repeat::Repeat;
//!
//! let stack = Stack::builder().with(Repeat::new(3)?).build();
//! let (mut ir, mut inputs) = (vec![1], vec![]);
//! stack.hook(Site::pass("grow")).run_on("main", &mut ir, |ir| {
//!     inputs.push(ir.len());
//!     ir.push(2);
//!     Ok::<_, ()>(())
//! });
//! assert_eq!((ir, inputs), (vec![1, 2], vec![1, 1, 1]));
//! # Ok::<(), actprof_core::Error>(())
//! ```

#[cfg(target_os = "linux")]
mod fork;
mod long;
#[cfg(feature = "plugin")]
pub mod plugin;

use actprof_arena::monotonic_ns;
use actprof_core::{Abilities, Action, Error, Exit, Handler, Outcome};
use long::Watch;
use std::sync::atomic::AtomicU32;

/// The most times that an action can be run.
pub const MAX_TIMES: u64 = 1_000_000;

/// Runs each action several times on the same input.
pub struct Repeat {
    times: u64,
    warm: bool,
    /// How many forked attempts had to be killed.
    stalls: AtomicU32,
    watch: Option<Watch>,
}

impl Repeat {
    /// Runs each action `times` times in all, the compiler's own run included.
    pub fn new(times: u64) -> Result<Self, Error> {
        if !(1..=MAX_TIMES).contains(&times) {
            return Err(format!("the count must be from 1 to {MAX_TIMES}").into());
        }
        Ok(Self { times, warm: false, stalls: AtomicU32::new(0), watch: None })
    }

    /// Has a forked attempt take its page faults before it is measured. That costs one more
    /// attempt, which no handler sees, and is worth it where time is measured.
    pub fn warming(self, warm: bool) -> Self {
        Self { warm, ..self }
    }

    /// Takes note of an attempt that began at `start`, after which `left` more are to come.
    fn spend(&self, action: &Action, start: u64, left: u64) {
        self.watch.iter().for_each(|watch| watch.add(action, self.times, start, left));
    }
}

fn give_up(action: &Action, reason: &str) {
    action
        .sink()
        .warn(&format!("{} was not repeated as often as asked: {reason}", action.site().name));
}

impl Handler for Repeat {
    fn needs(&self) -> Abilities {
        Abilities { skip: false, repeat: true }
    }

    fn repeat(&self, action: &Action, attempt: &mut dyn FnMut() -> Outcome) {
        let fails = |left| {
            let (start, outcome) = (monotonic_ns(), attempt());
            self.spend(action, start, left);
            outcome == Outcome::Failed
        };
        if (0..self.times - 1).rev().any(fails) {
            give_up(action, "it failed on a copy of its input, so it depends on more than the IR");
        }
    }

    #[cfg(target_os = "linux")]
    fn fork(&self, action: &Action) -> Option<Exit> {
        fork::attempts(self, action).unwrap_or_else(|reason| {
            give_up(action, &reason);
            None
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn fork(&self, action: &Action) -> Option<Exit> {
        give_up(action, "the host has no snapshot, and forking needs Linux");
        None
    }
}
