//! Where a handler keeps its own values.

use crate::Site;
use std::cell::RefCell;
use std::sync::OnceLock;
use thread_local::ThreadLocal;

/// A handler's own value for each open action: [`push`](Self::push) it in `begin`, and
/// [`pop`](Self::pop) it in `end`. Each thread has its own values, so nothing is locked.
///
/// ```
/// use actprof_core::{Action, Handler, Outcome, PerAction};
/// use std::time::Instant;
///
/// struct Stopwatch(PerAction<Instant>);
///
/// impl Handler for Stopwatch {
///     fn begin(&self, _: &Action) {
///         self.0.push(Instant::now());
///     }
///
///     fn end(&self, action: &Action, _: Outcome) {
///         let Some(start) = self.0.pop() else { return };
///         action.record("elapsed_ns", start.elapsed().as_nanos() as i64);
///     }
/// }
/// ```
pub struct PerAction<T: Send>(ThreadLocal<OwnCacheLines<RefCell<Vec<T>>>>);

/// Keeps two threads from writing to one cache line, which would slow both.
#[repr(align(128))]
struct OwnCacheLines<T>(T);

impl<T: Send> Default for PerAction<T> {
    fn default() -> Self {
        Self(ThreadLocal::new())
    }
}

impl<T: Send> PerAction<T> {
    /// Keeps the value of the action that is beginning on this thread.
    #[inline]
    pub fn push(&self, value: T) {
        self.with_open(|open| open.push(value));
    }

    /// Takes the value of this thread's innermost action.
    #[inline]
    pub fn pop(&self) -> Option<T> {
        self.with_open(Vec::pop)
    }

    /// Shows `visit` the values of this thread's open actions, outermost first. It must not use
    /// this storage again.
    #[inline(always)]
    pub fn with_open<R>(&self, visit: impl FnOnce(&mut Vec<T>) -> R) -> R {
        visit(&mut self.0.get().unwrap_or_else(|| self.add_thread()).0.borrow_mut())
    }

    #[cold]
    fn add_thread(&self) -> &OwnCacheLines<RefCell<Vec<T>>> {
        // Spare capacity keeps the vectors of two threads from sharing a cache line.
        self.0.get_or(|| OwnCacheLines(RefCell::new(Vec::with_capacity(32))))
    }
}

/// A handler's own value for each site, such as an interned name. Reading takes no lock.
pub struct PerSite<T> {
    /// Chunk `n` holds `2^n` values, so the table grows without moving any.
    chunks: [OnceLock<Box<[OnceLock<T>]>>; usize::BITS as usize],
}

impl<T> Default for PerSite<T> {
    fn default() -> Self {
        Self { chunks: [const { OnceLock::new() }; _] }
    }
}

impl<T> PerSite<T> {
    /// The value for `site`, made on first use.
    #[inline]
    pub fn get_or_init(&self, site: &Site, make: impl FnOnce() -> T) -> &T {
        let position = site.id() + 1;
        let size = 1 << position.ilog2();
        let chunk = self.chunks[position.ilog2() as usize]
            .get_or_init(|| (0..size).map(|_| OnceLock::new()).collect());
        chunk[position - size].get_or_init(make)
    }
}
