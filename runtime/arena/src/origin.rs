//! Who writes a record and when, in terms that all processes on a machine share.

use std::cell::Cell;
#[cfg(unix)]
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
#[cfg(unix)]
use std::time::Duration;

/// A thread's name as the kernel keeps it: at most 15 bytes, padded with zeros.
pub type ThreadName = [u8; 16];

thread_local!(static FIRST_NAME: Cell<Option<ThreadName>> = const { Cell::new(None) });

/// The name that this thread had at its first call. A handler that renames threads calls it
/// beforehand, so that other handlers still learn the compiler's own name for the thread.
pub fn first_thread_name() -> ThreadName {
    let name = FIRST_NAME.get().unwrap_or_else(thread_name);
    FIRST_NAME.set(Some(name));
    name
}

/// This thread's name now. Empty on systems other than Linux.
pub fn thread_name() -> ThreadName {
    #[allow(unused_mut)]
    let mut name = ThreadName::default();
    // SAFETY: the call writes at most 16 bytes.
    #[cfg(target_os = "linux")]
    let _ = unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

/// The kernel's number for this thread. It costs a system call.
#[cfg(target_os = "linux")]
pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// A number that no other thread of this process has.
#[cfg(not(target_os = "linux"))]
pub fn thread_id() -> u32 {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    static NEXT: AtomicU32 = AtomicU32::new(1);
    thread_local!(static ID: u32 = NEXT.fetch_add(1, Relaxed));
    ID.with(|id| *id)
}

/// Nanoseconds on the kernel's `CLOCK_MONOTONIC`, even where a preloaded library such as
/// libfaketime freezes or shifts the clock that `Instant` reads.
#[cfg(unix)]
#[inline]
pub fn monotonic_ns() -> u64 {
    const UNKNOWN: u8 = 0;
    const TRUE: u8 = 1;
    const FAKED: u8 = 2;
    static LIBRARY_CLOCK: AtomicU8 = AtomicU8::new(UNKNOWN);
    match LIBRARY_CLOCK.load(Relaxed) {
        TRUE => library_ns(),
        FAKED => kernel_ns(),
        _ => {
            let (before, library, after) = (kernel_ns(), library_ns(), kernel_ns());
            let is_true = (before..=after).contains(&library);
            LIBRARY_CLOCK.store(if is_true { TRUE } else { FAKED }, Relaxed);
            after
        }
    }
}

#[cfg(unix)]
#[inline]
fn read_ns(read: impl FnOnce(&mut libc::timespec)) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    read(&mut now);
    (now.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(now.tv_nsec as u64)
}

/// What one of the clocks of processor time says, such as `CLOCK_PROCESS_CPUTIME_ID`.
#[cfg(unix)]
pub fn cpu_time(clock: libc::clockid_t) -> Duration {
    // SAFETY: the call only writes to the structure.
    Duration::from_nanos(read_ns(|now| _ = unsafe { libc::clock_gettime(clock, now) }))
}

/// Reads the clock through the C library, which needs no system call.
#[cfg(unix)]
#[inline]
fn library_ns() -> u64 {
    // SAFETY: the pointer is valid, and every Unix system has this clock.
    read_ns(|now| _ = unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, now) })
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn kernel_ns() -> u64 {
    // SAFETY: the pointer is to the kernel's structure.
    read_ns(|now| _ = unsafe { libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC, now) })
}

#[cfg(all(unix, not(all(target_os = "linux", target_pointer_width = "64"))))]
use library_ns as kernel_ns;

/// Nanoseconds on the system's clock.
#[cfg(not(unix))]
pub fn monotonic_ns() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
