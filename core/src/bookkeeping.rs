use std::cell::Cell;

thread_local!(static ACTIVE: Cell<bool> = const { Cell::new(false) });

/// While it lives, this thread's work is actprof's and not the compiler's.
///
/// The stack holds one whenever it calls handlers. A handler that sees more than its own calls,
/// such as an allocator hook, uses [`Bookkeeping::is_active`] to leave that work out.
pub struct Bookkeeping {
    was_active: bool,
}

impl Bookkeeping {
    /// Marks this thread until the guard is dropped.
    #[inline]
    pub fn start() -> Self {
        Self { was_active: ACTIVE.replace(true) }
    }

    /// Hands this thread back to the compiler until the guard is dropped.
    #[inline]
    pub fn suspend() -> Self {
        Self { was_active: ACTIVE.replace(false) }
    }

    /// Whether this thread is marked.
    #[inline]
    pub fn is_active() -> bool {
        ACTIVE.get()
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
        ACTIVE.set(self.was_active);
    }
}
