//! The store: a plain folder with an entry for each commit and workload.
//!
//! An entry is a folder that appears in one step and never changes. There is no index, so jobs can
//! write side by side, and two copies of a store merge without a conflict.

use crate::Catalog;
use crate::gate::whole;
use crate::runs::{self, Detail, Spread};
use actprof_core::Metric;
use actprof_results::{REPORT_FILE, Report, Runs, Stored, say};
use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const FORMAT: u32 = 1;
const ENTRY_FILE: &str = "entry.json.gz";
const PACKED_REPORT_FILE: &str = "report.json.gz";
const STAGING_PREFIX: &str = ".new-";
/// No job takes this long to write an entry, so an older staging folder is that of a killed one.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Commit {
    #[serde(rename = "commit")]
    pub hash: String,
    pub subject: String,
    /// Seconds since 1970.
    pub time: i64,
    /// How many commits lead to it, which orders those of one second.
    pub depth: u64,
}

impl Commit {
    pub fn short(&self) -> &str {
        self.hash.get(..10).unwrap_or(&self.hash)
    }
}

/// What has to be the same for two entries to be comparable, by a name that a user can read.
pub type Conditions = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    format: u32,
    #[serde(flatten)]
    pub commit: Commit,
    /// The commands and flags.
    pub workload: Conditions,
    /// The machine, the inputs and the tools. One that only one entry knows makes no difference.
    pub setting: Conditions,
    /// Nanoseconds since 1970.
    pub stored_at: u64,
    /// A report with no rows, which holds the metrics' declarations and the labels.
    pub head: Report,
    /// Each metric's amount in the whole compile.
    pub metrics: BTreeMap<String, i64>,
    /// Each action's totals in each run, also where there was only one.
    pub runs: Runs,
    #[serde(skip)]
    dir: PathBuf,
}

impl Entry {
    /// Describes the result in `dir`. Its facts join the `setting`.
    pub fn new(
        commit: Commit,
        workload: Conditions,
        mut setting: Conditions,
        dir: &Path,
    ) -> Result<Self> {
        let mut head = Stored::load(dir)?.to_totals();
        let (rows, stored_runs) = (std::mem::take(&mut head.actions), head.runs());
        head.environment.remove(Report::RUNS);
        let reports = [&head];
        let declared = Catalog(&reports).by_rank(&rows);
        let runs = stored_runs.unwrap_or_else(|| {
            let mut runs = Runs::default();
            runs.count = 1;
            for row in &rows {
                let series = row.metrics.iter().map(|(name, value)| (name.into(), vec![value]));
                let names = runs.actions.entry((*row.kind).into()).or_default();
                names.insert((*row.name).into(), series.collect());
            }
            runs
        });
        let is_exact = declared.iter().all(|metric| metric.exact || metric.fault);
        let matters = |fact: &str| match fact {
            "cpu" | "cpu_count" => !is_exact,
            Metric::RANDOM_ADDRESSES => runs.count == 1,
            _ => true,
        };
        let facts = head.facts().filter(|(fact, _)| matters(fact));
        setting.extend(facts.map(|(fact, value)| (fact.clone(), crate::view::fact(value))));
        let total = |&at: &Metric| Some((at.name.into(), whole(at, Catalog(&reports), &rows)?.0));
        let totals = declared.iter().filter(|metric| !metric.name.starts_with("self_"));
        let metrics = totals.filter_map(total).collect();
        let stored_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let dir = dir.into();
        Ok(Self { format: FORMAT, commit, workload, setting, stored_at, head, metrics, runs, dir })
    }

    /// The metric that is shown and limited unless the user names one.
    pub fn leading_metric(&self) -> Option<Metric<'_>> {
        self.metrics.keys().map(|name| self.head.metric(name)).max_by_key(|metric| metric.rank)
    }

    /// Why `later` cannot be compared with this entry, if it cannot.
    pub fn difference(&self, later: &Self) -> Option<String> {
        let pairs = [(&self.workload, &later.workload), (&self.setting, &later.setting)];
        pairs.into_iter().find_map(|(own, other)| {
            let differs = |(name, was): (&String, &String)| {
                let is = other.get(name).filter(|is| *is != was)?;
                Some(format!("{name} changed from '{was}' to '{is}'"))
            };
            own.iter().find_map(differs)
        })
    }

    /// Writes the entry as an ordinary result folder, whose native functions have no callers.
    pub fn unpack(&self, dir: &Path) -> Result<()> {
        ensure!(Self::is_whole(&self.dir), self.damaged());
        let unpack = || {
            fs::create_dir_all(dir)?;
            let mut report = GzDecoder::new(File::open(self.dir.join(PACKED_REPORT_FILE))?);
            let mut report = (&mut report).take(actprof_results::MAX_REPORT_BYTES + 1);
            io::copy(&mut report, &mut File::create(dir.join(REPORT_FILE))?)?;
            fs::copy(self.dir.join(runs::FILE), dir.join(runs::FILE))?;
            for (metric, functions) in Detail::read(&dir.join(runs::FILE))?.functions {
                ensure!(!metric.contains('/'), "{metric:?} is no metric");
                functions.to_stacks().write(&dir.join(actprof_stacks::file_of(&metric)))?;
            }
            anyhow::Ok(())
        };
        unpack().with_context(|| self.damaged())
    }

    pub(super) fn spread(&self) -> Result<Spread> {
        let detail = Detail::read(&self.dir.join(runs::FILE)).with_context(|| self.damaged())?;
        Ok(Spread::new(self.runs.clone(), Some(detail)))
    }

    fn damaged(&self) -> String {
        format!("{} is damaged; remove it", self.dir.display())
    }

    fn read(dir: PathBuf) -> Result<Self> {
        let mut json = vec![];
        let packed = GzDecoder::new(File::open(dir.join(ENTRY_FILE))?);
        packed.take(actprof_results::MAX_REPORT_BYTES).read_to_end(&mut json)?;
        let entry: Self = serde_json::from_slice(&json)?;
        ensure!(entry.format == FORMAT, "a later release of actprof wrote it");
        ensure!(entry.commit.hash.bytes().all(|at| at.is_ascii_hexdigit()), "it names no commit");
        Ok(Self { dir, ..entry })
    }

    /// Whether all its files can be read.
    fn is_whole(dir: &Path) -> bool {
        let unpacks = |name: &&str| {
            let file = File::open(dir.join(name));
            file.and_then(|file| io::copy(&mut GzDecoder::new(file), &mut io::sink())).is_ok()
        };
        [ENTRY_FILE, PACKED_REPORT_FILE, runs::FILE].iter().all(unpacks)
    }
}

pub struct Store(pub PathBuf);

impl Store {
    /// Makes the folder, so that a store that cannot be written is refused before any build.
    pub fn create(dir: &Path) -> Result<Self> {
        let store = Self(std::path::absolute(dir)?);
        store.staging()?;
        Ok(store)
    }

    fn staging(&self) -> Result<tempfile::TempDir> {
        let made = fs::create_dir_all(&self.0)
            .and_then(|()| tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(&self.0));
        made.with_context(|| format!("--store: cannot write to {}", self.0.display()))
    }

    /// The entries whose commit starts so, the last stored first. One that cannot be read is left
    /// out with a warning.
    pub fn entries(&self, commit: &str) -> Result<Vec<Entry>> {
        let unreadable = || format!("--store: cannot read {}", self.0.display());
        let mut entries = vec![];
        for found in self.0.read_dir().with_context(unreadable)? {
            let found = found.with_context(unreadable)?;
            let name = found.file_name().to_string_lossy().into_owned();
            let is_entry = name.split_once('-').is_some_and(|(hash, _)| {
                hash.len() >= 40 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
            });
            if is_entry && name.starts_with(commit) {
                let warn = |error: &_| {
                    say("warning", &format!("{name} of the store is left out: {error:#}"))
                };
                entries.extend(Entry::read(found.path()).inspect_err(warn).ok());
            }
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.stored_at));
        Ok(entries)
    }

    /// Keeps a compact copy of the result that `entry` describes, unless an equal entry is there.
    pub fn add(&self, entry: &Entry) -> Result<()> {
        self.remove_abandoned();
        let key = serde_json::to_vec(&(&entry.workload, &entry.setting, entry.runs.count))?;
        let place = self.0.join(format!("{}-{:08x}", entry.commit.hash, crc32fast::hash(&key)));
        if Entry::is_whole(&place) {
            return Ok(());
        }
        let (staging, head) = (self.staging()?, Stored::load(&entry.dir)?.head);
        let staged = staging.path().join("entry");
        fs::create_dir(&staged)?;
        let mut detail = Detail::of_result(&entry.dir, &head)?.context("the runs are missing")?;
        detail.functions.values_mut().for_each(runs::Functions::compact);
        detail.write(&staged.join(runs::FILE))?;
        pack(&fs::read(entry.dir.join(REPORT_FILE))?, &staged.join(PACKED_REPORT_FILE))?;
        pack(&serde_json::to_vec(entry)?, &staged.join(ENTRY_FILE))?;
        if place.exists() && !Entry::is_whole(&place) {
            // The damaged entry goes with the staging folder, unless another job has moved it.
            let _ = fs::rename(&place, staging.path().join("damaged"));
        }
        match fs::rename(&staged, &place) {
            Err(_) if Entry::is_whole(&place) => Ok(()),
            renamed => renamed.with_context(|| format!("cannot write {}", place.display())),
        }
    }

    fn remove_abandoned(&self) {
        for found in self.0.read_dir().into_iter().flatten().flatten() {
            let age =
                found.metadata().and_then(|at| at.modified()).ok().and_then(|at| at.elapsed().ok());
            if found.file_name().to_string_lossy().starts_with(STAGING_PREFIX)
                && age > Some(ABANDONED_AFTER)
            {
                let _ = fs::remove_dir_all(found.path());
            }
        }
    }
}

fn pack(bytes: &[u8], path: &Path) -> io::Result<()> {
    let mut packer = GzEncoder::new(File::create(path)?, Compression::best());
    packer.write_all(bytes)?;
    packer.finish().map(drop)
}

/// The distinct commands among some entries.
pub(super) fn commands<'a>(entries: impl Iterator<Item = &'a Entry>) -> BTreeSet<&'a str> {
    entries.filter_map(|entry| entry.workload.get(super::COMMAND).map(String::as_str)).collect()
}
