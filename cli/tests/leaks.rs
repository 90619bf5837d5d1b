//! `--leaks`
#![allow(clippy::unwrap_used)]

mod memory;
mod support;

use memory::*;
use support::*;

const ALL_BUT_UNSELECTED: [&str; 3] = ["--leaks=*", "--leaks=!unselected", "--strict"];

fn leaked(report: &Report, action: &str) -> i64 {
    report.metric(action, "leaked_bytes").unwrap_or_else(|| panic!("{action}: {report:?}"))
}

/// The part of `leaks.txt` about one row.
fn stacks(scratch: &Scratch, action: &str) -> String {
    let text = scratch.read("actprof-out/leaks.txt");
    let part = text.split("== ").find(|part| part.starts_with(&format!("{action}\n")));
    part.unwrap_or_else(|| panic!("{action}: {text}")).into()
}

/// Runs a build of the scene `leaks`.
#[track_caller]
fn expect_each_leak_charged_to_its_action(command: &[String], tool: &str) {
    let scratch = Scratch::new();
    let mut actprof = scratch.prepare("run", &ALL_BUT_UNSELECTED, command);
    let ran = Ran::of(actprof.env("ASAN_OPTIONS", "leak_check_at_exit=0")).expect(4);
    assert!(ran.stdout == "compiled\n" && !ran.stderr.contains("Sanitizer"), "{ran:?}");
    let report = scratch.report();
    assert_eq!(report.0["environment"]["leak_checker"], tool, "{report:?}");
    let actions = ["tidy", "keep", "leaky@f1", "leaky@f2", "forget", "list", "outer", "inner"];
    assert_eq!(actions.map(|action| leaked(&report, action)), [0, 0, 0, 123, 300, 1016, 5, 77]);
    assert!(report.is_complete() && report.warnings().len() == 5, "{report:?}");
    report.expect_warning("leaky@f2 leaked 123 bytes; the stacks are in leaks.txt");
    let leaky = stacks(&scratch, "leaky@f2");
    assert!(leaky.contains("memory_host.c") && !leaky.contains("999"), "{leaky}");
    assert!(stacks(&scratch, "forget@f1").contains("keep"));
    assert!(stacks(&scratch, "list@<a> & %20?").contains("lose_list"));
}

#[test]
fn memcheck_charges_each_leak_to_the_action_that_lost_the_pointer() {
    expect_each_leak_charged_to_its_action(&scene("leaks"), "memcheck");
}

#[test]
fn a_host_with_a_shared_sanitizer_uses_its_own_leak_check() {
    let command = scene_with("cc", &["-fsanitize=address"], "leaks");
    expect_each_leak_charged_to_its_action(&command, "lsan");
}

#[test]
#[ignore = "needs clang 22"]
fn a_host_with_a_static_sanitizer_uses_its_own_leak_check_inside_a_build() {
    let command = scene_with(&llvm_tool("clang"), &["-fsanitize=address"], "leaks");
    expect_each_leak_charged_to_its_action(&[&["env".into()], &command[..]].concat(), "lsan");
}

#[test]
fn a_sanitizer_with_leak_detection_off_gives_a_warning_and_no_number() {
    let (scratch, command) = (Scratch::new(), scene_with("cc", &["-fsanitize=address"], "leaks"));
    let mut actprof = scratch.prepare("run", &["--leaks=leaky"], &command);
    Ran::of(actprof.env("ASAN_OPTIONS", "detect_leaks=0")).expect(0);
    scratch.report().expect_warning("leak detection off");
    assert_eq!(scratch.report().metric("*", "leaked_bytes"), None);
}

#[test]
fn the_sanitizers_own_report_and_exit_code_pass_through() {
    let (scratch, command) = (Scratch::new(), scene_with("cc", &["-fsanitize=address"], "leaks"));
    let ran = scratch.run(&["--leaks=leaky"], &command).expect(1);
    assert_eq!(ran.stderr.matches("LeakSanitizer: detected memory leaks").count(), 1, "{ran:?}");

    let mut actprof = scratch.prepare("run", &["--leaks=leaky"], &command);
    Ran::of(actprof.env("ASAN_OPTIONS", "log_path=asan")).expect(1);
    let log = scratch.list(".").into_iter().find(|name| name.starts_with("asan.")).unwrap();
    assert_eq!(scratch.read(&log).matches("detected memory leaks").count(), 1);
}

#[test]
fn a_shared_sanitizer_starts_behind_the_preloaded_libraries() {
    let (scratch, [host, name]) =
        (Scratch::new(), scene_with("cc", &["-fsanitize=address"], "races"));
    let report = scratch.profile(&["--time=*", "--heap=*"], &[&host, &name]);
    assert!(report.metric("racy", "wall_ns").is_some());
    report.expect_warning("a sanitizer's");
    // As under a test runner that sets the variable for itself.
    scratch.profile(&["--strict"], &["env", "ASAN_OPTIONS=detect_leaks=1", &host, &name]);
}

#[test]
fn a_leak_on_one_thread_is_not_charged_to_an_action_on_another() {
    let scratch = Scratch::new();
    let report = scratch.profile(&["--leaks=leaky"], &scene("threaded-leaks"));
    assert_eq!([leaked(&report, "leaky@f1"), leaked(&report, "leaky@f2")], [0, 3 * 123]);
    assert_eq!(report.warnings().len(), 1, "{report:?}");
    let report = scratch.profile(&["--leaks=leaky@f1", "--strict"], &scene("threaded-leaks"));
    assert_eq!(leaked(&report, "leaky"), 0);
}

#[test]
fn an_action_that_waits_for_another_threads_action_does_not_deadlock() {
    let command = scripted("pass outer m thread pass inner f end end join end");
    let report = Scratch::new().profile(&["--leaks=outer", "--leaks=inner", "--strict"], &command);
    assert_eq!([leaked(&report, "outer"), leaked(&report, "inner")], [0, 0]);
}

#[test]
fn a_forked_child_does_not_double_a_leak() {
    let scratch = Scratch::new();
    let report = scratch.profile(&["--leaks=leaky"], &scene("forks"));
    assert_eq!((leaked(&report, "leaky"), report.is_complete()), (123, true));
    assert_eq!(stacks(&scratch, "leaky@f1").matches("definitely lost").count(), 1);
}

#[test]
fn another_memory_error_is_tied_to_its_action_even_if_unselected_work_had_it_first() {
    let scratch = Scratch::new();
    let ran = scratch.run(&ALL_BUT_UNSELECTED, &scene("errors")).expect(4);
    assert!(ran.stderr.starts_with("actprof: note: --leaks '*' scans all memory twice"), "{ran:?}");
    let report = scratch.report();
    let errors = ["tidy", "overrun"].map(|action| report.metric(action, "memory_errors"));
    assert_eq!(errors, [Some(0), Some(1)]);
    report.expect_warning("overrun@f2 had 1 memory error;");
    assert!(stacks(&scratch, "overrun@f2").contains("Invalid write of size 1"));
}

#[test]
fn a_suppression_file_hides_a_known_leak() {
    let (scratch, flags) = (Scratch::new(), ["--leaks=leaky", "--leak-suppressions=known.supp"]);
    scratch.run(&flags, &scene("forks")).expect_refusal("cannot read known.supp");
    scratch.write("known.supp", "{\nknown\nMemcheck:Leak\nfun:malloc\nfun:lose\n}\n");
    assert_eq!(leaked(&scratch.profile(&flags, &scene("forks")), "leaky"), 0);
}

#[test]
#[ignore = "needs MLIR 22"]
fn the_leaking_pass_and_function_are_named_in_mlir_opt() {
    let scratch = Scratch::new();
    let command = mlir_opt(&scratch, 3, "cse,test-leak,canonicalize");
    let ran = scratch.run(&["--leaks=*", "--strict"], &command).expect(4);
    assert_eq!(ran.stdout, scratch.plain(&command).expect(0).stdout);
    let report = scratch.report();
    assert_eq!(report.warnings(), ["test-leak@f1 leaked 4321 bytes; the stacks are in leaks.txt"]);
    let actions = ["cse", "test-leak", "canonicalize"];
    assert_eq!(actions.map(|action| leaked(&report, action)), [0, 4321, 0]);
    assert!(stacks(&scratch, "test-leak@f1").contains("Leak::runOnOperation"));
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn the_python_bindings_show_the_planted_leak_and_no_false_one() {
    let scratch = Scratch::new();
    let report = scratch.profile(&["--leaks=*"], &python(&scratch, 2, "cse,test-leak"));
    assert_eq!(report.warnings(), ["test-leak@f1 leaked 4321 bytes; the stacks are in leaks.txt"]);
    assert_eq!(["cse", "test-leak"].map(|action| leaked(&report, action)), [0, 4321]);
}

#[test]
#[ignore = "needs MLIR 22"]
fn mlir_opt_with_a_preloaded_sanitizer_names_the_leaking_pass_and_function() {
    let scratch = Scratch::new();
    let command = mlir_opt(&scratch, 3, "cse,test-leak,canonicalize");
    let asan = stdout_of(std::process::Command::new("cc").arg("-print-file-name=libasan.so"));
    let mut actprof = scratch.prepare("run", &["--leaks=*"], &command);
    Ran::of(actprof.env("LD_PRELOAD", asan.trim()).env("ASAN_OPTIONS", "leak_check_at_exit=0"))
        .expect(0);
    let report = scratch.report();
    assert_eq!(report.0["environment"]["leak_checker"], "lsan");
    assert_eq!(report.warnings(), ["test-leak@f1 leaked 4321 bytes; the stacks are in leaks.txt"]);
}

#[test]
fn actprof_with_every_native_plugin_on_threads_leaks_nothing() {
    let thread = "thread times 3 pass outer f%n pass inner g spin 1000 end end end end";
    let valgrind = ["valgrind", "-q", "--leak-check=full", "--error-exitcode=9"];
    let valgrind = valgrind.into_iter().chain(["--errors-for-leak-kinds=definite,indirect"]);
    let host = scripted(&format!("{thread} {thread} join"));
    let command: Vec<_> = valgrind.map(String::from).chain(host).collect();
    let flags = ["time", "trace", "itt", "counters", "flamegraph", "heap"];
    let flags = flags.map(|flag| format!("--{flag}=*"));
    let flags: Vec<_> = flags.iter().map(String::as_str).chain(["--skip=inner#2"]).collect();
    let report = Scratch::new().profile(&flags, &command);
    assert_eq!((report.count("inner", "runs"), report.count("inner", "skipped")), (5, 1));
}
