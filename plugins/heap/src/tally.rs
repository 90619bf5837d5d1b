//! A thread's counters, which both the malloc hooks and the Rust allocator add to.

use actprof_core::Bookkeeping;
use std::cell::Cell;
use std::ptr;

// Neither variable has a destructor, so an allocator may use them at any time in a thread's life.
thread_local! {
    static OWN: Tally = const {
        let counts = Counts { count: 0, bytes: 0, live: 0, peak: 0 };
        Tally { paused: Cell::new(ptr::null()), counts: Cell::new(counts) }
    };
    /// This thread's tally, while an action on the thread is being measured.
    static CURRENT: Cell<Option<&'static Tally>> = const { Cell::new(None) };
}

/// One thread's counts. `struct tally` in `hooks/malloc.c` has the same layout.
#[repr(C)]
pub struct Tally {
    /// The thread's [`Bookkeeping`] mark, for the hooks. Null turns them off.
    paused: Cell<*const bool>,
    counts: Cell<Counts>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Counts {
    pub count: i64,
    pub bytes: i64,
    pub live: i64,
    pub peak: i64,
}

/// The state at an action's begin.
pub struct Mark {
    counts: Counts,
    is_outermost: bool,
}

impl Tally {
    /// This thread's tally in a process without the hooks.
    #[allow(unsafe_code)]
    pub fn own() -> &'static Self {
        // SAFETY: the variable lasts as long as the thread, which a `&Tally` cannot leave.
        unsafe { &*OWN.with(ptr::from_ref) }
    }

    #[inline]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    #[inline]
    pub fn start(&'static self) -> Mark {
        let counts = self.counts.get();
        self.counts.set(Counts { peak: counts.live, ..counts });
        self.paused.set(Bookkeeping::address());
        Mark { counts, is_outermost: CURRENT.replace(Some(self)).is_none() }
    }

    /// What happened since `mark`.
    #[inline]
    pub fn stop(&self, Mark { counts: before, is_outermost }: Mark) -> Counts {
        let now = self.counts.get();
        self.counts.set(Counts { peak: now.peak.max(before.peak), ..now });
        if is_outermost {
            self.paused.set(ptr::null());
            CURRENT.set(None);
        }
        Counts {
            count: now.count - before.count,
            bytes: now.bytes - before.bytes,
            live: now.live - before.live,
            peak: now.peak - before.live,
        }
    }

    /// Whether what `allocate` does is counted here.
    pub fn sees(&'static self, allocate: impl FnOnce()) -> bool {
        let _compiler = Bookkeeping::suspend();
        let mark = self.start();
        allocate();
        self.stop(mark).count > 0
    }

    /// Runs an allocator that may call malloc, so that the hooks do not count its block again.
    #[inline]
    pub fn without_hooks<R>(&self, call: impl FnOnce() -> R) -> R {
        let paused = self.paused.replace(ptr::null());
        let result = call();
        self.paused.set(paused);
        result
    }

    /// Counts a block that was freed, one that was allocated, or one of each.
    #[inline]
    pub fn add(&self, freed: usize, allocated: Option<usize>) {
        let mut counts = self.counts.get();
        counts.live -= freed as i64;
        if let Some(size) = allocated {
            counts.count += 1;
            counts.bytes += size as i64;
            counts.live += size as i64;
            counts.peak = counts.peak.max(counts.live);
        }
        self.counts.set(counts);
    }
}
