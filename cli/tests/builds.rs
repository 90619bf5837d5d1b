//! Whole builds: many compilers, one result.
#![allow(clippy::unwrap_used)]

#[path = "support/llvm.rs"]
mod inputs;
mod support;

use inputs::{bytes, llvm};
use serde_json::Value;
use std::collections::BTreeSet;
use support::{ACTPROF, Report, Scratch, llvm_tool};

/// Every measuring flag that needs no Valgrind.
const NATIVE: [&str; 6] = ["--time", "--heap", "--trace", "--counters", "--flamegraph", "--perf"];

/// A library of so many files, each with one function, for make and for ninja.
fn project(files: usize) -> Scratch {
    let scratch = Scratch::new();
    let objects: Vec<_> = (0..files).map(|n| format!("f{n}.o")).collect();
    let (clang, ar, objects) = (llvm_tool("clang"), llvm_tool("llvm-ar"), objects.join(" "));
    let mut ninja = format!("rule cc\n  command = {clang} -O2 -c $in\n");
    for n in 0..files {
        let body = "int s = 0; for (int i = 0; i < n; i++) s += a[i]; return s;";
        scratch.write(&format!("f{n}.c"), format!("int f{n}(int *a, int n) {{ {body} }}\n"));
        ninja += &format!("build f{n}.o: cc f{n}.c\n");
    }
    scratch.write("build.ninja", ninja);
    let rules =
        format!("lib.a: {objects}\n\t{ar} rcD $@ $^\n%.o: %.c\n\t$(WRAPPER) {clang} -O2 -c $<\n");
    scratch.write("Makefile", rules);
    scratch
}

#[test]
#[ignore = "needs LLVM 22 and make"]
fn the_costliest_file_and_function_of_a_build_come_first_however_it_was_measured() {
    let scratch = project(3);
    let loops = "for (int i = 0; i < n; i++) s += a[i] * s;\n".repeat(20);
    scratch.write("f1.c", format!("int heavy(int *a, int n) {{ int s = 1; {loops} return s; }}"));
    let wrapper = format!("WRAPPER={ACTPROF} run -q --append --heap=instcombine -o wrapped --");
    scratch.plain(&["make", "-s", "-j2", &wrapper]).expect(0);
    scratch.run(&["--heap=instcombine", "-o", "around"], &["make", "-sB", "-j2"]).expect(0);
    for dir in ["wrapped", "around"] {
        for (by, first) in [("file", "f1.c"), ("function", "heavy")] {
            let json = scratch.actprof(&["report", dir, "--by", by, "--format=json"]).expect(0);
            let json: Value = serde_json::from_str(&json.stdout).unwrap();
            let rows = json["rows"].as_array().unwrap();
            assert_eq!((rows.len(), &rows[0]["name"]), (3, &first.into()), "{json}");
            let sum = rows.iter().map(|row| row["metrics"]["alloc_count"].as_i64()).sum();
            assert_eq!(scratch.report_in(dir).metric("instcombine", "alloc_count"), sum);
        }
    }
}

fn native_flags() -> Vec<String> {
    NATIVE.iter().map(|flag| format!("{flag}=*")).collect()
}

/// Checks that the results of all eight compilers are in the report and in each plugin's files.
fn expect_all_eight(scratch: &Scratch, report: &Report) {
    assert!(report.is_complete(), "{:?}", report.warnings());
    assert_eq!((&report.0["processes"], report.count("gvn", "runs")), (&8.into(), 8));
    for n in 0..8 {
        for metric in ["wall_ns", "task-clock"] {
            assert!(report.metric(&format!("gvn@f{n}"), metric).unwrap() > 0);
        }
    }
    assert!((0..8).all(|n| report.metric(&format!("gvn@f{n}"), "alloc_count").unwrap() > 0));
    let trace: Value = serde_json::from_str(&scratch.read("actprof-out/trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let gvn = events.filter(|event| event["name"] == "gvn");
    assert_eq!(gvn.map(|event| event["pid"].to_string()).collect::<BTreeSet<_>>().len(), 8);

    let stacks = scratch.read("actprof-out/stacks.folded");
    let counts =
        stacks.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<i64>().unwrap());
    assert_eq!(Some(counts.sum()), report.metric("*", "samples"));

    let script = ["perf", "script", "-i", "actprof-out/perf.data", "-F", "pid"];
    let sampled = scratch.plain(&script).expect(0).stdout;
    assert!(sampled.lines().collect::<BTreeSet<_>>().len() >= 8);
}

#[test]
#[ignore = "needs LLVM 22, make and perf"]
fn a_parallel_make_is_one_result_and_the_same_library() {
    let scratch = project(8);
    let plain = scratch.plain(&["make", "-s", "-j2"]).expect(0);
    let library = bytes(&scratch, "lib.a");
    let flags = native_flags();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    assert_eq!(scratch.run(&flags, &["make", "-sB", "-j2"]).expect(0).stdout, plain.stdout);
    assert!(library == bytes(&scratch, "lib.a"));
    expect_all_eight(&scratch, &scratch.report());
}

#[test]
#[ignore = "needs LLVM 22, make and perf"]
fn eight_wrappers_at_once_append_to_one_result() {
    let scratch = project(8);
    let flags = native_flags().join("' '");
    let wrapper = format!("WRAPPER={ACTPROF} run -q --append '{flags}' --");
    scratch.plain(&["make", "-j8", &wrapper]).expect(0);
    expect_all_eight(&scratch, &scratch.report());
}

#[test]
#[ignore = "needs LLVM 22 and ninja"]
fn ninjas_totals_are_the_sum_of_its_compiles() {
    let scratch = project(3);
    let one = scratch.profile(&[], &llvm("clang -O2 -c f0.c")).count("*", "runs");
    assert_eq!(scratch.profile(&[], &["ninja", "-j2"]).count("*", "runs"), 3 * one);
}

#[test]
#[ignore = "needs LLVM 22 and make"]
fn only_the_compilers_of_a_build_run_under_valgrind() {
    let scratch = project(2);
    let valgrind = support::stdout_of(scratch.command("sh").args(["-c", "command -v valgrind"]));
    let logger = format!("#!/bin/sh\necho \"$*\" >>started\nexec {} \"$@\"\n", valgrind.trim());
    scratch.write("logger", logger);
    scratch.plain(&["install", "-D", "logger", "bin/valgrind"]).expect(0);
    let checks = "all: lib.a\n\tcat /proc/self/maps >cat.maps\n".to_owned();
    scratch.write("Makefile", checks + &scratch.read("Makefile"));
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    let mut run = scratch.prepare("run", &["--callgrind=gvn", "--strict"], &["make", "-j2"]);
    support::Ran::of(run.env("PATH", path)).expect(0);
    let report = scratch.report();
    assert!(report.metric("gvn@f0", "instructions").unwrap() > 1000);
    assert!(report.metric("gvn@f1", "instructions").unwrap() > 1000);
    let total = format!("totals: {}", report.metric("gvn", "instructions").unwrap());
    assert!(scratch.read("actprof-out/callgrind/gvn.out").contains(&total));
    // llvm-ar loads libLLVM too, but is no compiler.
    let started = scratch.read("started");
    assert_eq!(
        (started.matches("--tool=").count(), started.matches("clang -O2").count()),
        (2, 2),
        "{started}"
    );
    let maps = scratch.read("cat.maps");
    assert!(maps.contains("libactprof_loader") && !maps.contains("libactprof.so"), "{maps}");
}

#[test]
#[ignore = "needs the headers of rustc's LLVM"]
fn cargo_lists_passes_by_rust_function_across_crates() {
    let scratch = Scratch::new();
    let package = |name| format!("[package]\nname = \"{name}\"\nedition = \"2021\"\n");
    let dependencies = "[dependencies]\nhelper.path = \"helper\"\n[workspace]\n";
    scratch.write("Cargo.toml", package("app") + dependencies);
    scratch.write("src/main.rs", "fn main() { println!(\"{}\", helper::triple(14)); }");
    scratch.write("helper/Cargo.toml", package("helper"));
    scratch.write("helper/build.rs", "fn main() {}");
    scratch.write("helper/src/lib.rs", "#[inline(never)] pub fn triple(x: u32) -> u32 { x * 3 }");
    let cargo = ["cargo", "build", "--release", "--offline", "--target-dir=target"];
    let report = scratch.profile(&["--time=*", "--strict"], &cargo);
    for row in ["instcombine@helper::triple", "instcombine@app::main", "x86-isel@app::main"] {
        assert!(report.metric(row, "wall_ns").unwrap() > 0, "{row}");
    }
    assert_eq!(scratch.plain(&["target/release/app"]).stdout, "42\n");
}
