//! Survives a mapped file that another process has shortened.
//!
//! To touch a page past the end of a file raises `SIGBUS`. For a page of an arena, the handler here
//! puts zeroed memory in its place, and the reader learns of the loss from the file's length. Any
//! other `SIGBUS` goes where it went before. A handler that the host installs later comes first.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::*};

/// The start and end of each view. A start of 0 is a free place.
static GUARDED: [[AtomicUsize; 2]; 1024] = [const { [const { AtomicUsize::new(0) }; 2] }; _];

/// Protects a view against the shortening of its file. Returns `false` if there are too many views.
/// Async-signal-safe.
pub fn guard(addresses: Range<usize>) -> bool {
    let claim = |[start, _]: &&[AtomicUsize; 2]| {
        start.compare_exchange(0, addresses.start, AcqRel, Relaxed).is_ok()
    };
    GUARDED.iter().find(claim).map(|[_, end]| end.store(addresses.end, Release)).is_some()
}

/// Whether `address` lies in an arena of this process. Async-signal-safe.
pub fn is_arena(address: usize) -> bool {
    GUARDED.iter().any(|[start, end]| (start.load(Acquire)..end.load(Acquire)).contains(&address))
}

pub fn forget(view: usize) {
    if let Some([start, end]) = GUARDED.iter().find(|[start, _]| start.load(Acquire) == view) {
        end.store(0, Release);
        start.store(0, Release);
    }
}

#[cfg(not(unix))]
pub fn install_handler() {}

#[cfg(unix)]
pub fn install_handler() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| actprof_process::signals::claim(libc::SIGBUS, replace_page));
}

#[cfg(unix)]
unsafe fn replace_page(info: *mut libc::siginfo_t, _: *mut libc::c_void) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: `info` is the kernel's. The page is an arena's, whose words may change at any time.
    unsafe {
        let (address, page) = ((*info).si_addr(), libc::sysconf(libc::_SC_PAGESIZE) as usize);
        let start = address.map_addr(|address| address / page * page);
        (*info).si_code == libc::BUS_ADRERR
            && is_arena(address.addr())
            && libc::mmap(start, page, access, flags, -1, 0) == start
    }
}
