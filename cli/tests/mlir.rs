//! The main job, on an unmodified mlir-opt.
#![allow(clippy::unwrap_used)]

mod support;
use support::itt::Recording;
use support::*;

#[test]
#[ignore = "needs MLIR"]
fn skipping_equals_removing_while_other_passes_are_timed_and_marked() {
    for threads in [true, false] {
        let scratch = Scratch::new();
        let compile = scratch.workload(200, threads);
        let flags = ["--strict", "--skip", "cse", "--time", "*", "--itt", "canonicalize"];
        let (ran, tasks) = Recording::of(&scratch, &flags, &compile);
        let without: Vec<_> = compile.iter().map(|word| word.replace(",cse", "")).collect();
        assert!(ran.expect(0).stdout == scratch.plain(&without).expect(0).stdout);

        let report = scratch.report();
        assert_eq!(
            (tasks.count("begin canonicalize"), report.count("canonicalize", "runs")),
            (601, 601)
        );
        assert_eq!(
            (report.count("cse", "skipped"), report.count("affine-scalrep", "runs")),
            (601, 200)
        );
        assert_eq!(tasks.count("unit f137"), 3);
    }
}

#[test]
#[ignore = "needs MLIR"]
fn observing_every_action_changes_no_byte() {
    let scratch = Scratch::new();
    let compile = scratch.workload(4, true);
    assert!(
        scratch.run(&["--strict", "--time", "*:*"], &compile).expect(0).stdout
            == scratch.plain(&compile).stdout
    );
    let report = scratch.report();
    let kinds: std::collections::BTreeSet<_> =
        report.rows("*").iter().map(|row| row["kind"].as_str().unwrap()).collect();
    assert_eq!(
        Vec::from_iter(kinds),
        [
            "GreedyPatternRewriteIteration",
            "apply-conversion",
            "pass",
            "pattern",
            "phase",
            "pipeline",
            "process"
        ]
    );
}

#[test]
#[ignore = "needs MLIR"]
fn a_run_number_picks_the_same_run_with_threads_on_and_off() {
    let scratch = Scratch::new();
    let outputs = [true, true, true, false].map(|threads| {
        let flags =
            ["--skip", "cse@f3#2", "--skip", "canonicalize@f3#3", "--skip", "*@builtin.module"];
        let output = scratch.run(&flags, &scratch.workload(12, threads)).expect(0).stdout;
        assert_eq!(
            (scratch.report().count("cse@f3", "skipped"), scratch.report().count("cse", "skipped")),
            (1, 2)
        );
        output
    });
    assert!(outputs.iter().all(|output| *output == outputs[0]));
}

#[test]
#[ignore = "needs MLIR"]
fn nesting_is_followed_onto_pool_threads_and_names_have_every_spelling() {
    for threads in [true, false] {
        let scratch = Scratch::new();
        let compile = odd_compile(
            &scratch,
            "func.func(cse),odd{inner=func.func(cse,canonicalize)},canonicalize",
            threads,
        );
        let flags = [
            "--strict",
            "--count",
            "odd/CSE",
            "--count",
            "pipeline:func.func/Canonicalizer/pattern:MulIMulIConstant",
        ];
        let report = scratch.profile(&flags, &compile);
        assert_eq!((report.count("cse", "runs"), report.rows("*").len()), (4, 8));
    }
}

#[test]
#[ignore = "needs MLIR"]
fn a_wildcard_skips_neither_adaptors_nor_what_mlir_needs() {
    let scratch = Scratch::new();
    let report =
        scratch.profile(&["--skip", "*:*"], &odd_compile(&scratch, "func.func(cse)", true));
    assert_eq!((report.count("cse", "skipped"), report.count("func.func", "runs")), (4, 1));
    report.expect_warning("pipeline:func.func was not skipped");

    let report = scratch.profile(
        &["--skip", "convert-pdl-to-pdl-interp"],
        &odd_compile(&scratch, "convert-pdl-to-pdl-interp", true),
    );
    assert_eq!(report.count("*", "runs"), 1);
    report.expect_warning("the compiler requires it");
}

#[test]
#[ignore = "needs MLIR"]
fn a_nested_failure_under_every_plugin_keeps_the_diagnostic_and_closes_every_zone() {
    let scratch = Scratch::new();
    let compile = odd_compile(&scratch, "odd{inner=func.func(cse,odd{mode=fail})}", false);
    let plain = scratch.plain(&compile).expect(1);
    let native = ["time", "trace", "counters", "flamegraph", "heap"];
    for plugins in [&native[..], &["callgrind"], &["leaks"]] {
        let flags: Vec<_> = plugins.iter().map(|plugin| format!("--{plugin}=odd")).collect();
        let flags: Vec<_> =
            flags.iter().map(String::as_str).chain(["--itt=*", "--repeat=cse=2"]).collect();
        let ran = Recording::of(&scratch, &flags, &compile).0.expect(1);
        assert!(
            ran.stderr.contains(&plain.stderr) && ran.stderr.matches("odd has failed").count() == 1,
            "{}",
            ran.stderr
        );
        let report = scratch.report();
        assert!(report.is_complete() && report.count("odd@f1", "runs") == 1, "{report:?}");
        assert!(
            report.warnings().iter().all(|warning| !warning.contains("Invalid")),
            "{:?}",
            report.warnings()
        );
    }
}

#[test]
#[ignore = "needs MLIR"]
fn a_pass_that_aborts_is_named_with_its_function() {
    let scratch = Scratch::new();
    scratch.run(&[], &odd_compile(&scratch, "func.func(cse,odd{mode=abort})", false)).expect(134);
    assert_eq!(
        (scratch.report().unfinished(), scratch.report().count("cse", "runs")),
        (vec!["mlir-opt@small.mlir".into(), "odd@f1".into()], 2)
    );
}

#[test]
#[ignore = "needs MLIR"]
fn a_pass_may_nest_itself_and_delete_the_units() {
    let scratch = Scratch::new();
    let compile = odd_compile(&scratch, "odd{inner=func.func(cse),odd{mode=erase}}", false);
    let report = scratch.profile(&["--strict", "--callgrind", "*"], &compile);
    let [own, total] =
        ["self_instructions", "instructions"].map(|metric| report.metric("odd", metric).unwrap());
    assert_eq!(report.count("odd", "runs"), 2);
    assert_eq!(own + report.metric("cse", "instructions").unwrap(), total);
    let profile = scratch.read("actprof-out/callgrind/odd.out");
    assert!(
        profile
            .ends_with(&format!("totals: {}\n", report.metric("*", "self_instructions").unwrap()))
    );
}

#[test]
#[ignore = "needs MLIR"]
fn work_handed_to_the_pool_is_not_missed() {
    for pipeline in ["odd{mode=pool}", "odd{inner=func.func(cse)}"] {
        let scratch = Scratch::new();
        let flags = ["--counters=*", "--event=task-clock", "--strict"];
        let report = scratch.profile(&flags, &odd_compile(&scratch, pipeline, true));
        assert!(!report.rows("odd")[0]["partial"].is_array(), "{pipeline}");
        let [outer, inner] = ["odd", "cse"].map(|name| report.metric(name, "task-clock"));
        assert!(outer > inner, "{pipeline}: {outer:?}, {inner:?}");
    }
}

#[test]
#[ignore = "needs MLIR"]
fn the_hosts_own_logging_counters_and_timing_still_work() {
    let scratch = Scratch::new();
    let mut compile = odd_compile(&scratch, "func.func(cse,canonicalize)", false);
    compile.extend(["--log-actions-to=actions.log", "--mlir-timing"].map(String::from));
    let ran = scratch.run(&["--time", "cse", "--skip", "canonicalize"], &compile).expect(0);
    assert!(ran.stderr.contains("Execution time report"));
    assert_eq!(scratch.read("actions.log").matches("running `CSE`").count(), 4);
    assert_eq!(
        (scratch.report().count("cse", "runs"), scratch.report().count("canonicalize", "skipped")),
        (4, 4)
    );

    compile.truncate(compile.len() - 2);
    compile.push("--mlir-debug-counter=pass-execution-skip=0,pass-execution-count=2".into());
    assert_eq!(scratch.profile(&["--time=*"], &compile).count("*", "runs"), 1);
}

#[test]
#[ignore = "needs MLIR"]
fn every_context_of_a_process_is_kept_and_counts_its_own_runs() {
    let scratch = Scratch::new();
    let mut compile = odd_compile(&scratch, "func.func(cse)", true);
    scratch.write("small.mlir", [scratch.read("small.mlir").as_str(); 3].join("// -----\n"));
    compile.push("--split-input-file".into());
    assert_eq!(
        scratch.profile(&["--strict", "--time", "cse@f0#1"], &compile).count("cse", "runs"),
        3
    );
}

#[test]
#[ignore = "needs MLIR"]
fn a_first_run_needs_no_other_program_and_ignores_the_flag_for_headers() {
    let scratch = Scratch::new();
    let compile = scratch.workload(1, true);
    let flags = ["--llvm-config", "/bin/true", "--repeat=cse=3", "--strict"];
    let mut run = scratch.prepare("run", &flags, &compile);
    Ran::of(run.env("ACTPROF_CACHE_DIR", "cache").env("PATH", "/nowhere")).expect(0);
    let [runs, repeats] = ["runs", "repeats"].map(|field| scratch.report().count("cse", field));
    assert!(runs > 0 && repeats == 2 * runs);
}

#[test]
#[ignore = "needs MLIR 22"]
fn applied_patterns_are_those_that_mlirs_own_listener_hears_of() {
    let scratch = Scratch::new();
    let lowered = scratch.plain(&scratch.workload(2, false)[..2]).expect(0).stdout;
    let sums = "func.func @sums(%x: i32) -> i32 {\n %c = arith.constant 1 : i32\n %z = arith.constant 0 : i32\n\
        %a = arith.addi %x, %c : i32\n %b = arith.addi %a, %c : i32\n %m = arith.xori %b, %z : i32\n return %m : i32\n}";
    scratch.write("in.mlir", lowered + sums);
    let command = |pass: &str| {
        let (opt, plugin) = (llvm_tool("mlir-opt"), mlir_plugin("listened_patterns.cpp"));
        let pipeline = format!("--pass-pipeline=builtin.module(lower-affine,{pass})");
        [opt, plugin, pipeline, "in.mlir".into(), "--mlir-disable-threading".into()]
    };
    let heard = scratch.plain(&command("listened")).expect(0).stderr;
    assert!(heard.lines().any(|line| line.starts_with("applied ")), "{heard}");
    for pass in ["listened", "canonicalize"] {
        let flags = ["--time=canonicalize/pattern:*", "--count=fold:*"];
        let report = scratch.profile(&flags, &command(pass));
        let mut attempts = 0;
        for row in report.rows("*").into_iter().filter(|row| row["kind"] == "pattern") {
            let name = row["name"].as_str().unwrap();
            for outcome in
                ["applied", "unapplied"].into_iter().filter(|_| !name.starts_with("unnamed("))
            {
                let count =
                    heard.lines().filter(|line| *line == format!("{outcome} {name}")).count();
                assert_eq!(report.metric(name, outcome), Some(count as i64), "{outcome} {name}");
            }
            let metric = |name| row["metrics"][name].as_i64().unwrap();
            assert_eq!(metric("unapplied_wall_ns") == metric("wall_ns"), metric("applied") == 0);
            attempts += metric("applied") + metric("unapplied");
        }
        assert_eq!(attempts as usize, heard.lines().count());
        assert_eq!(report.metric("arith.xori@sums", "applied"), Some(1));
        assert_eq!(report.metric("func.return@sums", "applied"), Some(0));
    }
}

#[test]
#[ignore = "needs MLIR"]
fn a_module_with_one_function_is_selected_by_that_functions_name_too() {
    let kernel = "func.func private @helper()\nfunc.func @kernel() { return }\n";
    for (text, runs) in
        [(kernel.into(), 1), (format!("{kernel}func.func @other() {{ return }}"), 0)]
    {
        let scratch = Scratch::new();
        scratch.write("in.mlir", text);
        let report =
            scratch.profile(&["--count=cse@kernel"], &[&llvm_tool("mlir-opt"), "in.mlir", "--cse"]);
        assert_eq!(report.count("cse@builtin.module", "runs"), runs);
    }
}
