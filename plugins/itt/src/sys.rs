//! ITT's function pointers. The safe wrapper looks a name up for every task and has no metadata.

use crate::NoCollector;
use ittapi_sys::{__itt_domain, __itt_id, __itt_string_handle};
#[cfg(not(windows))]
use ittapi_sys::{
    __itt_domain_create_ptr__3_0 as DOMAIN_CREATE, __itt_metadata_str_add_ptr__3_0 as METADATA_ADD,
    __itt_string_handle_create_ptr__3_0 as HANDLE_CREATE,
};
#[cfg(windows)]
use ittapi_sys::{
    __itt_domain_createA_ptr__3_0 as DOMAIN_CREATE,
    __itt_metadata_str_addA_ptr__3_0 as METADATA_ADD,
    __itt_string_handle_createA_ptr__3_0 as HANDLE_CREATE,
};
use std::ffi::{CString, c_int};
use std::ptr::{NonNull, null_mut};

const NO_ID: __itt_id = __itt_id { d1: 0, d2: 0, d3: 0 };

/// ITT's limit for a string in formatted metadata, less the zero.
const LONGEST_ARGUMENT: usize = 255;

const COLLECTOR_ABSENT: c_int = 2;
const COLLECTOR_LOADED: c_int = 4;

unsafe extern "C" {
    // The library that ittapi-sys links has this function, but its bindings lack it.
    safe fn __itt_get_collection_state() -> c_int;
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// An interned name.
pub struct Handle(*mut __itt_string_handle);

// SAFETY: ITT's handles never change and may be used on any thread.
unsafe impl Send for Handle {}
// SAFETY: ITT's handles and domains may be used by several threads at once.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn new(name: &str) -> Self {
        // SAFETY: the pointer was set before `Domain::connect` returned, and ITT copies the name.
        Self(unsafe { HANDLE_CREATE.map_or(null_mut(), |create| create(c_string(name).as_ptr())) })
    }
}

pub struct Domain {
    raw: NonNull<__itt_domain>,
    unit_key: Handle,
    unit_format: Handle,
}

// SAFETY: ITT's domains may be used on any thread.
unsafe impl Send for Domain {}
// SAFETY: ITT's handles and domains may be used by several threads at once.
unsafe impl Sync for Domain {}

impl Domain {
    pub fn connect() -> Result<Self, NoCollector> {
        match __itt_get_collection_state() {
            COLLECTOR_LOADED => {}
            COLLECTOR_ABSENT => return Err(NoCollector::Absent),
            _ => return Err(NoCollector::Broken),
        }
        // SAFETY: asking for the state has loaded the collector and set the pointers for good.
        let raw =
            unsafe { DOMAIN_CREATE.and_then(|create| NonNull::new(create(c"actprof".as_ptr()))) };
        Ok(Self {
            raw: raw.ok_or(NoCollector::Broken)?,
            unit_key: Handle::new("unit"),
            unit_format: Handle::new("unit: [%s]"),
        })
    }

    fn enabled(&self) -> Option<*const __itt_domain> {
        let raw = self.raw.as_ptr().cast_const();
        // SAFETY: a domain lives until exit. The collector may switch it at any time.
        (unsafe { (&raw const (*raw).flags).read_volatile() } != 0).then_some(raw)
    }

    pub fn begin_task(&self, name: &Handle, unit: &str) {
        let Some(domain) = self.enabled() else { return };
        // SAFETY: the domain and handles are ITT's own, and it copies the unit.
        unsafe {
            if let Some(begin) = ittapi_sys::__itt_task_begin_ptr__3_0 {
                begin(domain, NO_ID, NO_ID, name.0);
            }
            if let Some(add) = METADATA_ADD {
                let unit = c_string(unit);
                add(domain, NO_ID, self.unit_key.0, unit.as_ptr(), unit.count_bytes());
            }
            // Intel documents only this kind as shown by VTune. The brackets let it group by unit.
            if let Some(add) = ittapi_sys::__itt_formatted_metadata_add_ptr__3_0 {
                let unit = c_string(&unit[..unit.floor_char_boundary(LONGEST_ARGUMENT)]);
                add(domain, self.unit_format.0, unit.as_ptr());
            }
        }
    }

    pub fn end_task(&self) {
        // SAFETY: the domain is ITT's own.
        unsafe {
            if let (Some(domain), Some(end)) = (self.enabled(), ittapi_sys::__itt_task_end_ptr__3_0)
            {
                end(domain);
            }
        }
    }
}
