//! What actprof inherited of signals and standard streams, which its command must inherit in turn.
//!
//! The C library hides two signals from its callers, so this module makes the system calls itself.

pub mod profilers;
mod witness;

pub use witness::Witness;

use std::ffi::{c_int, c_ulong};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// One bit for each signal, as the kernel has it.
type SignalSet = u64;

/// The kernel's `struct sigaction`.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags: c_ulong,
    restorer: usize,
    mask: SignalSet,
}

#[derive(Clone, Copy, Default)]
struct Inherited {
    ignored: SignalSet,
    blocked: SignalSet,
    closed_streams: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

// Before `main`, Rust ignores SIGPIPE and opens /dev/null for a closed stream, so this runs earlier.
// SAFETY: the section holds pointers to functions that the C library calls once, on one thread.
#[unsafe(link_section = ".init_array")]
#[used]
static RECORD_AT_START: extern "C" fn() = record;

extern "C" fn record() {
    let ignored = all().filter(|&signal| swap_action(signal, None).handler == libc::SIG_IGN);
    // SAFETY: the call takes no pointer and changes nothing.
    let closed_streams = [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0);
    let _ = INHERITED.set(Inherited {
        ignored: ignored.map(bit).sum(),
        blocked: swap_mask(None),
        closed_streams,
    });
}

/// The number of every signal.
pub fn all() -> impl Iterator<Item = c_int> {
    1..=SignalSet::BITS as c_int
}

fn bit(signal: c_int) -> SignalSet {
    1 << (signal - 1)
}

fn swap_action(signal: c_int, new: Option<&Action>) -> Action {
    let (new, mut old) = (new.map_or(null(), std::ptr::from_ref), Action::default());
    // SAFETY: both pointers are null or to the kernel's structure, and a new action is a
    // disposition or one that the kernel returned.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, signal, new, &raw mut old, size_of::<SignalSet>())
    };
    old
}

fn set_disposition(signal: c_int, handler: usize) -> Action {
    swap_action(signal, Some(&Action { handler, ..Action::default() }))
}

fn swap_mask(new: Option<&SignalSet>) -> SignalSet {
    let (new, mut old) = (new.map_or(null(), std::ptr::from_ref), 0);
    let size = size_of::<SignalSet>();
    // SAFETY: both pointers are null or to a set of that size.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, new, &raw mut old, size) };
    old
}

/// Lets actprof see its children end, and makes a write past `ulimit -f` an error and no death.
pub fn take_charge() {
    set_disposition(libc::SIGCHLD, libc::SIG_DFL);
    set_disposition(libc::SIGXFSZ, libc::SIG_IGN);
}

/// Whether actprof was started with the signal ignored or blocked, as `nohup` does.
pub fn was_silenced(signal: c_int) -> bool {
    INHERITED.get().is_some_and(|state| (state.ignored | state.blocked) & bit(signal) != 0)
}

/// Lets every signal reach this thread, except those that are left to [`profilers`].
pub fn unblock_all() {
    swap_mask(Some(&profilers::set()));
}

/// Makes `command` start as actprof was started, and end if actprof is killed.
pub fn hand_down(command: &mut Command) {
    let Inherited { ignored, blocked, closed_streams } =
        INHERITED.get().copied().unwrap_or_default();
    let restore = move || {
        // actprof has not changed what happens on the signals of an outside profiler.
        for signal in all().filter(|signal| !profilers::SIGNALS.contains(signal)) {
            let is_ignored = ignored & bit(signal) != 0;
            set_disposition(signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL });
        }
        swap_mask(Some(&blocked));
        for fd in (0..).zip(closed_streams).filter_map(|(fd, closed)| closed.then_some(fd)) {
            close_if_null_device(fd);
        }
        // SAFETY: the call takes no pointer. It is the only way to pass SIGKILL on.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        Ok(())
    };
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
    unsafe { command.pre_exec(restore) };
}

/// Leaves a stream open that actprof has pointed at a file, as `bisect` does.
fn close_if_null_device(fd: c_int) {
    // SAFETY: the structure is plain data, and nothing in this child uses the descriptor.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        if libc::fstat(fd, &mut status) == 0 && status.st_rdev == libc::makedev(1, 3) {
            libc::close(fd);
        }
    }
}

/// Sends a signal to a process.
pub fn send(pid: u32, signal: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

/// Does to this process what the signal does without a handler. After a stop, the handler is back.
pub fn take_default_action(signal: c_int) {
    let handler = set_disposition(signal, libc::SIG_DFL);
    swap_mask(Some(&(profilers::set() & !bit(signal))));
    send(std::process::id(), signal);
    swap_action(signal, Some(&handler));
}

/// Keeps actprof's core dump from replacing its command's.
pub fn forbid_core_dump() {
    // SAFETY: the call reads none of its pointer arguments.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0, null_mut::<u8>()) };
}
