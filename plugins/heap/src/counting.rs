//! The allocator of Rust hosts.

use crate::tally::Tally;
use actprof_core::Bookkeeping;
use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_WANTED: AtomicBool = AtomicBool::new(false);

pub fn switch_on() {
    IS_WANTED.store(true, Relaxed);
}

/// Wraps a global allocator, so that [`Heap`](crate::Heap) sees its calls. Until there is such a
/// handler, a call costs one more load and branch.
pub struct Counting<A> {
    inner: A,
    is_awake: AtomicBool,
}

impl<A> Counting<A> {
    /// Wraps `inner`.
    pub const fn new(inner: A) -> Self {
        Self { inner, is_awake: AtomicBool::new(true) }
    }

    /// As [`Self::new`], but counts nothing before [`Self::wake`]. For code that may also be loaded
    /// into a C++ compiler, whose allocations it does not see and must not vouch for.
    pub const fn asleep(inner: A) -> Self {
        Self { inner, is_awake: AtomicBool::new(false) }
    }

    /// Says that the compiler in this process uses this allocator.
    pub fn wake(&self) {
        self.is_awake.store(true, Relaxed);
    }

    #[inline]
    fn tally(&self) -> Option<&'static Tally> {
        if !IS_WANTED.load(Relaxed) || !self.is_awake.load(Relaxed) {
            return None;
        }
        Tally::current().filter(|_| !Bookkeeping::is_active())
    }

    #[inline]
    fn allocate(&self, freed: usize, size: usize, call: impl FnOnce() -> *mut u8) -> *mut u8 {
        let Some(tally) = self.tally() else { return call() };
        let block = tally.without_hooks(call);
        if !block.is_null() {
            tally.add(freed, Some(size));
        }
        block
    }
}

// SAFETY: each call goes to `inner` unchanged, and counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `inner` needs.
        self.allocate(0, layout.size(), || unsafe { self.inner.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on to the inner allocator.
        self.allocate(0, layout.size(), || unsafe { self.inner.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on to the inner allocator.
        self.allocate(layout.size(), size, || unsafe { self.inner.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on to the inner allocator.
        let call = || unsafe { self.inner.dealloc(block, layout) };
        let Some(tally) = self.tally() else { return call() };
        tally.without_hooks(call);
        tally.add(layout.size(), None);
    }
}
