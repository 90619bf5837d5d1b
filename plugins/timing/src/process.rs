//! The time of a whole process, whose other actions may run on any thread.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};

/// What the outermost actions of all threads take up while a `process` action is open. It has no
/// lock, because a forked copy of the process could inherit a held one.
#[derive(Default)]
pub struct Taken {
    is_open: AtomicBool,
    /// The fork generation in which the process's action began.
    generation: AtomicU32,
    busy_threads: AtomicU64,
    /// The ends less the starts of the stretches in which some thread was busy.
    busy_ticks: AtomicU64,
    actions_ns: AtomicI64,
    /// What those actions have left out as waiting for other processes.
    waited_ns: AtomicI64,
}

impl Taken {
    pub fn open(&self, generation: u32) {
        self.generation.store(generation, Relaxed);
        self.is_open.store(true, Relaxed);
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Whether the process's action is open, and is not one that a fork has inherited.
    #[inline]
    pub fn covers(&self, generation: u32) -> bool {
        self.is_open() && self.generation.load(Relaxed) == generation
    }

    /// The time of the outermost actions that have ended.
    pub fn actions_ns(&self) -> i64 {
        self.actions_ns.load(Relaxed)
    }

    pub fn thread_starts(&self, now: u64) {
        if self.busy_threads.fetch_add(1, Relaxed) == 0 {
            self.busy_ticks.fetch_sub(now, Relaxed);
        }
    }

    /// `action_ns` is 0 after a pause, whose time is actprof's and so counts for nothing.
    pub fn thread_stops(&self, now: u64, action_ns: i64, waited_ns: i64) {
        if waited_ns != 0 {
            self.waited_ns.fetch_add(waited_ns, Relaxed);
        }
        self.actions_ns.fetch_add(action_ns, Relaxed);
        if self.busy_threads.fetch_sub(1, Relaxed) == 1 {
            self.busy_ticks.fetch_add(now, Relaxed);
        }
    }

    /// The ticks in which some thread was busy, and the sums of the outermost actions' times and waits.
    pub fn close(&self, now: u64) -> (u64, i64, i64) {
        self.is_open.store(false, Relaxed);
        let unfinished = if self.busy_threads.load(Relaxed) > 0 { now } else { 0 };
        let busy_ticks = self.busy_ticks.load(Relaxed).wrapping_add(unfinished);
        (busy_ticks, self.actions_ns.load(Relaxed), self.waited_ns.load(Relaxed))
    }
}
