//! `--handler`, with both examples and a handler that misbehaves.
#![allow(clippy::unwrap_used)]

#[path = "support/llvm.rs"]
mod llvm;
mod support;

use support::*;

const NESTED: &str = "pass outer f pass cse f end pass cse g end end";

fn c_handler(source: &str, defines: &[&str]) -> String {
    let include = format!("-I{}", repository("plugins/handler/include").display());
    build_fixture("cc", source, &[&["-shared", "-fPIC", &include], defines].concat())
}

fn fuel() -> String {
    c_handler("../../../examples/handlers/fuel.c", &["-D_GNU_SOURCE"])
}

fn odd(defines: &[&str]) -> String {
    c_handler("odd_handler.c", defines)
}

/// The path of the example handler, which cargo builds beside this test as a dependency.
fn nesting() -> String {
    std::env::current_exe().unwrap().with_file_name("libnesting.so").display().to_string()
}

fn flag(selector: &str, library: &str) -> String {
    format!("--handler={selector}={library}")
}

#[test]
fn handlers_in_rust_and_c_record_side_by_side() {
    let flags = ["--strict", &flag("*", &nesting()), &flag("cse", &fuel())];
    let report = Scratch::new().profile(&flags, &scripted(NESTED));
    assert_eq!(report.metric("outer", "nested_actions"), Some(2));
    assert_eq!(report.metric("cse@g", "peak_depth"), Some(2));
    assert_eq!(["cse", "outer"].map(|name| report.metric(name, "fuel_used")), [Some(2), None]);
}

#[test]
fn a_handler_vetoes_and_may_refuse_to_start() {
    let (scratch, script) = (Scratch::new(), scripted("times 5 pass cse f print ran end end"));
    let run = |amount| {
        let mut command = scratch.prepare("run", &[&flag("cse", &fuel())], &script);
        Ran::of(command.env("FUEL", amount)).expect(0).stdout.matches("ran").count()
    };
    assert_eq!((run("2"), scratch.report().count("cse", "skipped")), (2, 3));
    assert_eq!((run("lots"), scratch.report().metric("cse", "fuel_used")), (5, None));
    scratch.report().expect_warning("FUEL must be a number");
}

#[test]
fn its_metric_is_shown_in_its_unit_and_gated_without_the_library() {
    let scratch = Scratch::new();
    scratch.write("a=b/lib.so", std::fs::read(odd(&[])).unwrap());
    for (dir, times) in [("base", 1), ("new", 2)] {
        let script = scripted(&format!("times {times} pass cse operator= end end"));
        let flags = ["--strict", "--handler=cse@operator==a=b/lib.so", "-o", dir];
        scratch.run(&flags, &script).expect(0);
    }
    std::fs::remove_dir_all(scratch.path("a=b")).unwrap();
    let table = scratch.actprof(&["report", "new"]).expect(0).stdout;
    assert!(table.contains("held") && table.contains("MiB"), "{table}");
    assert!(scratch.actprof(&["report", "new", "--format=html"]).expect(0).stdout.contains("held"));
    scratch.actprof(&["diff", "base", "base", "--max=held=0"]).expect(0);
    scratch.actprof(&["diff", "base", "new", "--max=held=10%"]).expect(3);
}

#[test]
fn its_files_warnings_and_partial_marks_reach_the_result_from_another_folder() {
    let scratch = Scratch::new();
    scratch.write("mine.so", std::fs::read(odd(&[])).unwrap());
    let script = scripted("pass dce f end pass cse f fail end").join(" ");
    let command = ["sh", "-c", &format!("cd / && {script}; true")];
    scratch.profile(&["--handler=*=mine.so", "--handler=!dce"], &command);
    let report = scratch.profile(&["--handler=dce=mine.so", "--append"], &command);
    assert_eq!(scratch.read("actprof-out/handlers/mine/log.txt"), "pass:cse@f 1\npass:dce@f 0\n");
    assert_eq!(report.rows("cse")[0]["partial"][0], "held");
    report.expect_warning("mine.so: it failed");
    report.expect_warning("metric 7 is not in its table");
}

#[test]
fn what_is_no_handler_is_refused_before_the_compiler_starts() {
    let scratch = Scratch::new();
    scratch.write("text.so", "words");
    for (flag, cause) in [
        ("--handler=cse".into(), "needs a library"),
        (flag("cse", "absent.so"), "cannot read absent.so"),
        (flag("cse", "text.so"), "no shared library"),
        (flag("cse", &odd(&["-DTABLE=other"])), "does not define actprof_handler_v1"),
        (flag("cse", &odd(&["-DTABLE=actprof_handler_v2"])), "upgrade actprof"),
    ] {
        scratch.run(&[&flag], &scripted("print ran")).expect_refusal(cause);
    }
}

#[test]
fn a_library_that_cannot_work_costs_only_its_own_numbers() {
    for (define, cause) in [
        ("-DUNRESOLVED", "no_such_function"),
        ("-DNAME=\"two words\"", "needs a name of"),
        ("-DNAME=\"wall_ns\"", "wall_ns is the name of another"),
    ] {
        let flags = ["--time=cse", &flag("*", &odd(&[define]))];
        let report = Scratch::new().profile(&flags, &scripted(NESTED));
        report.expect_warning(cause);
        assert_eq!((report.count("outer", "runs"), report.metric("outer", "wall_ns")), (1, None));
        assert!(
            report.metric("cse", "wall_ns").is_some() && report.rows("cse")[0]["partial"].is_null()
        );
    }
}

#[test]
#[ignore = "needs clang 22"]
fn both_examples_count_in_clang_and_gate_on_their_metrics() {
    let scratch = llvm::sources(22);
    let handlers = [flag("*", &fuel()), flag("*:*", &nesting())];
    let profile =
        |dir, line| scratch.run(&[&handlers[0], &handlers[1], "-o", dir], &llvm::llvm(line));
    profile("base", "clang -O2 -c in.c").expect(0);
    scratch.write(
        "in.c",
        llvm::SOURCE.replace("s += square", "for (int j = 0; j < i; j++) s += square"),
    );
    profile("new", "clang -O2 -c in.c").expect(0);
    let base = scratch.report_in("base");
    assert_eq!(base.metric("gvn", "fuel_used"), Some(base.count("gvn", "runs") as i64));
    for limit in ["--max=fuel_used=0", "--max=nested_actions=0"] {
        scratch.actprof(&["diff", "base", "base", limit]).expect(0);
        scratch.actprof(&["diff", "base", "new", limit]).expect(3);
    }
}

#[test]
fn a_row_with_runs_that_the_handler_did_not_measure_is_partial_and_passes_no_gate() {
    let scratch = Scratch::new();
    scratch.write(
        "cost.c",
        r#"#include <actprof_handler.h>
        static const actprof_metric metrics[] = {{"cost", 0, ACTPROF_EXACT}, {"steps", 0, ACTPROF_EXACT}};
        static void begin(actprof_event *event) { event->record(event, 1, 0); }
        static void end(actprof_event *event) { static int runs; if (runs++ < 2) event->record(event, 0, 5); }
        const actprof_handler actprof_handler_v1 = {metrics, 2, .begin = begin, .end = end};"#,
    );
    let include = format!("-I{}", repository("plugins/handler/include").display());
    scratch.plain(&["cc", "-shared", "-fPIC", &include, "cost.c", "-o", "cost.so"]).expect(0);
    for (dir, times) in [("base", 2), ("new", 3)] {
        let script = scripted(&format!("times {times} pass cse f end end"));
        scratch.run(&["--handler=cse=./cost.so", "-o", dir], &script).expect(0);
    }
    assert_eq!(scratch.report_in("new").rows("cse")[0]["partial"], serde_json::json!(["cost"]));
    let gate = |new, limit| scratch.actprof(&["diff", "base", new, "--max", limit]).code;
    assert_eq!([gate("base", "cost=0"), gate("new", "steps=0")], [0, 0]);
    assert_ne!(gate("new", "cost=0"), 0);
}
