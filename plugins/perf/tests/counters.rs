//! Counters on the real kernel.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod common;

use actprof_core::Site;
use actprof_perf::{Counters, Event};
use common::*;
use std::sync::Barrier;

const PAGES: i64 = 1000;

fn counting(names: &[&str]) -> Counters {
    Counters::new(names.iter().map(|name| name.parse().unwrap())).unwrap()
}

/// Faults once for each page. Maps of one page cannot become a huge page.
fn fault() {
    (0..PAGES).for_each(|_| memmap2::MmapMut::map_anon(1).unwrap()[0] = 1);
}

fn is_about(pages: i64, faults: i64) -> bool {
    (pages..pages + PAGES / 4).contains(&faults)
}

#[test]
#[ignore = "needs perf events"]
fn work_between_actions_or_on_another_thread_is_not_counted() {
    let (stack, totals) = stack_of(counting(&["task-clock", "page-faults"]));
    let (a, steps) = (stack.hook(Site::pass("a")), Barrier::new(2));
    std::thread::scope(|scope| {
        scope.spawn(|| (steps.wait(), fault(), steps.wait()));
        a.run("f", || (steps.wait(), fault(), steps.wait()));
        fault();
        a.run("f", fault);
    });
    let row = totals.row("pass", "a", "f");
    assert!(is_about(2 * PAGES, row.metrics["page-faults"]), "{row:?}");
    assert!(row.partial.is_empty() && totals.warnings().is_empty());

    let b = stack.hook(Site::pass("b"));
    (0..4).for_each(|_| _ = (b.run("f", || work(10)), work(30)));
    let milliseconds = totals.row("pass", "b", "f").metrics["task-clock"] / 1_000_000;
    assert!((36..80).contains(&milliseconds), "{milliseconds}");
}

#[test]
#[ignore = "needs perf events"]
fn an_action_includes_those_inside_it_on_threads_that_follow_each_other() {
    let (stack, totals) = stack_of(counting(&["page-faults", "page-faults"]));
    let cse = stack.hook(Site::pass("cse"));
    for _ in 0..3 {
        on_new_thread(|| cse.run("outer", || (fault(), cse.run("inner", fault))));
    }
    let faults = |unit| totals.row("pass", "cse", unit).metrics["page-faults"];
    assert!(is_about(3 * PAGES, faults("inner")) && is_about(6 * PAGES, faults("outer")));
}

#[test]
#[ignore = "needs perf events"]
fn a_forked_child_counts_its_own_work_and_not_its_parents_action() {
    let (stack, totals) = stack_of(counting(&["page-faults"]));
    let cse = stack.hook(Site::pass("cse"));
    let faults = |unit| totals.row("pass", "cse", unit).metrics.get("page-faults").copied();
    if cse.run("parent", || in_fork() && cse.run("child", fault).is_some()) == Some(true) {
        leave(
            faults("child").is_some_and(|count| is_about(PAGES, count))
                && faults("parent").is_none(),
        );
    }
    assert!(faults("parent").unwrap() < PAGES);
}

#[test]
#[ignore = "needs perf events"]
fn programs_that_an_action_starts_inherit_no_counter() {
    let (stack, _) = stack_of(counting(&["task-clock"]));
    let list = || std::process::Command::new("ls").args(["-l", "/proc/self/fd"]).output().unwrap();
    let open =
        String::from_utf8(stack.hook(Site::pass("link")).run("f", list).unwrap().stdout).unwrap();
    assert!(open.contains("pipe:") && !open.contains("perf_event"), "{open}");
}

#[test]
#[ignore = "needs perf events"]
fn the_usual_events_leave_out_missing_hardware_without_a_warning() {
    let (stack, totals) = stack_of(Counters::usual().unwrap());
    stack.hook(Site::pass("cse")).run("f", fault);
    let metrics = totals.row("pass", "cse", "f").metrics;
    assert!(metrics.contains_key("task-clock") && metrics.contains_key("page-faults"));
    assert!(metrics.values().all(|&count| count > 0), "{metrics:?}");
    assert_eq!(totals.warnings(), [""; 0]);
}

#[test]
#[ignore = "needs perf events"]
fn a_thread_that_gets_no_counter_makes_the_sum_partial() {
    let (stack, totals) = stack_of(counting(&["page-faults"]));
    let cse = stack.hook(Site::pass("cse"));
    cse.run("f", fault);
    on_new_thread(|| (fail_perf_events_with(libc::EMFILE), cse.run("f", fault)));
    let row = totals.row("pass", "cse", "f");
    assert!(is_about(PAGES, row.metrics["page-faults"]) && row.partial.contains("page-faults"));
    assert!(totals.warnings()[0].contains("cannot be counted"));
}

#[test]
fn a_denied_event_is_told_from_a_missing_one_and_neither_is_a_number() {
    let causes = [
        (libc::EACCES, "is denied"),
        (libc::EPERM, "is denied"),
        (libc::ENOENT, "is not supported"),
    ];
    for (errno, cause) in causes {
        on_new_thread(|| {
            fail_perf_events_with(errno);
            for (counters, event) in
                [(counting(&["cycles"]), "cycles"), (Counters::usual().unwrap(), "task-clock")]
            {
                let (stack, totals) = stack_of(counters);
                assert_eq!(stack.hook(Site::pass("cse")).run("f", || 7), Some(7));
                let (row, warnings) = (totals.row("pass", "cse", "f"), totals.warnings());
                assert_eq!((row.runs, row.metrics.len(), warnings.len()), (1, 0, 1));
                assert!(
                    warnings[0].starts_with(event) && warnings[0].contains(cause),
                    "{warnings:?}"
                );
            }
        });
    }
}

#[test]
fn names_that_would_give_no_number_or_a_false_one_are_refused() {
    for (name, fix) in [
        ("cycels", "perf list"),
        ("", "perf list"),
        ("cycles,instructions", "by itself"),
        ("cycles:x", ":u, :k or :uk"),
        ("context-switches:u", "would read 0"),
        ("task-clock:u", "drop the modifier"),
    ] {
        let error = name.parse::<Event>().unwrap_err().to_string();
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
#[ignore = "needs perf events"]
fn the_members_of_a_group_are_counted_under_their_own_names() {
    let events = Event::group("{task-clock, page-faults}:S").unwrap();
    let (stack, totals) = stack_of(Counters::new(events).unwrap());
    stack.hook(Site::pass("a")).run("f", fault);
    let row = totals.row("pass", "a", "f");
    assert!(row.metrics["task-clock"] > 0 && row.metrics["page-faults"] > 0, "{row:?}");
    assert!(row.partial.is_empty(), "{row:?}");
    assert!(Event::group("{cycles,branches},faults").is_err());
}
