//! Fits the translator to this process.

use actprof_process::files;
use actprof_translate::{Detours, Options};
use std::ops::Range;

/// The start of the file names of the runtime, the loader and the allocation hooks.
const OWN_LIBRARIES: &[u8] = b"libactprof";
/// Under `ulimit -v`, the cache takes this share of the limit, and its lists four times as much.
const SHARE_OF_ADDRESS_SPACE: u64 = 128;

unsafe extern "C" {
    fn __tls_get_addr();
    fn bcmp();
}

pub fn options() -> Options {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call only writes to the structure.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    let affordable = (limit.rlim_cur / SHARE_OF_ADDRESS_SPACE) as usize;
    // What compiled code calls without saying so, on its way to and from the bookkeeping mark.
    let helpers = [
        __tls_get_addr as *const (),
        libc::memcpy as _,
        libc::memmove as _,
        libc::memset as _,
        libc::memcmp as _,
        bcmp as _,
        libc::strlen as _,
        libc::__errno_location as _,
        libc::pthread_getspecific as _,
    ];
    Options {
        cache_bytes: Options::default().cache_bytes.min(affordable),
        uncounted: own_code(),
        helpers: helpers.map(|helper| helper as u64).into(),
    }
}

/// The redirections behind `fn:` and the hosts.
pub const DETOURS: Detours = Detours {
    // SAFETY: the translator asks only about code that it has read.
    is_added: |address, code| unsafe { actprof_patch::is_added(address as usize, code) },
    moved_from: |address| {
        // SAFETY: as above.
        unsafe { actprof_patch::moved_from(address as usize) }.map(|at| at as u64)
    },
};

fn own_code() -> Vec<Range<u64>> {
    let mut own = vec![];
    files::each(|file| {
        let name = file.name().rsplit(|&byte| byte == b'/').next();
        if name.is_some_and(|name| name.starts_with(OWN_LIBRARIES)) {
            let loaded = file.segments(libc::PT_LOAD).map(|segment| segment.addresses);
            own.extend(loaded.map(|range| range.start as u64..range.end as u64));
        }
    });
    own
}
