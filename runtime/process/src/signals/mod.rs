//! The one owner of actprof's signal handlers. All of it is async-signal-safe.
//!
//! A part of actprof may [`claim`] a signal, to take the deliveries that are its own, or [`amend`] it,
//! to correct what the compiler's handler is about to see. Either way the compiler's action is wrapped
//! once, in a stub that stands for that action alone and for good. So a compiler that saves an action,
//! and later restores or calls it, still reaches the right handler.

#[cfg_attr(all(target_os = "linux", target_arch = "x86_64"), path = "kernel.rs")]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "portable.rs")]
mod action;
mod stubs;

use action::{Action, exchange};
use libc::{SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_IGN, c_int, c_void, siginfo_t};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use stubs::Wrapped;

/// Looks at a delivery, given its information and its `ucontext_t`. It returns `true` if it has dealt
/// with it, so that the compiler is not told.
pub type Filter = unsafe fn(*mut siginfo_t, *mut c_void) -> bool;

/// A handler as `SA_SIGINFO` has it.
pub type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// A blocked fault ends the process, whatever its handler.
const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

/// The filters of a signal, or 0 for none.
struct Filters {
    claim: AtomicUsize,
    amendment: AtomicUsize,
    is_unnoticed: AtomicBool,
}

static FILTERS: [Filters; 32] = [const {
    Filters {
        claim: AtomicUsize::new(0),
        amendment: AtomicUsize::new(0),
        is_unnoticed: AtomicBool::new(false),
    }
}; _];

/// Shows `filter` every delivery of `signal` first. A handler that the compiler installs later comes
/// before it, until the next [`stay_first`].
pub fn claim(signal: c_int, filter: Filter) {
    FILTERS[signal as usize].claim.store(filter as usize, Release);
    stay_first(signal);
}

/// As [`claim`], for a signal that may come at any moment and that the compiler must not notice. It is
/// taken on the thread's alternate stack, where no other handler starts on top of it.
pub fn claim_unnoticed(signal: c_int, filter: Filter) {
    FILTERS[signal as usize].is_unnoticed.store(true, Release);
    claim(signal, filter);
}

/// As [`claim`], but only for the deliveries that are on their way to a handler of the compiler's.
pub fn amend(signal: c_int, filter: Filter) {
    FILTERS[signal as usize].amendment.store(filter as usize, Release);
    stay_first(signal);
}

/// Wraps the action that the compiler has set for `signal` since it was claimed or amended.
pub fn stay_first(signal: c_int) {
    let Some(filters) = FILTERS.get(signal as usize) else { return };
    let mut expected = exchange(signal, None);
    let mut new = wrap(expected, filters);
    while new != expected {
        let found = exchange(signal, Some(new));
        if found == expected {
            break;
        }
        // Another thread set an action in between, which must not be lost.
        (expected, new) = (new, wrap(found, filters));
    }
}

fn wrap(action: Action, filters: &Filters) -> Action {
    // `signal` restores a stub without its flags, so a stub is wrapped anew too.
    let wrapped = Wrapped::behind(action.handler()).unwrap_or(Wrapped::new(&action));
    let has_handler = wrapped.handler() > SIG_IGN;
    let is_wanted =
        filters.claim.load(Acquire) != 0 || has_handler && filters.amendment.load(Acquire) != 0;
    let Some(stub) = is_wanted.then(|| wrapped.stub()).flatten() else { return action };
    let flags = action.flags() & !SA_RESETHAND | SA_SIGINFO;
    match (filters.is_unnoticed.load(Acquire), has_handler) {
        (true, false) => {
            action.with(stub, flags | SA_ONSTACK | SA_RESTART).blocking_all_but(&FAULTS)
        }
        (true, true) => action.with(stub, flags | SA_ONSTACK),
        (false, _) => action.with(stub, flags),
    }
}

/// What to give the C library's `sigaction` in place of the compiler's `action`, so that the filters of
/// `signal` stay first without a gap.
pub fn wrapped(signal: c_int, action: &libc::sigaction) -> libc::sigaction {
    let wrap = |filters| wrap(Action::from_libc(action), filters).to_libc();
    FILTERS.get(signal as usize).map_or(*action, wrap)
}

/// Whether the filters of `signal` see its deliveries before any handler of the compiler's.
pub fn is_first(signal: c_int) -> bool {
    Wrapped::behind(exchange(signal, None).handler()).is_some()
}

/// Whether the compiler has a handler for `signal`.
pub fn is_handled_by_host(signal: c_int) -> bool {
    unwrapped(exchange(signal, None).handler()) > SIG_IGN
}

/// The compiler's own handler, given one that the kernel has reported.
pub fn unwrapped(handler: usize) -> usize {
    Wrapped::behind(handler).map_or(handler, Wrapped::handler)
}

/// Gives a signal to one handler alone and lets it through to this thread, until this is dropped.
pub struct Borrowed {
    signal: c_int,
    earlier: Action,
    was_blocked: bool,
}

impl Borrowed {
    /// `flags` are added to `SA_SIGINFO`.
    pub fn new(signal: c_int, handler: Handler, flags: c_int) -> Self {
        let action = Action::default().with(handler as usize, flags | SA_SIGINFO);
        Self { signal, earlier: exchange(signal, Some(action)), was_blocked: unblock(signal) }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if self.was_blocked {
            change_mask(libc::SIG_BLOCK, self.signal);
        }
        exchange(self.signal, Some(self.earlier));
    }
}

/// Whether this thread has blocked `signal`, and one is waiting.
pub fn is_held_back(signal: c_int) -> bool {
    // SAFETY: all zeros are an empty set, which the first call only fills in.
    unsafe {
        let mut waiting = std::mem::zeroed();
        libc::sigpending(&mut waiting);
        libc::sigismember(&waiting, signal) == 1
    }
}

/// Lets `signal` through to this thread, and returns whether it was blocked.
pub fn unblock(signal: c_int) -> bool {
    change_mask(libc::SIG_UNBLOCK, signal)
}

fn change_mask(how: c_int, signal: c_int) -> bool {
    // SAFETY: all zeros are an empty set, and the calls change only this thread's mask.
    unsafe {
        let [mut set, mut before] = [std::mem::zeroed::<libc::sigset_t>(); 2];
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(how, &set, &mut before);
        libc::sigismember(&before, signal) == 1
    }
}
