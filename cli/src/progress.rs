//! A line on the terminal that says how far a long compile is.

use crate::view::{count, selector};
use actprof_results::read_progress;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::io::{IsTerminal, stderr};
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

/// A short compile is over before the line would help.
const QUIET_AT_FIRST: Duration = Duration::from_secs(2);
const REFRESH: Duration = Duration::from_millis(500);

/// Runs `wait`, and meanwhile shows what the ledgers in `work` say.
pub fn show_while<T>(work: &Path, wait: impl FnOnce() -> T) -> T {
    if !stderr().is_terminal() {
        return wait();
    }
    let (waiting, ended) = channel::<()>();
    std::thread::scope(|threads| {
        // Where no thread can be started, the compile does without the line.
        let _ = std::thread::Builder::new().spawn_scoped(threads, move || {
            crate::signals::profilers::block();
            let style = ProgressStyle::with_template("actprof: {wide_msg}");
            let line = ProgressBar::no_length()
                .with_style(style.unwrap_or(ProgressStyle::default_spinner()));
            let mut pause = QUIET_AT_FIRST;
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let progress = read_progress(work);
                let running = progress
                    .running
                    .map(|at| format!(", in {}", selector(&at.kind, &at.name, &at.unit)));
                let (time, done) = (HumanDuration(line.elapsed()), count(progress.ended));
                line.set_message(format!(
                    "{time}, {done} selected actions done{}",
                    running.unwrap_or_default()
                ));
                pause = REFRESH;
            }
            if pause == REFRESH {
                line.finish_and_clear();
            }
        });
        let _waiting = waiting;
        wait()
    })
}
