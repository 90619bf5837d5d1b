//! The signals with which an outside profiler may be sampling actprof's own process.
//!
//! VTune's user-mode collector stops if a program sets a handler for one of them. They must still be
//! passed on to the command, so every thread blocks them and one thread waits for them.

use super::{SignalSet, bit, send, swap_mask};
use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// SIGPROF, and the real-time signal that VTune takes by default.
pub const SIGNALS: [c_int; 2] = [libc::SIGPROF, 38];

/// For each of [`SIGNALS`], one more than the id of the process that has sent it, or 0.
static SENDERS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; _];

pub(super) fn set() -> SignalSet {
    SIGNALS.map(bit).iter().sum()
}

/// Blocks them on this thread, where their default action would end actprof.
pub fn block() {
    swap_mask(Some(&(swap_mask(None) | set())));
}

/// From now on, each one that a process sends is listed by [`arrived`] and announced by a SIGCHLD.
pub fn receive() {
    static STARTED: Once = Once::new();
    block();
    // Where no thread can be started, the two signals stay blocked and are not passed on.
    STARTED.call_once(|| _ = std::thread::Builder::new().stack_size(64 << 10).spawn(wait));
}

/// Each signal that has arrived since the last call, with its sender.
pub fn arrived() -> impl Iterator<Item = (c_int, Option<u32>)> {
    let take = |(signal, sender): (_, &AtomicU32)| {
        Some((signal, Some(sender.swap(0, SeqCst).checked_sub(1)?)))
    };
    SIGNALS.into_iter().zip(&SENDERS).filter_map(take)
}

fn wait() {
    swap_mask(Some(&SignalSet::MAX));
    let (set, size) = (set(), size_of::<SignalSet>());
    loop {
        // SAFETY: the structure is plain data that the call fills in, and the set has that size.
        let (signal, code, sender) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal =
                libc::syscall(libc::SYS_rt_sigtimedwait, &set, &raw mut info, 0_usize, size);
            (signal as c_int, info.si_code, info.si_pid() as u32)
        };
        // A signal from a timer or a counter is the profiler's own, and is not for the command.
        if let Some(at) = SIGNALS.iter().position(|&known| known == signal)
            && [libc::SI_USER, libc::SI_QUEUE].contains(&code)
        {
            SENDERS[at].store(sender + 1, SeqCst);
            send(std::process::id(), libc::SIGCHLD);
        }
    }
}
