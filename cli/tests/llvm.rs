//! actprof on opt, clang, llc, flang and rustc.
#![allow(clippy::unwrap_used)]

#[path = "support/llvm.rs"]
mod inputs;
mod support;

use inputs::{bytes, llvm, llvm_of, sources, zlib};
use std::collections::BTreeSet;
use support::*;

const TO_STDOUT: [&str; 2] = ["opt -O2 -S in.ll", "clang -O2 -S -o - in.c"];

/// opt with the passes of `fixtures/llvm_passes.cpp`.
fn opt_with_fixture(passes: &str) -> Vec<String> {
    let plugin = support::mlir_plugin("llvm_passes.cpp");
    llvm(&format!("opt {plugin} -passes={passes} -S in.ll"))
}

fn units(report: &Report, action: &str) -> BTreeSet<String> {
    report.rows(action).iter().map(|row| row["unit"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn skipping_gvn_by_any_spelling_is_llvms_own_opt_disable() {
    let scratch = sources(22);
    for (line, flag) in TO_STDOUT.into_iter().zip(["-opt-disable=gvn", "-mllvm -opt-disable=gvn"]) {
        let disabled = scratch.plain(&llvm(&format!("{line} {flag}"))).expect(0).stdout;
        assert_ne!(disabled, scratch.plain(&llvm(line)).stdout);
        for spelling in ["gvn", "GVNPass", "gvnpass"] {
            assert_eq!(scratch.run(&["--skip", spelling], &llvm(line)).expect(0).stdout, disabled);
            let report = scratch.report();
            assert_eq!((report.count("gvn", "skipped"), report.count("gvn", "runs")), (3, 0));
        }
    }
}

#[test]
#[ignore = "needs LLVM 19 and 22"]
fn both_versions_show_the_passes_that_llvm_itself_lists() {
    for major in [19, 22] {
        let scratch = sources(major);
        let command = llvm_of(major, "opt -O2 -S in.ll -debug-pass-manager");
        let plain = scratch.plain(&command);
        let ran = scratch.run(&["--time", "*:*", "--strict"], &command).expect(0);
        assert_eq!(ran.stdout, plain.stdout);
        let report = scratch.report();
        for (name, line) in [
            ("instcombine@sum", "Running pass: InstCombinePass on sum "),
            ("inline@reload", "Running pass: InlinerPass on (reload)"),
            ("licm@sum", "Running pass: LICMPass on "),
            ("globalopt@in.ll", "Running pass: GlobalOptPass on "),
            ("require<globals-aa>", "Running pass: RequireAnalysisPass<llvm::GlobalsAA"),
            ("domtree@sum", "Running analysis: DominatorTreeAnalysis on sum"),
        ] {
            let listed = plain.stderr.matches(line).count() as u64;
            assert!(listed > 0, "{major}: {line}");
            assert_eq!(report.count(name, "runs"), listed, "{major}: {name}");
        }
        let kind = |name| report.rows(name)[0]["kind"].as_str().unwrap();
        let kinds = ["gvn", "domtree", "function", "function-passes", "cgscc", "devirt"].map(kind);
        assert_eq!(kinds, ["pass", "analysis", "pipeline", "pipeline", "pipeline", "pipeline"]);
    }
}

#[test]
#[ignore = "needs LLVM 19"]
fn llvm_19_skips_one_pass_while_another_is_timed() {
    let scratch = sources(19);
    let opt = |passes| llvm_of(19, &format!("opt -S in.ll -passes={passes}"));
    let ran = scratch.run(&["--skip", "gvn", "--time", "sroa"], &opt("sroa,gvn")).expect(0);
    assert_eq!(ran.stdout, scratch.plain(&opt("sroa")).stdout);
    assert_ne!(ran.stdout, scratch.plain(&opt("sroa,gvn")).stdout);
    assert!(scratch.report().metric("sroa@sum", "wall_ns").unwrap() > 0);
}

#[test]
#[ignore = "needs LLVM 19 and 22"]
fn the_code_generator_is_seen_by_pass_and_function_and_instruction_selection_is_never_skipped() {
    for major in [19, 22] {
        let scratch = sources(major);
        for line in ["llc in.ll -o -", "clang -O2 -S -o - in.c"] {
            let command = llvm_of(major, line);
            let flags = ["--time=pipeline:codegen/*", "--time=pipeline:codegen", "--skip=x86-isel"];
            let ran = scratch.run(&flags, &command).expect(0);
            assert_eq!(ran.stdout, scratch.plain(&command).stdout);
            let report = scratch.report();
            for pass in ["x86-isel@sum", "x86-isel@reload", "pre-isel-intrinsic-lowering"] {
                assert_eq!(report.count(pass, "runs"), 1, "{major}: {line}: {pass}");
            }
            assert!(report.count("loop-reduce@sum", "runs") > 0);
            assert_eq!(report.metric("*", "self_wall_ns"), report.metric("codegen", "wall_ns"));
            report.expect_warning("x86-isel was not skipped");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn repeating_the_passes_that_write_the_output_writes_it_once() {
    let scratch = sources(22);
    for (action, name) in [("pipeline:codegen", "codegen"), ("x86-asm-printer", "x86-asm-printer")]
    {
        let clang = llvm("clang -O2 -S -o - in.c");
        let ran = scratch.run(&["--repeat", &format!("{action}=3")], &clang).expect(0);
        assert_eq!(ran.stdout, scratch.plain(&clang).stdout);
        let report = scratch.report();
        assert!(report.count(name, "runs") > 0);
        assert_eq!(report.count(name, "repeats"), 2 * report.count(name, "runs"));
    }
}

#[test]
#[ignore = "needs LLVM 22 and zlib's sources"]
fn callgrind_and_the_sampler_leave_zlibs_object_as_it_is() {
    let scratch = Scratch::new();
    let clang = |file: &str, to: &str| llvm(&format!("clang -O2 -c {} -o {to}", zlib(file)));
    let profile = |file: &str, flags: &[&str]| {
        scratch.plain(&clang(file, "plain.o")).expect(0);
        let report = scratch.profile(flags, &clang(file, "seen.o"));
        assert_eq!(bytes(&scratch, "seen.o"), bytes(&scratch, "plain.o"));
        report
    };
    let report = profile("compress.c", &["--callgrind", "instcombine@compressBound#2"]);
    assert_eq!((report.rows("*").len(), report.count("instcombine@compressBound", "runs")), (1, 1));
    assert!(report.metric("instcombine", "instructions").unwrap() > 1000);
    let dump = scratch.read("actprof-out/callgrind/instcombine.out");
    assert!(dump.contains("InstCombinePass::run") && !dump.contains("SimplifyCFGPass::run"));

    profile("inflate.c", &["--flamegraph", "instcombine"]);
    let stacks = scratch.read("actprof-out/stacks.folded");
    assert!(stacks.lines().all(|line| line.starts_with("[pass] instcombine;[unit] ")));
    assert!(stacks.contains("[unit] inflate;") && stacks.contains("InstCombinePass::run"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn skipping_everything_still_gives_a_program_that_works() {
    let scratch = Scratch::new();
    let main = "__attribute__((always_inline)) inline int six(void) { return 6; }
                int main(void) { return six() * 7; }";
    scratch.write("main.c", main);
    let report = scratch.profile(&["--skip", "*:*"], &llvm("clang -O2 main.c -o main"));
    scratch.plain(&["./main"]).expect(42);
    assert!(report.count("instcombine", "skipped") > 0);
    assert_eq!(report.count("always-inline", "skipped"), 0);

    let report = scratch.profile(&["--skip", "always-inline"], &llvm("clang main.c -o main"));
    scratch.plain(&["./main"]).expect(42);
    report.expect_warning("always-inline was not skipped: the compiler requires it");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_pass_that_llvm_leaves_out_is_no_action() {
    let scratch = sources(22);
    // The limit lets instcombine run on one function, and gvn on none.
    let opt = llvm("opt -S in.ll -passes=instcombine,gvn -opt-bisect-limit=1");
    let report = scratch.profile(&["--time", "*", "--skip", "gvn"], &opt);
    assert_eq!((report.count("instcombine", "runs"), report.rows("gvn").len()), (1, 0));
    assert!(report.is_complete() && report.unfinished().is_empty());

    scratch.plain(&llvm("clang -O0 -S -emit-llvm in.c")).expect(0);
    let report = scratch.profile(&["--time", "*"], &llvm("opt -S in.ll -passes=globaldce,sroa"));
    assert_eq!((report.rows("sroa").len(), report.count("globaldce", "runs")), (0, 1));
}

#[test]
#[ignore = "needs LLVM 22"]
fn callbacks_that_come_after_ours_may_veto_and_ask_for_analyses() {
    let scratch = sources(22);
    let opt = opt_with_fixture("late-callbacks,function(adce,invalidate<all>,dce,sroa)");
    let ran = scratch.run(&["--time", "*:*"], &opt).expect(0);
    assert_eq!(ran.stdout, scratch.plain(&opt).stdout);
    let report = scratch.report();
    let runs = ["adce@sum", "domtree@sum", "dce", "sroa@sum"].map(|row| report.count(row, "runs"));
    assert_eq!(runs, [1, 2, 0, 1]);
    assert!(report.is_complete() && report.unfinished().is_empty());
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_builder_without_callbacks_has_its_passes_seen_by_their_pipeline_names() {
    let scratch = sources(22);
    let mut command = scratch.prepare("run", &["--time=adce"], &opt_with_fixture("own-builder"));
    // Freed memory is filled, so that reading a pass manager that is gone would crash.
    Ran::of(command.env("GLIBC_TUNABLES", "glibc.malloc.perturb=165")).expect(0);
    assert_eq!(scratch.report().count("adce@sum", "runs"), 2);
}

#[test]
#[ignore = "needs LLVM 22"]
fn results_survive_every_way_of_leaving() {
    let scratch = sources(22);
    for (how, code) in [("exit", 0), ("_exit", 0), ("abort", 134), ("term", 143), ("kill", 137)] {
        let opt = opt_with_fixture(&format!("function(sroa),leave-by-{how}"));
        let flags: &[_] = if code == 0 { &["--time=sroa"] } else { &["--time=*"] };
        scratch.run(flags, &opt).expect(code);
        let report = scratch.report();
        assert_eq!((report.count("sroa", "runs"), report.is_complete()), (3, code == 0), "{how}");
        assert_eq!(report.unfinished().join(""), if code == 0 { "" } else { "leave@in.ll" });
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_pass_inside_itself_keeps_callgrind_on_and_self_counts_add_up() {
    let scratch = sources(22);
    let report = scratch.profile(&["--callgrind", "nest"], &opt_with_fixture("nest"));
    assert_eq!(report.count("nest", "runs"), 3);
    let own = report.metric("nest", "self_instructions").unwrap();
    // Six loops of 100,000 rounds, each of about six instructions.
    assert!((3_000_000..4_500_000).contains(&own), "{own}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_pass_may_delete_its_unit() {
    let scratch = Scratch::new();
    let source = "static void doomed(int n) { for (int i = 0; i < n; i++) {} }
                  void caller(int n) { doomed(n); }";
    scratch.write("in.c", source);
    let clang = llvm("clang -O2 -S -emit-llvm -o - in.c");
    let mut command = scratch.prepare("run", &["--time=*:*", "--trace=*:*", "--strict"], &clang);
    let ran = Ran::of(command.env("GLIBC_TUNABLES", "glibc.malloc.perturb=165")).expect(0);
    assert!(!ran.stdout.contains("doomed") && !ran.stdout.contains("br "));
    let report = scratch.report();
    assert_eq!(units(&report, "loop-deletion"), ["doomed".into()].into());
    assert_eq!(units(&report, "inline"), ["caller".into(), "doomed".into()].into());
}

#[test]
#[ignore = "needs LLVM 22"]
fn bad_selectors_get_one_message_and_names_are_anchored() {
    let (scratch, opt) = (sources(22), llvm(TO_STDOUT[0]));
    scratch.run(&["--time", "~("], &opt).expect_refusal("--time");
    scratch.run(&["--skip", "gvn#0"], &opt).expect_refusal("--skip");
    scratch.profile(&["--time", "instcombin"], &opt).expect_warning("did you mean instcombine");
    let report = scratch.profile(&["--time", "InstCombine"], &opt);
    assert_eq!(report.rows("*").len(), report.rows("instcombine").len());
    assert_eq!(report.warnings(), [""; 0]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn clangs_own_timers_and_trace_work_beside_ours() {
    let scratch = sources(22);
    let clang = llvm("clang -O2 -c in.c -ftime-report -ftime-trace -ftime-trace-granularity=0");
    let ran = scratch.run(&["-q", "--strict", "--time=*", "--skip=gvn"], &clang).expect(0);
    for text in [ran.stderr, scratch.read("in.json")] {
        assert!(text.contains("InstCombinePass") && text.contains("X86 DAG->DAG"));
    }
    assert_eq!(
        ["runs", "skipped"].map(|field| scratch.report().count("gvn@reload", field)),
        [0, 1]
    );
    assert_eq!(scratch.report().count("x86-isel", "runs"), 2);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_cpp_function_is_selected_by_symbol_or_by_name() {
    let scratch = Scratch::new();
    scratch.write("in.cpp", "namespace n { int f(int x) { return x; } int g() { return 1; } }");
    for selector in ["gvn@n::f(int)", "gvn@_ZN1n1fEi"] {
        let report = scratch.profile(&["--time", selector], &llvm("clang -O2 -c in.cpp"));
        assert_eq!(units(&report, "*"), ["n::f(int)".into()].into());
    }
}

#[test]
#[ignore = "needs LLVM 19 and 22"]
fn the_plugin_flag_needs_no_preloading_and_doubles_nothing() {
    for major in [19, 22] {
        let scratch = sources(major);
        let plugin = scratch.actprof(&["plugin"]).expect(0).stdout;
        let flags = ["--load-pass-plugin", "-fpass-plugin"];
        for (line, flag) in TO_STDOUT.into_iter().zip(flags) {
            let command = llvm_of(major, &format!("{line} {flag}={}", plugin.trim()));
            let handlers = ["--skip=gvn", "--time=sroa", "--time=greedy"];
            let expected = scratch.run(&handlers, &llvm_of(major, line)).expect(0).stdout;
            let counts = |report: Report| ["sroa", "greedy"].map(|pass| report.count(pass, "runs"));
            let preloaded = counts(scratch.report());

            let mut alone = scratch.command(&command[0]);
            alone.args(&command[1..]).env("ACTPROF", handlers.join(" ") + " -o alone");
            assert_eq!(Ran::of(&mut alone).expect(0).stdout, expected);
            assert_eq!(counts(scratch.report_in("alone")), preloaded);
            assert_eq!(counts(scratch.profile(&handlers, &command)), preloaded);
            // With no handlers, the plugin does nothing.
            let idle = scratch.plain(&command).expect(0);
            assert_eq!(idle.stdout, scratch.plain(&llvm_of(major, line)).stdout);
            assert_eq!(idle.stderr, "");
        }
    }
}

#[test]
#[ignore = "needs clang and lld 22"]
fn the_passes_of_link_time_optimisation_are_seen_and_skipped() {
    let scratch = sources(22);
    scratch.write("other.c", "void effect(void) { __asm__ volatile(\"nop\"); }");
    for flavour in ["full", "thin"] {
        scratch.plain(&llvm(&format!("clang -O2 -fPIC -flto={flavour} -c in.c other.c"))).expect(0);
        let link = llvm("clang -O2 -flto -fuse-ld=lld -shared in.o other.o -o linked");
        let listing = [&link[..], &["-Wl,--lto-debug-pass-manager".into()]].concat();
        let listed = scratch.plain(&listing).expect(0).stderr;
        let plain = bytes(&scratch, "linked");

        let report = scratch.profile(&["--time=*:*", "--strict"], &link);
        assert!(plain == bytes(&scratch, "linked"));
        assert_eq!(report.count("x86-isel@sum", "runs"), 1);
        assert!(report.count("gvn@reload", "runs") > 0);
        // Threads interleave the lines of ThinLTO's listing, but not the names in them.
        assert_eq!(report.count("gvn", "runs"), listed.matches("GVNPass").count() as u64);

        scratch.profile(&["--skip=inline"], &link);
        assert!(flavour == "full" || plain != bytes(&scratch, "linked"));
        assert!(scratch.report().count("inline", "skipped") > 0);
    }
}

#[test]
#[ignore = "needs LLVM 19 and 22"]
fn two_versions_in_one_process_each_run_passes_through_the_c_api() {
    let scratch = sources(19);
    let host = build_fixture("cc", "two_llvms.c", &["-ldl"]);
    let [old, new] = [19, 22].map(|major| llvm_config(major, "--libdir") + "/libLLVM.so");
    let command = [&*host, &old, &new];
    let plain = scratch.plain(&command).expect(0).stdout;
    assert_ne!(
        scratch.run(&["--skip=gvn", "--time=sroa", "--strict"], &command).expect(0).stdout,
        plain
    );
    let report = scratch.report();
    assert_eq!(
        (report.count("gvn@reload", "skipped"), report.count("sroa@reload", "runs")),
        (2, 2)
    );
    assert_eq!(report.0["environment"]["llvm"], serde_json::json!(["19.1", "22.1"]));
}

#[test]
#[ignore = "needs LLVM 22 and its headers"]
fn the_known_spellings_are_llvms_own() {
    let include = format!("-I{}", llvm_config(22, "--includedir"));
    let library = llvm_config(22, "--libdir") + "/libLLVM.so";
    let flags = ["-std=c++17", "-w", "-fno-access-control", &include, &library];
    let listed = Scratch::new()
        .plain(&[build_fixture("c++", "llvm_spellings.cpp", &flags)])
        .expect(0)
        .stdout;
    let known =
        std::fs::read_to_string(repository("hosts/llvm/src/attached/spellings.txt")).unwrap();
    // The name of a template depends on the compiler that built LLVM.
    let plain: Vec<_> = listed
        .lines()
        .filter(|line| !line.split(' ').next().unwrap().contains(['<', '(']))
        .collect();
    let missing: Vec<_> =
        plain.iter().filter(|line| !known.lines().any(|known| known == **line)).collect();
    assert!(plain.len() > 400 && missing.is_empty(), "{missing:?}");
}

#[test]
#[ignore = "needs flang 22"]
fn flang_has_mlir_and_llvm_actions_in_one_report() {
    let scratch = Scratch::new();
    let source = "subroutine twice(a, n)\ninteger n, i\nreal a(n)\n\
                  do i = 1, n\na(i) = a(i) * 2\nend do\nend\n";
    scratch.write("in.f90", source);
    let flang = llvm("flang -O2 -S -o - in.f90");
    let plain = scratch.plain(&flang).expect(0).stdout;
    assert_eq!(scratch.run(&["--time=*:*", "--strict"], &flang).expect(0).stdout, plain);

    let flags = ["--skip=loop-vectorize", "--skip=cse", "--time=canonicalize", "--time=x86-isel"];
    let skipped = scratch.run(&flags, &flang).expect(0).stdout;
    assert!(plain.contains("addps") && !skipped.contains("addps"));
    let report = scratch.report();
    assert!(report.count("cse", "skipped") > 0 && report.count("cse", "runs") == 0);
    assert!(report.metric("canonicalize", "wall_ns").unwrap() > 0);
    assert!(report.metric("x86-isel@twice_", "wall_ns").unwrap() > 0);
    assert_eq!(report.0["processes"], 1);
}

#[test]
#[ignore = "needs a rustc with LLVM 19 or later"]
fn rustcs_threads_change_neither_counts_nor_run_numbers() {
    let scratch = Scratch::new();
    let function =
        |n| format!("pub mod m{n} {{ #[inline(never)] pub fn f(x: u32) -> u32 {{ x * {n} }} }}\n");
    scratch.write("lib.rs", (1000..1200).map(function).collect::<String>());
    for units_flag in ["-Ccodegen-units=1", "-Ccodegen-units=8"] {
        let rustc = ["rustc", "-O", "--crate-type=lib", "-Clto=off", units_flag, "lib.rs"];
        let report = scratch.profile(&["--time=gvn", "--time=instcombine#2", "--strict"], &rustc);
        for pass in ["gvn", "instcombine"] {
            assert_eq!((report.rows(pass).len(), report.count(pass, "runs")), (200, 200));
        }
        assert_eq!(report.count("gvn@lib::m1007::f", "runs"), 1);
        let seen = bytes(&scratch, "liblib.rlib");
        scratch.plain(&rustc).expect(0);
        assert!(seen == bytes(&scratch, "liblib.rlib"));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn only_a_legacy_manager_that_generates_code_is_the_code_generator() {
    let scratch = sources(22);
    for (line, expected) in [("opt -codegenprepare -S in.ll", [0, 1]), ("llc in.ll", [1, 0])] {
        let report = scratch.profile(&["--count=pipeline:*", "--count=*"], &llvm(line));
        assert_eq!(["codegen", "legacy-passes"].map(|name| report.count(name, "runs")), expected);
        assert_eq!(report.count("codegenprepare", "runs"), 3);
    }
}

#[test]
#[ignore = "needs LLVM 19 and 22"]
fn every_pass_has_its_class_name_among_its_spellings() {
    for major in [19, 22] {
        let report = sources(major).profile(&["--count=*"], &llvm_of(major, "clang -O2 -c in.c"));
        let names = report.0["names"].as_array().unwrap();
        let spellings = |name: &str| {
            let own = names.iter().filter(|entry| entry["name"] == name);
            let aliases = own.flat_map(|entry| entry["aliases"].as_array().unwrap());
            Vec::from_iter(aliases.map(|alias| alias.as_str().unwrap()))
        };
        assert_eq!(spellings("gvn"), ["GVNPass"]);
        assert!(matches!(spellings("machine-cse")[..], [title, class]
            if title.starts_with("Machine Common") && class.starts_with("MachineCSE")));
        // A pass with no other name goes by its class, or by its title.
        let all = report.rows("*").into_iter().map(|row| row["name"].as_str().unwrap());
        let alone = Vec::from_iter(
            all.filter(|name| spellings(name).is_empty() && !name.ends_with("Pass")),
        );
        assert_eq!(alone, [""; 0], "{major}");
    }
}

#[test]
#[ignore = "needs rustc"]
fn machine_code_is_shown_where_link_time_optimisation_has_inlined_its_getter() {
    let scratch = Scratch::new();
    scratch.write("lib.rs", "#[inline(never)] pub fn twice(x: u32) -> u32 { x * 2 }");
    let command = ["rustc", "-O", "--crate-type=lib", "--emit=asm", "lib.rs"];
    let report = scratch.profile(&["--size=machine-cse", "--strict"], &command);
    assert!((2..10).contains(&report.metric("machine-cse@lib::twice", "size_before").unwrap()));
}

fn sanitized_compiler() -> [String; 1] {
    let (include, libraries) = (llvm_config(22, "--includedir"), llvm_config(22, "--libdir"));
    let flags = [
        "-fsanitize=address",
        "-w",
        "-pthread",
        &format!("-I{include}"),
        &format!("-L{libraries}"),
        "-lLLVM",
    ];
    [build_fixture("cc", "llvm_c_api.c", &flags)]
}

#[test]
#[ignore = "needs LLVM and MLIR 22"]
fn a_leak_checker_finds_nothing_of_actprofs() {
    let scratch = Scratch::new();
    let workload = scratch.workload(2, true);
    // Preloading gives a stock tool the leak checker alone.
    let checker = stdout_of(scratch.command("cc").arg("-print-file-name=liblsan.so"));
    let preload = format!("export LD_PRELOAD={}:$LD_PRELOAD; exec \"$@\"", checker.trim());
    let mlir = [&["sh", "-c", &preload, "sh"].map(String::from), &workload[..]].concat();
    for command in [&sanitized_compiler()[..], &mlir] {
        scratch.plain(command).expect(0);
        for flags in [
            &["--time=*:*", "--trace=*", "--itt=*"][..],
            &[
                "--skip=gvn",
                "--repeat=cse=2",
                "--size=*",
                "--dump=instcombine#1",
                "--dump=cse#1",
                "--unit=line",
            ],
        ] {
            let ran = scratch.run(flags, command).expect(0);
            assert!(
                !ran.stderr.contains("Sanitizer") && scratch.report().count("*", "runs") > 20,
                "{ran:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn diff_names_the_pass_that_stopped_preserving_an_analysis() {
    let scratch = sources(22);
    let command = opt_with_fixture("function(sroa,require<domtree>,tidy,mem2reg)");
    // The variable has one length on both sides, so that only its name differs.
    for (dir, setting) in [("base", "RETAIN=1"), ("new", "FORGET=1")] {
        let command = [&["env".into(), setting.into()], &command[..]].concat();
        scratch.run(&["--instructions=*", "-o", dir], &command).expect(0);
    }
    let grown = scratch.actprof(&["diff", "base", "new"]).expect(0).stdout;
    let note =
        "mem2reg grew, and in NEW it computes again what tidy has invalidated: analysis:domtree";
    assert!(grown.contains(note) && grown.matches("computes again").count() == 1, "{grown}");
    for sides in [["new", "base"], ["new", "new"]] {
        let text = scratch.actprof(&["diff", sides[0], sides[1]]).expect(0).stdout;
        assert!(!text.contains("computes again"), "{text}");
    }
}

#[test]
#[ignore = "needs LLVM 19 and 22"]
fn run_and_doctor_say_that_llvm_19_has_no_phases() {
    for (major, has_phases) in [(19, false), (22, true)] {
        let (scratch, command) = (sources(major), llvm_of(major, "clang -O1 -c in.c"));
        let said = scratch.run(&["--strict"], &command).expect(0).stderr;
        let doctor = scratch.actprof(&["doctor", "--", &command[0]]).expect(0).stdout;
        assert_eq!([said, doctor].map(|text| text.contains("shows no phases")), [!has_phases; 2]);
        assert_eq!(scratch.report().rows("Frontend").is_empty(), !has_phases);
        let traced = scratch.run(&[], &llvm_of(major, "clang -O1 -c in.c -ftime-trace")).expect(0);
        assert!(
            !traced.stderr.contains("no phases") && !scratch.report().rows("Frontend").is_empty()
        );
    }
}
