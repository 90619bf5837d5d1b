//! A trap that is harmless without a debugger.

use actprof_process::signals::Borrowed;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static WAS_DELIVERED: AtomicBool = AtomicBool::new(false);

extern "C" fn note_delivery(_: libc::c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    WAS_DELIVERED.store(true, SeqCst);
}

/// Raises `SIGTRAP`, and returns whether a debugger took it. A debugger keeps that signal from the
/// program, and a tracer such as strace passes it on. One thread may call this at a time.
#[inline(never)]
pub fn stop() -> bool {
    WAS_DELIVERED.store(false, SeqCst);
    let _trap = Borrowed::new(libc::SIGTRAP, note_delivery, 0);
    // SAFETY: the call takes no pointer.
    unsafe { libc::raise(libc::SIGTRAP) };
    !WAS_DELIVERED.load(SeqCst)
}
