//! The signal handler, and its way to the interrupted thread's state.

mod alternate;
mod host;

pub use alternate::AlternateStack;

use super::sampler::Thread;
use super::stack::Registers;
use actprof_core::Bookkeeping;
use actprof_process::signals;
use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::*, compiler_fence};

/// Both are ignored by default, so one that outlives the sampler ends no process.
const SIGNALS: [c_int; 2] = [libc::SIGURG, libc::SIGWINCH];
/// The code of a signal that a perf event sent.
const POLL_IN: c_int = 1;

/// A pthread key, because reading one never allocates and reading a thread-local may.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

struct Slot {
    thread: Thread,
    bookkeeping: *const bool,
}

/// A value that a thread shares with its own signal handler. Whoever comes second goes without.
#[derive(Default)]
pub struct SignalCell<T> {
    busy: AtomicBool,
    value: UnsafeCell<T>,
}

impl<T> SignalCell<T> {
    #[inline]
    pub fn with<R>(&self, use_value: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.busy.load(Relaxed) {
            return None;
        }
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        // SAFETY: the cell is not `Sync`, so only a signal handler can come between. One that came
        // before the store has returned, and one that comes after it sees the flag.
        let result = use_value(unsafe { &mut *self.value.get() });
        compiler_fence(SeqCst);
        self.busy.store(false, Relaxed);
        Some(result)
    }
}

/// Takes a signal that is ignored by default and that the program does not handle. The handler is
/// never removed.
pub fn install() -> io::Result<c_int> {
    let created = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is live, and `release` suits the values that `with_thread` stores.
        (unsafe { libc::pthread_key_create(&mut key, Some(release)) } == 0).then_some(key)
    });
    created.ok_or_else(|| io::Error::other("the program has used up its pthread keys"))?;
    let signal =
        SIGNALS.into_iter().find(|&signal| !signals::is_handled_by_host(signal)).ok_or_else(
            || io::Error::other("the program handles both SIGURG and SIGWINCH: use --perf instead"),
        )?;
    signals::claim_unnoticed(signal, take_tick);
    host::follow();
    Ok(signal)
}

/// Calls `use_thread` with this thread's state, which is made on first use and freed at its exit.
#[inline]
pub fn with_thread<R>(use_thread: impl FnOnce(&Thread) -> R) -> Option<R> {
    let key = (*KEY.get()?)?;
    // SAFETY: the key exists, and its value is null or a `Slot` that lives until `release`.
    unsafe {
        let mut slot = libc::pthread_getspecific(key).cast::<Slot>();
        if slot.is_null() {
            let (thread, bookkeeping) = (Thread::default(), Bookkeeping::address());
            slot = Box::into_raw(Box::new(Slot { thread, bookkeeping }));
            if libc::pthread_setspecific(key, slot.cast()) != 0 {
                release(slot.cast());
                return None;
            }
        }
        Some(use_thread(&(*slot).thread))
    }
}

unsafe extern "C" fn release(slot: *mut c_void) {
    // SAFETY: it is the box from `with_thread`. The key is null by now, so no signal can find it.
    drop(unsafe { Box::from_raw(slot.cast::<Slot>()) });
}

/// This thread's state, if it has been sampled. Async-signal-safe.
fn slot<'a>() -> Option<&'a Slot> {
    // SAFETY: as in `with_thread`.
    unsafe { libc::pthread_getspecific((*KEY.get()?)?).cast::<Slot>().as_ref() }
}

unsafe fn take_tick(info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    // SAFETY: the kernel made both.
    let (code, context) = unsafe { ((*info).si_code, &*context.cast::<libc::ucontext_t>()) };
    if ![POLL_IN, libc::SI_TIMER].contains(&code) {
        return false;
    }
    if let Some(slot) = slot() {
        // SAFETY: the mark belongs to this thread, whose thread-locals outlive its keys.
        let bookkeeping = unsafe { slot.bookkeeping.read_volatile() };
        let [ip, sp, bp] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
            .map(|register| context.uc_mcontext.gregs[register as usize] as u64);
        slot.thread.interrupt(Registers { ip, sp, bp }, bookkeeping);
    }
    true
}
