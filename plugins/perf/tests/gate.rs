//! The gate, against a stand-in for perf that notes what it is told.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::unwrap_used)]

mod common;

use actprof_core::{Hook, Site, Totals};
use actprof_perf::{Control, Marks};
use common::*;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tempfile::TempDir;

fn fifos() -> (TempDir, Control) {
    let dir = tempfile::tempdir().unwrap();
    let control = Control::new(dir.path().join("ctl"), dir.path().join("ack"));
    for path in [&control.commands, &control.replies] {
        let path = std::ffi::CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: the pointer is to a string that ends in a zero.
        assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
    }
    (dir, control)
}

fn both_ends(control: &Control) -> [File; 2] {
    [&control.commands, &control.replies]
        .map(|path| File::options().read(true).write(true).open(path).unwrap())
}

/// Answers `count` commands, and ends when it has read one more.
fn perf(control: &Control, count: usize) -> impl Fn() -> Vec<String> + Sync + use<> {
    let ([commands, mut replies], heard) = (both_ends(control), Arc::new(Mutex::new(vec![])));
    let noted = heard.clone();
    std::thread::spawn(move || {
        for (_, command) in
            BufReader::new(commands).lines().enumerate().take_while(|(n, _)| *n < count)
        {
            noted.lock().unwrap().push(command.unwrap());
            replies.write_all(b"ack\n\0").unwrap();
        }
    });
    move || heard.lock().unwrap().clone()
}

fn gated(control: &Control) -> (Hook, Arc<Totals>) {
    let (stack, totals) = stack_of(Marks::new().unwrap().gate(control.clone()));
    (stack.hook(Site::pass("cse")), totals)
}

fn impatient(control: &Control) -> Control {
    Control { patience: Duration::from_millis(300), ..control.clone() }
}

fn compiles_with_one_warning(control: &Control) -> String {
    let (cse, totals) = gated(control);
    assert!((0..1000).all(|run| cse.run("f", || run) == Some(run)));
    let [warning] = totals.warnings().try_into().unwrap();
    warning
}

#[test]
fn nested_actions_other_threads_and_other_processes_do_not_close_the_gate() {
    let (_dir, control) = fifos();
    let (heard, (cse, totals)) = (perf(&control, usize::MAX), gated(&control));
    cse.run("f", || {
        cse.run("nested", || ());
        on_new_thread(|| cse.run("thread", || ()));
        if in_fork() {
            leave(cse.run("process", || ()).is_some() && totals.warnings().is_empty());
        }
        assert_eq!(heard(), ["enable"]);
    });
    assert_eq!(heard(), ["enable", "disable"]);
}

#[test]
fn perf_is_on_inside_every_action_of_racing_threads_and_off_after_the_last() {
    let (_dir, control) = fifos();
    let (heard, (cse, totals)) = (perf(&control, usize::MAX), gated(&control));
    let is_on = || heard().last().unwrap() == "enable";
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!((0..100).all(|_| cse.run("f", is_on).unwrap())));
        }
    });
    assert!(
        heard().chunks(2).all(|pair| pair == ["enable", "disable"]) && totals.warnings().is_empty()
    );
}

#[test]
fn a_process_that_dies_inside_an_action_gives_up_its_share() {
    let (_dir, control) = fifos();
    let (heard, (cse, totals)) = (perf(&control, usize::MAX), gated(&control));
    if in_fork() {
        // SAFETY: the call has no preconditions.
        cse.run("f", || unsafe { libc::raise(libc::SIGKILL) });
    }
    cse.run("f", || ());
    assert_eq!(heard(), ["enable", "enable", "disable"]);
    assert!(totals.warnings().is_empty());
}

#[test]
fn a_child_that_returns_through_its_parents_action_leaves_the_gate_open() {
    let (_dir, control) = fifos();
    let (heard, (cse, _)) = (perf(&control, usize::MAX), gated(&control));
    let Some(inside) = cse.run("f", || (!in_fork()).then(&heard)).flatten() else { leave(true) };
    assert_eq!(inside, ["enable"]);
    assert_eq!(heard(), ["enable", "disable"]);
}

#[test]
fn named_events_are_switched_one_by_one() {
    let (_dir, control) = fifos();
    let heard = perf(&control, usize::MAX);
    gated(&Control { events: vec!["a".into(), "b:u".into()], ..control }).0.run("f", || ());
    assert_eq!(heard(), ["enable a", "enable b:u", "disable a", "disable b:u"]);
}

#[test]
fn a_fifo_without_a_reader_costs_one_warning() {
    assert!(compiles_with_one_warning(&fifos().1).starts_with("no perf reads"));
}

#[test]
fn a_silent_reader_is_waited_for_once() {
    let (_dir, control) = fifos();
    let [commands, _replies] = both_ends(&control);
    assert!(compiles_with_one_warning(&impatient(&control)).starts_with("perf does not answer"));
    assert_eq!(BufReader::new(commands).fill_buf().unwrap(), b"enable\n");
}

#[test]
fn a_process_that_is_stuck_in_its_turn_does_not_hang_the_others() {
    let (_dir, control) = fifos();
    let [commands, _replies] = both_ends(&control);
    commands.lock().unwrap();
    assert!(compiles_with_one_warning(&impatient(&control)).starts_with("perf does not answer"));
}

#[test]
fn a_reader_that_ends_before_it_answers_costs_one_warning() {
    let (_dir, control) = fifos();
    let _heard = perf(&control, 3);
    assert!(compiles_with_one_warning(&control).contains("no longer switched"));
}

#[test]
fn a_reader_that_ends_during_an_action_raises_no_sigpipe() {
    let (_dir, control) = fifos();
    if in_fork() {
        // SAFETY: only this child is affected. Rust ignores the signal, and C++ compilers do not.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let ([commands, replies], (cse, totals)) = (both_ends(&control), gated(&control));
        // The share of another process, which spares this one from asking on its way in.
        replies.lock_shared().unwrap();
        cse.run("f", || drop((commands, replies)));
        leave(matches!(&totals.warnings()[..], [only] if only.starts_with("no perf reads")));
    }
}

#[test]
fn a_plain_file_is_not_written_to() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let warning = compiles_with_one_warning(&Control::new(file.path(), file.path()));
    assert!(warning.contains("is not a FIFO"), "{warning}");
    assert_eq!(file.as_file().metadata().unwrap().len(), 0);
}
