//! The structures of `include/actprof_handler.h`, which documents them.
#![allow(missing_docs)]

use actprof_core::{Measure, Metric};
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

/// The longest name of a metric.
pub const MAX_NAME_BYTES: usize = 64;

const EXACT: u32 = 1;
const FAULT: u32 = 2;
const PER_THREAD: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct CMetric {
    pub name: *const c_char,
    pub unit: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct Event {
    pub kind: *const c_char,
    pub name: *const c_char,
    pub unit: *const c_char,
    pub site: u64,
    pub is_extra: u32,
    pub failed: u32,
    pub state: [i64; 4],
    pub record: unsafe extern "C" fn(*const Event, usize, i64),
    pub mark_partial: unsafe extern "C" fn(*const Event, usize),
    pub warn: unsafe extern "C" fn(*const Event, *const c_char),
    pub context: *const c_void,
}

#[repr(C)]
pub struct Table {
    pub metrics: *const CMetric,
    pub metric_count: usize,
    pub start: Option<unsafe extern "C" fn(*const c_char) -> *const c_char>,
    pub allows: Option<unsafe extern "C" fn(*mut Event) -> c_int>,
    pub begin: Option<unsafe extern "C" fn(*mut Event)>,
    pub end: Option<unsafe extern "C" fn(*mut Event)>,
    pub finish: Option<unsafe extern "C" fn() -> *const c_char>,
}

// SAFETY: a table and what it points to are constants.
unsafe impl Sync for Table {}
// SAFETY: a metric's declaration and its name are constants.
unsafe impl Sync for CMetric {}

impl CMetric {
    /// The C form of `metric`, whose terminated name is `name`.
    pub const fn of(metric: &Metric, name: *const c_char) -> Self {
        let unit = match metric.measure {
            Measure::Bytes => 1,
            Measure::Nanoseconds => 2,
            _ => 0,
        };
        let flags = (metric.exact as u32 * EXACT)
            | (metric.fault as u32 * FAULT)
            | (metric.per_thread as u32 * PER_THREAD);
        Self { name, unit, flags }
    }

    /// The declaration, or `None` if the unit is unknown.
    #[cfg(feature = "plugin")]
    pub fn to_metric<'a>(self, name: &'a str) -> Option<Metric<'a>> {
        let units = [Measure::Count, Measure::Bytes, Measure::Nanoseconds];
        let mut metric = Metric::new(name, *units.get(self.unit as usize)?);
        [metric.exact, metric.fault, metric.per_thread] =
            [EXACT, FAULT, PER_THREAD].map(|flag| self.flags & flag != 0);
        Some(metric)
    }
}

/// `string` must be null, or terminated and valid for `'a`.
pub unsafe fn from_c<'a>(string: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller promises a terminated string that lives long enough.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy())
}

/// A C string cannot hold a zero byte, so one is shown as U+FFFD.
pub fn to_c(text: &str) -> CString {
    CString::new(text).or_else(|_| CString::new(text.replace('\0', "\u{fffd}"))).unwrap_or_default()
}
