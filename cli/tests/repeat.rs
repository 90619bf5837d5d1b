//! `--repeat`, `bench` and `bisect`.
#![allow(clippy::unwrap_used)]

mod support;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use support::*;

/// Checks that repeating changes no output, and returns the report.
#[track_caller]
fn repeat(scratch: &Scratch, flags: &[&str], compile: &[String]) -> Report {
    let plain = scratch.plain(compile);
    let ran = scratch.run(&[&["-q"], flags].concat(), compile).expect(plain.code);
    let own: String =
        ran.stderr.split_inclusive('\n').filter(|line| !line.starts_with("actprof: ")).collect();
    assert!(ran.stdout == plain.stdout);
    assert_eq!(own, plain.stderr);
    scratch.report()
}

fn counts(report: &Report, action: &str) -> [u64; 2] {
    ["runs", "repeats"].map(|field| report.count(action, field))
}

#[test]
fn forked_attempts_are_measured_and_have_no_side_effects() {
    let compiler = scripted(
        "pass outer m pass a f print once pass inner f end pass gone f end end end pass b f end",
    );
    let flags = [
        "--repeat", "*=2", "--repeat", "a=5", "--repeat", "!outer", "--time", "*", "--skip", "gone",
    ];
    let report = repeat(&Scratch::new(), &flags, &compiler);
    assert_eq!(
        ["outer", "a", "inner", "b"].map(|name| counts(&report, name)),
        [[1, 0], [1, 4], [1, 5], [1, 1]]
    );
    assert_eq!((report.count("gone", "skipped"), report.is_complete()), (1, true));
    assert_eq!(["outer", "b"].map(|name| report.rows(name)[0]["inflated"] == true), [true, false]);
    report.expect_warning("inflated");
}

#[test]
fn every_attempt_finds_the_process_as_it_was() {
    let host = build_c_host("rewound_host.c");
    for place in ["main", "thread", "file"] {
        for handler in ["--count=a", "--time=a", "--instructions=a"] {
            let compile = [host.clone(), place.into()];
            let report = repeat(&Scratch::new(), &["--repeat=a=6", handler], &compile);
            assert_eq!(counts(&report, "a"), [1, 5], "{place} with {handler}");
        }
    }
}

#[test]
fn threads_repeat_side_by_side() {
    let thread = "thread times 25 pass a f%n spin 1000 end end end ";
    let compile = scripted(&(thread.repeat(4) + "join"));
    let report = repeat(&Scratch::new(), &["--repeat=a=4", "--time=a"], &compile);
    assert_eq!((counts(&report, "a"), report.warnings()), ([100, 300], vec![]));
}

#[test]
fn a_long_repeat_says_so_while_it_runs_and_names_a_narrower_selector() {
    let (scratch, compile) = (Scratch::new(), scripted("pass a f%20g spin 1000000 end"));
    let mut run = scratch.prepare("run", &["--repeat=a=1000000"], &compile);
    let mut child = run.process_group(0).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let first = deadline::within("the notice".into(), || lines.next()).unwrap().unwrap();
    stdout_of(Command::new("sh").args(["-c", &format!("kill -KILL -{}", child.id())]));
    child.wait().unwrap();
    assert!(first.starts_with("actprof: note: --repeat will take long"), "{first}");

    let narrower = shlex::split(first.split_once("as with --repeat ").unwrap().1).unwrap();
    let flags = ["--repeat", &narrower[0].replace("=1000000", "=3")];
    let report = repeat(&scratch, &flags, &scripted("times 2 pass a f%20g end pass a h end end"));
    assert_eq!(report.count("a", "repeats"), 2);
}

#[test]
fn a_dying_or_failing_attempt_is_the_last() {
    repeat(&Scratch::new(), &["--repeat", "a=1000"], &scripted("pass a f exit 3 end"))
        .expect_warning("crashed or exited");
    let report = repeat(&Scratch::new(), &["--repeat", "a=1000"], &scripted("pass a f fail end"));
    assert_eq!(counts(&report, "a"), [1, 1]);
}

#[test]
#[ignore = "needs MLIR"]
fn repeating_every_mlir_pass_changes_no_byte() {
    for threads in [true, false] {
        let scratch = Scratch::new();
        let report =
            repeat(&scratch, &["--strict", "--repeat", "*=3"], &scratch.workload(8, threads));
        assert_eq!(counts(&report, "*"), [112, 224]);
    }
}

#[test]
#[ignore = "needs MLIR"]
fn mlir_patterns_repeat_by_fork_and_a_lost_thread_pool_hangs_nothing() {
    let scratch = Scratch::new();
    let report = repeat(
        &scratch,
        &["--strict", "--repeat", "pattern:*=3"],
        &odd_compile(&scratch, "odd{mode=mark}", false),
    );
    assert_eq!(report.count("*", "repeats"), 2 * report.count("*", "runs"));
    let report = repeat(
        &scratch,
        &["--repeat", "pipeline:*=3"],
        // The first adaptor starts the pool that a copy of the second one waits for.
        &odd_compile(&scratch, "func.func(cse),cse,func.func(cse)", true),
    );
    report.expect_warning("a lock or thread that it does not have");
    assert!(report.is_complete());
}

#[test]
#[ignore = "needs MLIR"]
fn diagnostics_appear_once_and_a_failing_pass_is_not_repeated() {
    for threads in [true, false] {
        let scratch = Scratch::new();
        let compile = odd_compile(
            &scratch,
            "odd{mode=remark},odd{inner=func.func(odd{mode=remark})}",
            threads,
        );
        assert_eq!(
            counts(&repeat(&scratch, &["--repeat", "odd=3"], &compile), "odd@builtin.module"),
            [2, 4]
        );
    }
    let scratch = Scratch::new();
    let report = repeat(
        &scratch,
        &["--repeat", "odd=3"],
        &odd_compile(&scratch, "func.func(odd{mode=fail})", false),
    );
    assert_eq!([counts(&report, "odd@f0"), counts(&report, "odd@f1")], [[1, 2], [1, 0]]);
}

#[test]
#[ignore = "needs MLIR"]
fn snapshots_are_clean_under_memcheck_with_cached_analyses() {
    let scratch = Scratch::new();
    let passes = "odd{mode=analyse},odd{inner=odd{mode=analyse}},odd{mode=analyse},cse,cse,odd{mode=analyse}";
    let memcheck = [
        "valgrind",
        "-q",
        "--error-exitcode=9",
        "--leak-check=full",
        "--show-leak-kinds=definite",
        "--errors-for-leak-kinds=definite",
    ];
    let suppressions = format!(
        "--suppressions={}",
        repository("cli/tests/fixtures/dynamic_linker.supp").display()
    );
    let compile = odd_compile(&scratch, &format!("func.func({passes})"), false);
    scratch.profile(&[], &compile);
    let command: Vec<_> =
        memcheck.map(String::from).into_iter().chain([suppressions]).chain(compile).collect();
    let report = scratch.profile(&["--strict", "--repeat", "*=3"], &command);
    assert_eq!(counts(&report, "cse"), [8, 16]);
}

#[test]
#[ignore = "needs MLIR and LLVM"]
fn five_attempts_count_five_times_one_and_leave_the_output_alone() {
    let scratch = Scratch::new();
    let mlir = scratch.workload(1, false);
    for (selector, compile) in [("canonicalize@f0#2", mlir), ("gvn", optimise(&scratch))] {
        let instructions = |times| {
            let flags =
                ["--strict", "--repeat", &format!("{selector}={times}"), "--callgrind", selector];
            repeat(&scratch, &flags, &compile).metric("*", "instructions").unwrap() as f64
        };
        let ratio = instructions(5) / instructions(1);
        assert!((4.5..5.5).contains(&ratio), "{selector}: {ratio}");
    }
}

/// `opt -O2` on a few functions, of which only `g` gives instcombine a multiplication to rewrite.
fn optimise(scratch: &Scratch) -> Vec<String> {
    let function = |(name, op)| {
        format!(
            "define i32 @{name}(ptr %p) {{\n  %a = load i32, ptr %p\n  %b = {op} i32 %a, 8\n  ret i32 %b\n}}\n"
        )
    };
    scratch.write("in.ll", [("f", "add"), ("g", "mul"), ("h", "xor")].map(function).concat());
    [&llvm_tool("opt"), "-O2", "-S", "in.ll"].map(String::from).into()
}

#[test]
#[ignore = "needs LLVM"]
fn repeating_every_llvm_pass_changes_no_byte() {
    let scratch = Scratch::new();
    let report = repeat(&scratch, &["--strict", "--repeat", "*=3"], &optimise(&scratch));
    assert_eq!(report.count("instcombine", "repeats"), 2 * report.count("instcombine", "runs"));
    assert!(report.count("instcombine", "runs") > 0);
}

#[test]
fn bench_adds_statistics_to_the_report_in_every_format() {
    let (scratch, compiler) =
        (Scratch::new(), scripted("times 2 pass a f spin 100000 print IR end end pass b f end"));
    let bench = |flags: &[&str]| Ran::of(&mut scratch.prepare("bench", flags, &compiler));
    let report = Report(
        serde_json::from_str(&bench(&["a", "-n", "7", "--format", "json"]).expect(0).stdout)
            .unwrap(),
    );
    let [row] = report.rows("*")[..] else { panic!("{report:?}") };
    let number = |value: &serde_json::Value| value.as_u64().unwrap();
    assert_eq!((number(&row["attempts"]), counts(&report, "a")), (7, [2, 20]));
    assert!(
        [&row["min_ns"], &row["interval_ns"][0], &row["median_ns"], &row["interval_ns"][1]]
            .map(number)
            .is_sorted()
    );
    assert!(
        number(&row["min_ns"]) > 0
            && 7 * number(&row["min_ns"]) < number(&row["metrics"]["wall_ns"])
    );

    let ran = bench(&["a", "-n", "2", "--format", "markdown"]).expect(0);
    assert!(ran.stdout.starts_with('|') && ran.stderr.contains("noise is high for a@f"), "{ran:?}");
    assert_eq!(bench(&["*", "-n", "1"]).expect(0).stdout.lines().count(), 3);
    bench(&["missing"]).expect_refusal("matched nothing");
    for count in ["0", "-1", "100000000000"] {
        bench(&["a", "-n", count]).expect_refusal("--attempts");
    }
}

fn bisect(scratch: &Scratch, selector: &str, test: &str, compile: &[String]) -> Ran {
    Ran::of(&mut scratch.prepare("bisect", &[selector, "--test", test], compile))
}

#[test]
fn bisect_finds_one_of_a_thousand_runs_in_about_ten_compiles() {
    let script = "pass needed f print needed end times 700 pass a f end end pass a f print bug end times 300 pass a u%n end end";
    let ran = bisect(&Scratch::new(), "a", "[ \"$(cat)\" = needed ]", &scripted(script)).expect(0);
    assert_eq!(ran.stdout, "a@f#701\n");
    assert!(
        ran.stderr
            .lines()
            .filter(|line| line.ends_with(": good") || line.ends_with(": bad"))
            .count()
            <= 15
    );
}

#[test]
fn bisect_finds_a_crash() {
    let compiler = scripted("pass a f end pass b x/y raise 11 end pass c f end");
    let ran = bisect(&Scratch::new(), "*", "[ $ACTPROF_EXIT_CODE = 0 ]", &compiler);
    assert_eq!(ran.expect(0).stdout, "b@x\\/y#1\n");
}

#[test]
fn bisect_says_when_the_test_cannot_tell() {
    let compiler = scripted("times 8 pass a f end end");
    let alternating = "if [ -e flip ]; then rm flip; else touch flip; false; fi";
    let stays_good = "if [ -e flip ]; then true; else touch flip; false; fi";
    for (test, verdict) in [
        ("true", "always good"),
        ("false", "always bad"),
        (alternating, "flaky"),
        (stays_good, "flaky"),
        ("no-such-test", "cannot run"),
    ] {
        bisect(&Scratch::new(), "a", test, &compiler).expect_refusal(verdict);
    }
}

#[test]
#[ignore = "needs MLIR and LLVM"]
fn bisect_names_a_planted_pattern_and_an_llvm_pass_and_skip_accepts_the_answer() {
    let scratch = Scratch::new();
    let patterns = odd_compile(&scratch, "func.func(canonicalize,odd{mode=mark})", true);
    for (selector, symptom, compile, culprit) in [
        ("pattern:*", "miscompiled", patterns, "MarkAdditions@f2#1-"),
        ("*", "shl", optimise(&scratch), "instcombine@g#1-"),
    ] {
        let answer =
            bisect(&scratch, selector, &format!("! grep -q {symptom}"), &compile).expect(0).stdout;
        let answer = answer.lines().last().unwrap();
        assert!(answer.ends_with(culprit), "{answer}");
        assert!(
            !scratch
                .run(&["--strict", "--skip", answer], &compile)
                .expect(0)
                .stdout
                .contains(symptom)
        );
    }
}
