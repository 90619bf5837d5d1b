//! LeakSanitizer, alone or as part of AddressSanitizer.
//!
//! Its check returns no numbers, but prints all that is lost. So it prints to a file of ours, and
//! each report is compared with the last.

use crate::findings::{Event, Fault, Zone, marks};
use actprof_arena::{Log, LogReader, Writer, files};
use actprof_core::Error;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::{self, File};
use std::hint::black_box;
use std::io;
use std::mem::transmute;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

const EXTENSION: &str = "lsan";
const REPORT_EXTENSION: &str = "lsan-report";
const LOG_BYTES: usize = 64 << 20;

type Check = extern "C" fn() -> c_int;
type SetReportFile = extern "C" fn(usize);
type GetReportPath = extern "C" fn() -> *const c_char;

pub struct Sanitizer {
    check: Check,
    set_report_file: SetReportFile,
    /// Where the user's `log_path` sends the sanitizer's own reports, in place of stderr.
    users_log: Option<File>,
    dir: PathBuf,
    log: (Log, Writer),
    /// Lost bytes by allocation stack, at the last check.
    lost: BTreeMap<String, u64>,
}

impl Sanitizer {
    /// Finds LeakSanitizer's functions. Returns `None` in a process that does not have them.
    pub fn find(dir: &Path) -> Result<Option<Self>, Error> {
        let functions = [c"__lsan_do_recoverable_leak_check", c"__sanitizer_set_report_fd"];
        let [Some(check), Some(set_report_file)] = functions.map(symbol) else { return Ok(None) };
        let mut sanitizer = Self {
            // SAFETY: this is its type in `sanitizer/lsan_interface.h`.
            check: unsafe { transmute::<NonNull<c_void>, Check>(check) },
            // SAFETY: `sanitizer/common_interface_defs.h` has it take a descriptor as a pointer.
            set_report_file: unsafe {
                transmute::<NonNull<c_void>, SetReportFile>(set_report_file)
            },
            users_log: users_log(),
            dir: dir.into(),
            log: (Log::create(dir, EXTENSION, LOG_BYTES)?, Writer::default()),
            lost: BTreeMap::new(),
        };
        if !sanitizer.finds_planted_leak()? {
            return Err("the compiler's sanitizer has leak detection off; set \
                        ASAN_OPTIONS=detect_leaks=1:leak_check_at_exit=0"
                .into());
        }
        Ok(Some(sanitizer))
    }

    /// With `detect_leaks=0` every check passes, which would read as no leak.
    fn finds_planted_leak(&mut self) -> io::Result<bool> {
        // Several blocks are leaked, because a stale copy of the last address may remain in a register.
        // SAFETY: any size may be asked for.
        let hide = |_| !black_box(unsafe { libc::malloc(8) }).expose_provenance();
        let hidden: Vec<usize> = black_box((0..16).map(hide).collect());
        let lost = self.lost_bytes(None);
        for address in hidden {
            // SAFETY: each block is ours, and is freed once.
            unsafe { libc::free(ptr::with_exposed_provenance_mut(!address)) };
        }
        Ok(lost? > 0)
    }

    pub fn lost_bytes(&mut self, charged: Option<&Zone>) -> io::Result<u64> {
        let now = self.report()?;
        for (stack, bytes) in &now {
            let added = bytes.saturating_sub(self.lost.get(stack).copied().unwrap_or(0));
            if let Some(zone) = charged.filter(|_| added > 0) {
                let mark = marks::format(marks::CHECK, zone);
                let record = format!("{mark}\n{added} bytes are lost, allocated from\n{stack}");
                self.log.0.push(&mut self.log.1, &[], record.as_bytes());
            }
        }
        self.lost = now;
        Ok(self.lost.values().sum())
    }

    fn report(&self) -> io::Result<BTreeMap<String, u64>> {
        let path = self.dir.join(format!("{}.{REPORT_EXTENSION}", std::process::id()));
        let file = File::create(&path)?;
        (self.set_report_file)(descriptor(&file));
        let found_leaks = (self.check)() != 0;
        (self.set_report_file)(self.users_log.as_ref().map_or(2, descriptor));
        let report = String::from_utf8_lossy(&fs::read(&path)?).into_owned();
        if found_leaks && report.matches(" leak of ").next().is_none() {
            return Err(io::Error::other(
                "the sanitizer's report is missing; free some disk space",
            ));
        }
        let mut lost = BTreeMap::new();
        for (bytes, stack) in report.split("\n\n").filter_map(parse_leak) {
            *lost.entry(stack).or_default() += bytes;
        }
        Ok(lost)
    }
}

/// `Direct leak of 7 byte(s) in 1 object(s) allocated from:`, and a line for each frame.
fn parse_leak(paragraph: &str) -> Option<(u64, String)> {
    let (bytes, rest) = paragraph.split_once(" leak of ")?.1.split_once(' ')?;
    Some((bytes.parse().ok()?, rest.split_once('\n')?.1.into()))
}

/// Shows `visit` the leaks that LeakSanitizer found in the processes that were given `dir`.
/// Returns how many more did not fit there.
pub fn read_sanitizer_findings(dir: &Path, mut visit: impl FnMut(&Zone, Event)) -> io::Result<u64> {
    let mut dropped = 0;
    for path in files(dir, EXTENSION)? {
        let log = LogReader::open(&path)?;
        dropped += log.lost();
        log.for_each(|record| {
            let record = String::from_utf8_lossy(record.bytes);
            if let Some((mark, text)) = record.split_once('\n')
                && let Some((_, zone)) = marks::parse(mark)
            {
                visit(&zone, Event::Found(Fault::Leak, text.into()));
            }
        });
    }
    for path in files(dir, REPORT_EXTENSION)? {
        let report = String::from_utf8_lossy(&fs::read(path)?).replace('\n', " ");
        if report.contains("has encountered a fatal error") {
            return Err(io::Error::other(format!("the sanitizer ended the compiler: {report}")));
        }
    }
    Ok(dropped)
}

fn users_log() -> Option<File> {
    let function = symbol(c"__sanitizer_get_report_path")?;
    // SAFETY: this is its type in `sanitizer/common_interface_defs.h`.
    let path = unsafe { transmute::<NonNull<c_void>, GetReportPath>(function) }();
    // SAFETY: it returns a C string, which is empty for stderr, or null.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    File::options().append(true).open(path.to_str().ok()?).ok()
}

#[cfg(unix)]
fn descriptor(file: &File) -> usize {
    std::os::fd::AsRawFd::as_raw_fd(file) as usize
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
fn descriptor(_: &File) -> usize {
    2
}

#[cfg(not(unix))]
fn symbol(_: &CStr) -> Option<NonNull<c_void>> {
    None
}
