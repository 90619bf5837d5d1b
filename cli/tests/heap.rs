//! `--heap`
#![allow(clippy::unwrap_used)]

mod memory;
mod support;

use memory::*;
use support::*;

/// An action's `alloc_count`, `alloc_bytes`, `peak_bytes` and `retained_bytes`.
fn numbers(report: &Report, action: &str) -> [i64; 4] {
    ["alloc_count", "alloc_bytes", "peak_bytes", "retained_bytes"]
        .map(|metric| report.metric(action, metric).unwrap_or_else(|| panic!("{report:?}")))
}

#[track_caller]
fn expect_no_numbers(report: &Report, warning: &str) {
    report.expect_warning(warning);
    assert_eq!((report.count("every", "runs"), report.metric("*", "alloc_count")), (1, None));
}

#[test]
fn every_allocation_function_is_counted_with_the_size_asked_for() {
    let report = Scratch::new().profile(&["--heap=*", "--strict"], &scene("heap"));
    assert_eq!(numbers(&report, "every"), [9, 33 + 128 + 5 + 7 + 3 + 9 + 10 + 1000 + 40, 1000, 40]);
    assert_eq!(numbers(&report, "release"), [0, 0, 0, -300]);
}

#[test]
fn an_enclosing_action_holds_the_nested_ones_and_nothing_of_actprof() {
    let flags = ["--heap=*", "--time=*#1", "--trace=*", "--flamegraph=*", "--counters=*"];
    let report = Scratch::new().profile(&flags, &scene("heap"));
    assert_eq!(numbers(&report, "keep"), [1, 300, 300, 300]);
    assert_eq!(numbers(&report, "outer"), [2, 800, 500, 300]);
}

#[test]
fn nothing_is_hooked_without_the_flag() {
    let maps = |flag| Scratch::new().run(&[flag], &["cat", "/proc/self/maps"]).expect(0).stdout;
    assert!(maps("--heap=*").contains("libactprof_heap"));
    assert!(!maps("--time=*").contains("libactprof_heap"));
}

#[test]
fn a_private_allocator_gets_a_warning_and_no_number() {
    let source = repository("cli/tests/fixtures/private_allocator.c");
    let source = source.to_str().unwrap();
    let shared = build_fixture("cc", "private_allocator.c", &["-shared", "-fPIC"]);
    for (flags, function) in [
        (&[source][..], "malloc"),
        (&["-Wl,--no-as-needed", &shared], "malloc"),
        (&[source, "-DONLY_NEW", "-rdynamic"], "operator new"),
    ] {
        let report = Scratch::new().profile(&["--heap=*"], &scene_with("cc", flags, "heap"));
        expect_no_numbers(&report, &format!("{function} is a private allocator's"));
    }
}

#[test]
fn a_c_host_without_the_hooks_gets_a_warning_and_no_number() {
    let (scratch, [host, name]) = (Scratch::new(), scene("heap"));
    Ran::of(scratch.command(host).arg(name).env("ACTPROF", "--heap=*")).expect(0);
    expect_no_numbers(&scratch.report(), "no allocation is hooked");
}

#[test]
fn the_demo_counts_cranelifts_allocations() {
    let scratch = Scratch::new();
    let function = "function %f(i32) -> i32 {\nblock0(v0: i32):\n v1 = iadd v0, v0\n return v1\n}";
    scratch.write("f.clif", function);
    scratch.actprof(&["demo", "--heap=*", "--strict", "f.clif"]).expect(0);
    let [count, bytes, peak, _] = numbers(&scratch.report(), "regalloc");
    assert!(count > 10 && peak > 0 && bytes > peak, "{count} {bytes} {peak}");
}

#[test]
#[ignore = "needs MLIR 22"]
fn a_function_pass_in_mlir_opt_is_exact_with_threads_on() {
    let scratch = Scratch::new();
    let command = mlir_opt(&scratch, 100, "cse,test-allocate,canonicalize");
    let ran = scratch.run(&["--heap=*", "--heap=pattern:*", "--strict"], &command).expect(0);
    assert_eq!(ran.stdout, scratch.plain(&command).expect(0).stdout);
    let report = scratch.report();
    assert_eq!(report.0["environment"]["threading"], "on");
    for index in 0..100 {
        assert_eq!(numbers(&report, &format!("test-allocate@f{index}")), [3, 5124, 5000, 100]);
    }
    assert!(report.metric("canonicalize", "alloc_count").unwrap() > 100);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn a_function_pass_is_exact_through_the_python_bindings() {
    let scratch = Scratch::new();
    let report = scratch.profile(&["--heap=*", "--strict"], &python(&scratch, 4, "test-allocate"));
    assert_eq!(numbers(&report, "test-allocate@f3"), [3, 5124, 5000, 100]);
}
