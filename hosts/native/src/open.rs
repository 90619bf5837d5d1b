//! The actions that are open on this thread, and that no stack frame of actprof's holds.

use crate::symbols;
use actprof_core::{
    Action, Admission, Bookkeeping, Hints, Hook, Open, Outcome, Sink, Site, Skippable, Stack, Unit,
};
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) struct Entry {
    /// What its end will name it by.
    pub key: usize,
    /// For a function: where its return address is on the stack.
    pub place: Option<usize>,
    /// `None` for one that is not selected, which is listed only so that its end is recognised.
    pub action: Option<Box<Opened>>,
}

pub(crate) struct Opened {
    open: Open<'static, &'static Hook>,
    unit: Unit<'static>,
    /// [`DEPTH`] while it is the innermost.
    depth: usize,
    /// The next in the list of [`KEPT`].
    kept: AtomicPtr<Opened>,
}

/// The actions that are never freed. A leak checker in the compiler would fail the compile for any
/// that it could not reach.
static KEPT: AtomicPtr<Opened> = AtomicPtr::new(std::ptr::null_mut());

fn keep(opened: Box<Opened>) -> &'static mut Opened {
    let opened = Box::leak(opened);
    *opened.kept.get_mut() = KEPT.swap(opened, Relaxed);
    opened
}

/// Ends what is open when the thread or the process does. The destructors of thread-local values
/// run last to first, so this one runs while the handlers still have theirs.
struct AtExit;

impl Drop for AtExit {
    fn drop(&mut self) {
        end_all();
        let _bookkeeping = Bookkeeping::start();
        // What could not be ended stays unfinished.
        take_entries().into_iter().filter_map(|entry| entry.action).for_each(|open| _ = keep(open));
    }
}

/// Notices that the handlers' thread-local values are about to go. It is made just after the sink's,
/// which are the first, and so it goes just before them.
struct LastMoment;

impl Drop for LastMoment {
    fn drop(&mut self) {
        HAS_ENDED.set(true);
    }
}

/// Whether this thread is running the exit handlers that come after its last action.
pub(crate) fn has_thread_ended() -> bool {
    HAS_ENDED.get()
}

thread_local! {
    static LAST_MOMENT: LastMoment = const { LastMoment };
    static HAS_ENDED: Cell<bool> = const { Cell::new(false) };
    static ENTRIES: ManuallyDrop<RefCell<Vec<Entry>>> = const { ManuallyDrop::new(RefCell::new(vec![])) };
    static AT_EXIT: AtExit = const { AtExit };
    /// How many selected actions of any host are open on this thread.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Whether the action that is ending does so at another moment than its work did.
    static IS_IN_DOUBT: Cell<bool> = const { Cell::new(false) };
}

/// A forked child inherits the open actions, which are its parent's to end.
static OWNER: AtomicU32 = AtomicU32::new(0);

static INPUT: OnceLock<String> = OnceLock::new();

/// Names the main input of the process, which is the unit of whatever has no other.
pub fn set_input(input: String) {
    let _ = INPUT.set(input);
}

/// The unit of the innermost of these actions that is selected, else the main input.
pub(crate) fn enclosing_unit() -> Unit<'static> {
    let innermost = |entries: &mut Vec<Entry>| {
        entries.iter().rev().find_map(|entry| Some(entry.action.as_ref()?.unit.clone()))
    };
    let input = || Unit { name: INPUT.get().map_or("", String::as_str).into(), symbol: None };
    with_entries(innermost).flatten().unwrap_or_else(input)
}

fn take_entries() -> Vec<Entry> {
    ENTRIES.with(|entries| entries.take())
}

/// Looks at this thread's entries. Handlers must not be called from `look`.
pub(crate) fn with_entries<T>(look: impl FnOnce(&mut Vec<Entry>) -> T) -> Option<T> {
    ENTRIES.with(|entries| Some(look(&mut *entries.try_borrow_mut().ok()?)))
}

/// Begins an action, if a handler selects it. The caller holds the bookkeeping mark, and lists it.
pub(crate) fn begin(hook: &'static Hook, unit: Unit<'static>, hints: Hints) -> Option<Box<Opened>> {
    let Admission::Selected(open) = Open::admit(hook, unit.clone(), None) else { return None };
    let _ = OWNER.compare_exchange(0, std::process::id(), Relaxed, Relaxed);
    let mut opened = Box::new(Opened { open, unit, depth: 0, kept: AtomicPtr::default() });
    opened.open.hints = hints;
    opened.open.begin(None);
    opened.depth = DEPTH.get();
    let _ = AT_EXIT.try_with(|_| ());
    Some(opened)
}

/// Whether the innermost entry has that key, and its action is not the innermost of all hosts.
pub(crate) fn overlaps_pass(key: usize) -> bool {
    let depth = |entries: &mut Vec<Entry>| {
        Some(entries.last().filter(|entry| entry.key == key)?.action.as_ref()?.depth)
    };
    with_entries(depth).flatten().is_some_and(|depth| depth != DEPTH.get())
}

/// Runs `end`, and marks every metric of the actions that it ends as partial.
pub(crate) fn in_doubt(end: impl FnOnce()) {
    let was_in_doubt = IS_IN_DOUBT.replace(true);
    end();
    IS_IN_DOUBT.set(was_in_doubt);
}

/// Ends the innermost entry with that key, if there is one.
pub(crate) fn end(key: usize, outcome: Outcome) {
    if let Some(index) =
        with_entries(|entries| entries.iter().rposition(|entry| entry.key == key)).flatten()
    {
        end_from(index, outcome);
    }
}

/// Ends the entries from `index` on, innermost first. Those above it were left without an end.
fn end_from(index: usize, outcome: Outcome) {
    while let Some((at, entry)) =
        with_entries(|entries| Some((entries.len().checked_sub(1)?, entries.pop()?))).flatten()
    {
        if let Some(mut opened) = entry.action {
            opened.open.end(if at == index { outcome } else { Outcome::Failed });
        }
        if at <= index {
            break;
        }
    }
}

/// Ends the actions that this thread is leaving by ending the process. It stops at one with a pass
/// open in it: that pass never ended, so neither did what is around it.
pub fn end_all() {
    if Bookkeeping::is_active() {
        return;
    }
    let _bookkeeping = Bookkeeping::start();
    symbols::report_misses();
    if OWNER.load(Relaxed) != std::process::id() {
        return;
    }
    let is_innermost =
        |entry: &mut Entry| entry.action.as_ref().is_none_or(|opened| opened.depth == DEPTH.get());
    while let Some(entry) = with_entries(|entries| entries.pop_if(is_innermost)).flatten() {
        // Nothing is freed, since `_exit` may have been called with the allocator locked.
        if let Some(opened) = entry.action {
            let end = || keep(opened).open.end(Outcome::Done);
            if entry.place.is_none_or(symbols::is_running) { end() } else { in_doubt(end) }
        }
    }
}

/// Begins the action around all that this thread does from now on. `stack` must report to a
/// [`Counted`] sink.
pub fn begin_process(stack: &Stack, site: Site) {
    let _bookkeeping = Bookkeeping::start();
    static HOOK: OnceLock<Hook> = OnceLock::new();
    let hook = HOOK.get_or_init(|| stack.hook(site.skippable(Skippable::No)));
    // Any other busy thread is working for the process.
    let hints = Hints { exclusive: true, ..Hints::default() };
    let action = begin(hook, enclosing_unit(), hints);
    with_entries(|entries| entries.push(Entry { key: 0, place: None, action }));
}

/// Passes all on to a sink, and counts the open actions of each thread.
pub struct Counted(pub Arc<dyn Sink>);

impl Sink for Counted {
    fn started(&self, action: &Action) -> u64 {
        if DEPTH.replace(DEPTH.get() + 1) != 0 {
            return self.0.started(action);
        }
        symbols::note_thread();
        let ticket = self.0.started(action);
        let _ = LAST_MOMENT.try_with(|_| ());
        ticket
    }

    fn ended(&self, action: &Action) {
        DEPTH.set(DEPTH.get().saturating_sub(1));
        self.0.ended(action);
    }

    fn record(&self, action: &Action, metric: &'static str, value: i64) {
        self.0.record(action, metric, value);
        if IS_IN_DOUBT.get() {
            self.0.mark_partial(action, metric);
        }
    }

    fn record_all(&self, action: &Action, values: &[(&'static str, i64)]) {
        self.0.record_all(action, values);
        if IS_IN_DOUBT.get() {
            values.iter().for_each(|&(metric, _)| self.0.mark_partial(action, metric));
        }
    }

    fn mark_partial(&self, action: &Action, metric: &'static str) {
        self.0.mark_partial(action, metric);
    }

    fn skipped(&self, action: &Action) {
        self.0.skipped(action);
    }

    fn note(&self, topic: &str, text: &str) {
        self.0.note(topic, text);
    }
}
