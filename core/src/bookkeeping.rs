use std::cell::Cell;
use std::sync::OnceLock;

thread_local!(static ACTIVE: Cell<bool> = const { Cell::new(false) });

static OBSERVER: OnceLock<fn(bool)> = OnceLock::new();

/// Sets whether this thread is doing actprof's own work, and returns whether it was before.
#[inline]
fn set_mark(active: bool) -> bool {
    let was_active = ACTIVE.replace(active);
    if was_active != active
        && let Some(observer) = OBSERVER.get()
    {
        observer(active);
    }
    was_active
}

/// While it lives, this thread's work is actprof's and not the compiler's.
///
/// The stack holds one whenever it calls handlers. A handler that sees more than its own calls,
/// such as an allocator hook, uses [`Bookkeeping::is_active`] to leave that work out.
pub struct Bookkeeping {
    was_active: bool,
}

impl Bookkeeping {
    /// Marks this thread's work as actprof's own until the guard is dropped.
    #[inline]
    pub fn start() -> Self {
        Self { was_active: set_mark(true) }
    }

    /// Hands this thread back to the compiler until the guard is dropped.
    #[inline]
    pub fn suspend() -> Self {
        Self { was_active: set_mark(false) }
    }

    /// Whether this thread is doing actprof's own work.
    #[inline]
    pub fn is_active() -> bool {
        ACTIVE.get()
    }

    /// From now on, calls `observer` on a thread whenever its mark changes, with the new value. That
    /// is for a handler that sees every instruction. A process has one observer: if it already has
    /// one, this returns `false`.
    pub fn observe(observer: fn(bool)) -> bool {
        OBSERVER.set(observer).is_ok()
    }

    /// Where this thread's mark is kept, for as long as the thread lives. A signal handler reads
    /// that, because looking up a shared object's thread-local may allocate.
    pub fn address() -> *const bool {
        ACTIVE.with(Cell::as_ptr)
    }
}

impl Drop for Bookkeeping {
    #[inline]
    fn drop(&mut self) {
        set_mark(self.was_active);
    }
}
