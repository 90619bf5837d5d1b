//! Notices that a repeat takes long, and leaves a file from which the run can say so.
//!
//! The compiler's process prints nothing, since a build may read its output. It allocates nothing
//! either, or counts of instructions would depend on the clock.

#![cfg_attr(not(feature = "plugin"), allow(dead_code))]

use actprof_arena::{monotonic_ns, without_write_signals};
use actprof_core::Action;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const FILE: &str = "long.repeat";
/// A repeat is long once its attempts so far, and those that are sure to come, take this time.
const LONG: Duration = Duration::from_secs(2);

pub struct Watch {
    file: PathBuf,
    spent_ns: AtomicU64,
    has_told: AtomicBool,
}

/// The run that was being repeated when a repeat turned out to be long.
pub struct Long {
    pub kind: String,
    pub name: String,
    pub unit: String,
    pub times: u32,
    pub each: Duration,
}

impl Watch {
    pub fn new(work: &Path) -> Self {
        Self { file: work.join(FILE), spent_ns: 0.into(), has_told: false.into() }
    }

    pub fn add(&self, action: &Action, times: u64, start: u64, left: u64) {
        let each = monotonic_ns() - start;
        let spent = self.spent_ns.fetch_add(each, Relaxed) + each;
        // The first attempts are slower than the rest.
        let to_come = if times - left > 3 { each.saturating_mul(left) } else { 0 };
        if Duration::from_nanos(spent.saturating_add(to_come)) >= LONG
            && !self.has_told.swap(true, Relaxed)
        {
            let (site, unit) = (action.site(), &action.unit().name);
            let tell = |mut file: File| {
                write!(file, "{times}\0{each}\0{}\0{}\0{unit}\0", site.kind, site.name)
            };
            let _ = without_write_signals(|| File::create_new(&self.file).and_then(tell));
        }
    }
}

impl Long {
    /// `None` until a process has written all of the file.
    pub fn read(work: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(work.join(FILE)).ok()?;
        let [times, each, kind, name, unit, _, ..] = Vec::from_iter(text.split('\0'))[..] else {
            return None;
        };
        let (times, each) = (times.parse().ok()?, Duration::from_nanos(each.parse().ok()?));
        Some(Self { kind: kind.into(), name: name.into(), unit: unit.into(), times, each })
    }
}
