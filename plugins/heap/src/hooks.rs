//! Finding the preloaded malloc hooks.

use crate::tally::Tally;
use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::ptr::NonNull;

type Allocate = unsafe extern "C" fn(usize) -> *mut c_void;
type Free = unsafe extern "C" fn(*mut c_void);
type GetTally = extern "C" fn() -> &'static Tally;

const ALLOCATORS: [(&str, &CStr, &CStr); 2] =
    [("malloc", c"malloc", c"free"), ("operator new", c"_Znwm", c"_ZdlPv")];

#[derive(Clone, Copy)]
pub struct Hooks(GetTally);

impl Hooks {
    pub fn find() -> Option<Self> {
        let function = symbol(c"actprof_heap_tally_v1")?;
        // SAFETY: that is its type in `hooks/malloc.c`. The tally lasts as long as its thread, which
        // a `&Tally` cannot leave.
        Some(Self(unsafe { transmute::<NonNull<c_void>, GetTally>(function) }))
    }

    #[inline]
    pub fn tally(self) -> &'static Tally {
        self.0()
    }

    /// A library that has bound an allocation function to something else than the hooks.
    pub fn bypassing_library(self) -> Option<&'static str> {
        #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
        {
            static BINDINGS: std::sync::LazyLock<crate::bindings::Bindings> =
                std::sync::LazyLock::new(Default::default);
            BINDINGS.bypasser(self.0 as usize)
        }
        #[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
        None
    }

    /// The first of the process's allocation functions that does not reach the hooks.
    pub fn bypassed_by(self) -> Option<&'static str> {
        ALLOCATORS.into_iter().find_map(|(name, allocate, free)| {
            let functions = (symbol(allocate)?, symbol(free)?);
            // SAFETY: the C and C++ standards give the functions these types, and pair them.
            let is_seen = self.tally().sees(|| unsafe {
                let allocate = transmute::<NonNull<c_void>, Allocate>(functions.0);
                transmute::<NonNull<c_void>, Free>(functions.1)(allocate(1));
            });
            (!is_seen).then_some(name)
        })
    }
}

#[cfg(unix)]
fn symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is terminated. The second call keeps the compiler from finding our error.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        NonNull::new(address)
    }
}

#[cfg(not(unix))]
fn symbol(_: &CStr) -> Option<NonNull<c_void>> {
    None
}
