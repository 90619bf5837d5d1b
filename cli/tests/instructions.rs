//! `--instructions`, on compilers whose counts are known and on real ones beside Callgrind.
#![allow(clippy::unwrap_used)]

#[path = "support/llvm.rs"]
mod llvm;
mod support;
use serde_json::Value;
use std::collections::BTreeMap;
use support::*;

const EVERY_PASS: [&str; 3] = ["--strict", "--instructions", "*"];

/// What `callgrind_annotate` shows for a file, by function. The total is under `PROGRAM TOTALS`.
fn annotate(scratch: &Scratch, name: &str) -> BTreeMap<String, i64> {
    let file = format!("actprof-out/callgrind/{name}.out");
    let ran = scratch.plain(&["callgrind_annotate", "--threshold=100", &file]).expect(0);
    assert_eq!(ran.stderr, "");
    let entry = |line: &str| {
        let (count, function) = line.trim_start().split_once("%)  ")?;
        let function = function.split(" [/").next()?;
        let function = function.split_once(':').map_or(function, |(_file, name)| name);
        Some((function.into(), count.split(' ').next()?.replace(',', "").parse().ok()?))
    };
    ran.stdout.lines().filter_map(entry).collect()
}

fn counts(report: &Report) -> Vec<[&Value; 3]> {
    report.rows("*").iter().map(|row| [&row["name"], &row["unit"], &row["metrics"]]).collect()
}

#[test]
fn a_loop_is_exact_in_its_row_and_its_function_under_nesting_and_threads() {
    let script = "spin 500 thread pass b f spin 900 end pass a g spin 20000 end end \
                  pass a f spin 1000 pass c h spin 300000 end spin 1000 end join";
    let scratch = Scratch::new();
    let flags = ["--strict", "--instructions=a", "--instructions=c"];
    let report = scratch.profile(&flags, &scripted(script));
    let count = |row, metric| report.metric(row, metric).unwrap();
    let (outer, inner) = (annotate(&scratch, "a"), annotate(&scratch, "c"));
    // `spin` runs three instructions for each turn, and one to return.
    assert_eq!((inner["spin"], outer["spin"]), (900_001, 900_001 + 60_001 + 2 * 3001));
    assert_eq!(outer["PROGRAM TOTALS"], count("a", "instructions"));
    assert_eq!(inner["PROGRAM TOTALS"], count("c", "instructions"));
    let nested = count("a@f", "instructions") - count("a@f", "self_instructions");
    assert_eq!(nested, count("c", "instructions"));
    assert!(report.rows("b").is_empty());
    assert_eq!(report.0["environment"]["instruction_counter"], "actprof");
    assert_eq!(report.0["environment"]["address_randomisation"], "off");
}

#[test]
fn none_of_actprof_s_work_is_counted_whatever_else_is_stacked() {
    let compiler =
        scripted("times 1 pass binds%n symbols end end pass a f times 50 pass n%n u%n end end end");
    let scratch = Scratch::new();
    let count = |more: &[&str]| {
        let flags = [&["--strict", "--instructions=a"], more].concat();
        scratch.profile(&flags, &compiler).metric("a", "instructions").unwrap()
    };
    let alone = count(&[]);
    let profile = scratch.read("actprof-out/callgrind/a.out");
    for own in ["libactprof", "/actprof\n", "malloc", "tls_get_addr"] {
        assert!(!profile.contains(own), "{own} in {profile}");
    }
    for more in ["--instructions=n*", "--count=*@u*", "--heap=*"] {
        assert_eq!(count(&[more]), alone, "{more}");
    }
}

#[test]
fn it_stacks_with_skip_repeat_heap_and_itt() {
    let scratch = Scratch::new();
    let flags = ["--instructions=*", "--skip=b", "--repeat=a=4", "--heap=c", "--itt=c"];
    let script = "pass a f spin 1000 end pass b f spin 1000 end pass c f spin 1000 end";
    let (ran, recording) = itt::Recording::of(&scratch, &flags, &scripted(script));
    let report = scratch.report();
    assert!(report.is_complete() && recording.events().count() >= 2, "{}", ran.stderr);
    assert_eq!(
        [annotate(&scratch, "a")["spin"], annotate(&scratch, "c")["spin"]],
        [4 * 3001, 3001]
    );
    assert_eq!((report.count("b", "skipped"), report.metric("b", "instructions")), (1, None));
    assert_eq!(report.metric("c", "alloc_count"), Some(0));
}

#[test]
fn flags_that_it_would_falsify_are_refused_before_the_compile() {
    for flag in ["time", "trace", "counters", "flamegraph", "perf", "callgrind", "leaks", "races"] {
        let flags = ["--instructions=a", &format!("--{flag}=b")];
        Scratch::new().run(&flags, &scripted("print started")).expect_refusal("a run of its own");
    }
}

#[test]
fn a_child_neither_doubles_nor_overwrites_its_parent() {
    let scratch = Scratch::new();
    let script = "pass a f spin 2000 split pass b f spin 1000 end spin 10 end";
    let report = scratch.profile(&EVERY_PASS, &scripted(script));
    assert_eq!(annotate(&scratch, "b")["spin"], 2 * 3001);
    assert_eq!(annotate(&scratch, "a")["spin"], 6001 + 3001 + 31);
    assert_eq!(Some(annotate(&scratch, "a")["PROGRAM TOTALS"]), report.metric("a", "instructions"));
}

#[test]
fn a_build_and_a_later_append_add_up() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass a f spin 1000 end"));
    let build = format!("{0} & {0}; wait", compiler.join(" "));
    scratch.profile(&EVERY_PASS, &["sh", "-c", &build]);
    let report = scratch.profile(&["--append", "--instructions", "*"], &compiler);
    let profile = annotate(&scratch, "a");
    assert_eq!(
        (profile["spin"], Some(profile["PROGRAM TOTALS"])),
        (9003, report.metric("a", "instructions"))
    );
}

#[test]
fn a_compiler_that_dies_in_a_pass_keeps_its_fate_and_its_earlier_counts() {
    for (ending, code) in [("raise 9", 137), ("raise 11", 139), ("_exit 7", 7), ("exit 7", 7)] {
        let scratch = Scratch::new();
        let script = format!("pass a f spin 1000 end pass b f {ending} end");
        scratch.run(&["--instructions=*"], &scripted(&script)).expect(code);
        assert_eq!(scratch.report().unfinished(), ["b@f"]);
        assert_eq!(annotate(&scratch, "a")["spin"], 3001);
    }
}

#[test]
fn awkward_names_get_a_profile_each() {
    let scratch = Scratch::new();
    let names = ["x%0atotals:%209", "x%20totals:%209", "../up", "n%00ul%25", "bad%ff"];
    let script = names.map(|name| format!("pass {name} {name} spin 1000 end")).join(" ");
    scratch.profile(&EVERY_PASS, &scripted(&script));
    let files = scratch.list("actprof-out/callgrind");
    let spins = files.iter().map(|file| annotate(&scratch, file.trim_end_matches(".out"))["spin"]);
    assert_eq!(spins.collect::<Vec<_>>(), [3001; 5]);
}

#[test]
fn a_small_address_space_still_counts() {
    let scratch = Scratch::new();
    let build = format!("ulimit -v 700000; {}", scripted("pass a f spin 1000 end").join(" "));
    scratch.profile(&EVERY_PASS, &["sh", "-c", &build]);
    assert_eq!(annotate(&scratch, "a")["spin"], 3001);
}

#[test]
fn the_c_library_uses_common_routines_and_the_user_s_own_settings_stay() {
    let scratch = Scratch::new();
    let build = format!("echo $GLIBC_TUNABLES; {}", scripted("pass a f print x end").join(" "));
    let mut run = scratch.prepare("run", &EVERY_PASS, &["sh", "-c", &build]);
    let ran = Ran::of(run.env("GLIBC_TUNABLES", "glibc.malloc.arena_max=1")).expect(0);
    assert!(ran.stdout.ends_with(":glibc.malloc.arena_max=1\nx\n"), "{}", ran.stdout);
    let profile = scratch.read("actprof-out/callgrind/a.out");
    assert!(profile.contains("printf") && !profile.contains("_evex"), "{profile}");
    assert!(!scratch.report().0["environment"]["cpu_extensions"].to_string().contains("512"));
}

#[test]
fn address_randomisation_that_stays_on_is_said() {
    let scratch = Scratch::new();
    let command = [&["setarch".into(), "x86_64".into()], &scripted("pass a f end")[..]].concat();
    let report = scratch.profile(&["--instructions=a"], &command);
    report.expect_warning("address randomisation is on");
    assert_eq!(report.0["environment"]["address_randomisation"], "on");
}

#[test]
fn the_demo_counts_the_same_from_another_folder_and_environment() {
    let [first, second] = ["", "a longer value"].map(|value| {
        let scratch = Scratch::new();
        let folder = format!("out {value}");
        let mut demo = scratch.command(ACTPROF);
        demo.args(["demo", "--functions=3", "-o", &folder]).args(EVERY_PASS);
        Ran::of(demo.env("UNRELATED", value)).expect(0);
        scratch.report_in(&folder)
    });
    assert!(first.metric("*", "instructions").unwrap() > 100_000);
    assert_eq!(counts(&first), counts(&second));
}

#[test]
fn half_a_percent_in_one_pass_on_one_function_fails_the_gate() {
    let scratch = Scratch::new();
    for (folder, turns) in [("base", 1_000_000), ("same", 1_000_000), ("grown", 1_005_000)] {
        let script = format!(
            "pass cse hot spin {turns} end pass cse cold spin 1000000 end pass dce hot spin 900000 end"
        );
        let compiler = scripted(&script);
        scratch.write("compile", format!("exec {}", compiler.join(" ")));
        scratch.run(&["--instructions=*", "-o", folder], &["sh", "compile"]).expect(0);
    }
    let gate = |new| scratch.actprof(&["diff", "base", new, "--max", "instructions=0.1%"]);
    gate("same").expect(0);
    let table = gate("grown").expect(3).stdout;
    assert_eq!(
        ["cse", "hot", "cold", "dce"].map(|name| table.contains(name)),
        [true, true, false, false]
    );
}

fn build_host(source: &str) -> String {
    let include = format!("-I{}", repository("runtime/include").display());
    build_fixture(
        "c++",
        source,
        &["-O1", "-pthread", &include, runtime_library(), &format!("-Wl,-rpath,{KEPT}")],
    )
}

/// `ci/stress` sets the variable to 200.
#[test]
#[ignore = "needs a C++ compiler"]
fn threads_exceptions_and_signals_change_no_output() {
    let runs = std::env::var("STRESS_RUNS").map_or(3, |runs| runs.parse().unwrap());
    let (scratch, host) = (Scratch::new(), build_host("turbulent_host.cpp"));
    for seed in 0..runs {
        let command = [host.clone(), format!("{seed}")];
        let ran = scratch.run(&["--instructions=*"], &command).expect(0);
        assert_eq!(ran.stdout, scratch.plain(&command).expect(0).stdout, "seed {seed}");
        let report = scratch.report();
        assert!(report.is_complete() && report.count("pipeline", "runs") == 240, "{}", ran.stderr);
        let is_partial =
            |row: &&Value| row["partial"].as_array().is_some_and(|list| !list.is_empty());
        let partial: Vec<_> =
            report.rows("*").into_iter().filter(is_partial).map(|row| &row["name"]).collect();
        assert_eq!(partial, ["faulting", "pipeline"], "seed {seed}: {}", ran.stderr);
    }
}

/// Compares each pass of over a million instructions with Callgrind's count. The heap's layout alone
/// moves either tool's count by up to 1.7%, and Valgrind has a layout of its own. So each tool counts
/// with up to four layouts, which the length of the output's name picks. Some pair of them must agree
/// within 1%, and every pair within 4%.
fn compare_with_callgrind(scratch: &Scratch, selector: &str, command: &[String], passes: usize) {
    let count = |flag, name_length| {
        let command = [command, &["-o".into(), "o".repeat(name_length)]].concat();
        let mut by_name = BTreeMap::<String, f64>::new();
        for row in scratch.profile(&["--strict", flag, selector], &command).rows("*") {
            *by_name.entry(row["name"].to_string()).or_default() +=
                row["metrics"]["instructions"].as_f64().unwrap_or(0.0);
        }
        by_name
    };
    let lengths = [1, 60, 120, 180];
    let layouts = lengths.map(|length| count("--instructions", length));
    let is_near = |all: &Vec<f64>| all.iter().any(|ratio| (ratio - 1.0).abs() < 0.01);
    let mut ratios = BTreeMap::<String, Vec<f64>>::new();
    for length in lengths {
        for (name, theirs) in count("--callgrind", length) {
            if theirs > 1e6 {
                let of_pass = layouts.each_ref().map(|ours| ours[&name] / theirs);
                ratios.entry(name).or_default().extend(of_pass);
            }
        }
        // Callgrind is slow, and one pair that agrees is enough.
        if ratios.values().all(is_near) {
            break;
        }
    }
    assert!(ratios.len() >= passes && ratios.values().all(is_near), "{ratios:?}");
    assert!(ratios.values().flatten().all(|ratio| (ratio - 1.0).abs() < 0.04), "{ratios:?}");
}

#[test]
#[ignore = "needs MLIR 22"]
fn mlir_passes_agree_with_callgrind() {
    let scratch = Scratch::new();
    let command = scratch.workload(3, false);
    compare_with_callgrind(&scratch, "~^(cse|affine-.*)$", &command, 3);

    // This function does arithmetic alone, so no layout moves its count.
    let count_of_gcd = || {
        let mut functions = annotate(&scratch, "affine-scalrep").into_iter();
        functions.find(|(name, _)| name.starts_with("mlir::presburger::gcdRange")).unwrap().1
    };
    let by_callgrind = count_of_gcd();
    scratch.profile(&["--strict", "--instructions=affine-scalrep"], &command);
    assert_eq!(count_of_gcd(), by_callgrind);
}

#[test]
#[ignore = "needs clang 22 and zlib's sources"]
fn clang_s_passes_agree_with_callgrind() {
    let command = llvm::llvm(&format!("clang -O2 -w -c {}", llvm::zlib("adler32.c")));
    compare_with_callgrind(&Scratch::new(), "instcombine", &command, 1);
}

#[test]
#[ignore = "needs MLIR 22"]
fn mlir_opt_repeats_its_counts_and_keeps_its_output_with_threads_too() {
    let scratch = Scratch::new();
    let (single, threaded) = (scratch.workload(4, false), scratch.workload(4, true));
    let plain = scratch.plain(&single).expect(0).stdout;
    let every_action = ["--instructions", "*:*"];
    let [first, second, _] = [&single, &single, &threaded].map(|command| {
        assert_eq!(scratch.run(&every_action, command).expect(0).stdout, plain);
        scratch.report()
    });
    assert_eq!(counts(&first), counts(&second));
}

#[test]
#[ignore = "needs clang 22 and zlib's sources"]
fn clang_repeats_its_counts_and_keeps_its_output() {
    let scratch = Scratch::new();
    let command = llvm::llvm(&format!("clang -O2 -w -c {} -o out.o", llvm::zlib("adler32.c")));
    scratch.plain(&command).expect(0);
    let plain = llvm::bytes(&scratch, "out.o");
    let [first, second] = [(); 2].map(|()| {
        let report = scratch.profile(&EVERY_PASS, &command);
        assert!(llvm::bytes(&scratch, "out.o") == plain);
        report
    });
    assert_eq!(counts(&first), counts(&second));
}
