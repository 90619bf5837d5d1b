//! The folders of saved IR, which all processes of a run share.

use actprof_arena::without_write_signals;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a folder and its three files take on a disk, however little they hold.
const FOLDER_BYTES: u64 = 4 * 4096;
const UNIT_BYTES: u64 = 1024;
/// The length of this file says how much of the limit all processes have used.
const USAGE_FILE: &str = "dump-usage";
/// This folder has an empty file for each folder of IR that the run has saved.
pub(crate) const INDEX: &str = "dump-index";

/// Where IR is saved, and how much of it.
pub struct Store {
    dir: PathBuf,
    work: PathBuf,
    limit_bytes: u64,
    is_full: AtomicBool,
}

impl Store {
    /// Saves up to `limit_bytes` in `dir`. Stores that share the folder `work` share the limit.
    pub fn new(dir: &Path, work: &Path, limit_bytes: u64) -> Self {
        Self { dir: dir.into(), work: work.into(), limit_bytes, is_full: false.into() }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Takes room for one folder.
    pub(crate) fn reserve(&self, bytes: usize) -> io::Result<()> {
        let usage = File::options().create(true).append(true).open(self.work.join(USAGE_FILE))?;
        usage.lock()?;
        let units = usage.metadata()?.len() + (bytes as u64 + FOLDER_BYTES).div_ceil(UNIT_BYTES);
        if units * UNIT_BYTES > self.limit_bytes {
            self.is_full.store(true, Relaxed);
            return Err(io::Error::other(format!(
                "it would pass the limit of {} MiB; select fewer actions, or raise --dump-limit",
                self.limit_bytes >> 20
            )));
        }
        without_write_signals(|| usage.set_len(units))
    }

    /// A new folder. Other compilations may have the same action, and then a number is added.
    pub(crate) fn create(&self, name: &str) -> io::Result<PathBuf> {
        let index = self.work.join(INDEX);
        fs::create_dir_all(&index)?;
        fs::create_dir_all(&self.dir)?;
        let (mut free, mut copy) = (name.to_owned(), 1);
        while let Err(error) = fs::create_dir(self.dir.join(&free)) {
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(error);
            }
            copy += 1;
            free = format!("{name}.{copy}");
        }
        File::create(index.join(&free))?;
        Ok(self.dir.join(free))
    }
}

/// Writes a file, and removes it again if it could not be written whole.
pub(crate) fn write(path: &Path, bytes: &[u8], is_program: bool) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_program { 0o777 } else { 0o666 });
    let mut file = options.write(true).create_new(true).open(path)?;
    without_write_signals(|| file.write_all(bytes)).inspect_err(|_| _ = fs::remove_file(path))
}
