//! `--heap`, `--leaks` and `--races` on a Rust host. Each test starts itself as that host.
#![allow(clippy::unwrap_used)]

mod support;

use actprof_core::Site;
use std::arch::asm;
use std::hint::black_box;
use std::sync::{Barrier, atomic::AtomicU64};
use support::*;

/// In the host, runs `compile` and returns `None`.
fn profile(flag: &str, compile: impl FnOnce()) -> Option<Report> {
    if std::env::var_os(actprof_runtime::WORK_VARIABLE).is_some() {
        compile();
        return None;
    }
    let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    let command = [program.to_str().unwrap(), "--exact", thread.name().unwrap()];
    Some(Scratch::new().profile(&[flag], &command))
}

fn pass<R>(name: &str, unit: &str, body: impl FnOnce() -> R) -> Option<R> {
    actprof_runtime::stack().hook(Site::pass(name)).run(unit, body)
}

#[inline(never)]
fn block(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

#[test]
fn the_system_allocator_is_counted_without_a_wrapper() {
    let compile = || drop(pass("keep", "f", || block(640)));
    let Some(report) = profile("--heap=*", compile) else { return };
    assert_eq!(report.metric("keep", "retained_bytes"), Some(640));
}

#[test]
fn a_forgotten_block_is_a_leak_and_a_returned_one_is_not() {
    let compile = || {
        let kept = pass("keep", "f", || block(640));
        pass("forget", "g", || black_box(block(321).leak().len()));
        drop(kept);
    };
    let Some(report) = profile("--leaks=*", compile) else { return };
    assert_eq!(report.warnings(), ["forget@g leaked 321 bytes; the stacks are in leaks.txt"]);
    assert_eq!(report.metric("keep", "leaked_bytes"), Some(0));
}

#[test]
fn a_race_is_tied_to_its_pass() {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    #[allow(unsafe_code)]
    // SAFETY: to Rust this is a relaxed load and a relaxed store.
    let unlocked_increment = || unsafe { asm!("inc qword ptr [{}]", in(reg) COUNT.as_ptr()) };
    let compile = || {
        let hook = |name| actprof_runtime::stack().hook(Site::pass(name));
        let (racy, calm, barrier) = (hook("racy"), hook("calm"), Barrier::new(2));
        let work = |unit| {
            barrier.wait();
            calm.run(unit, || black_box(1));
            racy.run(unit, unlocked_increment);
        };
        std::thread::scope(|threads| {
            ["f", "g"].map(|unit| drop(threads.spawn(move || work(unit))))
        });
    };
    let Some(report) = profile("--races=*", compile) else { return };
    assert!(report.metric("racy", "races").unwrap() > 0, "{report:?}");
    assert_eq!(report.metric("calm", "races"), Some(0));
}
