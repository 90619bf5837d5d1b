//! Work counts once, however actions nest, recur, and spread over threads and processes.
#![allow(clippy::unwrap_used)]

mod support;
use serde_json::Value;
use support::*;

#[test]
fn an_action_inside_itself_counts_once_in_each_row_and_once_in_its_total() {
    let scratch = Scratch::new();
    let script = "pass a f spin 1000000 pass b f spin 2000000 pass a unselected \
                  pass a g spin 4000000 pass a g spin 8000000 end end end end end";
    let flags = ["--instructions=*", "--instructions=!a@unselected", "--count=*"];
    let report = scratch.profile(&flags, &scripted(script));
    let millions = |row| report.metric(row, "instructions").unwrap() / 3_000_000;
    assert_eq!(["a@f", "a@g", "b"].map(millions), [15, 12, 14]);
    for (select, expected) in [("a", 15), ("a@f", 15), ("a@g", 12)] {
        let ran = scratch.actprof(&["report", "--by=action", "--format=json", "--select", select]);
        let totals = Report(serde_json::from_str(&ran.expect(0).stdout).unwrap());
        assert_eq!(totals.metric("a", "instructions").unwrap() / 3_000_000, expected, "{select}");
    }
    let diff = scratch.actprof(&["diff", "actprof-out", "actprof-out", "--format=json"]).expect(0);
    let diff: Value = serde_json::from_str(&diff.stdout).unwrap();
    assert_eq!(diff["changes"][0]["new"].as_i64().unwrap() / 3_000_000, 15, "{diff}");
    assert!(!scratch.actprof(&["report", "--by=unit"]).expect(0).stdout.contains("overlap"));
}

#[test]
fn an_allocation_in_a_recursive_action_counts_once() {
    let count = |depth: usize| {
        let script = "pass a f ".repeat(depth) + "print x" + &" end".repeat(depth);
        Scratch::new()
            .profile(&["--heap=a"], &scripted(&script))
            .metric("a", "alloc_count")
            .unwrap()
    };
    assert!(count(1) > 0);
    assert_eq!(count(300), count(1));
}

#[test]
fn a_compile_that_a_build_gives_to_another_actprof_makes_the_outer_run_incomplete() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass a f end").join(" "));
    let outer = |script: String| {
        scratch.profile(&["--count=a"], &["sh", "-c", &format!("{compiler}; {script}")])
    };

    let report = outer(format!("{ACTPROF} run --strict -o inner --time a -- {compiler}"));
    report.expect_warning("under an actprof of its own");
    assert!(!report.is_complete() && scratch.report_in("inner").count("a", "runs") == 1);

    let report = outer(format!("ACTPROF='--time b' {compiler}"));
    report.expect_warning("set ACTPROF to `--time b`");
    assert!(!report.is_complete());

    assert!(outer(format!("{ACTPROF} run -o inner -- true; {ACTPROF} report inner")).is_complete());
}

#[test]
fn a_handler_that_warns_without_end_keeps_a_hundred_warnings_and_hides_no_other() {
    let scratch = Scratch::new();
    scratch.write(
        "noisy.c",
        "#include <actprof_handler.h>\n#include <stdio.h>\n\
         static void end(actprof_event *event) { char text[40]; for (int i = 0; i < 200000; i++) \
         sprintf(text, \"remark %d\", i / 2), event->warn(event, text); }\n\
         const actprof_handler actprof_handler_v1 = {.end = end};",
    );
    let include = format!("-I{}", repository("plugins/handler/include").display());
    scratch.plain(&["cc", "-shared", "-fPIC", &include, "noisy.c", "-o", "noisy.so"]).expect(0);
    let compiler = scripted(&format!("pass a f end pass a {} end", "long".repeat(2000)));
    let report = scratch.profile(&["--handler=a=./noisy.so"], &compiler);
    assert_eq!(report.warnings().iter().filter(|warning| warning.contains("remark")).count(), 100);
    report.expect_warning("the rest are left out");
    report.expect_warning("names are cut");
    assert!(report.is_complete());
}
