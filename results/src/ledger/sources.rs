//! Which input the other raw files of a process belong to.

use crate::Text;
use std::collections::BTreeMap;
use std::path::Path;

/// The input of each process of a run, by its id and the time at which its ledger began.
#[derive(Default)]
pub struct Sources(pub(super) BTreeMap<(u32, u128), Text>);

/// The process id and the time in a file's name. That is `PID-TIME.extension`, or `PID.extension` for
/// a file that another tool names.
pub(super) fn origin(path: &Path) -> Option<(u32, u128)> {
    let stem = path.file_stem()?.to_str()?;
    match stem.split_once('-') {
        Some((pid, time)) => Some((pid.parse().ok()?, time.parse().ok()?)),
        None => Some((stem.parse().ok()?, u128::MAX)),
    }
}

impl Sources {
    /// The input of the process that made a file in the work folder. An id is used again after an
    /// `exec` and in a long build, and a process makes its ledger before its other files.
    pub fn input_of(&self, file: &Path) -> Option<Text> {
        let (pid, time) = origin(file)?;
        self.0.range((pid, 0)..=(pid, time)).next_back().map(|(_, input)| input.clone())
    }
}
