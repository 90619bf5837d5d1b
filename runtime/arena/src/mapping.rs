//! A shared mapping of a file that grows, which takes address space as it is needed.
//!
//! A mapping cannot be made longer in place, and other threads hold references into it. So the file
//! is mapped again at twice the size, and the earlier views stay. All show the same pages.

use crate::{memcheck, shortened, sys};
use std::ffi::{CStr, CString};
use std::io;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::*};

const WORD: usize = size_of::<u64>();
const FIRST_VIEW_BYTES: usize = 1 << 19;
const VIEWS: usize = 13;

/// The most that a mapping can show.
pub const MAX_BYTES: usize = FIRST_VIEW_BYTES << (VIEWS - 1);

pub struct Mapping {
    path: CString,
    views: [AtomicPtr<AtomicU64>; VIEWS],
    /// The largest of the views. It is stored before `length`, so it always covers that.
    current: AtomicPtr<AtomicU64>,
    length: AtomicUsize,
}

fn view_bytes(index: usize) -> usize {
    FIRST_VIEW_BYTES << index
}

impl Mapping {
    /// Makes a mapping of the file at `path` that shows no words until it is extended.
    pub fn new(path: CString) -> Self {
        let current = AtomicPtr::new(NonNull::dangling().as_ptr());
        Self { path, views: Default::default(), current, length: 0.into() }
    }

    pub fn path(&self) -> &CStr {
        &self.path
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        let length = self.length.load(Acquire);
        // SAFETY: the view is writable, covers `length` and lives as long as `self`. Every process
        // that shares it goes through atomics, and `shortened` replaces pages that the file loses.
        unsafe { std::slice::from_raw_parts(self.current.load(Acquire), length) }
    }

    /// Shows the first `words` of the file. Async-signal-safe.
    pub fn extend(&self, words: usize) -> io::Result<()> {
        let fits = |index: &usize| words <= view_bytes(*index) / WORD;
        let index = (0..VIEWS).find(fits).ok_or(io::ErrorKind::FileTooLarge)?;
        let view = self.view(index)?;
        let is_smaller = |old| self.views[index..].iter().all(|view| view.load(Acquire) != old);
        if self
            .current
            .fetch_update(Release, Acquire, |old| is_smaller(old).then_some(view))
            .is_ok()
        {
            // A page counts as the process's memory once for each view that it was used through.
            self.release(0..self.length.load(Acquire));
        }
        for view in self.views[index..].iter().map(|view| view.load(Acquire)) {
            if !view.is_null() {
                memcheck::show(view, words);
            }
        }
        self.length.fetch_max(words, Release);
        Ok(())
    }

    fn view(&self, index: usize) -> io::Result<*mut AtomicU64> {
        let (slot, bytes) = (&self.views[index], view_bytes(index));
        if let Some(view) = NonNull::new(slot.load(Acquire)) {
            return Ok(view.as_ptr());
        }
        let view = sys::map(&self.path, bytes)?;
        memcheck::hide(view, bytes / WORD);
        let kept = shortened::guard(view.addr()..view.addr() + bytes)
            .then(|| slot.compare_exchange(null_mut(), view, AcqRel, Acquire));
        if kept != Some(Ok(null_mut())) {
            // SAFETY: nobody has seen this view.
            unsafe { unmap(view, bytes) };
        }
        Ok(kept.ok_or(io::ErrorKind::OutOfMemory)?.err().unwrap_or(view))
    }

    fn mapped(&self) -> impl Iterator<Item = (*mut AtomicU64, usize)> {
        let views = (0..VIEWS).map(|index| (self.views[index].load(Acquire), view_bytes(index)));
        views.filter(|(view, _)| !view.is_null())
    }

    /// Stops `words` from counting as the process's memory.
    pub fn release(&self, words: Range<usize>) {
        for (view, bytes) in self.mapped() {
            let end = words.end.min(bytes / WORD);
            if words.start < end {
                // SAFETY: the words lie in the view, and the file keeps their contents.
                unsafe { sys::release(view.add(words.start), (end - words.start) * WORD) };
            }
        }
    }
}

/// Nothing may refer to the view any longer.
unsafe fn unmap(view: *mut AtomicU64, bytes: usize) {
    shortened::forget(view.addr());
    // SAFETY: the caller promises that nothing refers to the view.
    unsafe { sys::unmap(view, bytes) };
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every reference into a view borrows `self`.
        self.mapped().for_each(|(view, bytes)| unsafe { unmap(view, bytes) });
    }
}
