//! Asks the dynamic loader whether a library has been unloaded.
//!
//! The question takes a lock that `fork` does not release. A child that inherited it from another
//! thread would hang, so forks wait for the answers, and questions do not wait for forks.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// A fork gives up after so many turns: it may be in a signal handler that interrupted a question.
const MOST_YIELDS: usize = 100_000;

static ASKING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);

pub fn watch_forks() {
    extern "C" fn before() {
        FORKING.fetch_add(1, SeqCst);
        let busy = (0..MOST_YIELDS).take_while(|_| ASKING.load(SeqCst) != 0);
        busy.for_each(|_| std::thread::yield_now());
    }
    extern "C" fn in_parent() {
        FORKING.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        FORKING.store(0, SeqCst);
        ASKING.store(0, SeqCst);
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers only use atomics and yield.
        _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) }
    });
}

/// How many libraries have been unloaded. `None` while another thread forks.
pub fn unloads() -> Option<u64> {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, out: *mut c_void) -> c_int {
        // SAFETY: `out` is the pointer below, and the loader passes a valid `info`.
        unsafe { *out.cast() = Some((*info).dlpi_subs) };
        1
    }
    let mut unloads = None::<u64>;
    ASKING.fetch_add(1, SeqCst);
    if FORKING.load(SeqCst) == 0 {
        // SAFETY: `unloads` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut unloads).cast()) };
    }
    let _ = ASKING.fetch_update(SeqCst, SeqCst, |asking| asking.checked_sub(1));
    unloads
}
