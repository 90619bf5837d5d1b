//! Keeps collection on while any thread of any process is inside an action.
//!
//! A pause stops every process of a collection. So a process that is inside an action holds a shared
//! lock on one file, and only one that can take that lock alone may pause. The kernel releases the
//! lock of a process that dies.

use actprof_arena::Descriptor;
use std::fs::File;
use std::path::PathBuf;

#[derive(Default)]
pub struct Pauser {
    /// The file through which the processes of a run agree on pausing, or `None` for a process alone.
    pub lock_file: Option<PathBuf>,
    /// The process that `open` and `share` belong to.
    pid: u32,
    open: usize,
    share: Option<Descriptor>,
}

impl Pauser {
    fn open_lock_file(&self) -> Option<File> {
        File::options().append(true).create(true).open(self.lock_file.as_ref()?).ok()
    }

    pub fn enter(&mut self) {
        if self.pid != std::process::id() {
            (self.pid, self.open, self.share) = (std::process::id(), 0, None);
        }
        self.open += 1;
        if self.open == 1 {
            // This waits for a process that is just pausing, so the resume comes after its pause.
            self.share = self
                .open_lock_file()
                .filter(|file| file.lock_shared().is_ok())
                .map(Descriptor::new);
            ittapi::resume();
        }
    }

    pub fn leave(&mut self) {
        // A forked child also ends the actions that its parent began and holds the lock for.
        if self.pid != std::process::id() || self.open == 0 {
            return;
        }
        self.open -= 1;
        if self.open > 0 {
            return;
        }
        // Locks are given up by name, since a forked child may keep the file open.
        let _ = self.share.take().as_ref().and_then(Descriptor::get).map(File::unlock);
        if self.lock_file.is_none() {
            ittapi::pause();
        } else if let Some(alone) = self.open_lock_file().filter(|file| file.try_lock().is_ok()) {
            ittapi::pause();
            let _ = alone.unlock();
        }
    }
}
