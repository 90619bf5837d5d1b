//! `--flamegraph` from the command line.

mod support;
use support::*;

const FOLDED: &str = "actprof-out/stacks.folded";
const SVG: &str = "actprof-out/flamegraph.svg";
/// Enough for some tens of samples, even from a CPU timer.
const SPIN: &str = "spin 500000000";

/// The samples in the lines of `folded` that hold `part`. A `;` at its end also matches the end of a
/// stack, since a sample at the very edge of an action has no frames.
fn count(folded: &str, part: &str) -> i64 {
    let samples = |line: &str| {
        let (stack, samples) = line.rsplit_once(' ')?;
        let is_held = line.contains(part) || format!("{stack};").ends_with(part);
        samples.parse::<i64>().ok().filter(|_| is_held)
    };
    folded.lines().filter_map(samples).sum()
}

/// Checks that `share` of the samples in `folded` are in the lines that hold `part`.
#[track_caller]
fn expect_share(folded: &str, part: &str, share: f64) {
    let (found, all) = (count(folded, part) as f64, count(folded, "") as f64);
    assert!(
        all >= 20.0 && (found / all - share).abs() <= 0.12,
        "{found} of {all} in {part}:\n{folded}"
    );
}

#[test]
fn samples_are_in_proportion_to_the_work_of_each_action_and_unit() {
    let scratch = Scratch::new();
    // The actions take turns, so a change in the machine's speed affects them all alike.
    let script = "times 23 pass a f spin 50000000 pass b f spin 30000000 end end \
                  pass unselected f spin 20000000 end pass a g spin 10000000 end end";
    let report = scratch.profile(&["--flamegraph=a", "--flamegraph=b"], &scripted(script));
    let folded = scratch.read(FOLDED);
    for (row, stack, share) in [
        ("a@f", "[pass] a;[unit] f;", 5.0 / 9.0),
        ("b@f", "[pass] a;[pass] b;[unit] f;", 3.0 / 9.0),
        ("a@g", "[pass] a;[unit] g;", 1.0 / 9.0),
    ] {
        expect_share(&folded, stack, share);
        assert_eq!(report.metric(row, "samples"), Some(count(&folded, stack)));
    }
    expect_share(&folded, ";spin ", 1.0);
}

#[test]
#[ignore = "needs perf events"]
fn the_samples_of_threads_children_and_repeats_match_the_kernels_count_of_cpu_time() {
    let scratch = Scratch::new();
    let flags = ["--flamegraph=*", "--counters=*", "--event=task-clock", "--repeat=short=1000"];
    // A thread's first samples take page faults, which the kernel's count holds and no sample does.
    // So the short action comes last, or each of its attempts would take those.
    let script = format!(
        "fork pass child f {SPIN} end end thread pass worker f {SPIN} end end \
         pass main f {SPIN} end join pass short f spin 2000000 end"
    );
    let report = scratch.profile(&flags, &scripted(&script));
    for action in ["child", "short", "worker", "main"] {
        let [samples, cpu_ns] =
            ["samples", "task-clock"].map(|name| report.metric(action, name).unwrap());
        let rate = samples as f64 / (cpu_ns as f64 / 1e9);
        assert!((750.0..1150.0).contains(&rate), "{action}: {samples} samples in {cpu_ns} ns");
    }
}

#[test]
fn threads_and_forked_children_add_up_and_unselected_work_is_absent() {
    let scratch = Scratch::new();
    let script = format!(
        "thread pass b other {SPIN} end end pass a f {SPIN} split end join fork pass a g {SPIN} end end"
    );
    let report = scratch.profile(&["--flamegraph", "a"], &scripted(&script));
    let folded = scratch.read(FOLDED);
    for unit in ["f", "g"] {
        let samples = count(&folded, &format!("[pass] a;[unit] {unit};"));
        // The two did the same work, though one shared the machine with another thread.
        assert!(samples * 5 > count(&folded, ""), "{folded}");
        assert_eq!(report.metric(&format!("a@{unit}"), "samples"), Some(samples));
    }
    assert_eq!(report.metric("*", "samples"), Some(count(&folded, "")));
    assert!(!folded.contains("main") && !folded.contains("actprof"), "{folded}");
    assert!(report.0["environment"]["sampling_clock"].is_string());
}

#[test]
fn a_killed_compiler_leaves_the_flamegraph_of_its_unfinished_action() {
    let scratch = Scratch::new();
    scratch
        .run(&["--flamegraph", "a"], &scripted(&format!("pass a f {SPIN} raise 9 end")))
        .expect(137);
    assert!(!scratch.report().is_complete());
    expect_share(&scratch.read(FOLDED), ";spin ", 1.0);
    assert!(scratch.read(SVG).contains("[pass] a"));
}

#[test]
fn a_tiny_pass_suggests_repeat_until_an_appended_run_brings_samples() {
    let scratch = Scratch::new();
    let (tiny, long) = (scripted("pass a f spin 1 end"), scripted(&format!("pass a f {SPIN} end")));
    scratch.profile(&["--flamegraph", "a", "--frequency", "1"], &tiny).expect_warning("--repeat");
    assert!(!scratch.path(SVG).exists());
    for command in [&long, &long, &tiny] {
        let report = scratch.profile(&["--flamegraph", "a", "--append"], command);
        assert_eq!(report.warnings(), [""; 0]);
        assert_eq!(report.metric("a", "samples"), Some(count(&scratch.read(FOLDED), "")));
    }
    assert!(scratch.path(SVG).exists());

    let report = scratch.profile(&["--flamegraph", "misspelt"], &tiny);
    assert!(matches!(report.warnings()[..], [only] if only.contains("matched nothing")));
    assert_eq!(scratch.list("actprof-out"), ["report.json"]);
}

#[test]
fn a_name_of_any_bytes_is_one_frame() {
    let scratch = Scratch::new();
    let name = "a;%00%0a%ff<script>%2012";
    scratch.profile(&["--flamegraph", "*"], &scripted(&format!("pass {name} {name} {SPIN} end")));
    let (folded, frame) = (scratch.read(FOLDED), "a\\x3b\\u{0}\\n\u{fffd}<script>\u{a0}12");
    expect_share(&folded, &format!("[pass] {frame};[unit] {frame};"), 1.0);
    assert!(scratch.read(SVG).contains("\u{fffd}&lt;script&gt;"));
}

#[test]
fn bad_rates_are_refused_before_the_compiler_starts() {
    let (scratch, compiler) = (Scratch::new(), scripted("print started"));
    for rate in ["0", "5001", "fast"] {
        scratch
            .run(&["--flamegraph", "a", "--frequency", rate], &compiler)
            .expect_refusal("--frequency");
    }
    scratch.run(&["--frequency", "100"], &compiler).expect_refusal("--flamegraph");
}

#[test]
#[ignore = "needs MLIR 22"]
fn mlir_stacks_are_complete_trimmed_and_named_and_the_output_is_unchanged() {
    for threads in [true, false] {
        let scratch = Scratch::new();
        let compiler = scratch.workload(60, threads);
        let ran = scratch.run(&["--flamegraph", "*"], &compiler).expect(0);
        assert!(ran.stdout == scratch.plain(&compiler).stdout);
        let (report, folded) = (scratch.report(), scratch.read(FOLDED));
        let all = count(&folded, "");
        assert_eq!(report.metric("*", "samples"), Some(all));
        assert!(all > 0 && count(&folded, "[truncated]") * 20 <= all, "{folded}");
        // The canonicaliser does next to nothing outside the greedy driver.
        let lines = folded.split_inclusive('\n');
        let of_pass: String =
            lines.filter(|line| line.starts_with("[pass] canonicalize;")).collect();
        expect_share(&of_pass, ";mlir::applyPatternsGreedily", 1.0);
        assert_eq!(report.metric("canonicalize", "samples"), Some(count(&of_pass, "")));
        for outside in ["actprof", "OpToOpPassAdaptor", "start_thread", ";main;"] {
            assert_eq!(count(&folded, outside), 0, "{outside} in {folded}");
        }
        let svg = scratch.read(SVG);
        assert_eq!(svg.matches("<title>[pass] canonicalize (").count(), 1);
        assert!(!svg.contains("[unit]"));
    }
}

#[test]
#[ignore = "needs MLIR 22, Go and the source of Google's pprof"]
fn googles_pprof_reads_the_counts_and_labels() {
    let pprof = googles_pprof();
    let scratch = Scratch::new();
    let flags = ["--skip", "cse", "--flamegraph", "*"];
    let report = scratch.profile(&flags, &scratch.workload(60, true));
    let ask = |flags: &[&str]| {
        stdout_of(scratch.command(&pprof).args(flags).arg("actprof-out/profile.pb.gz"))
    };
    let samples = |action| report.metric(action, "samples").unwrap();
    let focus = "-tagfocus=action=^canonicalize$";
    let top = ask(&["-top", "-nodefraction=0", "-sample_index=samples", focus]);
    assert!(top.contains(&format!("accounting for {},", samples("canonicalize"))), "{top}");
    assert!(top.contains(&format!(" of {} total", samples("*"))), "{top}");
    assert!(top.contains("mlir::applyPatternsGreedily"), "{top}");
    assert!(ask(&["-top"]).contains("Type: cpu"));
    assert!(ask(&["-tags"]).contains("builtin.module"));
}

#[test]
fn forked_repeats_shorter_than_a_period_fill_a_flamegraph() {
    let scratch = Scratch::new();
    let flags = ["--repeat", "a=600", "--flamegraph", "a"];
    let report = scratch.profile(&flags, &scripted("pass a f spin 1000000 end"));
    let folded = scratch.read(FOLDED);
    assert_eq!(report.count("a", "repeats"), 599);
    assert_eq!(report.metric("a", "samples"), Some(count(&folded, "")));
    expect_share(&folded, ";spin ", 1.0);
    assert!(!folded.contains("fork"), "{folded}");
}

#[test]
#[ignore = "needs MLIR 22"]
fn repeats_of_a_short_mlir_pass_hold_no_cloning() {
    let scratch = Scratch::new();
    let flags = ["--repeat", "cse@f3#2=1000", "--flamegraph", "cse@f3#2"];
    let report = scratch.profile(&flags, &scratch.workload(5, false));
    let folded = scratch.read(FOLDED);
    assert_eq!(report.metric("cse", "samples"), Some(count(&folded, "[pass] cse;[unit] f3")));
    expect_share(&folded, "libMLIR", 1.0);
    assert!(!folded.contains("clone") && !folded.contains("actprof"), "{folded}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn stacks_of_an_llvm_pass_start_at_the_pass() {
    let scratch = Scratch::new();
    let step = |n| format!("  %v{} = add i64 %v{n}, {n}\n", n + 1);
    let body: String = (0..30_000).map(step).collect();
    let function = |n| format!("define i64 @f{n}(i64 %v0) {{\n{body}  ret i64 %v30000\n}}\n");
    scratch.write("in.ll", (0..4).map(function).collect::<String>());
    let opt = [&*llvm_tool("opt"), "-passes=instcombine", "-disable-output", "in.ll"];
    scratch.profile(&["--flamegraph", "instcombine"], &opt);
    let folded = scratch.read(FOLDED);
    expect_share(&folded, ";llvm::InstCombinePass::run", 1.0);
    let roots = folded.lines().filter_map(|line| line.split(';').nth(2));
    let is_pass = |root: &&str| root.starts_with("llvm::InstCombinePass::run");
    assert!(roots.filter(is_pass).count() * 10 >= folded.lines().count() * 9, "{folded}");
    assert_eq!(count(&folded, "ModuleToFunctionPassAdaptor"), 0, "{folded}");
}
