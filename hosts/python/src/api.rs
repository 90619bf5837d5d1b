//! The functions of CPython that are used. They are looked up in the process, so that one library
//! serves every version, and they all need the interpreter's lock.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_long, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

/// A `PyObject *`.
pub type Object = *mut c_void;
/// A `Py_tracefunc`.
pub type Tracer = unsafe extern "C" fn(Object, Object, c_int, Object) -> c_int;

/// A `PyMethodDef`.
#[repr(C)]
pub struct Method {
    pub name: *const c_char,
    pub function: *const (),
    pub flags: c_int,
    pub documentation: *const c_char,
}

#[cfg(not(target_os = "linux"))]
fn address(_: &str) -> Option<*mut c_void> {
    None
}

#[cfg(target_os = "linux")]
fn address(name: &str) -> Option<*mut c_void> {
    let name = std::ffi::CStr::from_bytes_until_nul(name.as_bytes()).ok()?;
    // SAFETY: the name is terminated. The program must not find an error of ours afterwards.
    let address = unsafe { (libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()), libc::dlerror()).0 };
    (!address.is_null()).then_some(address)
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            none: usize,
        }

        #[allow(clippy::missing_transmute_annotations)]
        fn find() -> Option<Api> {
            Some(Api {
                // SAFETY: each has had this signature since Python 3.9.
                $($name: unsafe { std::mem::transmute(address(concat!(stringify!($name), "\0"))?) },)*
                none: address("_Py_NoneStruct\0")?.expose_provenance(),
            })
        }
    };
}

functions! {
    Py_CompileString(*const c_char, *const c_char, c_int) -> Object;
    Py_DecRef(Object);
    Py_IncRef(Object);
    PyBool_FromLong(c_long) -> Object;
    PyBytes_AsStringAndSize(Object, *mut *const u8, *mut isize) -> c_int;
    PyBytes_FromStringAndSize(*const u8, isize) -> Object;
    PyCFunction_NewEx(*const Method, Object, Object) -> Object;
    PyErr_Clear();
    PyErr_Fetch(*mut Object, *mut Object, *mut Object);
    PyErr_Restore(Object, Object, Object);
    PyEval_SetProfile(Option<Tracer>, Object);
    PyFrame_GetCode(Object) -> Object;
    PyImport_AddModule(*const c_char) -> Object;
    PyImport_ExecCodeModule(*const c_char, Object) -> Object;
    PyObject_Call(Object, Object, Object) -> Object;
    PyObject_IsTrue(Object) -> c_int;
    PyObject_SetAttrString(Object, *const c_char, Object) -> c_int;
    PyTuple_GetItem(Object, isize) -> Object;
    PyTuple_New(isize) -> Object;
    PyTuple_SetItem(Object, isize, Object) -> c_int;
}

/// `None` in a process with no CPython of version 3.9 or later.
pub fn api() -> Option<&'static Api> {
    static API: OnceLock<Option<Api>> = OnceLock::new();
    API.get_or_init(find).as_ref()
}

/// Whether the process holds a CPython that can be a host.
pub fn is_interpreter() -> bool {
    address("PyFrame_GetCode\0").is_some()
}

/// The caller of each unsafe method holds the interpreter's lock, and passes living objects.
impl Api {
    /// A borrowed reference to `None`.
    pub fn none(&self) -> Object {
        std::ptr::with_exposed_provenance_mut(self.none)
    }

    /// A new reference to `object`.
    pub unsafe fn share(&self, object: Object) -> Object {
        // SAFETY: as required above.
        unsafe { (self.Py_IncRef)(object) };
        object
    }

    /// A borrowed item of a tuple. `None` leaves an exception set.
    pub unsafe fn item(&self, tuple: Object, index: isize) -> Option<Object> {
        // SAFETY: as required above. The function checks the type and the index.
        Some(unsafe { (self.PyTuple_GetItem)(tuple, index) }).filter(|item| !item.is_null())
    }

    /// The text of the `bytes` at `index`, which lasts as long as the tuple. `None` leaves an
    /// exception set.
    pub unsafe fn text<'a>(&self, tuple: Object, index: isize) -> Option<Cow<'a, str>> {
        let (mut data, mut size) = (std::ptr::null(), 0);
        // SAFETY: as required above. The function checks the type, and gives that many bytes.
        unsafe {
            ((self.PyBytes_AsStringAndSize)(self.item(tuple, index)?, &mut data, &mut size) == 0)
                .then(|| String::from_utf8_lossy(std::slice::from_raw_parts(data, size as usize)))
        }
    }

    /// Calls `function`, and returns a new reference, or null with an exception set.
    pub unsafe fn call(&self, function: Object, arguments: &[Object]) -> Object {
        // SAFETY: as required above. The tuple takes over the references that it is given.
        unsafe {
            let tuple = (self.PyTuple_New)(arguments.len() as isize);
            if tuple.is_null() {
                return tuple;
            }
            for (index, &argument) in (0..).zip(arguments) {
                (self.PyTuple_SetItem)(tuple, index, self.share(argument));
            }
            let result = (self.PyObject_Call)(function, tuple, null_mut());
            (self.Py_DecRef)(tuple);
            result
        }
    }
}
