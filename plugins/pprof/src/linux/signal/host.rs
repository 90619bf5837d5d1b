//! Keeps the sampler working while the compiler sets its own signal handlers and alternate stacks.
//!
//! The C library's `sigaction` and `sigaltstack` are redirected, which also covers `signal` and its
//! relatives. A program that makes those system calls itself is only noticed afterwards.

use actprof_patch::{Arguments, Function, Intercept, Prologue, Segments, redirect};
use actprof_process::signals;
use std::ffi::{CStr, c_int};

/// As much of a function as holds every jump back to its start.
const PLANNED_BYTES: usize = 32;

struct SetAction;

impl Intercept for SetAction {
    unsafe fn call(&'static self, original: Function, mut arguments: Arguments) -> usize {
        let [signal, new, old, ..] = arguments;
        let (signal, old) = (signal as c_int, old as *mut libc::sigaction);
        // SAFETY: these are the arguments of `sigaction`, and the copy outlives the call.
        unsafe {
            if !super::SIGNALS.contains(&signal) {
                return original.call(arguments);
            }
            let new = (new as *const libc::sigaction).as_ref();
            let wrapped = new.map(|action| signals::wrapped(signal, action));
            arguments[1] = wrapped.as_ref().map_or(0, |action| std::ptr::from_ref(action).addr());
            let result = original.call(arguments);
            if let (0, Some(old)) = (result as c_int, old.as_mut()) {
                old.sa_sigaction = signals::unwrapped(old.sa_sigaction);
            }
            result
        }
    }
}

struct SetStack;

impl Intercept for SetStack {
    unsafe fn call(&'static self, original: Function, arguments: Arguments) -> usize {
        // SAFETY: these are the arguments of `sigaltstack`.
        let result = unsafe { original.call(arguments) };
        if arguments[0] != 0 && result as c_int == 0 {
            super::slot().inspect(|slot| slot.thread.ensure_room());
        }
        result
    }
}

/// # Safety
/// `value` must be right for the C library's function of that name.
unsafe fn intercept(name: &CStr, value: &'static impl Intercept) -> Option<()> {
    // SAFETY: the C library is never unloaded, and more of its code follows the function. The lookup is
    // in that library alone, since a sanitizer has functions of these names that call these.
    unsafe {
        let library = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let entry = (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr()));
        libc::dlerror();
        let code = entry?.cast::<[u8; PLANNED_BYTES]>().as_ref()?;
        let (entry, plan) = (code.as_ptr().addr(), Prologue::plan(code).ok()?);
        redirect(&Segments::now(), entry, &plan, value).ok()
    }
}

pub fn follow() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: each value is made for that function.
    ONCE.call_once(|| unsafe {
        intercept(c"sigaction", &SetAction);
        intercept(c"sigaltstack", &SetStack);
    });
}
