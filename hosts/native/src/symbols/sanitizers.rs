//! Keeps the runtime library out of the reports of a compiler that was built with a sanitizer.

use actprof_attach::patch::{Segments, overwrite};
use actprof_process::files;
use std::ffi::{CStr, c_void};
use std::mem::transmute;

/// The functions through which ThreadSanitizer sees the library's memory and descriptors. It does not
/// see the library's locks and atomics, so it would report races.
#[rustfmt::skip]
const WATCHED_BY_THREAD_SANITIZER: [&CStr; 30] = [
    c"memcpy", c"memmove", c"memset", c"memcmp", c"bcmp", c"memchr", c"memrchr", c"strlen",
    c"mmap", c"mmap64", c"munmap",
    c"open", c"open64", c"close", c"dup2", c"pipe2", c"poll",
    c"read", c"pread", c"pread64", c"write", c"writev", c"pwrite", c"pwrite64",
    c"readlink", c"fstat", c"fstat64", c"stat", c"stat64", c"lstat64",
];

fn find(scope: *mut c_void, name: &CStr) -> usize {
    // SAFETY: the name is terminated. The second call keeps the compiler from finding our error.
    unsafe {
        let address = libc::dlsym(scope, name.as_ptr());
        libc::dlerror();
        address.addr()
    }
}

pub fn has_thread_sanitizer() -> bool {
    find(libc::RTLD_DEFAULT, c"__tsan_init") != 0
}

type OnBlock = Option<unsafe extern "C" fn(*const u8)>;
type OnRegion = Option<unsafe extern "C" fn(*const u8, usize)>;

/// The functions of LeakSanitizer, which AddressSanitizer includes. Without one they are `None`.
pub struct LeakSanitizer {
    /// Makes a block from `malloc`, and all that it leads to, no leak.
    pub ignore: OnBlock,
    /// Makes all that some other memory leads to no leak, and takes that back.
    pub add_roots: OnRegion,
    pub remove_roots: OnRegion,
}

impl LeakSanitizer {
    pub fn find() -> Self {
        let find = |name| find(libc::RTLD_DEFAULT, name);
        // SAFETY: these are their types in `sanitizer/lsan_interface.h`, and 0 is `None`.
        unsafe {
            Self {
                ignore: transmute::<usize, OnBlock>(find(c"__lsan_ignore_object")),
                add_roots: transmute::<usize, OnRegion>(find(c"__lsan_register_root_region")),
                remove_roots: transmute::<usize, OnRegion>(find(c"__lsan_unregister_root_region")),
            }
        }
    }
}

#[cfg_attr(actprof_library, used, unsafe(link_section = ".init_array"))]
#[cfg_attr(not(actprof_library), allow(dead_code))]
static AT_LOAD: extern "C" fn() = go_round_thread_sanitizer;

/// Binds the library's own calls to the C library.
extern "C" fn go_round_thread_sanitizer() {
    if !has_thread_sanitizer() {
        return;
    }
    let targets = WATCHED_BY_THREAD_SANITIZER.map(|name| (name, find(libc::RTLD_NEXT, name)));
    let mut stores = vec![];
    files::each(|file| {
        if file.holds(find as *const () as usize) {
            file.each_import(|import| {
                let target =
                    targets.iter().find(|(name, target)| *name == import.name && *target != 0);
                stores.extend(target.map(|&(_, target)| (import.word, target)));
            });
        }
    });
    // SAFETY: each word gets the function that the sanitizer's would have called.
    let _ = unsafe { overwrite(&Segments::now(), &mut stores) };
}
