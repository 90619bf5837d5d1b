//! `--load-dialect-plugin`. conda-forge's mlir-opt 19 links MLIR statically and exports it.

use super::*;

fn plugin_flag(scratch: &Scratch) -> String {
    format!("--load-dialect-plugin={}", scratch.actprof(&["plugin"]).expect(0).stdout.trim_end())
}

fn imitation(version: &str, flags: &[&str]) -> String {
    let version = format!("-DVERSION=\"{version}\"");
    build_fixture("cc", "static_mlir.c", &[&[&*version, "-ldl"], flags].concat())
}

#[test]
#[ignore = "needs MLIR 19"]
fn a_static_tool_skips_one_pass_while_timing_another_with_or_without_actprof_run() {
    let (scratch, tool) = (Scratch::new(), mlir_19("mlir-opt"));
    let plain = |flags| scratch.plain(&on_input(&tool, flags)).expect(0).stdout;
    let without_cse = plain(&["--canonicalize"]);
    assert_ne!(without_cse, plain(&["--cse", "--canonicalize"]));

    let command = on_input(&tool, &[&plugin_flag(&scratch), "--cse", "--canonicalize"]);
    assert_eq!(scratch.run(&SKIP_AND_TIME, &command).expect(0).stdout, without_cse);
    expect_skipped_and_timed(&scratch.report());
    assert_eq!(scratch.report().0["environment"]["mlir"], "19.1.7");

    let flags = SKIP_AND_TIME.join(" ") + " -o alone";
    assert_eq!(with_variable(&scratch, &flags, &command).expect(0).stdout, without_cse);
    expect_skipped_and_timed(&scratch.report_in("alone"));
}

#[test]
#[ignore = "needs MLIR 19"]
fn mlir_19_keeps_its_own_log_and_timing() {
    let (scratch, tool) = (Scratch::new(), mlir_19("mlir-opt"));
    let own = ["--cse", "--canonicalize", "--log-actions-to=log", "--mlir-timing"];
    scratch.plain(&on_input(&tool, &own)).expect(0);
    let lines = scratch.read("log").lines().count();
    let command = on_input(&tool, &[&own[..], &[&plugin_flag(&scratch)]].concat());
    let ran = scratch.run(&["--time", "*"], &command).expect(0);
    assert!(ran.stderr.contains("Execution time report"), "{}", ran.stderr);
    assert!(lines > 0 && scratch.read("log").lines().count() == lines);
    assert_eq!(scratch.report().count("*", "runs"), 2);
}

#[test]
#[ignore = "needs MLIR 19"]
fn mlir_19_counts_and_repeats_alike_with_threads_on_and_off() {
    let scratch = Scratch::new();
    scratch.workload(12, true);
    for (threads, flag) in [("on", "--verify-each"), ("off", "--mlir-disable-threading")] {
        let pipeline = "--pass-pipeline=builtin.module(func.func(cse,canonicalize,cse))";
        let command = [&*mlir_19("mlir-opt"), "in.mlir", pipeline, flag, &plugin_flag(&scratch)];
        let ran = scratch.run(&["--repeat", "cse#2=3", "--time", "cse#2"], &command).expect(0);
        assert_eq!(ran.stdout, scratch.plain(&command).expect(0).stdout);
        let report = scratch.report();
        assert_eq!((report.count("cse", "runs"), report.count("cse", "repeats")), (12, 24));
        assert_eq!(report.0["environment"]["threading"], threads);
    }
}

#[test]
#[ignore = "needs MLIR 22"]
fn the_plugin_beside_the_loader_counts_each_pass_once() {
    let scratch = Scratch::new();
    let command = on_input(&llvm_tool("mlir-opt"), &[&plugin_flag(&scratch), "--cse"]);
    assert_eq!(scratch.profile(&["--time", "cse"], &command).count("cse", "runs"), 1);
    with_variable(&scratch, "--time cse -o alone", &command).expect(0);
    assert_eq!(scratch.report_in("alone").count("cse", "runs"), 1);
}

#[test]
fn a_static_tool_is_told_its_route_before_it_runs() {
    let scratch = Scratch::new();
    for (flags, advice) in [
        (&["-rdynamic"][..], "add --load-dialect-plugin=\"$(actprof plugin)\""),
        (&[], "exports no symbols for a plugin either, so link actprof in"),
    ] {
        let both_streams = format!("exec \"$0\" run -- {} 2>&1", imitation("22.1.8", flags));
        let output = scratch.plain(&["sh", "-c", &both_streams, ACTPROF]).expect(0).stdout;
        let (first, second) = output.split_once('\n').unwrap();
        assert!(first.contains("links MLIR statically") && first.contains(advice), "{output}");
        assert!(second.starts_with("pass-execution"), "{output}");
    }
}

#[test]
fn a_tool_that_no_shim_fits_gets_the_reason_and_runs_on() {
    let scratch = Scratch::new();
    for (tool, reason) in [
        (imitation("18.1.8", &["-rdynamic"]), "MLIR 18.1 is not supported; use 19 to 22"),
        (imitation("21.0.0git", &["-rdynamic"]), "the headers of MLIR 21.0 are missing"),
        (imitation("22.1.8", &[]), "does not export MLIR's symbols"),
    ] {
        let ran = scratch.run(&[], &[tool, plugin_flag(&scratch)]).expect(0);
        assert!(ran.stdout.starts_with("pass-execution"));
        scratch.report().expect_warning(reason);
        assert!(!scratch.report().is_complete());
    }
}

#[test]
fn without_the_variable_the_plugin_does_nothing() {
    let scratch = Scratch::new();
    let ran = scratch.plain(&[imitation("18.1.8", &["-rdynamic"]), plugin_flag(&scratch)]);
    assert_eq!(ran.expect(0).stderr, "");
    assert!(scratch.list(".").is_empty());
}
