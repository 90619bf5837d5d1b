//! `actprof run` around a compiler that needs no LLVM.

mod support;
use support::*;

#[test]
fn output_and_exit_code_pass_through_and_a_skip_takes_effect() {
    let scratch = Scratch::new();
    let compiler = scripted("pass a f print A end pass b f print B end exit 7");
    let ran = scratch.run(&["--skip", "a", "--time", "*"], &compiler).expect(7);
    assert_eq!(ran.stdout, "B\n");
    let report = scratch.report();
    assert_eq!(
        (report.count("a", "skipped"), report.count("a", "runs"), report.metric("a", "wall_ns")),
        (1, 0, None)
    );
    assert!(report.is_complete() && report.metric("b@f", "wall_ns").is_some());
    assert_eq!(report.0["exit_code"], 7);
    assert_eq!(scratch.list("actprof-out"), ["report.json"]);
}
