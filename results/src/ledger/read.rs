//! From the ledgers of a run to its report.

use super::*;
use crate::report::combine;
use crate::{
    Compiles, Coverage, Part, Report, Row, Stored, Text, Unfinished, alarm, map_side_by_side,
};
use actprof_arena::{Arena, explain, files, load_bytes};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

/// The kind of the action that lasts as long as its process.
const PROCESS_KIND: &str = "process";

/// What the ledgers in a folder hold.
#[derive(Default)]
pub struct Gathered {
    /// The rows, and what is known of how the processes ended.
    pub report: Report,
    /// The notes, by topic.
    pub notes: BTreeMap<String, BTreeSet<String>>,
}

/// How far a run has come.
#[derive(Default)]
pub struct Progress {
    /// How many selected actions have ended.
    pub ended: u64,
    /// One of the selected actions that are running.
    pub running: Option<Unfinished>,
}

/// Sums the ledgers in `dir`. `exited` is a process that is known to have ended by its own choice,
/// even if it left by `_exit` and could not say so.
pub fn read_ledgers(dir: &Path, exited: Option<u32>) -> io::Result<Gathered> {
    Ok(read_ledgers_by_input(dir, exited)?.0)
}

/// As [`read_ledgers`], and the same rows by compiled input, for [`Folder::add_by_input`].
///
/// [`Folder::add_by_input`]: crate::Folder::add_by_input
pub fn read_ledgers_by_input(dir: &Path, exited: Option<u32>) -> io::Result<(Gathered, Vec<Part>)> {
    let (mut gathered, mut coverage) = (Gathered::default(), Coverage::new());
    let (alarms, runs_dir) = (alarm::in_folder(dir), std::env::current_dir().unwrap_or_default());
    alarms.iter().for_each(|(_, cause)| gathered.report.lose(alarm::warning(cause)));
    let is_dismissed = |pid: u32| dir.join(format!("{pid}.{DISMISSED_EXTENSION}")).is_symlink();
    let mut paths = files(dir, EXTENSION)?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !alarms.iter().any(|(pid, _)| name.starts_with(pid))
    });
    let read = |path: &PathBuf| Ok(Reader::new(Arena::open(path)?).gather(exited, is_dismissed));
    let mut parts = vec![];
    for process in map_side_by_side::<_, io::Result<_>>(&paths, read) {
        match process {
            Ok(process) => parts.extend(process.add_to(&mut gathered, &mut coverage, &runs_dir)),
            Err(error) => {
                gathered.report.processes += 1;
                gathered.report.lose(alarm::warning(&explain(&error)));
            }
        }
    }
    let stored = Stored::new(Report::default(), parts);
    let report = &mut gathered.report;
    report.actions = stored.to_report().actions;
    report.set_coverage(Some(coverage));
    report.complete &= report.unfinished.is_empty();
    if report.actions.iter().any(|row| &*row.unit == OTHER_UNITS) {
        report.warn(format!(
            "a process keeps {MAX_UNITS} units, {MAX_ROWS} rows or {} MiB of them, and later units \
             are summed as '{OTHER_UNITS}'; totals per name are exact; \
             select fewer actions to keep every unit",
            detail_bytes(CAPACITY_BYTES) >> 20
        ));
    }
    Ok((gathered, stored.parts))
}

/// Looks at the ledgers in `dir` while they are being written.
pub fn read_progress(dir: &Path) -> Progress {
    let mut progress = Progress::default();
    let paths = files(dir, EXTENSION).unwrap_or_default();
    for mut reader in paths.iter().filter_map(|path| Arena::open(path).ok()).map(Reader::new) {
        for thread in reader.list(root::THREADS) {
            progress.ended = progress.ended.saturating_add(reader.get(thread + thread::ENDED));
            progress.running = reader.open_actions(thread).pop().or(progress.running);
        }
    }
    progress
}

/// The input of each process whose ledger in `dir` can be read, as its rows name it.
pub fn read_sources(dir: &Path) -> Sources {
    let runs_dir = std::env::current_dir().unwrap_or_default();
    let source = |path: &Path| {
        let notes = Reader::new(Arena::open(path).ok()?).notes();
        let mut process = Process { notes, ..Process::default() };
        let inputs =
            process.notes.remove(topic::PART_OF).unwrap_or_else(|| process.take_inputs(&runs_dir));
        Some((sources::origin(path)?, inputs::together(&inputs).into()))
    };
    Sources(files(dir, EXTENSION).unwrap_or_default().iter().filter_map(|at| source(at)).collect())
}

/// What one ledger holds.
#[derive(Default)]
struct Process {
    /// One for each input that a host has named, and one with no input for that of the process.
    parts: Vec<Part>,
    /// How its processes ended.
    ending: Report,
    notes: BTreeMap<String, BTreeSet<String>>,
}

impl Process {
    fn take_inputs(&mut self, runs_dir: &Path) -> BTreeSet<String> {
        let [dirs, files, mut inputs] = [topic::DIR, topic::FILE, topic::INPUT]
            .map(|topic| self.notes.remove(topic).unwrap_or_default());
        let dir = dirs.first().map_or("", String::as_str);
        inputs.extend(files.iter().map(|file| inputs::name(dir, file, runs_dir)));
        if inputs.is_empty() {
            inputs.insert(String::new());
        }
        inputs
    }

    /// The coverage is by command line, so the inputs that a host names are no part of it.
    fn add_to(
        mut self,
        gathered: &mut Gathered,
        coverage: &mut Coverage,
        runs_dir: &Path,
    ) -> Vec<Part> {
        let (inputs, part_of) = (self.take_inputs(runs_dir), self.notes.remove(topic::PART_OF));
        let own = Text::from(inputs::together(part_of.as_ref().unwrap_or(&inputs)));
        let programs = self.notes.remove(topic::PROGRAM).unwrap_or_default();
        let mut compiles = Compiles { programs, processes: 1, ..Compiles::default() };
        for metric in self.notes.remove(Report::UNMEASURED).unwrap_or_default() {
            compiles.metrics.insert(metric, 0);
        }
        for input in inputs.into_iter().filter(|_| part_of.is_none()) {
            add_process(coverage.entry(input).or_default(), &compiles);
        }
        for (topic, texts) in self.notes {
            gathered.notes.entry(topic).or_default().extend(texts);
        }
        let (report, ending) = (&mut gathered.report, self.ending);
        report.processes += ending.processes;
        report.complete &= ending.complete;
        report.unfinished.extend(ending.unfinished);
        ending.warnings.into_iter().for_each(|warning| report.warn(warning));
        self.parts.iter_mut().for_each(|part| _ = part.input.get_or_insert_with(|| own.clone()));
        self.parts
    }
}

/// Adds a process to an input's coverage. It counts as having every metric that it has not noted as
/// unmeasured.
fn add_process(sum: &mut Compiles, process: &Compiles) {
    for metric in process.metrics.keys() {
        sum.metrics.entry(metric.clone()).or_insert(sum.processes);
    }
    let has = |metric: &String| u64::from(!process.metrics.contains_key(metric));
    sum.metrics.iter_mut().for_each(|(metric, count)| *count += has(metric));
    sum.programs.extend(process.programs.iter().cloned());
    sum.processes += 1;
}

struct Reader {
    arena: Arena,
    texts: FxHashMap<u64, Text>,
}

impl Reader {
    fn new(arena: Arena) -> Self {
        Self { arena, texts: FxHashMap::default() }
    }

    fn get(&self, at: usize) -> u64 {
        self.arena.get(at).map_or(0, |word| word.load(Relaxed))
    }

    fn list(&self, head: usize) -> Vec<usize> {
        let mut nodes = vec![];
        for node in self.arena.list(head).take_while(|&node| node < self.arena.len()) {
            nodes.push(node);
            self.limit_memory(nodes.len());
        }
        nodes
    }

    /// Releases the ledger's pages now and then, or they would take memory beside the rows made from
    /// them.
    fn limit_memory(&self, nodes_read: usize) {
        if nodes_read.is_multiple_of(8192) {
            self.arena.release(0..self.arena.len());
        }
    }

    fn text(&mut self, node: u64) -> Text {
        let length = self.get((node as usize).saturating_add(text::LENGTH)) as usize;
        let words =
            self.arena.get((node as usize).saturating_add(text::BYTES)..).unwrap_or_default();
        let read =
            || String::from_utf8_lossy(&load_bytes(words, length).collect::<Vec<_>>()).into();
        self.texts.entry(node).or_insert_with(read).clone()
    }

    fn text_at(&mut self, at: usize) -> Text {
        self.text(self.get(at))
    }

    fn key(&mut self, row: usize) -> Unfinished {
        let names = self.get(row + row::KIND_AND_NAME);
        let (kind, name) = (self.text(names >> 32), self.text(names & u64::from(u32::MAX)));
        Unfinished { kind, name, unit: self.text(self.get(row + row::UNIT) & u64::from(u32::MAX)) }
    }

    fn open_actions(&mut self, thread: usize) -> Vec<Unfinished> {
        let depth = MAX_NESTING.min(self.get(thread + thread::DEPTH) as usize);
        let rows: Vec<_> =
            (0..depth).map(|level| self.get(thread + thread::OPEN + level)).collect();
        rows.into_iter().filter(|&row| row != 0).map(|row| self.key(row as u32 as usize)).collect()
    }

    fn row(&mut self, node: usize) -> Row {
        let Unfinished { kind, name, unit } = self.key(node);
        let [runs, skipped, repeats, inflated] =
            [row::RUNS, row::SKIPPED, row::REPEATS, row::INFLATED]
                .map(|field| self.get(node + field));
        let mut row = Row {
            kind,
            name,
            unit,
            runs,
            skipped,
            repeats,
            inflated: inflated != 0,
            ..Row::default()
        };
        for cell in self.list(node + row::CELLS) {
            let (metric, flags) = (self.text_at(cell + cell::METRIC), self.get(cell + cell::FLAGS));
            if flags & cell::MEASURED != 0 {
                row.metrics.add(&metric, self.get(cell + cell::VALUE) as i64);
            }
            if flags & cell::PARTIAL != 0 {
                row.mark_partial(&metric);
            }
        }
        row
    }

    fn notes(&mut self) -> BTreeMap<String, BTreeSet<String>> {
        let mut notes = BTreeMap::<_, BTreeSet<_>>::new();
        for node in self.list(root::NOTES) {
            let (topic, text) = (self.text_at(node + note::TOPIC), self.text_at(node + note::TEXT));
            notes.entry(topic.to_string()).or_default().insert(text.to_string());
        }
        notes
    }

    /// The process that `exited`, and a worker that its own program dismissed, could not say
    /// themselves that they ended in order.
    fn gather(mut self, exited: Option<u32>, is_dismissed: impl Fn(u32) -> bool) -> Process {
        let (mut rows, notes) = (BTreeMap::from([(None, vec![])]), self.notes());
        let (mut report, mut rows_read) = (Report::default(), 0);
        let processes = self.list(root::PROCESSES);
        report.processes += processes.len().max(1) as u64;
        let cut_short = processes.iter().filter(|&&node| self.get(node + process::FINISHED) == 0);
        let pids = cut_short.map(|&node| self.get(node + process::PID) as u32);
        let (dismissed, dead): (Vec<_>, Vec<_>) =
            pids.filter(|&pid| exited != Some(pid)).partition(|&pid| is_dismissed(pid));
        if !dead.is_empty() {
            report
                .lose("a compiler process died or is still running; this is what it had finished");
        }
        for thread in self.list(root::THREADS) {
            if self.get(thread + thread::IS_ATTEMPT) == 0 {
                let open = self.open_actions(thread);
                let is_idle = matches!(&open[..], [only] if &*only.kind == PROCESS_KIND);
                if is_idle && dead.is_empty() && !dismissed.is_empty() {
                    report.warn(
                        "an idle worker that its own program ended has all its rows but that of \
                         the process; let it exit, as Python's Pool.close and join do, to get that too",
                    );
                } else {
                    report.unfinished.extend(open);
                }
            }
            if self.get(thread + thread::DEPTH) > MAX_NESTING as u64 {
                report.warn(format!(
                    "only the outer {MAX_NESTING} unfinished actions of a thread are listed"
                ));
            }
            for sibling in self.list(thread + thread::ROWS) {
                let row = self.row(sibling - row::SIBLING);
                // A thread that did only pieces of an action's work has numbers and no runs.
                let is_used = row.runs | row.skipped | row.repeats > 0
                    || row.metrics.names().next().is_some();
                let input = self.get(sibling - row::SIBLING + row::UNIT) >> 32;
                let input = (input != 0).then(|| self.text(input));
                rows.entry(input).or_default().extend(is_used.then_some(row));
                rows_read += 1;
                self.limit_memory(rows_read);
            }
        }
        if let Some(cause) = self.arena.loss() {
            report.lose(format!("some actions or metrics are missing: {cause}"));
        }
        drop(self);
        // All threads of a process have the same handlers, so a metric that one thread's row lacks
        // was not selected there, and the sum is not partial.
        let pack = |(input, mut rows)| {
            combine(&mut rows, |_, _| {});
            Part::new(input, &rows)
        };
        Process { parts: rows.into_iter().map(pack).collect(), ending: report, notes }
    }
}
