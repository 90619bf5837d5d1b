//! `actprof demo`
#![allow(clippy::unwrap_used)]

mod support;
use support::{Ran, Scratch};

const SQUARE: &str = "function %square(i64) -> i64 {
block0(v0: i64):
    v1 = imul v0, v0
    return v1
}";

fn demo(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.actprof(&[&["demo", "--functions=3"], flags].concat()).expect(0)
}

#[test]
fn with_no_flag_it_skips_one_pass_times_all_and_samples_the_heaviest() {
    let scratch = Scratch::new();
    let ran = scratch.actprof(&["demo", "--functions=8"]).expect(0);
    let report = scratch.report();
    assert_eq!(report.count("remove_constant_phis", "skipped"), 8);
    for pass in ["egraph", "vcode_lower", "regalloc", "vcode_emit"] {
        assert_eq!(report.count(pass, "runs"), 8, "{pass}");
        assert!(report.metric(pass, "wall_ns") > Some(0) && ran.stderr.contains(pass), "{pass}");
    }
    assert!(ran.stderr.contains("actprof-out/flamegraph.svg"), "{}", ran.stderr);
    let stacks = scratch.read("actprof-out/stacks.folded");
    assert!(stacks.lines().all(|stack| stack.starts_with("[pass] ")));
    assert!(stacks.contains(";regalloc2::") || stacks.contains(";cranelift_codegen::"));
}

#[test]
fn only_a_skip_or_another_seed_changes_the_code() {
    let scratch = Scratch::new();
    let plain = demo(&scratch, &["--count=*"]).stdout;
    assert!(plain.starts_with("3 functions, "), "{plain}");
    assert_eq!(demo(&scratch, &["--time=*:*", "--trace=*"]).stdout, plain);
    assert_ne!(demo(&scratch, &["--skip=egraph"]).stdout, plain);
    assert_ne!(demo(&scratch, &["--count=*", "--seed=2"]).stdout, plain);
}

#[test]
fn callgrind_counts_register_allocation_alone() {
    let scratch = Scratch::new();
    scratch.write("in.clif", SQUARE);
    scratch.actprof(&["demo", "--callgrind=regalloc", "--strict", "in.clif"]).expect(0);
    let report = scratch.report();
    assert_eq!(report.rows("*").len(), 1);
    assert!(report.metric("regalloc@square", "instructions") > Some(1000));
    let profile = scratch.read("actprof-out/callgrind/regalloc.out");
    assert!(profile.contains("regalloc2::ion"));
    assert!(!profile.contains("cranelift_codegen::egraph") && !profile.contains("MachBuffer"));
}

#[test]
fn a_skip_that_cranelift_cannot_do_is_refused_and_a_wildcard_leaves_what_it_needs() {
    let scratch = Scratch::new();
    scratch.actprof(&["demo", "--skip=regalloc"]).expect_refusal("Cranelift requires it");
    assert_eq!(scratch.list("."), [""; 0]);
    demo(&scratch, &["--skip=*"]);
    scratch.report().expect_warning("regalloc was not skipped");
    assert_eq!(scratch.report().count("egraph", "skipped"), 3);
}

#[test]
fn a_file_that_cannot_be_compiled_is_refused_and_the_earlier_result_stays() {
    let scratch = Scratch::new();
    scratch.write("good.clif", SQUARE);
    scratch.actprof(&["demo", "--time=*", "good.clif"]).expect(0);
    let earlier = scratch.read("actprof-out/report.json");
    let unsupported = SQUARE.replace("i64", "i128").replace("imul", "udiv");
    for (text, cause) in [
        (SQUARE.replace("imul", "times").as_bytes(), "bad.clif: line 3: "),
        (SQUARE.replace("-> i64", "-> f32").as_bytes(), "square is not valid"),
        (unsupported.as_bytes(), "cannot compile square"),
        (b"function %empty() {}", "empty has no block"),
        (b"", "holds no function"),
        (b"\xff", "UTF-8"),
    ] {
        scratch.write("bad.clif", text);
        let ran = scratch.actprof(&["demo", "--time=*", "good.clif", "bad.clif"]);
        assert_eq!(ran.stderr.matches("actprof: ").count(), 1, "{}", ran.stderr);
        ran.expect_refusal(cause);
    }
    scratch.actprof(&["demo", "absent.clif"]).expect_refusal("absent.clif: No such file");
    assert_eq!(scratch.read("actprof-out/report.json"), earlier);
}

#[test]
fn repeating_every_pass_from_a_clone_or_by_fork_leaves_the_code_as_it_was() {
    let scratch = Scratch::new();
    let plain = demo(&scratch, &["--count=*"]).stdout;
    assert_eq!(demo(&scratch, &["--repeat=*=3", "--time=*"]).stdout, plain);
    let report = scratch.report();
    for pass in ["egraph", "regalloc"] {
        assert_eq!((report.count(pass, "runs"), report.count(pass, "repeats")), (3, 6), "{pass}");
    }
}

#[test]
fn watching_the_passes_inside_a_stage_adds_nothing_to_its_allocations() {
    let scratch = Scratch::new();
    let backend = |selector: &str| {
        demo(&scratch, &["--heap", selector]);
        ["alloc_count", "retained_bytes"].map(|metric| scratch.report().metric("backend", metric))
    };
    let alone = backend("pipeline:backend");
    assert!(alone[0] > Some(0));
    assert_eq!(backend("*:*"), alone);
}
