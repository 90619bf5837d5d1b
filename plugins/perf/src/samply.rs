//! samply's marker files: a line `START END TEXT` for each action, on `CLOCK_MONOTONIC`.

use crate::{mark, sys};
use actprof_core::Action;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// One thread's file. It is open only while a line is written, so threads cost no descriptors.
#[derive(Default)]
pub struct MarkerFile {
    tid: u32,
    /// The marker file, or `None` once it could not be written.
    path: Option<PathBuf>,
}

impl MarkerFile {
    /// Makes the file, if this thread has none yet.
    pub fn prepare(&mut self, dir: &Path, tid: u32, action: &Action) {
        if self.tid != tid {
            let path = dir.join(format!("marker-{}-{tid}.txt", std::process::id()));
            let made = fs::create_dir_all(dir).and_then(|()| open(&path));
            *self = Self { tid, path: Some(path) };
            self.check(made.map(|file| sys::show_to_profiler(&file)), action);
        }
    }

    pub fn add(&mut self, time: Range<u64>, action: &Action) {
        let Some(path) = &self.path else { return };
        let (name, unit) = (&action.site().name, &action.unit().name);
        let mark = Some(mark(name)).filter(|mark| mark != name);
        let mark = mark.map(|mark| format!(" [{mark}]")).unwrap_or_default();
        let text = format!("{name}@{unit}{mark}").replace(char::is_control, "\u{fffd}");
        let line = format!("{} {} {text}\n", time.start, time.end);
        let written = open(path).and_then(|mut file| {
            // Going past the limit would end the compiler with SIGXFSZ.
            if file.metadata()?.len() + line.len() as u64 > sys::file_size_limit() {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            file.write_all(line.as_bytes())
        });
        self.check(written, action);
    }

    fn check(&mut self, result: io::Result<()>, action: &Action) {
        if let Err(error) = result {
            self.path = None;
            let warning = format!("markers are missing: their file cannot be written ({error})");
            action.sink().warn(&warning);
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}
