//! The calls to the operating system.

use memmap2::MmapRaw;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A number that is larger in a forked child than in its parent, once any arena has been created.
/// State that remembers it can tell, without a system call, that it was inherited.
#[inline]
pub fn fork_generation() -> u32 {
    GENERATION.load(Relaxed)
}

#[inline]
pub fn words(map: &MmapRaw) -> &[AtomicU64] {
    // SAFETY: the mapping is page-aligned, writable and lives as long as the borrow, and every
    // process that shares it goes through atomics.
    unsafe { std::slice::from_raw_parts(map.as_ptr().cast(), map.len() / size_of::<u64>()) }
}

#[cfg(unix)]
pub fn count_forks() {
    extern "C" fn forked() {
        GENERATION.fetch_add(1, Relaxed);
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler only touches an atomic, which is allowed in a forked child.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forked)) });
}

/// Appends zeros until the file has `size` bytes, and leaves `errno` as it was.
///
/// Written bytes have their disk space, whereas a store to a hole on a full disk is a `SIGBUS`.
/// Appending cannot overwrite what other threads have stored. The file is opened each time because
/// a host may close descriptors that it does not know.
#[cfg(unix)]
pub fn grow(path: &CStr, size: usize) -> bool {
    static ZEROS: [u8; 16384] = [0; _];
    let errno = errno::errno();
    // SAFETY: these calls are async-signal-safe and get valid pointers and a descriptor of our own.
    let grown = unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
        let fd = libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_APPEND | libc::O_CLOEXEC);
        let grown = loop {
            let Ok(length) = usize::try_from(libc::lseek(fd, 0, libc::SEEK_END)) else {
                break false;
            };
            if length >= size {
                break true;
            }
            // A write that starts at the limit raises SIGXFSZ. The margin is for racing threads.
            let near_limit = (size + 4 * ZEROS.len()) as libc::rlim_t > limit.rlim_cur;
            if near_limit || libc::write(fd, ZEROS.as_ptr().cast(), ZEROS.len()) <= 0 {
                break false;
            }
        };
        libc::close(fd);
        grown
    };
    errno::set_errno(errno);
    grown
}

/// Takes the pages of `bytes` out of the process's resident set.
#[cfg(unix)]
pub fn release(map: &MmapRaw, bytes: Range<usize>) {
    let advice = memmap2::UncheckedAdvice::DontNeed;
    // SAFETY: the pages are backed by the file, so the next access reads the same contents again.
    let _ = unsafe { map.unchecked_advise_range(advice, bytes.start, bytes.len()) };
}

#[cfg(not(unix))]
pub fn count_forks() {}

#[cfg(not(unix))]
pub fn grow(_: &CStr, _: usize) -> bool {
    false
}

#[cfg(not(unix))]
pub fn release(_: &MmapRaw, _: Range<usize>) {}
