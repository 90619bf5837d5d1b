//! The handler, which writes the raw log.

use crate::event::{Event, Kind};
use actprof_arena::{Log, Writer, first_thread_name, fork_generation, monotonic_ns, thread_id};
use actprof_core::{Action, Handler, Outcome, Site};
use crossbeam_utils::CachePadded;
use std::cell::{Cell, RefCell, RefMut};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use thread_local::ThreadLocal;

/// Room for over 20 million actions, which is more than any viewer opens. It takes address space,
/// which a build may limit, and no memory.
const CAPACITY: usize = 1 << 30;

/// Logs when each action begins and ends.
pub struct Trace {
    log: Log,
    program: String,
    tracks: ThreadLocal<CachePadded<RefCell<Track>>>,
}

/// What one thread has told the log. Threads repeat definitions rather than share them, because the
/// log keeps the order of records only within a thread.
#[derive(Default)]
struct Track {
    number: u32,
    writer: Writer,
    defined_sites: Vec<bool>,
    unit: String,
    /// After one lost record, later ends would be taken for those of other actions.
    cut_short: bool,
}

/// A number above 0 that changes with the thread and with a fork.
#[inline]
fn track_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    thread_local!(static NUMBER: Cell<Option<(u32, u32)>> = const { Cell::new(None) });
    match NUMBER.get() {
        Some((generation, number)) if generation == fork_generation() => number,
        _ => {
            let number = NEXT.fetch_add(1, Relaxed);
            NUMBER.set(Some((fork_generation(), number)));
            number
        }
    }
}

impl Track {
    #[inline]
    fn push(&mut self, log: &Log, kind: Kind, nanoseconds: u64, subject: u32, bytes: &[u8]) {
        let event = Event { kind, nanoseconds, track: self.number, subject };
        self.cut_short = self.cut_short || !log.push(&mut self.writer, &event.pack(), bytes);
    }

    #[cold]
    fn restart(&mut self, log: &Log, number: u32, program: &str) {
        *self = Self { number, ..Self::default() };
        let name = first_thread_name();
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        self.push(log, Kind::Thread, 0, thread_id(), name);
        self.push(log, Kind::Process, 0, 0, program.as_bytes());
    }

    #[cold]
    fn define(&mut self, log: &Log, site: &Site) {
        self.defined_sites.resize(self.defined_sites.len().max(site.id() + 1), false);
        self.defined_sites[site.id()] = true;
        let names = serde_json::json!([site.kind, site.name]).to_string();
        self.push(log, Kind::Site, 0, site.id() as u32, names.as_bytes());
    }
}

impl Trace {
    /// Starts a raw log in `dir`, which other processes may share. [`collect`](crate::collect)
    /// reads it, and the caller deletes it.
    pub fn new(dir: &Path) -> io::Result<Self> {
        let program = std::env::args_os().next().unwrap_or_default();
        let program = Path::new(&program).file_name().unwrap_or_default().to_string_lossy().into();
        let log = Log::create(dir, crate::LOG, CAPACITY)?;
        Ok(Self { log, program, tracks: ThreadLocal::new() })
    }

    #[inline]
    fn track(&self) -> RefMut<'_, Track> {
        let track = self.tracks.get().unwrap_or_else(|| self.tracks.get_or_default());
        let (mut track, number) = (track.borrow_mut(), track_number());
        // A new thread may be given the slot of one that has ended.
        if track.number != number {
            track.restart(&self.log, number, &self.program);
        }
        track
    }

    #[inline]
    fn announce(&self, action: &Action, kind: Kind) {
        let (mut track, site, unit) = (self.track(), action.site(), &*action.unit().name);
        if track.defined_sites.get(site.id()) != Some(&true) {
            track.define(&self.log, site);
        }
        if track.unit != unit {
            unit.clone_into(&mut track.unit);
            track.push(&self.log, Kind::Unit, 0, 0, unit.as_bytes());
        }
        track.push(&self.log, kind, monotonic_ns(), site.id() as u32, &[]);
    }
}

impl Handler for Trace {
    fn begin(&self, action: &Action) {
        self.announce(action, if action.is_extra() { Kind::BeginExtra } else { Kind::Begin });
    }

    fn end(&self, _: &Action, outcome: Outcome) {
        let now = monotonic_ns();
        let kind = if outcome == Outcome::Done { Kind::Done } else { Kind::Failed };
        self.track().push(&self.log, kind, now, 0, &[]);
    }

    fn skipped(&self, action: &Action) {
        self.announce(action, Kind::Skipped);
    }
}
