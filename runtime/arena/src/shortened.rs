//! Survives a mapped file that another process has shortened.
//!
//! To touch a page past the end of a file raises `SIGBUS`. For a page of an arena, the handler here
//! puts zeroed memory in its place, and the reader learns of the loss from the file's length. Any
//! other `SIGBUS` goes where it went before. A handler that the host installs later comes first.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::*};

/// The start and end of each view. A start of 0 is a free place.
static GUARDED: [[AtomicUsize; 2]; 1024] = [const { [const { AtomicUsize::new(0) }; 2] }; _];

/// Returns `false` if there are too many views. Async-signal-safe.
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
pub use handler::install as install_handler;

#[cfg(unix)]
mod handler {
    use super::*;
    use libc::{SIGBUS, c_int, c_void, sigaction, siginfo_t};
    use std::ptr::{null, null_mut};
    use std::sync::{Once, OnceLock};

    /// The earlier action, and the size of a page.
    static EARLIER: OnceLock<(sigaction, usize)> = OnceLock::new();

    pub fn install() {
        static ONCE: Once = Once::new();
        // SAFETY: the structures are plain data, and the handler has the type that its flags say.
        ONCE.call_once(|| unsafe {
            let mut earlier: sigaction = std::mem::zeroed();
            sigaction(SIGBUS, null(), &mut earlier);
            let _ = EARLIER.set((earlier, libc::sysconf(libc::_SC_PAGESIZE) as usize));
            // The earlier handler keeps its mask and flags, but this one has to stay installed.
            let mut action = earlier;
            action.sa_sigaction = on_bus_error as *const () as usize;
            action.sa_flags = earlier.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
            sigaction(SIGBUS, &action, null_mut());
        });
    }

    extern "C" fn on_bus_error(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        let Some((earlier, page)) = EARLIER.get() else { return };
        let errno = errno::errno();
        // SAFETY: `info` is the kernel's, or null where a later handler passes the signal on.
        let fault = unsafe { info.as_ref().filter(|info| info.si_code == libc::BUS_ADRERR) };
        // SAFETY: a fault has an address.
        if !fault.is_some_and(|info| replace_page(unsafe { info.si_addr() }, *page)) {
            pass_on(earlier, signal, info, context);
        }
        errno::set_errno(errno);
    }

    fn replace_page(address: *mut c_void, page: usize) -> bool {
        let start = address.map_addr(|address| address / page * page);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the page is an arena's, whose words may change at any time.
        is_arena(address.addr())
            && unsafe { libc::mmap(start, page, access, flags, -1, 0) } == start
    }

    fn pass_on(earlier: &sigaction, signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        type WithInfo = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
        let handler = earlier.sa_sigaction;
        // SAFETY: the earlier handler is called with the type that its flags say.
        unsafe {
            if [libc::SIG_DFL, libc::SIG_IGN].contains(&handler) {
                sigaction(signal, earlier, null_mut());
                libc::raise(signal);
                return;
            }
            if earlier.sa_flags & libc::SA_RESETHAND != 0 {
                libc::signal(signal, libc::SIG_DFL);
            }
            if earlier.sa_flags & libc::SA_SIGINFO != 0 {
                std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context);
            } else {
                std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
            }
        }
    }
}
