//! The native module. `inside/_actprof_native.pyi` declares and describes its functions.

use crate::api::{Api, Method, Object, api};
use crate::{RUNTIME, Runtime, calls, sites};
use actprof_core::{Bookkeeping, Input, Outcome};
use actprof_native::{begin_listed, end_listed};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

const NATIVE_MODULE: &CStr = c"_actprof_native";
/// In the order in which they import each other.
const MODULES: [(&CStr, &str); 5] = [
    (c"_actprof_actions", include_str!("../inside/_actprof_actions.py")),
    (c"_actprof_wrap", include_str!("../inside/_actprof_wrap.py")),
    (c"_actprof_stages", include_str!("../inside/_actprof_stages.py")),
    (c"_actprof_functions", include_str!("../inside/_actprof_functions.py")),
    (c"_actprof", include_str!("../inside/_actprof.py")),
];
const FILE_INPUT: c_int = 257;
const TAKES_TUPLE: c_int = 1;
const TAKES_KEYWORDS: c_int = 2;

/// The open inputs, by the address of the object that stands for each.
static INPUTS: Mutex<BTreeMap<usize, Input>> = Mutex::new(BTreeMap::new());

/// Runs the body of a native function, whose `None` means that an exception is set. A panic must not
/// unwind into the interpreter, so it costs the results instead.
pub fn native(body: impl FnOnce(&'static Api, &'static Runtime) -> Option<Object>) -> Object {
    let _bookkeeping = Bookkeeping::start();
    let Some((api, &runtime)) = api().zip(RUNTIME.get()) else { return null_mut() };
    let result = catch_unwind(AssertUnwindSafe(|| body(api, runtime))).unwrap_or_else(|_| {
        (runtime.stack)().sink().note("loss", "actprof itself failed; please report its message");
        // SAFETY: the interpreter calls a native function with its lock held.
        Some(unsafe { api.share(api.none()) })
    });
    result.unwrap_or(null_mut())
}

/// Defines functions that take a tuple, and `FUNCTIONS` as their list. A body that ends in no value
/// returns `None` to Python.
macro_rules! functions {
    (|$api:ident, $runtime:ident, $arguments:ident| $(fn $name:ident $body:block)*) => {
        $(#[allow(unused_variables)]
        unsafe extern "C" fn $name(_: Object, $arguments: Object) -> Object {
            // SAFETY: the interpreter holds its lock, and passes a tuple.
            native(|$api, $runtime| unsafe { Some(ToPython::convert($body, $api)) })
        })*
        const FUNCTIONS: &[(&str, unsafe extern "C" fn(Object, Object) -> Object)] =
            &[$((stringify!($name), $name)),*];
    };
}

trait ToPython {
    /// A new reference. The caller holds the interpreter's lock.
    unsafe fn convert(self, api: &Api) -> Object;
}

impl ToPython for () {
    unsafe fn convert(self, api: &Api) -> Object {
        // SAFETY: the caller holds the lock.
        unsafe { api.share(api.none()) }
    }
}

impl ToPython for bool {
    unsafe fn convert(self, api: &Api) -> Object {
        // SAFETY: the caller holds the lock.
        unsafe { (api.PyBool_FromLong)(self.into()) }
    }
}

impl ToPython for String {
    unsafe fn convert(self, api: &Api) -> Object {
        // SAFETY: the caller holds the lock, and the string has that many bytes.
        unsafe { (api.PyBytes_FromStringAndSize)(self.as_ptr(), self.len() as isize) }
    }
}

impl ToPython for Object {
    unsafe fn convert(self, _: &Api) -> Object {
        self
    }
}

functions! { |api, runtime, arguments|
    fn start { _ = (runtime.stack)(); }
    fn is_on { (runtime.is_on)() }
    fn is_asked_for { (runtime.is_asked_for)(&api.text(arguments, 0)?) }
    fn note { (runtime.stack)().sink().note(&api.text(arguments, 0)?, &api.text(arguments, 1)?) }
    fn serve { (runtime.serve)(&api.text(arguments, 0)?) }
    fn leave {
        let _program = Bookkeeping::suspend();
        (runtime.leave)()
    }
    fn begin {
        let text = |index| api.text(arguments, index);
        let hook = sites::hook((runtime.stack)(), &text(1)?, &text(2)?, &text(3)?);
        let unit = Some(text(4)?).filter(|unit| !unit.is_empty());
        begin_listed(api.item(arguments, 0)?.addr(), Some(hook), unit.as_deref())
    }
    fn end {
        let has_failed = (api.PyObject_IsTrue)(api.item(arguments, 1)?) != 0;
        let outcome = if has_failed { Outcome::Failed } else { Outcome::Done };
        end_listed(api.item(arguments, 0)?.addr(), outcome)
    }
    fn enter_input {
        let (key, input) = (api.item(arguments, 0)?.addr(), Input::enter(&api.text(arguments, 1)?));
        INPUTS.lock().unwrap_or_else(PoisonError::into_inner).insert(key, input);
    }
    fn leave_input {
        let key = api.item(arguments, 0)?.addr();
        INPUTS.lock().unwrap_or_else(PoisonError::into_inner).remove(&key);
    }
    fn wrap { (api.PyCFunction_NewEx)(&WRAPPER.0, arguments, null_mut()) }
    fn watch_calls { calls::watch(api, api.item(arguments, 0)?, api.item(arguments, 1)?) }
    fn profile_thread { (api.PyEval_SetProfile)(Some(calls::on_event), api.item(arguments, 0)?) }
    fn on_call { calls::begin(api, runtime, api.item(arguments, 0)?)? }
    fn on_return { calls::end(api, api.item(arguments, 0)?, Outcome::Done) }
    fn on_throw { (api.Py_DecRef)(calls::begin(api, runtime, api.item(arguments, 0)?)?) }
    fn on_unwind { (api.Py_DecRef)(calls::end(api, api.item(arguments, 0)?, Outcome::Failed)) }
}

struct Definition(Method);

// SAFETY: it points only to constants.
unsafe impl Sync for Definition {}

static WRAPPER: Definition = Definition(Method {
    name: c"wrapped".as_ptr(),
    function: call_wrapped as *const (),
    flags: TAKES_TUPLE | TAKES_KEYWORDS,
    documentation: null(),
});

/// `parts` are the arguments of `wrap`. No Python frame of actprof's is on the stack while the function
/// runs, so tracebacks, warnings and the source locations in a compiler's IR stay as they are.
unsafe extern "C" fn call_wrapped(parts: Object, arguments: Object, keywords: Object) -> Object {
    let Some(api) = api() else { return null_mut() };
    // SAFETY: the interpreter holds its lock. Each new reference is released once, and releasing
    // null does nothing.
    unsafe {
        let Some((function, before)) = api.item(parts, 0).zip(api.item(parts, 1)) else {
            return null_mut();
        };
        let given = if keywords.is_null() { api.none() } else { keywords };
        let after = api.call(before, &[arguments, given]);
        if after.is_null() {
            return after;
        }
        let mut result = (api.PyObject_Call)(function, arguments, keywords);
        if after != api.none() {
            let [mut kind, mut value, mut traceback] = [null_mut(); 3];
            (api.PyErr_Fetch)(&mut kind, &mut value, &mut traceback);
            let answer = api.call(after, &[result][..usize::from(!result.is_null())]);
            if answer.is_null() {
                // A signal's handler, such as that of Ctrl-C, raised in `after`.
                [kind, value, traceback, result].into_iter().for_each(|at| (api.Py_DecRef)(at));
                result = null_mut();
            } else {
                (api.Py_DecRef)(answer);
                (api.PyErr_Restore)(kind, value, traceback);
            }
        }
        (api.Py_DecRef)(after);
        result
    }
}

/// Puts the modules in the interpreter, once, and returns whether they are there.
///
/// # Safety
/// The interpreter must be running, and this thread must hold its lock.
pub unsafe fn install(runtime: &'static Runtime) -> bool {
    let Some(api) = api() else { return false };
    if RUNTIME.set(runtime).is_err() {
        return true;
    }
    // SAFETY: as required above.
    unsafe {
        let is_installed = add_modules(api).is_some();
        (api.PyErr_Clear)();
        is_installed
    }
}

/// The caller holds the interpreter's lock. What is made here lives as long as the process.
unsafe fn add_modules(api: &Api) -> Option<()> {
    let made = |object: Object| (!object.is_null()).then_some(object);
    // SAFETY: the caller holds the lock, and the definitions are never freed.
    unsafe {
        let module = made((api.PyImport_AddModule)(NATIVE_MODULE.as_ptr()))?;
        for &(name, function) in FUNCTIONS {
            let (name, function) = (CString::new(name).ok()?.into_raw(), function as *const ());
            let method = Method { name, function, flags: TAKES_TUPLE, documentation: null() };
            let method = (api.PyCFunction_NewEx)(Box::leak(Box::new(method)), module, null_mut());
            ((api.PyObject_SetAttrString)(module, name, made(method)?) == 0).then_some(())?;
        }
        for (name, source) in MODULES {
            let source = CString::new(source).ok()?;
            let code =
                made((api.Py_CompileString)(source.as_ptr(), c"<actprof>".as_ptr(), FILE_INPUT))?;
            made((api.PyImport_ExecCodeModule)(name.as_ptr(), code))?;
        }
    }
    Some(())
}
