//! From the ledgers of a run to its report.

use super::*;
use crate::{Report, Row, Text, Unfinished};
use actprof_arena::{Arena, files, load_bytes};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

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
    /// One that is running.
    pub running: Option<Unfinished>,
}

/// Sums the ledgers in `dir`. `exited` is a process that is known to have ended by its own choice,
/// even if it left by `_exit` and could not say so.
pub fn read_ledgers(dir: &Path, exited: Option<u32>) -> io::Result<Gathered> {
    let mut gathered = Gathered::default();
    let mut combined_rows = 0;
    for path in files(dir, EXTENSION)? {
        match Arena::open(&path) {
            Ok(arena) => Reader::new(arena).gather(&mut gathered, exited),
            Err(error) => {
                gathered.report.processes += 1;
                gathered
                    .report
                    .lose(format!("the results of a process are lost: {error}; {FULL_DISK}"));
            }
        }
        // The processes of a build share most of their rows.
        if gathered.report.actions.len() > 2 * combined_rows {
            gathered.report.combine_rows(|_, _| {});
            combined_rows = gathered.report.actions.len();
        }
    }
    let report = &mut gathered.report;
    report.combine_rows(|_, _| {});
    report.complete &= report.unfinished.is_empty();
    if report.actions.iter().any(|row| &*row.unit == OTHER_UNITS) {
        report.warn(format!(
            "a process keeps {MAX_ROWS} rows or {} MiB of them, and later units are summed as \
             '{OTHER_UNITS}'; totals per name are exact; select fewer actions to keep every unit",
            DETAIL_BYTES >> 20
        ));
    }
    Ok(gathered)
}

/// Looks at the ledgers in `dir` while they are being written.
pub fn read_progress(dir: &Path) -> Progress {
    let mut progress = Progress::default();
    let paths = files(dir, EXTENSION).unwrap_or_default();
    for mut reader in paths.iter().filter_map(|path| Arena::open(path).ok()).map(Reader::new) {
        for thread in reader.list(root::THREADS) {
            progress.ended += reader.get(thread + thread::ENDED);
            progress.running = reader.open_actions(thread).pop().or(progress.running);
        }
    }
    progress
}

const FULL_DISK: &str = "free some disk space, or choose another folder with -o";

struct Reader {
    arena: Arena,
    texts: HashMap<u64, Text>,
}

impl Reader {
    fn new(arena: Arena) -> Self {
        Self { arena, texts: HashMap::new() }
    }

    fn get(&self, at: usize) -> u64 {
        self.arena.get(at).map_or(0, |word| word.load(Relaxed))
    }

    fn list(&self, head: usize) -> Vec<usize> {
        let mut nodes = vec![];
        for node in self.arena.list(head) {
            nodes.push(node);
            self.limit_memory(nodes.len());
        }
        nodes
    }

    /// The pages that have been read would otherwise count on top of the rows made from them.
    fn limit_memory(&self, nodes_read: usize) {
        if nodes_read.is_multiple_of(8192) {
            self.arena.release(0..self.arena.len());
        }
    }

    fn text(&mut self, node: u64) -> Text {
        let length = self.get(node as usize + text::LENGTH) as usize;
        let words = self.arena.get(node as usize + text::BYTES..).unwrap_or_default();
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
        Unfinished { kind, name, unit: self.text_at(row + row::UNIT) }
    }

    fn open_actions(&mut self, thread: usize) -> Vec<Unfinished> {
        let depth = MAX_NESTING.min(self.get(thread + thread::DEPTH) as usize);
        let rows: Vec<_> =
            (0..depth).map(|level| self.get(thread + thread::OPEN + level)).collect();
        rows.into_iter().filter(|&row| row != 0).map(|row| self.key(row as usize)).collect()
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

    fn gather(mut self, Gathered { report, notes }: &mut Gathered, exited: Option<u32>) {
        for node in self.list(root::NOTES) {
            let (topic, text) = (self.text_at(node + note::TOPIC), self.text_at(node + note::TEXT));
            notes.entry(topic.to_string()).or_default().insert(text.to_string());
        }
        let processes = self.list(root::PROCESSES);
        report.processes += processes.len().max(1) as u64;
        for node in processes {
            let pid = self.get(node + process::PID) as u32;
            if self.get(node + process::FINISHED) == 0 && exited != Some(pid) {
                report.lose(
                    "a compiler process died or is still running; this is what it had finished",
                );
            }
        }
        for thread in self.list(root::THREADS) {
            report.unfinished.extend(self.open_actions(thread));
            if self.get(thread + thread::DEPTH) > MAX_NESTING as u64 {
                report.warn(format!(
                    "only the outer {MAX_NESTING} unfinished actions of a thread are listed"
                ));
            }
            for sibling in self.list(thread + thread::ROWS) {
                let row = self.row(sibling - row::SIBLING);
                report.actions.extend((row.runs + row.skipped + row.repeats > 0).then_some(row));
                self.limit_memory(report.actions.len());
            }
        }
        if self.arena.failures() > 0 {
            report.lose(format!(
                "the disk filled up, and some actions or metrics are missing; {FULL_DISK}"
            ));
        }
    }
}
