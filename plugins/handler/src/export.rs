//! The library's side: a [`Handler`] behind the C table.

pub use crate::abi::{CMetric, Table};

use crate::abi::{Event, MAX_NAME_BYTES, from_c, to_c};
use actprof_core::{Action, Error, Handler, Hints, Interest, Metric, Outcome, Sink, Site, Unit};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{OnceLock, PoisonError, RwLock};

/// Makes this crate, which must be a `cdylib`, a library for `--handler`.
///
/// The first argument lists the [`Metric`]s that the handler records. The second makes the handler,
/// once in each compiler process, given the folder for its files. Add `veto` for a handler that
/// implements [`Handler::allows`]. Of the other methods, `interest`, `begin`, `end` and `finish` are
/// called, and an action has no scope. A panic becomes a warning.
#[macro_export]
macro_rules! export {
    ($metrics:expr, $make:expr $(,)?) => {
        $crate::export!(@table $metrics, $make, false);
    };
    ($metrics:expr, $make:expr, veto $(,)?) => {
        $crate::export!(@table $metrics, $make, true);
    };
    (@table $metrics:expr, $make:expr, $vetoes:expr) => {
        #[allow(unsafe_code)]
        const _: () = {
            use $crate::export as glue;
            const LIST: &[$crate::Metric] = &$metrics;
            static NAMES: [glue::Name; LIST.len()] = glue::names(LIST);
            static C_METRICS: [glue::CMetric; LIST.len()] = glue::c_metrics(LIST, &NAMES);

            unsafe extern "C" fn start(folder: *const ::std::ffi::c_char) -> *const ::std::ffi::c_char {
                // SAFETY: actprof passes a C string.
                unsafe { glue::start(folder, LIST, $vetoes, $make) }
            }

            #[unsafe(export_name = "actprof_handler_v1")]
            static TABLE: glue::Table = glue::table(&C_METRICS, start, $vetoes);
        };
    };
}

pub type Name = [u8; MAX_NAME_BYTES + 1];

pub const fn names<const N: usize>(metrics: &[Metric]) -> [Name; N] {
    let (mut names, mut at) = ([[0; MAX_NAME_BYTES + 1]; N], 0);
    while at < N {
        let name = metrics[at].name.as_bytes();
        assert!(name.len() <= MAX_NAME_BYTES, "a metric's name has at most 64 bytes");
        names[at].split_at_mut(name.len()).0.copy_from_slice(name);
        at += 1;
    }
    names
}

pub const fn c_metrics<const N: usize>(
    metrics: &[Metric],
    names: &'static [Name; N],
) -> [CMetric; N] {
    let (mut all, mut at) = ([CMetric { name: std::ptr::null(), unit: 0, flags: 0 }; N], 0);
    while at < N {
        all[at] = CMetric::of(&metrics[at], names[at].as_ptr().cast());
        at += 1;
    }
    all
}

pub const fn table(
    metrics: &'static [CMetric],
    start: unsafe extern "C" fn(*const c_char) -> *const c_char,
    vetoes: bool,
) -> Table {
    Table {
        metrics: metrics.as_ptr(),
        metric_count: metrics.len(),
        start: Some(start),
        allows: if vetoes { Some(allows) } else { None },
        begin: Some(begin),
        end: Some(end),
        finish: Some(finish),
    }
}

struct Exported {
    handler: Box<dyn Handler>,
    metrics: &'static [Metric<'static>],
    /// The sites by actprof's number for them, with `None` where the handler has no interest.
    sites: RwLock<BTreeMap<u64, Option<&'static Site>>>,
}

static EXPORTED: OnceLock<Exported> = OnceLock::new();

/// Runs `body`, and returns null or the text of its failure.
fn outcome_as_text(body: impl FnOnce() -> Result<(), Error>) -> *const c_char {
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err("it panicked".into())) {
        Ok(()) => std::ptr::null(),
        Err(error) => to_c(&error.to_string()).into_raw(),
    }
}

/// # Safety
/// `folder` must be a C string.
pub unsafe fn start<H: Handler + 'static>(
    folder: *const c_char,
    metrics: &'static [Metric<'static>],
    vetoes: bool,
    make: impl FnOnce(&Path) -> Result<H, Error>,
) -> *const c_char {
    // SAFETY: the caller passes a C string, which actprof made from a path's encoded bytes.
    let folder = unsafe {
        std::ffi::OsStr::from_encoded_bytes_unchecked(std::ffi::CStr::from_ptr(folder).to_bytes())
    };
    outcome_as_text(|| {
        let handler = Box::new(make(Path::new(folder))?);
        if handler.needs().skip && !vetoes {
            return Err("it needs the veto, so add `veto` to export!".into());
        }
        let exported = Exported { handler, metrics, sites: RwLock::default() };
        EXPORTED.set(exported).map_err(|_| "it is loaded twice".into())
    })
}

extern "C" fn finish() -> *const c_char {
    struct Silent;
    impl Sink for Silent {}
    outcome_as_text(|| EXPORTED.get().map_or(Ok(()), |exported| exported.handler.finish(&Silent)))
}

/// Passes a handler's results on to actprof.
struct EventSink<'a>(&'a Event, &'static [Metric<'static>]);

// SAFETY: actprof's callbacks accept an event from any thread for as long as its call lasts.
unsafe impl Send for EventSink<'_> {}
// SAFETY: actprof's callbacks may be called from several threads at once.
unsafe impl Sync for EventSink<'_> {}

impl EventSink<'_> {
    fn index(&self, metric: &str) -> Option<usize> {
        let index = self.1.iter().position(|declared| declared.name == metric);
        if index.is_none() {
            self.warn(&format!("{metric} is dropped; add it to the metrics in export!"));
        }
        index
    }
}

impl Sink for EventSink<'_> {
    fn record(&self, _: &Action, metric: &'static str, value: i64) {
        // SAFETY: the event's call is in progress.
        self.index(metric).inspect(|&index| unsafe { (self.0.record)(self.0, index, value) });
    }

    fn mark_partial(&self, _: &Action, metric: &'static str) {
        // SAFETY: the event's call is in progress.
        self.index(metric).inspect(|&index| unsafe { (self.0.mark_partial)(self.0, index) });
    }

    fn warn(&self, message: &str) {
        // SAFETY: the event's call is in progress, and the message is terminated.
        unsafe { (self.0.warn)(self.0, to_c(message).as_ptr()) }
    }
}

/// Calls a method of the handler with the event as an action. `event` must come from actprof.
unsafe fn dispatch<R>(
    event: *mut Event,
    call: impl FnOnce(&dyn Handler, &Action) -> R,
) -> Option<R> {
    // SAFETY: actprof passes an event with three C strings.
    let (event, [kind, name, unit]) = unsafe {
        let event = &*event;
        (event, [event.kind, event.name, event.unit].map(|text| from_c(text).unwrap_or_default()))
    };
    let Exported { handler, metrics, sites } = EXPORTED.get()?;
    let sink = EventSink(event, metrics);
    let result = catch_unwind(AssertUnwindSafe(|| {
        let known = sites.read().unwrap_or_else(PoisonError::into_inner).get(&event.site).copied();
        let site = known.unwrap_or_else(|| {
            *sites.write().unwrap_or_else(PoisonError::into_inner).entry(event.site).or_insert_with(
                || {
                    let site = Site::new(kind, name);
                    (handler.interest(&site) != Interest::Never)
                        .then(|| &*Box::leak(Box::new(site)))
                },
            )
        })?;
        let (unit, hints) = (Unit { name: unit, symbol: None }, Hints::default());
        Some(call(&**handler, &Action::detached(site, &unit, &hints, &sink, event.is_extra != 0)))
    }));
    result.inspect_err(|_| sink.warn("it panicked, so its numbers miss some actions")).ok()?
}

unsafe extern "C" fn allows(event: *mut Event) -> c_int {
    // SAFETY: actprof is the caller.
    unsafe { dispatch(event, |handler, action| handler.allows(action)) }.unwrap_or(true).into()
}

unsafe extern "C" fn begin(event: *mut Event) {
    // SAFETY: actprof is the caller.
    unsafe { dispatch(event, |handler, action| handler.begin(action)) };
}

unsafe extern "C" fn end(event: *mut Event) {
    // SAFETY: actprof is the caller.
    unsafe {
        let outcome = if (*event).failed == 0 { Outcome::Done } else { Outcome::Failed };
        dispatch(event, |handler, action| handler.end(action, outcome));
    }
}
