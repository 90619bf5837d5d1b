//! The calls to the operating system, and the one that the loader makes to us.

use crate::attach;
use actprof_runtime::capi::{c_string, contain};
use anyhow::{Result, anyhow};
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

pub fn send_signal(pid: u32, signal: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: the structure is plain data, and without a new action the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The processor time that this thread has used.
pub fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to the structure.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The address of `symbol` in a library, which stays loaded. Every symbol that the library needs is
/// bound at once, so one that does not fit the compiler is an error here and no crash later.
pub fn load_symbol(library: &Path, symbol: &str) -> Result<usize> {
    let (library, symbol) = (CString::new(library.as_os_str().as_bytes())?, CString::new(symbol)?);
    // SAFETY: the strings are terminated, and the library is a shim, whose constructors are ours.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        let address = if handle.is_null() { handle } else { libc::dlsym(handle, symbol.as_ptr()) };
        if address.is_null() {
            return Err(anyhow!("{}", c_string(libc::dlerror()).unwrap_or_default()));
        }
        Ok(address.expose_provenance())
    }
}

/// See `shim_entry` in the loader.
#[unsafe(no_mangle)]
unsafe extern "C" fn actprof_load_shim(
    host: *const c_char,
    library: *const c_char,
    entry: *const c_char,
) -> *mut c_void {
    // SAFETY: the loader passes three C strings.
    let [host, library, entry] =
        [host, library, entry].map(|string| unsafe { CStr::from_ptr(string) });
    let library = Path::new(OsStr::from_bytes(library.to_bytes()));
    let address = contain(None, || {
        attach::shim_entry(&host.to_string_lossy(), library, &entry.to_string_lossy())
    });
    std::ptr::with_exposed_provenance_mut(address.unwrap_or(0))
}
