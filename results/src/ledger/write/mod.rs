//! The ledger as a sink.

mod notes;
mod recursion;
mod rows;
mod texts;

use super::*;
use actprof_arena::{Arena, explain, fork_generation, with_working_dir};
use actprof_core::{Action, Input, PerSite, Scope, Sink, Site, fold};
use crossbeam_utils::CachePadded;
use recursion::Recursion;
use std::cell::{RefCell, RefMut};
use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use thread_local::ThreadLocal;

const BLOCK_WORDS: usize = 512;
const RECENT_SITES: usize = 512;

/// A [`Sink`] whose contents survive any end of the process. It takes no lock.
pub struct Ledger {
    arena: Arena,
    /// The fork generation in the high half, and that generation's process node in the low half.
    process: AtomicU64,
    names: PerSite<Option<u64>>,
    /// The key and the text node of the first metrics, which every new row needs again.
    metrics: [OnceLock<(u64, Option<u64>)>; 16],
    threads: ThreadLocal<CachePadded<RefCell<Local>>>,
    /// The metrics that hold nested actions, each with the name of its overlap.
    inclusive: OnceLock<Vec<(&'static str, &'static str)>>,
    /// Whether any action has run inside itself. Until then, recording needs no look at the thread.
    has_recursion: AtomicBool,
    warnings: [AtomicU32; notes::WARNING_COUNTERS],
}

struct Local {
    generation: u32,
    node: Option<usize>,
    /// How many actions are open, with those that a fork inherited.
    depth: usize,
    /// The unit of the last action, and its text node, which is 0 while it has none.
    unit: String,
    unit_text: u64,
    /// The text node of the thread's [`Input`], or 0, as of that many [`Input::changes`].
    input_text: u64,
    input_changes: u64,
    /// The row that each site had last, since a pattern is tried many times on one unit.
    recent: Box<[Recent; RECENT_SITES]>,
    recursion: Recursion,
}

#[derive(Clone, Copy)]
struct Recent {
    site: usize,
    unit_text: u32,
    row: u32,
}

impl Recent {
    const NONE: Self = Self { site: usize::MAX, unit_text: 0, row: 0 };
}

impl Default for Local {
    fn default() -> Self {
        let (unit, recent) = (String::new(), Box::new([Recent::NONE; _]));
        let recursion = Recursion::default();
        Self {
            generation: 0,
            node: None,
            depth: 0,
            unit,
            unit_text: 0,
            input_text: 0,
            input_changes: 0,
            recent,
            recursion,
        }
    }
}

impl Ledger {
    /// Starts a ledger in `dir`. If that fails, the run that reads `dir` is told.
    pub fn create(dir: &Path) -> io::Result<Self> {
        Self::start(dir).inspect_err(|error| crate::alarm::raise(dir, &explain(error)))
    }

    fn start(dir: &Path) -> io::Result<Self> {
        let arena = Arena::create(dir, EXTENSION, CAPACITY_BYTES)?;
        if arena.alloc(root::SIZE).is_none() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let ledger = Self {
            arena,
            process: 0.into(),
            names: PerSite::default(),
            metrics: Default::default(),
            threads: ThreadLocal::new(),
            inclusive: OnceLock::new(),
            has_recursion: false.into(),
            warnings: [const { AtomicU32::new(0) }; _],
        };
        ledger.add_process();
        ledger.note_command();
        Ok(ledger)
    }

    fn note_command(&self) {
        let arguments: Vec<_> = std::env::args_os().collect();
        let program = arguments.first().and_then(|path| Path::new(path).file_name());
        self.note(topic::PROGRAM, &program.unwrap_or_default().to_string_lossy());
        with_working_dir(|dir| self.note(topic::DIR, &String::from_utf8_lossy(dir)));
        for file in inputs::among(&arguments) {
            self.note(topic::FILE, &file.to_string_lossy());
        }
    }

    /// Names the metrics that hold the actions nested in the measured one. Where an action runs inside
    /// itself, its row and its total then count that work once. Call it before the first action.
    pub fn count_once(&self, inclusive: Vec<&'static str>) {
        let with_overlap = |name| (name, &*format!("{}{name}", crate::row::OVERLAP).leak());
        let _ = self.inclusive.set(inclusive.into_iter().map(with_overlap).collect());
    }

    #[inline]
    fn inclusive(&self) -> &[(&'static str, &'static str)] {
        self.inclusive.get().map_or(&[], Vec::as_slice)
    }

    /// Says that all the work of this process is for an input that its parent has named.
    pub fn work_for(&self, input: &str) {
        self.note(topic::PART_OF, input);
    }

    /// Says that this process is ending in order. Async-signal-safe.
    pub fn mark_finished(&self) {
        let node = self.process.load(Relaxed) as u32 as usize;
        if node != 0 && self.get(node + process::PID) == u64::from(std::process::id()) {
            self.set(node + process::FINISHED, 1);
        }
    }

    /// The indices come from a file that others can damage, so none of them may cause a panic.
    #[inline]
    fn word(&self, at: usize) -> Option<&AtomicU64> {
        self.arena.span(at..at.wrapping_add(1))?.first()
    }

    #[inline]
    fn get(&self, at: usize) -> u64 {
        self.word(at).map_or(0, |word| word.load(Relaxed))
    }

    #[inline]
    fn set(&self, at: usize, value: u64) {
        self.word(at).inspect(|word| word.store(value, Relaxed));
    }

    /// All the words of a node, so that one bounds check serves for them all.
    #[inline(always)]
    fn node<const SIZE: usize>(&self, at: usize) -> Option<&[AtomicU64; SIZE]> {
        if at == 0 { None } else { self.arena.span(at..at + SIZE)?.as_array() }
    }

    fn add_process(&self) -> Option<()> {
        let node = self.arena.alloc(process::SIZE)?;
        self.set(node + process::PID, std::process::id().into());
        self.arena.link(root::PROCESSES, node);
        self.process.store(u64::from(fork_generation()) << 32 | node as u64, Relaxed);
        Some(())
    }

    /// This thread's node, made on its first action and again on its first after a fork.
    #[inline]
    fn thread(&self, local: &mut Local, action: &Action) -> Option<usize> {
        local
            .node
            .filter(|_| local.generation == fork_generation())
            .or_else(|| self.add_thread(local, action))
    }

    #[cold]
    fn add_thread(&self, local: &mut Local, action: &Action) -> Option<usize> {
        local.generation = fork_generation();
        // A child that was forked to repeat an action goes on in the rows of the waiting thread.
        if action.is_extra() && local.node.is_some() {
            return local.node;
        }
        local.recent.fill(Recent::NONE);
        let is_forked = self.process.load(Relaxed) >> 32 != u64::from(local.generation);
        if is_forked && !action.is_extra() {
            self.add_process();
        }
        local.node = self.arena.alloc(thread::SIZE);
        let node = local.node?;
        self.set(node + thread::IS_ATTEMPT, (is_forked && action.is_extra()).into());
        self.arena.link(root::THREADS, node);
        Some(node)
    }

    /// Takes words from the thread's own block, which keeps its rows off other threads' cache lines.
    fn alloc(&self, thread: Option<usize>, words: usize) -> Option<usize> {
        let Some(thread) = thread.filter(|_| words <= BLOCK_WORDS / 4) else {
            return self.arena.alloc(words);
        };
        let mut start = self.get(thread + thread::FREE) as usize;
        if start + words > self.get(thread + thread::LIMIT) as usize {
            start = self.arena.alloc(BLOCK_WORDS)?;
            self.set(thread + thread::LIMIT, (start + BLOCK_WORDS) as u64);
        }
        self.set(thread + thread::FREE, (start + words) as u64);
        Some(start)
    }

    #[inline(always)]
    fn local(&self) -> Option<RefMut<'_, Local>> {
        self.threads.get().unwrap_or_else(|| self.add_local()).try_borrow_mut().ok()
    }

    #[cold]
    fn add_local(&self) -> &CachePadded<RefCell<Local>> {
        self.threads.get_or_default()
    }

    /// Adds to the metrics of an action in a process in which some action has run inside itself.
    #[inline(never)]
    fn record_once(&self, action: &Action, values: &[(&'static str, i64)]) {
        let (row, site) = (row_of(action), action.site().id());
        let Some(mut local) = self.local().filter(|_| row != 0) else { return };
        let inclusive = self.inclusive();
        let index_of = |metric: &str| inclusive.iter().position(|known| known.0 == metric);
        let store =
            |metric, value| _ = self.cell(row, metric).inspect(|cell| add(cell, metric, value));
        for &(metric, value) in values {
            if let Some(index) = index_of(metric) {
                let inside = local.recursion.inside(site, (index, inclusive.len()), value);
                store(metric, value - inside.row);
                if inside.action != inside.row {
                    store(inclusive[index].1, inside.action - inside.row);
                }
            } else {
                // A metric such as `unchanged_wall_ns` is either 0 or a copy of the one in its name.
                let copy =
                    metric.split_once('_').filter(|(start, _)| *start != "self" && value != 0);
                let index = copy.and_then(|(_, original)| index_of(original));
                let inside = index.and_then(|index| local.recursion.last_in_action.get(index));
                store(metric, value - inside.unwrap_or(&0));
            }
        }
    }
}

// Where one of these methods returns early for lack of room, the arena has counted a failure, which
// the reader reports.
impl Sink for Ledger {
    fn started(&self, action: &Action) -> u64 {
        let Some(mut local) = self.local() else { return 0 };
        local.depth += 1;
        let thread = self.thread(&mut local, action);
        let row = thread.and_then(|thread| self.row(&mut local, thread, action)).unwrap_or(0);
        let (site, metrics) = (action.site(), self.inclusive().len());
        let name = || self.names_of(site).unwrap_or(0);
        if local.recursion.begin(site.id(), name, row, metrics) && !self.has_recursion.load(Relaxed)
        {
            self.has_recursion.store(true, Relaxed);
        }
        let (Some(thread), row) = (thread, row as u64) else { return 0 };
        if let Some(thread) = self.node::<{ thread::SIZE }>(thread) {
            thread[thread::OPEN..].get(local.depth - 1).inspect(|open| open.store(row, Relaxed));
            thread[thread::DEPTH].store(local.depth as u64, Relaxed);
        }
        u64::from(local.generation) << 32 | row
    }

    fn record(&self, action: &Action, metric: &'static str, value: i64) {
        if self.has_recursion.load(Relaxed) {
            return self.record_once(action, &[(metric, value)]);
        }
        self.cell(row_of(action), metric).inspect(|cell| add(cell, metric, value));
    }

    /// Walks the row's cells once. A handler gives its metrics in the same order each time, and
    /// `record_each` made their cells in that order.
    fn record_all(&self, action: &Action, mut values: &[(&'static str, i64)]) {
        if self.has_recursion.load(Relaxed) {
            return self.record_once(action, values);
        }
        let (words, row) = (&*self.arena, row_of(action));
        let mut link = words.get(row + row::CELLS).filter(|_| row != 0);
        while let [(metric, value), rest @ ..] = values {
            let at = link.map_or(0, |link| link.load(Relaxed) as u32 as usize);
            let cell = words.get(at..at + cell::SIZE).and_then(<[_]>::as_array).filter(|_| at != 0);
            let Some(cell) = cell else { return self.record_each(row, values) };
            if cell[cell::KEY].load(Relaxed) == key_of(metric) {
                add(cell, metric, *value);
                values = rest;
            }
            link = Some(&cell[0]);
        }
    }

    fn mark_partial(&self, action: &Action, metric: &'static str) {
        if let Some(cell) = self.cell(row_of(action), metric) {
            cell[cell::FLAGS].fetch_or(cell::PARTIAL, Relaxed);
        }
    }

    fn ended(&self, action: &Action) {
        let Some(mut local) = self.local() else { return };
        local.depth = local.depth.saturating_sub(1);
        local.recursion.end(action.site().id(), self.inclusive().len());
        let thread = local.node.filter(|_| local.generation == fork_generation());
        let Some(thread) = thread.and_then(|at| self.node::<{ thread::OPEN }>(at)) else { return };
        if let Some(row) = self.node::<{ row::SIZE }>(row_of(action)).filter(|_| !action.is_piece())
        {
            increment(&row[if action.is_extra() { row::REPEATS } else { row::RUNS }]);
            if action.scope().is_some_and(Scope::is_inflated) {
                row[row::INFLATED].store(1, Relaxed);
            }
        }
        thread[thread::DEPTH].store(local.depth as u64, Relaxed);
        increment(&thread[thread::ENDED]);
    }

    fn skipped(&self, action: &Action) {
        let Some(mut local) = self.local() else { return };
        let thread = self.thread(&mut local, action);
        let row = thread.and_then(|thread| self.look_up_row(&mut local, thread, action));
        if let Some(row) = row.filter(|_| !action.is_extra()) {
            self.word(row + row::SKIPPED).into_iter().for_each(increment);
        }
    }

    fn note(&self, topic: &str, text: &str) {
        self.add_note(topic, text);
    }
}

/// A ticket is the fork generation and the row. What was open at a fork is the parent's to count.
#[inline]
fn row_of(action: &Action) -> usize {
    let (generation, row) = ((action.ticket() >> 32) as u32, action.ticket() as u32);
    if generation == fork_generation() { row as usize } else { 0 }
}

/// Adds 1 without an atomic operation, which suits only a word that no other thread writes.
#[inline]
fn increment(word: &AtomicU64) {
    word.store(word.load(Relaxed) + 1, Relaxed);
}

/// The address and length of a metric's name, which is quicker to compare than the name.
#[inline]
fn key_of(metric: &'static str) -> u64 {
    metric.as_ptr().addr() as u64 ^ (metric.len() as u64) << 48
}

#[inline(always)]
fn add(cell: &[AtomicU64; cell::SIZE], metric: &str, value: i64) {
    let (flags, old) = (cell[cell::FLAGS].load(Relaxed), cell[cell::VALUE].load(Relaxed));
    if flags & cell::MEASURED == 0 {
        cell[cell::VALUE].store(value as u64, Relaxed);
        cell[cell::FLAGS].store(flags | cell::MEASURED, Relaxed);
    } else {
        cell[cell::VALUE].store(fold(metric, old as i64, value) as u64, Relaxed);
    }
}

#[inline]
fn bucket(words: impl IntoIterator<Item = u64>) -> usize {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (words.into_iter().fold(0, mix) >> (u64::BITS - BUCKETS.ilog2())) as usize
}
