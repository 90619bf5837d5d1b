//! `--races`
#![allow(clippy::unwrap_used)]

mod memory;
mod support;

use memory::*;
use support::*;

#[test]
fn a_race_is_tied_to_its_pass_and_a_lock_is_no_race() {
    let scratch = Scratch::new();
    scratch.run(&["--races=*", "--strict"], &scene("races")).expect(4);
    let report = scratch.report();
    assert!(report.metric("racy", "races").unwrap() > 0 && report.is_complete(), "{report:?}");
    assert_eq!(report.metric("locked", "races"), Some(0));
    report.expect_warning("the stacks are in races.txt");
    let stacks = scratch.read("actprof-out/races.txt");
    assert!(stacks.starts_with("== racy@f") && stacks.contains("bump (memory_host.c"), "{stacks}");
}

#[test]
fn a_race_in_an_unselected_pass_is_not_reported() {
    let report = Scratch::new().profile(&["--races=locked", "--strict"], &scene("races"));
    assert_eq!(report.metric("*", "races"), Some(0));
}

#[test]
fn actprofs_work_for_nested_actions_on_threads_is_no_race() {
    let thread = "thread times 3 pass outer f%n pass inner g end end end end";
    let command = scripted(&format!("{thread} {thread} {thread} join"));
    let report =
        Scratch::new().profile(&["--races=*", "--races=outer/inner", "--strict"], &command);
    assert_eq!((report.count("inner", "runs"), report.metric("*", "races")), (9, Some(0)));
}

#[test]
fn two_valgrind_tools_are_refused() {
    Scratch::new().run(&["--races=*", "--leaks=*"], &scene("races")).expect_refusal("different");
}

#[test]
#[ignore = "needs MLIR 22"]
fn a_race_between_two_runs_of_a_function_pass_is_tied_to_it_in_mlir_opt() {
    let scratch = Scratch::new();
    let command = mlir_opt(&scratch, 2, "test-race,cse,canonicalize");
    let report = scratch.profile(&["--races=*"], &command);
    let stacks = scratch.read("actprof-out/races.txt");
    assert_eq!(report.metric("test-race", "races"), Some(1), "{stacks}");
    assert_eq!(report.metric("*", "races"), Some(1), "{stacks}");
    assert!(stacks.contains("Race::runOnOperation"), "{stacks}");
}
