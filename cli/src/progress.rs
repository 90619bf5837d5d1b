//! What is said while a compile runs: the plugins' notices, and on a terminal how far it is.

use crate::view::{count, selector};
use actprof_results::{read_progress, say};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::io::{IsTerminal, stderr};
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// A short compile is over before the line would help.
const QUIET_AT_FIRST: Duration = Duration::from_secs(2);
const REFRESH: Duration = Duration::from_millis(400);

/// Runs `wait`, and meanwhile shows the `notices` and what the ledgers in `work` say.
pub fn show_while<T>(
    work: &Path,
    mut notices: impl FnMut() -> Vec<String> + Send,
    wait: impl FnOnce() -> T,
) -> T {
    let (waiting, ended) = channel::<()>();
    std::thread::scope(|threads| {
        // Where no thread can be started, the compile does without these.
        let _ = std::thread::Builder::new().spawn_scoped(threads, move || {
            crate::signals::profilers::block();
            let (start, mut line) = (Instant::now(), None::<ProgressBar>);
            while ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                for notice in notices() {
                    line.take().inspect(ProgressBar::finish_and_clear);
                    say("note", &notice);
                }
                if start.elapsed() >= QUIET_AT_FIRST && stderr().is_terminal() {
                    line.get_or_insert_with(new_line).set_message(describe(work, start.elapsed()));
                }
            }
            line.inspect(ProgressBar::finish_and_clear);
        });
        let _waiting = waiting;
        wait()
    })
}

fn new_line() -> ProgressBar {
    let style = ProgressStyle::with_template("actprof: {wide_msg}");
    ProgressBar::no_length().with_style(style.unwrap_or(ProgressStyle::default_spinner()))
}

fn describe(work: &Path, elapsed: Duration) -> String {
    let progress = read_progress(work);
    let running =
        progress.running.map(|at| format!(", in {}", selector(&at.kind, &at.name, &at.unit)));
    let (time, done) = (HumanDuration(elapsed), count(progress.ended));
    format!("{time}, {done} selected actions done{}", running.unwrap_or_default())
}
