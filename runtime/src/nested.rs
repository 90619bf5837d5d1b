//! A run inside the command of another run.
//!
//! A compiler records for one run only, the innermost. The outer one must not pass for complete.

use actprof_results::Gathered;
use std::path::Path;

/// The inner run leaves this link in the outer one's work folder. A link needs no disk space.
const MARK: &str = "nested-run";

/// Tells the run around this one, if there is any, that it has missed a compile.
pub fn tell_outer_run() {
    #[cfg(unix)]
    if let Some(work) = std::env::var_os(crate::WORK_VARIABLE) {
        // This fails if the outer run has ended, or has been told already.
        let _ = std::os::unix::fs::symlink(MARK, Path::new(&work).join(MARK));
    }
}

/// Makes the report incomplete if a run inside this one took a compile from it.
pub fn check(gathered: &mut Gathered, work: &Path) {
    if work.join(MARK).is_symlink() {
        gathered.report.lose(
            "the command ran a compile under an actprof of its own, so this run's handlers did not \
             reach it; leave out one of the two",
        );
    }
}
