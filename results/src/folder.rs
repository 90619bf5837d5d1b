//! A result folder that several runs may share, and in which only actprof's own files are touched.

use crate::alarm::{self, Listener};
use crate::file::{self, Tail, list_files};
use crate::stored::keep_in_step;
use crate::{Part, REPORT_FILE, Report, Stored};
use actprof_arena::{Descriptor, without_write_signals};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tempfile::TempDir;

/// Where results go without `-o`.
pub const DEFAULT_DIR: &str = "actprof-out";

const WORK_PREFIX: &str = ".actprof-run-";
/// An empty file in the work folder, whose absence shows that something has deleted files there.
const WITNESS: &str = "witness";

/// One run's hold on a result folder. Its processes write to a hidden folder inside.
pub struct Folder {
    dir: PathBuf,
    work: TempDir,
    /// Locked while the run lives, which tells its work folder from one that a killed run left.
    _alive: Descriptor,
    listener: Listener,
    /// Whether the earlier result was deleted, so that any other is from an overlapping run.
    is_cleared: AtomicBool,
}

/// Hands out the paths of result files while the folder is locked.
pub struct Outputs<'a> {
    dir: &'a Path,
    owned: BTreeSet<String>,
}

impl Outputs<'_> {
    /// The path for a result file, such as `callgrind/cse.out`. If a file is there, an earlier run
    /// wrote it and the new results are to be added to it. Somebody else's file is an error.
    pub fn claim(&mut self, name: &str) -> Result<PathBuf> {
        let path = self.check(name)?;
        fs::create_dir_all(path.parent().unwrap_or(self.dir))?;
        self.owned.insert(name.into());
        Ok(path)
    }

    fn check(&self, name: &str) -> Result<PathBuf> {
        let path = self.dir.join(name);
        ensure!(
            self.owned.contains(name) || path.symlink_metadata().is_err(),
            "{} is not part of an actprof result; move it, or choose another folder with -o",
            path.display()
        );
        Ok(path)
    }
}

impl Folder {
    /// Makes sure that a run can write its report and `outputs` to `dir`, and if it `appends`, that
    /// it can add to the report there. Changes no result.
    pub fn open(dir: &Path, outputs: &[&str], appends: bool) -> Result<Self> {
        let unwritable =
            || format!("cannot write to {}; choose another folder with -o", dir.display());
        fs::create_dir_all(dir).with_context(unwritable)?;
        let dir = dir.canonicalize().with_context(unwritable)?;
        let _lock = lock(&dir).with_context(unwritable)?;
        let owned = if appends { Earlier::read(&dir)?.take_files() } else { earlier_files(&dir)? };
        let earlier = Outputs { owned, dir: &dir };
        outputs.iter().try_for_each(|name| earlier.check(name).map(drop))?;
        remove_abandoned_work(&dir);
        let work = tempfile::Builder::new()
            .prefix(WORK_PREFIX)
            .rand_bytes(10)
            .tempdir_in(&dir)
            .with_context(unwritable)?;
        File::create(work.path().join(WITNESS)).with_context(unwritable)?;
        let (_alive, listener) = (Descriptor::new(lock(work.path())?), Listener::new(work.path()));
        Ok(Self { _alive, listener, work, dir, is_cleared: false.into() })
    }

    /// Whether all that this run's processes wrote is still there.
    pub fn is_intact(&self) -> bool {
        self.work().join(WITNESS).exists()
    }

    /// Where this run's processes write.
    pub fn work(&self) -> &Path {
        self.work.path()
    }

    /// Deletes the earlier result.
    pub fn clear(&self) -> Result<()> {
        let _lock = lock(&self.dir)?;
        self.assume_cleared();
        self.delete_result()
    }

    /// Says that another process has deleted the earlier result for this run, as [`Self::clear`] does.
    pub fn assume_cleared(&self) {
        self.is_cleared.store(true, Relaxed);
    }

    fn delete_result(&self) -> Result<()> {
        for name in earlier_files(&self.dir)?.iter().map(String::as_str).chain([REPORT_FILE]) {
            // A report may come from anywhere, so its list must not lead out of the folder.
            let path = self.dir.join(name);
            let plain =
                Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
            let parent = path
                .parent()
                .filter(|parent| parent.canonicalize().is_ok_and(|real| real == *parent));
            let Some(parent) = parent.filter(|_| plain && path.is_file()) else { continue };
            fs::remove_file(&path).with_context(|| format!("cannot replace {}", path.display()))?;
            // Removing a folder fails while it holds other files, which must stay.
            let mut folders = parent.ancestors().take_while(|folder| *folder != self.dir);
            let _ = folders.try_for_each(fs::remove_dir);
        }
        Ok(())
    }

    /// Lets `collect` finish `report` and write result files, then adds it to the folder's report.
    /// Returns the sum, and whether it could be saved. If the folder's report was packed, the sum
    /// has one row for each kind and name, because the earlier rows are not read.
    pub fn add(
        self,
        report: Report,
        collect: impl FnOnce(&mut Report, &mut Outputs),
    ) -> (Report, Result<()>) {
        let parts = Stored::from(report.clone()).parts;
        self.add_by_input(report, parts, collect)
    }

    /// As [`Self::add`], where `parts` say which input each of the report's rows came from.
    pub fn add_by_input(
        self,
        mut report: Report,
        parts: Vec<Part>,
        collect: impl FnOnce(&mut Report, &mut Outputs),
    ) -> (Report, Result<()>) {
        self.add_losses(&mut report);
        // A compiler that writes its own results must not die of `ulimit -f`.
        without_write_signals(|| self.save_sum(report, parts, collect))
    }

    fn add_losses(&self, report: &mut Report) {
        if self.is_intact() {
            self.listener.alarms().iter().for_each(|cause| report.lose(alarm::warning(cause)));
        } else {
            report.lose(format!(
                "files in {} were deleted or moved during the run, and the measurements with them; \
                 choose a folder with -o that the build does not clean",
                self.dir.display()
            ));
        }
        if !report.complete {
            // A loss explains why no compiler or action was seen, so those warnings would mislead.
            let unmatched = report.selectors.keys().map(|selector| Report::unmatched(selector));
            let explained: Vec<_> = unmatched.chain([Report::NO_HOST.into()]).collect();
            report
                .warnings
                .retain(|warning| !explained.iter().any(|start| warning.starts_with(start)));
        }
    }

    /// Locks the folder, and returns the result that `report` is to be added to.
    fn take_turn(&self, report: &mut Report) -> Result<(File, Earlier)> {
        let unwritable = || format!("cannot write to {}", self.dir.display());
        fs::create_dir_all(&self.dir).with_context(unwritable)?;
        let lock = lock(&self.dir).with_context(unwritable)?;
        // A run that saw no compiler is a build around runs of their own, whose results are to stay.
        let replaces = self.is_cleared.load(Relaxed) && report.processes > 0;
        if replaces && self.dir.join(REPORT_FILE).exists() {
            self.delete_result()?;
            report.warn(format!(
                "another run wrote a result to {} during this one, which replaces it; give runs \
                 that overlap --append, or a folder each",
                self.dir.display()
            ));
        }
        Ok((lock, Earlier::read(&self.dir)?))
    }

    fn save_sum(
        self,
        mut report: Report,
        mut parts: Vec<Part>,
        collect: impl FnOnce(&mut Report, &mut Outputs),
    ) -> (Report, Result<()>) {
        let (_lock, mut earlier) = match self.take_turn(&mut report) {
            Ok(turn) => turn,
            Err(error) => return (report, Err(error)),
        };
        let mut outputs = Outputs { owned: earlier.take_files(), dir: &self.dir };
        keep_in_step(&mut report, &mut parts, |report| collect(report, &mut outputs));
        report.credit_metrics();
        // Deleting the work folder first makes room for the report on a full disk.
        drop(self.work);
        let files = outputs.owned.into_iter().filter(|name| self.dir.join(name).exists()).collect();
        let rows = std::mem::take(&mut report.actions);
        let (added, path) = (Stored::new(report, parts), self.dir.join(REPORT_FILE));
        let (sum, saved) = match earlier {
            Earlier::Packed(mut tail) => {
                tail.add(&added);
                tail.totals.files = files;
                let saved = tail.save(&added.parts, &path);
                (tail.totals, saved.map_err(Into::into))
            }
            Earlier::Whole(mut sum) => {
                let mut actions = sum.to_report().actions;
                sum.merge(added);
                sum.head.files = files;
                let (saved, mut sum) = (save(&mut sum, &self.dir), sum.head);
                if actions.is_empty() {
                    sum.actions = rows;
                } else {
                    actions.extend(rows);
                    sum.actions = actions;
                    sum.combine_rows();
                }
                (sum, saved)
            }
        };
        (sum, saved.with_context(|| format!("cannot write {}", path.display())))
    }
}

/// As much of a folder's report as it takes to add to it.
enum Earlier {
    Whole(Stored),
    Packed(Tail),
}

impl Earlier {
    fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(REPORT_FILE);
        let Ok(file) = path.symlink_metadata() else { return Ok(Self::Whole(Stored::default())) };
        // A report that is a link is replaced, since the file that it leads to belongs to someone
        // else.
        if let Some(tail) = Tail::read(&path).filter(|_| file.is_file()) {
            return Ok(Self::Packed(tail));
        }
        Stored::load(dir)
            .map(Self::Whole)
            .context("a report.json is in the way; move it, or choose another folder with -o")
    }

    fn take_files(&mut self) -> BTreeSet<String> {
        std::mem::take(match self {
            Self::Whole(stored) => &mut stored.head.files,
            Self::Packed(tail) => &mut tail.totals.files,
        })
    }
}

fn lock(dir: &Path) -> Result<File> {
    let file = File::open(dir)?;
    // NFS cannot lock a folder. Without the lock, only runs that overlap can lose results.
    let _ = file.lock();
    Ok(file)
}

fn earlier_files(dir: &Path) -> Result<BTreeSet<String>> {
    list_files(&dir.join(REPORT_FILE)).map_or_else(|| Ok(Earlier::read(dir)?.take_files()), Ok)
}

fn remove_abandoned_work(dir: &Path) {
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let is_work = entry.file_name().to_string_lossy().starts_with(WORK_PREFIX);
        if is_work && File::open(entry.path()).is_ok_and(|work| work.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// Replaces the report in one step, so that a reader never sees half of one.
fn save(stored: &mut Stored, dir: &Path) -> Result<()> {
    let staging = tempfile::Builder::new().prefix(WORK_PREFIX).tempdir_in(dir)?;
    let staged = staging.path().join(REPORT_FILE);
    file::write(stored, File::create(&staged)?)?;
    Ok(fs::rename(staged, dir.join(REPORT_FILE))?)
}
