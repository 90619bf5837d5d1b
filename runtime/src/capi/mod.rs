//! The functions of `include/actprof.h`, which documents them.
#![allow(missing_docs, clippy::missing_safety_doc)]

mod action;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod attach;
mod claim;
#[cfg(target_os = "linux")]
mod python;
mod site;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[doc(hidden)]
pub use attach::{GUIDES, HOSTS};

use crate::{say, session};
use actprof_core::Bookkeeping;
use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The header, for a compiler that links actprof in.
pub const HEADER: &str = include_str!("../../include/actprof.h");

const ABI: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text {
    data: *const u8,
    size: usize,
}

impl Text {
    /// The caller's text must be valid for `'a`.
    unsafe fn bytes<'a>(self) -> &'a [u8] {
        if self.data.is_null() {
            return &[];
        }
        // SAFETY: the header asks for `size` readable bytes.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

/// `string` must be null, or terminated and valid for `'a`.
pub unsafe fn c_string<'a>(string: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: as required above.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy())
}

/// Runs `body`. A panic must not unwind into the compiler, so it costs the results instead.
#[inline]
pub fn contain<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        crate::stack()
            .sink()
            .note(crate::notes::LOSS, "actprof itself failed; please report its message");
        fallback
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn actprof_start(abi: u32, flags: *const c_char) -> c_int {
    contain(-1, || {
        let _bookkeeping = Bookkeeping::start();
        if abi != ABI {
            say(
                "error",
                &format!(
                    "the compiler was built for ABI {abi}, not {ABI}; rebuild it with this actprof.h"
                ),
            );
            return -1;
        }
        // SAFETY: the header asks for a C string or null.
        let refused = session::start(unsafe { c_string(flags) }.as_deref()).is_err();
        // The first call of `stack` prints the reason for a refusal.
        let stack = crate::stack();
        if refused { -1 } else { c_int::from(!stack.is_empty()) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn actprof_finish() -> c_int {
    contain(-1, || {
        session::finish()
            .inspect_err(|error| say("error", &format!("{error:#}")))
            .map_or(-1, |()| 0)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn actprof_note(topic: *const c_char, text: Text) {
    contain((), || {
        let _bookkeeping = Bookkeeping::start();
        // SAFETY: the header asks for a C string and a valid text.
        let (topic, text) = unsafe { (c_string(topic), String::from_utf8_lossy(text.bytes())) };
        crate::stack().sink().note(&topic.unwrap_or_default(), &text);
    });
}
