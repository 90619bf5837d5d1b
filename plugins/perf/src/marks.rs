//! The handler that tells perf which action a thread is in.

use crate::gate::{self, Control, Share};
use crate::samply::MarkerFile;
use crate::sys;
use actprof_arena::{ThreadName, first_thread_name, monotonic_ns, thread_id, thread_name};
use actprof_core::{Action, Handler, Outcome, PerAction, PerSite};
use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use thread_local::ThreadLocal;

const MARK_BYTES: usize = size_of::<ThreadName>() - 1;
const CHECKSUM_BYTES: usize = "~0000".len();

thread_local!(static LAST_WORD: WidenAtExit = const { WidenAtExit });

/// `perf report` cuts every mark to the length of the name that its thread had last, so a thread
/// ends with its name padded to the full length.
struct WidenAtExit;

impl Drop for WidenAtExit {
    fn drop(&mut self) {
        sys::set_thread_name(&widened(thread_name()));
    }
}

fn widened(mut name: ThreadName) -> ThreadName {
    name[..MARK_BYTES].iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b' ');
    name
}

/// Names a thread after its innermost action, so that `perf report` splits samples by action, and
/// gives the thread its own name back afterwards. It needs no rights, and no perf.
pub struct Marks {
    pid: u32,
    names: PerSite<ThreadName>,
    control: Option<Control>,
    gate_failed: AtomicBool,
    marker_dir: Option<PathBuf>,
    markers: ThreadLocal<RefCell<MarkerFile>>,
    open: PerAction<Frame>,
}

struct Frame {
    /// The id of the thread on which the action began. A forked child has another.
    tid: u32,
    outer_name: ThreadName,
    share: Option<Share>,
    start: u64,
}

/// The thread name for a site: its name, if that is at most 15 plain characters. Any other name
/// loses its namespace, is cut and ends in a checksum, so that names which start alike stay apart.
///
/// ```
/// assert_eq!(actprof_perf::mark("canonicalize"), "canonicalize");
/// assert!(actprof_perf::mark("mlir::FoldEmptyLoop<mlir::ForOp>").starts_with("FoldEmptyL~"));
/// ```
pub fn mark(name: &str) -> String {
    // Spaces, commas and brackets would break perf's options and the tools that read its output.
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    if (1..=MARK_BYTES).contains(&name.len()) && name.chars().all(is_plain) {
        return name.into();
    }
    let stem = name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(name);
    let stem = stem.chars().map(|character| if is_plain(character) { character } else { '_' });
    let stem: String = stem.take(MARK_BYTES - CHECKSUM_BYTES).collect();
    format!("{stem}~{:04x}", crc32fast::hash(name.as_bytes()) as u16)
}

impl Marks {
    /// Makes a handler that marks actions by thread names alone, and switches no perf.
    pub fn new() -> io::Result<Self> {
        crate::require_linux()?;
        Ok(Self {
            pid: std::process::id(),
            names: PerSite::default(),
            control: None,
            gate_failed: AtomicBool::new(false),
            marker_dir: None,
            markers: ThreadLocal::new(),
            open: PerAction::default(),
        })
    }

    /// Also keeps a perf on while any thread of any process that shares `control` is inside an
    /// action, and off otherwise. If perf fails to answer, one warning says so and the gate is left
    /// alone from then on.
    pub fn gate(self, control: Control) -> Self {
        Self { control: Some(control), ..self }
    }

    /// Also writes `marker-PID-TID.txt` for samply, in `dir`, which is made when it is needed.
    pub fn marker_files(self, dir: &Path) -> io::Result<Self> {
        Ok(Self { marker_dir: Some(std::path::absolute(dir)?), ..self })
    }

    fn is_inside(&self, tid: u32) -> bool {
        self.open.with_open(|open| open.last().is_some_and(|outer| outer.tid == tid))
    }

    fn working_control(&self) -> Option<&Control> {
        self.control.as_ref().filter(|_| !self.gate_failed.load(Relaxed))
    }

    fn give_up(&self, action: &Action, error: &io::Error) {
        if !self.gate_failed.swap(true, Relaxed) {
            action.sink().warn(&gate::explain(error));
        }
    }

    /// Whether perf misses a renaming while it is off. Where it does not, the name goes on first
    /// and comes off last, so that every sample of the thread has it.
    fn is_blind_when_off(&self) -> bool {
        self.control.as_ref().is_some_and(|control| control.events.is_empty())
    }
}

impl Handler for Marks {
    fn begin(&self, action: &Action) {
        let tid = thread_id();
        let name = self.names.get_or_init(action.site(), || {
            let (mut name, mark) = (ThreadName::default(), mark(&action.site().name));
            name[..mark.len()].copy_from_slice(mark.as_bytes());
            name
        });
        if let Some(dir) = &self.marker_dir {
            self.markers.get_or_default().borrow_mut().prepare(dir, tid, action);
        }
        let _ = LAST_WORD.try_with(|_| ());
        first_thread_name();
        let outer_name = thread_name();
        sys::set_thread_name(name);
        let entered = self.working_control().filter(|_| !self.is_inside(tid)).map(Control::enter);
        let share =
            entered.and_then(|share| share.inspect_err(|error| self.give_up(action, error)).ok());
        if share.is_some() && self.is_blind_when_off() {
            sys::set_thread_name(name);
        }
        self.open.push(Frame { tid, outer_name, share, start: monotonic_ns() });
    }

    fn end(&self, action: &Action, _: Outcome) {
        let now = monotonic_ns();
        let Some(Frame { tid, outer_name, share, start }) = self.open.pop() else { return };
        if tid != thread_id() {
            // The action began before a fork, so the parent process ends it.
            return sys::set_thread_name(&outer_name);
        }
        // A child that was forked for one attempt leaves without running destructors.
        let is_last = action.is_extra() && !self.is_inside(tid) && std::process::id() != self.pid;
        let outer_name = if is_last { widened(outer_name) } else { outer_name };
        if self.is_blind_when_off() {
            sys::set_thread_name(&outer_name);
        }
        if let Some((share, control)) = share.zip(self.working_control()) {
            share.leave(control).unwrap_or_else(|error| self.give_up(action, &error));
        }
        sys::set_thread_name(&outer_name);
        self.markers.get_or_default().borrow_mut().add(start..now, action);
    }
}
