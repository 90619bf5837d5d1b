//! `actprof_action`
//!
//! Other threads read an open action's `inner_scope`, so it is only reached through its pointer.

use super::site::CSite;
use super::{Text, contain};
use actprof_attach::unit;
use actprof_core::{Admission, Bookkeeping, Hook, Open, Outcome, Scope, Work};
use std::ffi::{c_int, c_void};
use std::ptr;

const IN_CALLER_FRAME: u32 = 1;
const EXCLUSIVE: u32 = 2;
const HANDED_OFF: u32 = 4;

#[repr(C)]
pub struct CAction {
    site: Option<&'static CSite>,
    unit: Text,
    scope: *const Scope,
    snapshot: *const Callbacks,
    context: *mut c_void,
    flags: u32,
    inner_scope: *const Scope,
    state: *mut State,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Callbacks {
    save: extern "C" fn(*mut c_void) -> c_int,
    rewind: extern "C" fn(*mut c_void),
    run: extern "C" fn(*mut c_void) -> c_int,
    restore: extern "C" fn(*mut c_void),
}

struct State {
    open: Open<'static, &'static Hook>,
    snapshot: Option<Snapshot>,
    /// What `inner_scope` points to.
    scope: Option<Scope>,
}

struct Snapshot(Callbacks, *mut c_void);

impl Work for Snapshot {
    fn save(&mut self) -> bool {
        (self.0.save)(self.1) != 0
    }

    fn rewind(&mut self) {
        (self.0.rewind)(self.1);
    }

    fn run(&mut self) -> Outcome {
        outcome((self.0.run)(self.1))
    }

    fn restore(&mut self) {
        (self.0.restore)(self.1);
    }
}

fn outcome(failed: c_int) -> Outcome {
    if failed == 0 { Outcome::Done } else { Outcome::Failed }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn actprof_begin(action: *mut CAction) -> c_int {
    // SAFETY: the header asks the same of all three functions.
    unsafe {
        if actprof_admit(action) == 0 {
            return 0;
        }
        actprof_enter(action);
    }
    1
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn actprof_admit(action: *mut CAction) -> c_int {
    // SAFETY: the header asks for a filled-in action, which no other thread knows of yet.
    let Some(action) = (unsafe { action.as_mut() }) else { return 1 };
    (action.state, action.inner_scope) = (ptr::null_mut(), action.scope);
    let Some(hook) = action.site.and_then(|site| site.hook.as_ref()) else { return 1 };
    contain(1, || {
        let _bookkeeping = Bookkeeping::start();
        // SAFETY: the header asks for each of these to be valid or null.
        let (symbol, scope, callbacks) =
            unsafe { (action.unit.bytes(), action.scope.as_ref(), action.snapshot.as_ref()) };
        let open = match Open::admit(hook, || unit::owned(symbol), scope) {
            Admission::Unselected => return 1,
            Admission::Skipped => return 0,
            Admission::Selected(open) => open,
        };
        let snapshot = callbacks.map(|&callbacks| Snapshot(callbacks, action.context));
        action.state = Box::into_raw(Box::new(State { open, snapshot, scope: None }));
        1
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn actprof_enter(action: *mut CAction) {
    // SAFETY: the header asks for an admitted action, which no other thread knows of yet.
    let Some(action) = (unsafe { action.as_mut() }) else { return };
    // SAFETY: `actprof_admit` left null or a leaked box here.
    let Some(state) = (unsafe { action.state.as_mut() }) else { return };
    contain((), || {
        state.open.hints.exclusive = action.flags & EXCLUSIVE != 0;
        state.open.hints.frame =
            (action.flags & IN_CALLER_FRAME != 0).then(|| ptr::from_ref(action).addr());
        state.open.prepare(state.snapshot.as_mut().map(|work| work as _));
        if let Some(scope) = state.open.scope() {
            action.inner_scope = state.scope.insert(scope.clone());
        }
        // The handlers begin last, because they measure all that follows.
        state.open.start();
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn actprof_end(action: *mut CAction, failed: c_int) {
    // SAFETY: the header asks for the action that this thread began last, whose state is ours.
    let Some(mut state) = (unsafe { take_state(action) }) else { return };
    contain((), || {
        // SAFETY: the header asks for the action that was begun, which is still valid.
        state.open.hints.handed_off = unsafe { (*action).flags } & HANDED_OFF != 0;
        // The handlers end first, because they measure all up to here.
        state.open.end(outcome(failed));
        let _bookkeeping = Bookkeeping::start();
        // The box moves to a later local, so that it is freed before the bookkeeping ends.
        let state = state;
        let State { mut open, snapshot, mut scope } = *state;
        if let Some(mut snapshot) = snapshot {
            // SAFETY: as above, and between attempts no other thread looks at the action.
            open.repeat(&mut snapshot, |next| unsafe {
                (*action).inner_scope = scope.insert(next.clone())
            });
        }
    });
}

/// `action` must be null or have been through `actprof_admit`.
#[inline]
unsafe fn take_state(action: *mut CAction) -> Option<Box<State>> {
    // SAFETY: `actprof_admit` left null or a leaked box here, and this leaves null.
    unsafe {
        let state = ptr::replace(&raw mut action.as_mut()?.state, ptr::null_mut());
        (!state.is_null()).then(|| Box::from_raw(state))
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn actprof_compilation_new() -> Box<Scope> {
    let _bookkeeping = Bookkeeping::start();
    Box::new(Scope::compilation())
}

#[unsafe(no_mangle)]
pub extern "C" fn actprof_compilation_free(compilation: Option<Box<Scope>>) {
    let _bookkeeping = Bookkeeping::start();
    drop(compilation);
}
