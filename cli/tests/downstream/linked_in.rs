//! `actprof sdk`, and examples/static-opt built with it.

use super::*;
use std::process::Command;
use std::sync::LazyLock;

const SWEEP: &str = "--pass-pipeline=builtin.module(func.func(sweep))";

/// The example's build folder, which is kept so that a later test run compiles nothing.
static BUILD: LazyLock<String> = LazyLock::new(|| {
    let (sdk, build) = (format!("{KEPT}/sdk"), format!("{KEPT}/static-opt"));
    stdout_of(Command::new(ACTPROF).args(["sdk", &sdk]));
    let prefixes = format!("-DCMAKE_PREFIX_PATH={sdk};{}", llvm_config(22, "--prefix"));
    let source = repository("examples/static-opt");
    stdout_of(Command::new("cmake").arg("-S").arg(source).args(["-B", &build, &prefixes]));
    stdout_of(Command::new("cmake").args(["--build", &build, "--parallel", "2"]));
    build
});

fn example(flags: &[&str]) -> Vec<String> {
    on_input(&format!("{}/static-opt", *BUILD), flags)
}

#[test]
#[ignore = "needs MLIR 22 and CMake"]
fn the_example_skips_one_pass_while_timing_another_with_or_without_actprof_run() {
    let (scratch, command) = (Scratch::new(), example(&["--cse", "--canonicalize"]));
    assert!(!stdout_of(Command::new("ldd").arg(&command[0])).contains("libMLIR"));
    let without_cse = scratch.plain(&example(&["--canonicalize"])).expect(0).stdout;
    assert_ne!(scratch.plain(&command).expect(0).stdout, without_cse);
    assert!(scratch.list(".").is_empty());

    assert_eq!(scratch.run(&SKIP_AND_TIME, &command).expect(0).stdout, without_cse);
    expect_skipped_and_timed(&scratch.report());
    let flags = SKIP_AND_TIME.join(" ") + " -o alone";
    assert_eq!(with_variable(&scratch, &flags, &command).expect(0).stdout, without_cse);
    expect_skipped_and_timed(&scratch.report_in("alone"));
}

#[test]
#[ignore = "needs MLIR 22 and CMake"]
fn a_custom_action_that_erases_its_operation_is_selected_by_tag_and_function() {
    let scratch = Scratch::new();
    let flags = ["--skip", "erase-op:erase-op@identity", "--time", "erase-op:*"];
    let output = scratch.run(&flags, &example(&[SWEEP])).expect(0).stdout;
    assert!(output.contains("xori") && !output.contains("subi"), "{output}");
    let report = scratch.report();
    assert_eq!(report.count("erase-op@identity", "skipped"), 1);
    assert_eq!(report.count("erase-op@square_of_double", "runs"), 1);
}

#[test]
#[ignore = "needs MLIR 22 and CMake"]
fn an_execution_context_that_is_registered_later_works_beside_actprof() {
    let scratch = Scratch::new();
    let command = example(&[SWEEP, "--log-actions-to=log", "--mlir-disable-threading"]);
    scratch.plain(&command).expect(0);
    let log = scratch.read("log");
    assert_eq!(scratch.profile(&["--time", "erase-op:*"], &command).count("*", "runs"), 2);
    assert!(log.contains("erase-op"));
    assert_eq!(scratch.read("log").lines().count(), log.lines().count());
}

#[test]
#[ignore = "needs MLIR 22 and CMake"]
fn bad_flags_in_the_variable_get_one_message_and_the_compile_goes_on() {
    let (scratch, command) = (Scratch::new(), example(&["--cse"]));
    let ran = with_variable(&scratch, "--skip 'cse#0'", &command).expect(0);
    assert_eq!(ran.stdout, scratch.plain(&command).stdout);
    assert_eq!(ran.stderr.matches("actprof: error").count(), 1, "{}", ran.stderr);
}

#[test]
#[ignore = "needs MLIR 22 and CMake"]
fn a_tool_that_both_the_loader_and_its_own_call_attach_to_counts_each_pass_once() {
    let scratch = Scratch::new();
    let objects = stdout_of(Command::new("find").args([&*BUILD, "-name", "*.cpp.o"]));
    let libdir = llvm_config(22, "--libdir");
    let mut link = scratch.command("c++");
    link.args(objects.lines()).arg(format!("{KEPT}/sdk/lib/libactprof.so.1"));
    link.args([format!("-L{libdir}"), format!("-Wl,-rpath,{libdir}:{KEPT}/sdk/lib")]);
    stdout_of(link.args(["-lMLIR", "-lLLVM", "-o", "shared-opt"]));
    let command = on_input("./shared-opt", &["--cse", "--canonicalize"]);
    expect_skipped_and_timed(&scratch.profile(&SKIP_AND_TIME, &command));
}

#[test]
fn a_c_compiler_builds_against_the_sdk_alone() {
    let scratch = Scratch::new();
    // Writing the SDK a second time replaces the first copy.
    (0..2).for_each(|_| _ = scratch.actprof(&["sdk", "sdk"]).expect(0));
    let mut cc = scratch.command("cc");
    cc.arg(repository("cli/tests/fixtures/scripted_host.c")).args(["-pthread", "-o", "host"]);
    stdout_of(cc.args(["-Isdk/include", "-Lsdk/lib", "-lactprof", "-Wl,-rpath,$ORIGIN/sdk/lib"]));
    let command = ["./host", "pass", "fold", "f", "end"].map(String::from);
    with_variable(&scratch, "--time fold", &command).expect(0);
    assert_eq!(scratch.report().count("fold@f", "runs"), 1);
}

#[test]
fn an_sdk_folder_that_cannot_be_written_is_named() {
    let scratch = Scratch::new();
    scratch.write("taken", "");
    scratch.actprof(&["sdk", "taken"]).expect_refusal("cannot write to taken");
}

#[test]
fn a_compiler_built_for_another_abi_is_told_so_and_runs_on() {
    let ran = Scratch::new().plain(&[build_c_host("other_abi.c")]).expect(0);
    assert_eq!(ran.stdout, "-1\n");
    assert!(ran.stderr.contains("built for ABI 2, not 1"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs MLIR 22 and CMake"]
fn the_stripped_example_shows_its_ir_and_folds_and_repeats_from_a_snapshot() {
    let (scratch, mut command) = (Scratch::new(), example(&["--cse", "--canonicalize"]));
    scratch.plain(&["strip", "-o", "stripped", &command[0]]).expect(0);
    command[0] = "./stripped".into();
    let flags = "--size cse --dump cse --count fold:* --repeat canonicalize=3";
    let ran = with_variable(&scratch, flags, &command).expect(0);
    assert_eq!(ran.stdout, scratch.plain(&command).stdout);
    let report = scratch.report();
    assert!(report.warnings().is_empty(), "{report:?}");
    assert_eq!(
        ["size_before", "size_after"].map(|size| report.metric("cse", size)),
        [12, 9].map(Some)
    );
    assert_eq!(report.metric("arith.addi@identity", "applied"), Some(1));
    assert_eq!(report.count("canonicalize", "repeats"), 2);
    let folder = format!("actprof-out/ir/{}", scratch.list("actprof-out/ir")[0]);
    assert!(scratch.read(&format!("{folder}/before.mlir")).contains("arith.subi"));
}
