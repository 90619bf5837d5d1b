//! The real `perf record`, read back with the real `perf script`.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod common;

use actprof_core::Site;
use actprof_perf::{FILE, Marks, Recorder, Recording};
use common::*;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};
use tempfile::{TempDir, tempdir};

/// Keeps the tests apart, since a recorder samples the whole process.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes a sample every `period` nanoseconds of processor time.
fn record(period: &str, compile: impl FnOnce(&actprof_core::Stack)) -> (TempDir, PathBuf) {
    let dir = tempdir().unwrap();
    let recorder = Recorder::start(dir.path(), &["-e", "cpu-clock:u", "-c", period]).unwrap();
    let (stack, totals) =
        stack_of(Marks::new().unwrap().gate(Recorder::control(dir.path()).unwrap()));
    compile(&stack);
    recorder.stop().unwrap();
    assert!(totals.warnings().is_empty());
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    let path = dir.path().join(FILE);
    (dir, path)
}

const MILLISECOND: &str = "1000000";

/// The mark of each sample. perf must have nothing to complain of.
fn marks(path: &Path) -> Vec<String> {
    let output =
        Command::new("perf").args(["script", "-F", "comm", "-i"]).arg(path).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).lines().map(|line| line.trim().into()).collect()
}

fn count(marks: &[String], mark: &str) -> usize {
    marks.iter().filter(|found| *found == mark).count()
}

/// Whether `samples` fit so many milliseconds of work. The work's own reading of its clock is in the
/// kernel, which is not sampled.
fn is_about(milliseconds: usize, samples: usize) -> bool {
    (milliseconds * 6 / 10..=milliseconds * 14 / 10).contains(&samples)
}

#[test]
#[ignore = "needs perf"]
fn work_between_actions_is_not_sampled_and_work_beside_them_has_another_name() {
    let _alone = alone();
    let (_dir, path) = record(MILLISECOND, |stack| {
        let (a, steps) = (stack.hook(Site::pass("a")), Barrier::new(2));
        (0..10).for_each(|_| _ = (a.run("f", || work(5)), work(20)));
        std::thread::scope(|scope| {
            let beside = || (steps.wait(), work(200), steps.wait());
            std::thread::Builder::new().name("b".into()).spawn_scoped(scope, beside).unwrap();
            a.run("f", || (steps.wait(), steps.wait()));
        });
    });
    let marks = marks(&path);
    let (a, b) = (count(&marks, "a"), count(&marks, "b"));
    assert!(is_about(10 * 5, a) && is_about(200, b), "{a} and {b}");
    // Between actions the thread has its own name. Only a switch itself can be sampled under it.
    assert!(marks.len() - a - b <= 2 * 11, "{marks:?}");
}

#[test]
#[ignore = "needs perf"]
fn joined_recordings_hold_every_sample_under_its_mark_in_any_order() {
    let _alone = alone();
    let names = ["a", "b", "c"];
    let parts = names.map(|name| {
        record(MILLISECOND, |stack| _ = stack.hook(Site::pass(name)).run("f", || work(30)))
    });
    let expected = [0, 1, 2].map(|part| count(&marks(&parts[part].1), names[part]));
    let (open, whole) = (|path: &Path| Recording::open(path).unwrap(), &parts[2].1);
    open(whole).append(&open(&parts[1].1)).unwrap();
    open(whole).append(&open(&parts[0].1)).unwrap();

    let marks = marks(whole);
    assert!(expected.iter().all(|&samples| is_about(30, samples)), "{expected:?}");
    assert_eq!(names.map(|name| count(&marks, name)), expected);
    assert_eq!(open(whole).tally().unwrap().unwrap().samples, marks.len() as u64);

    let (before, (_dir, unlike)) = (std::fs::read(whole).unwrap(), record("500000", |_| ()));
    assert!(open(whole).append(&open(&unlike)).is_err());
    assert_eq!(std::fs::read(whole).unwrap(), before);
    for length in [0, 50, before.len() / 2, before.len() - 1] {
        std::fs::write(whole, &before[..length]).unwrap();
        assert!(Recording::open(whole).is_err(), "{length}");
    }
}

#[test]
#[ignore = "needs perf"]
fn a_perf_that_cannot_start_says_why_and_leaves_nothing() {
    let (_alone, dir) = (alone(), tempdir().unwrap());
    let failure =
        |options: &[&str]| Recorder::start(dir.path(), options).err().unwrap().to_string();
    let bad_option = failure(&["--no-such-option"]);
    assert!(
        bad_option.contains("unknown option") && bad_option.lines().count() == 1,
        "{bad_option}"
    );
    let denied = on_new_thread(|| (fail_perf_events_with(libc::EPERM), failure(&[])).1);
    assert!(denied.starts_with("perf is denied") && denied.contains("PERFMON"), "{denied}");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}
