//! `--runs`, `--prepare` and `--budget`, and gates on results of several runs.

use crate::support::*;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs::File;

const FIVE_COUNTED: [&str; 3] = ["--strict", "--runs=5", "--instructions=*"];

fn count_into(scratch: &Scratch, out: &str, around: &[String], command: &[String]) {
    let run = [ACTPROF, "run", "-o", out].into_iter().chain(FIVE_COUNTED).chain(["--"]);
    let words =
        around.iter().map(String::as_str).chain(run).chain(command.iter().map(String::as_str));
    scratch.plain(&Vec::from_iter(words)).expect(0);
}

/// The actions that fail a gate.
fn failures(scratch: &Scratch, base: &str, new: &str, limit: &str) -> Vec<String> {
    let ran = scratch.actprof(&["diff", base, new, "--max", limit, "--format=json"]);
    let diff: Value = serde_json::from_str(&ran.stdout).unwrap();
    let changes = diff["changes"].as_array().unwrap().iter();
    let failed = changes.filter(|change| change.to_string().contains("\"exceeds\":"));
    let failed = Vec::from_iter(failed.map(|change| change["name"].as_str().unwrap().to_owned()));
    assert_eq!(ran.code, if failed.is_empty() { 0 } else { 3 }, "{}", ran.stderr);
    failed
}

fn random_addresses() -> Vec<String> {
    vec![build_fixture("cc", "random_addresses.c", &[])]
}

#[test]
fn several_runs_print_once_prepare_each_time_and_store_one_compile() {
    let scratch = Scratch::new();
    let command = scripted("pass a f spin 1000 end print done shell echo%20x>>compiled");
    let ran = scratch.run(&["--runs=3", "--prepare=echo x >>prepared", "--count=*"], &command);
    assert_eq!(ran.expect(0).stdout, scratch.plain(&command).stdout);
    assert_eq!([scratch.read("prepared"), scratch.read("compiled")].map(|at| at.len()), [6, 8]);
    let report = scratch.report();
    assert_eq!((report.count("a", "runs"), &report.0["runs"]["count"]), (1, &3.into()));

    scratch.profile(&["--append", "--count=*"], &command);
    assert!(scratch.report().0["runs"].is_null(), "a sum kept the spread of one of its parts");
    scratch.run(&["--runs=2", "--append"], &command).expect_refusal("leave out --append");
    scratch.run(&["--prepare=false"], &command).expect_refusal("--prepare false failed");
    assert!(!scratch.path("actprof-out/report.json").exists());
}

#[test]
fn each_run_has_its_own_heap_and_libraries_and_the_runs_repeat() {
    let scratch = Scratch::new();
    let script = format!("{} heap >>heaps; grep -m1 libc /proc/self/maps >>maps", scripted("")[0]);
    let lines = |file: &str| Vec::from_iter(scratch.read(file).lines().map(String::from));
    for _ in 0..2 {
        scratch.run(&["--runs=4", "--count=*"], &["sh", "-c", &script]).expect(0);
    }
    for seen in [lines("heaps"), lines("maps")] {
        assert_eq!((BTreeSet::from_iter(&seen).len(), &seen[..4]), (4, &seen[4..]), "{seen:?}");
    }
}

#[test]
fn every_run_reads_a_file_on_standard_input_and_only_the_last_a_pipe() {
    let scratch = Scratch::new();
    scratch.write("input", "a\n");
    let script = format!("read name && {} pass $name f end print $name", scripted("")[0]);
    let mut run = scratch.prepare("run", &["--runs=3", "--strict"], &["sh", "-c", &script]);
    let output = run.stdin(File::open(scratch.path("input")).unwrap()).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"a\n"[..]));

    let piped = format!("cat input | {ACTPROF} run --runs=3 -- sh -c '{script}'");
    assert_eq!(scratch.plain(&["sh", "-c", &piped]).expect(0).stdout, "a\n");
    assert!(!scratch.report().is_complete());
    scratch.report().expect_warning("only the last can read a pipe");
}

#[test]
fn runs_that_do_different_work_pass_no_gate() {
    let scratch = Scratch::new();
    let host = &scripted("")[0];
    let build = format!("{host} pass a f end; test -e made || {host} pass a g end; touch made");
    let report = scratch.profile(&["--runs=2"], &["sh", "-c", &build]);
    assert!(!report.is_complete());
    report.expect_warning("--prepare 'make clean'");
    assert!(
        scratch.profile(&["--runs=2", "--prepare=rm made"], &["sh", "-c", &build]).is_complete()
    );
}

#[test]
fn growth_counts_only_beyond_the_spread_and_a_wide_spread_is_said() {
    let scratch = Scratch::new();
    // The pass `noisy` varies by 3% with the layout, as one that hashes pointers might.
    let measure = |out: &str, steady: u32, noisy: u32| {
        let passes = format!(
            "pass steady f spin {steady} end pass noisy f spin $(({noisy} + ACTPROF_LAYOUT * 7 % 5 * 7500)) end"
        );
        let script = format!("{} {passes}", scripted("")[0]);
        count_into(&scratch, out, &[], &["sh".into(), "-c".into(), script]);
    };
    measure("base", 1_000_000, 1_000_000);
    measure("little", 1_005_000, 1_020_000);
    measure("much", 1_000_000, 1_100_000);
    assert_eq!(failures(&scratch, "base", "little", "instructions=0.1%"), ["steady"]);
    assert_eq!(failures(&scratch, "base", "much", "instructions=0.1%"), ["noisy"]);
    assert_eq!(failures(&scratch, "base", "much", "instructions=1% for noisy@f"), ["noisy"]);

    let passed = scratch.actprof(&["diff", "base", "little", "--max=instructions=1%"]).expect(0);
    assert!(
        passed.stdout.contains("too wide") && passed.stdout.contains("in noisy, ±5."),
        "{passed:?}"
    );
    let json = scratch.actprof(&["diff", "base", "little", "--format=json"]).expect(0).stdout;
    let diff: Value = serde_json::from_str(&json).unwrap();
    let noise = [0, 1].map(|at| ["name", "noise"].map(|key| diff["changes"][at][key].to_string()));
    assert_eq!(noise, [["\"steady\"", "0"], ["\"noisy\"", "60000"]]);
    let table = scratch.actprof(&["report", "base"]).expect(0).stdout;
    assert!(table.contains("3.00%") && table.contains("0.00%"), "{table}");
}

#[test]
fn a_baseline_of_one_run_still_gates_and_random_addresses_need_several() {
    let scratch = Scratch::new();
    let compiler = |turns: u32| scripted(&format!("pass a f spin {turns} end"));
    scratch.profile(&["--instructions=*"], &compiler(1_000_000));
    count_into(&scratch, "slower", &[], &compiler(1_020_000));
    let ran =
        scratch.actprof(&["diff", "actprof-out", "slower", "--max=instructions=1%"]).expect(3);
    assert!(ran.stdout.contains("BASE holds one run"), "{ran:?}");

    let once = [ACTPROF, "run", "--instructions=*", "-o", "once", "--"].map(String::from);
    scratch.plain(&[random_addresses(), once.into(), compiler(1_000_000)].concat()).expect(0);
    let refused = scratch.actprof(&["diff", "once", "once", "--max=instructions=1%"]).expect(2);
    assert!(refused.stderr.contains("measure both with --runs 5"), "{refused:?}");
    count_into(&scratch, "often", &random_addresses(), &compiler(1_000_000));
    assert_eq!(failures(&scratch, "often", "slower", "instructions=1%"), ["a"]);
}

#[test]
fn a_deleted_input_with_a_random_name_is_one_input() {
    let scratch = Scratch::new();
    let script = format!(
        "d=$(mktemp -d tmpXXXXXX); f=$(mktemp $d/XXXXXX.ll); {} pass a f spin 9000 end print $f; rm -r $d",
        scripted("")[0]
    );
    for out in ["base", "new"] {
        scratch.run(&["--instructions=*", "-o", out], &["sh", "-c", &script]).expect(0);
    }
    assert!(failures(&scratch, "base", "new", "instructions=1%").is_empty());
}

#[test]
fn a_budget_needs_no_baseline_and_passes_only_what_was_measured() {
    let scratch = Scratch::new();
    let command = scripted("pass outer f spin 100000 pass inner f spin 200000 end end");
    let run = |budget: &str| scratch.run(&["--instructions=*", "--budget", budget], &command);
    let over = run("instructions=890k").expect(3).stderr;
    assert!(over.contains("over the budget of 890,000; most is in inner"), "{over}");
    for (budget, code) in [
        ("instructions=910k", 0),
        ("instructions=910k for *", 0),
        ("instructions=610k for inner", 0),
        ("instructions=610k for outer", 3),
        ("runs=1 for inner@f", 0),
        ("runs=1", 3),
        ("instructions=1G for misspelt", 2),
        ("wall_ns=1s", 2),
    ] {
        assert_eq!(scratch.actprof(&["report", "--budget", budget]).code, code, "{budget}");
    }
    run("instructions=lots").expect_refusal("is no amount");
    run("alloc_bytes=1MB").expect_refusal("add --heap");
}

#[test]
#[ignore = "needs LLVM"]
fn a_rebuilt_pass_plugin_passes_and_half_a_percent_more_work_fails_its_pass_alone() {
    let scratch = Scratch::new();
    let include = format!("-I{}", llvm_config(22, "--includedir"));
    let flags = ["-std=c++17", "-O1", "-w", "-DNDEBUG", "-fPIC", &include];
    let glue = build_fixture("c++", "census_llvm.cpp", &[&flags[..], &["-c"]].concat());
    let measure = |out: &str, around: &[String], macros: &[&str]| {
        let plugin =
            build_fixture("c++", "census.cpp", &[&flags, macros, &["-shared", &glue]].concat());
        std::fs::copy(plugin, scratch.path("census.so")).unwrap();
        let source = installed("zlib/adler32.c");
        let words = [&llvm_tool("clang"), "-O1", "-fpass-plugin=./census.so", "-c", &source];
        count_into(&scratch, out, around, &words.map(String::from));
    };
    measure("base", &[], &[]);
    let harmless = ["-DRENAMED", "-DREORDERED", "-DOUTLINED", "-DUNUSED=3000", "-DSTRINGS=7"];
    measure("rebuilt", &[], &harmless);
    assert_eq!(failures(&scratch, "base", "rebuilt", "instructions=0.1%"), [""; 0]);

    let base = scratch.report_in("base");
    let each_run = base.metric("CensusPass", "instructions").unwrap()
        / base.count("CensusPass", "runs") as i64;
    measure("slower", &[], &[&format!("-DTURNS={}", each_run / 400)]);
    assert_eq!(failures(&scratch, "base", "slower", "instructions=0.1%"), ["CensusPass"]);
}

#[test]
#[ignore = "needs MLIR"]
fn work_that_mlir_hands_to_its_pool_counts_as_it_does_without_threads() {
    let scratch = Scratch::new();
    let flags = ["--strict", "--instructions=pipeline:*", "--heap=pipeline:*"];
    let [alone, pooled] =
        [false, true].map(|threads| scratch.profile(&flags, &scratch.workload(3, threads)));
    assert_eq!(alone.count("*", "runs"), pooled.count("*", "runs"));
    for metric in ["instructions", "alloc_count"] {
        let ratio =
            pooled.metric("*", metric).unwrap() as f64 / alone.metric("*", metric).unwrap() as f64;
        // With threads, MLIR also clones its pipelines and takes locks.
        assert!((0.95..1.3).contains(&ratio), "{metric}: {ratio}");
    }
}
