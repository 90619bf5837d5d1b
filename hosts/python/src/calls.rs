//! Runs the calls of Python functions as actions. A function is known by its code object.
//!
//! The caller of each unsafe function holds the interpreter's lock, and passes living objects.

use crate::api::{Api, Object};
use crate::module::native;
use crate::{FUNCTION, Runtime, sites};
use actprof_core::{Hook, Outcome};
use actprof_native::{begin_listed, end_listed};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

const CALL_EVENT: c_int = 0;
const RETURN_EVENT: c_int = 3;

/// It holds a reference to each object, so that no other object takes its address.
struct Watch {
    describe: Object,
    /// What tells `sys.monitoring` to report a function no more.
    disable: Object,
    /// `None` for a function that no handler wants.
    hooks: BTreeMap<Object, Option<&'static Hook>>,
}

// SAFETY: the objects are used only under the interpreter's lock.
unsafe impl Send for Watch {}

/// It is never locked while Python code runs, since that may hand the interpreter to another thread.
static WATCH: Mutex<Option<Watch>> = Mutex::new(None);

fn locked() -> MutexGuard<'static, Option<Watch>> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Forgets which functions are wanted. With `None` for `describe`, no further call is an action.
pub unsafe fn watch(api: &Api, describe: Object, disable: Object) {
    // SAFETY: as required above. The references that are released were taken in this module.
    unsafe {
        let new = (describe != api.none()).then(|| Watch {
            describe: api.share(describe),
            disable: api.share(disable),
            hooks: BTreeMap::new(),
        });
        let Some(old) = std::mem::replace(&mut *locked(), new) else { return };
        let held = old.hooks.into_keys().chain([old.describe, old.disable]);
        held.for_each(|object| (api.Py_DecRef)(object));
    }
}

/// Asks for the names of a function that is new, and keeps its hook. `None` leaves an exception set.
#[cold]
unsafe fn meet(api: &Api, runtime: &Runtime, describe: Object, code: Object) -> Option<()> {
    let stack = (runtime.stack)();
    let _pause = stack.pause();
    // SAFETY: as required above. The texts are not used after their tuple is released.
    unsafe {
        let names = api.call(api.share(describe), &[code]);
        (api.Py_DecRef)(describe);
        (!names.is_null()).then_some(())?;
        let (name, alias) = (api.text(names, 0)?, api.text(names, 1)?);
        let hook = (!name.is_empty()).then(|| sites::hook(stack, FUNCTION, &name, &alias));
        (api.Py_DecRef)(names);
        let hook = hook.filter(|hook| hook.is_watched());
        if locked().as_mut().is_some_and(|watch| watch.hooks.insert(code, hook).is_none()) {
            api.share(code);
        }
    }
    Some(())
}

/// The function's hook if it is known to be wanted, and a new reference to what `sys.monitoring` is
/// to be told.
unsafe fn look_up(api: &Api, code: Object) -> (Option<&'static Hook>, Object) {
    let known = locked().as_ref().and_then(|watch| Some((*watch.hooks.get(&code)?, watch.disable)));
    let (hook, answer) = match known {
        Some((None, disable)) => (None, disable),
        _ => (known.and_then(|known| known.0), api.none()),
    };
    // SAFETY: as required above.
    (hook, unsafe { api.share(answer) })
}

/// A call starts, or a generator goes on. `None` leaves an exception set.
pub unsafe fn begin(api: &Api, runtime: &Runtime, code: Object) -> Option<Object> {
    let is_new = |watch: &&Watch| !watch.hooks.contains_key(&code);
    let describe = locked().as_ref().filter(is_new).map(|watch| watch.describe);
    // SAFETY: as required above.
    let (hook, answer) = unsafe {
        describe.map_or(Some(()), |describe| meet(api, runtime, describe, code))?;
        look_up(api, code)
    };
    hook.inspect(|&hook| begin_listed(code.addr(), Some(hook), None));
    Some(answer)
}

/// A call returns, yields or raises. It may have begun before the last [`watch`].
pub unsafe fn end(api: &Api, code: Object, outcome: Outcome) -> Object {
    end_listed(code.addr(), outcome);
    // SAFETY: as required above.
    unsafe { look_up(api, code) }.1
}

/// The profile function of a thread, for Python before 3.12.
pub unsafe extern "C" fn on_event(_: Object, frame: Object, event: c_int, value: Object) -> c_int {
    if event != CALL_EVENT && event != RETURN_EVENT {
        return 0;
    }
    // SAFETY: the interpreter holds its lock and passes a frame, which keeps its code alive.
    let answer = native(|api, runtime| unsafe {
        let code = (api.PyFrame_GetCode)(frame);
        (api.Py_DecRef)(code);
        let outcome = if value.is_null() { Outcome::Failed } else { Outcome::Done };
        let answer =
            if event == CALL_EVENT { begin(api, runtime, code)? } else { end(api, code, outcome) };
        (api.Py_DecRef)(answer);
        Some(api.none())
    });
    -c_int::from(answer.is_null())
}
