//! The stack on which a thread takes its samples, so that they need none of the compiler's.
//!
//! A thread has one alternate signal stack. Where the compiler's own is too small for a sample on top of
//! one of its handlers, this one takes its place until the thread ends, and serves those handlers too.

use super::super::stack::{HEADROOM, alternate_stack};
use std::ptr::null_mut;

const GUARD_BYTES: usize = 4096;
/// Room for a sample, for the kernel's frames, and for a handler of the compiler's.
const BYTES: usize = HEADROOM as usize + (128 << 10);

pub struct AlternateStack {
    own: libc::stack_t,
    replaced: libc::stack_t,
}

impl AlternateStack {
    pub fn new() -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses an address that nothing uses, and the guard is part of it.
        let ss_sp = unsafe {
            let start = libc::mmap(null_mut(), GUARD_BYTES + BYTES, access, flags, -1, 0);
            (start != libc::MAP_FAILED).then_some(())?;
            libc::mprotect(start, GUARD_BYTES, libc::PROT_NONE);
            start.byte_add(GUARD_BYTES)
        };
        let own = libc::stack_t { ss_sp, ss_flags: 0, ss_size: BYTES };
        Some(Self { own, replaced: own })
    }

    /// Becomes the thread's alternate stack, unless that is large enough. Async-signal-safe.
    pub fn ensure_room(&mut self) {
        let present = alternate_stack(None);
        if present.ss_size < BYTES && present.ss_flags & libc::SS_ONSTACK == 0 {
            self.replaced = alternate_stack(Some(&self.own));
        }
    }
}

impl Drop for AlternateStack {
    fn drop(&mut self) {
        if alternate_stack(None).ss_sp == self.own.ss_sp {
            alternate_stack(Some(&self.replaced));
        }
        // A thread that ends inside a handler may still be running on it.
        if alternate_stack(None).ss_sp != self.own.ss_sp {
            // SAFETY: the mapping is this value's own, and the kernel no longer uses it.
            unsafe { libc::munmap(self.own.ss_sp.byte_sub(GUARD_BYTES), GUARD_BYTES + BYTES) };
        }
    }
}
