//! Python as a host, the `actprof` package and its pytest plugin.

use super::*;
use std::process::Command;

fn fixture(name: &str) -> String {
    repository("cli/tests/fixtures/python").join(name).display().to_string()
}

fn python(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.command(mlir_19("python"));
    with_package(&mut command).args(arguments);
    command
}

fn block(arguments: &[&str]) -> Scratch {
    let (scratch, script) = (Scratch::new(), fixture("blocks.py"));
    Ran::of(python(&scratch, &[&script]).args(arguments)).expect(0);
    scratch
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn blocks_after_a_first_compile_hold_their_own_passes_each_with_its_flags() {
    block(&["after_a_first_compile"]);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn a_block_around_the_import_has_inputs_and_actions_and_is_saved_as_an_ordinary_result() {
    let scratch = block(&["before_the_import"]);
    assert_eq!(scratch.report_in("saved").count("cse", "runs"), 2);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn an_exception_leaves_the_result_and_each_refusal_has_its_cause() {
    block(&["failures"]);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn nested_blocks_agree_on_the_instructions_that_both_count() {
    block(&["nested"]);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn a_block_holds_its_tools_and_the_compiles_of_its_children() {
    block(&["children"]);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn a_phase_holds_its_wait_for_a_thread_or_a_tool_but_not_as_its_own_time() {
    block(&["waiting"]);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn many_blocks_leave_no_memory_mapping_or_descriptor_behind() {
    block(&["many", "100"]);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn a_run_keeps_what_a_block_inside_it_sees() {
    let (scratch, script) = (Scratch::new(), fixture("blocks.py"));
    let command = [&mlir_19("python"), &script, "within_a_run"];
    let mut run = scratch.prepare("run", &["--heap=cse", "--strict"], &command);
    Ran::of(with_package(&mut run)).expect(0);
    assert_eq!(scratch.report().count("cse", "runs"), 3);
}

#[test]
#[ignore = "needs MLIR's Python bindings"]
fn the_example_finds_the_largest_input() {
    let example = repository("examples/blocks.py").display().to_string();
    let ran = Ran::of(&mut python(&Scratch::new(), &[&example])).expect(0);
    assert!(ran.stdout.ends_with("most: 1000 terms\nruns: 3\n"), "{ran:?}");
}

#[test]
#[ignore = "needs Python 3.11 and 3.12, which report calls in different ways"]
fn any_python_function_is_an_action_and_the_program_cannot_tell() {
    for python in [installed("python/bin/python"), mlir_19("python")] {
        let (scratch, command) = (Scratch::new(), [&python, "-I", &fixture("functions.py")]);
        let plain = scratch.plain(&command).expect(0).stdout;
        let flags = ["--count=py:__main__.*", "--time=py:json.dumps", "--time=phase:*", "--strict"];
        assert_eq!(scratch.run(&flags, &command).expect(0).stdout, plain);
        let report = scratch.report();
        let runs = ["fib", "Kernel.build", "Kernel.pieces"]
            .map(|name| report.count(&format!("__main__.{name}"), "runs"));
        assert_eq!(runs, [16, 1, 3]);
        assert!(report.metric("json.dumps", "wall_ns").unwrap() > 0);
        assert_eq!(report.count("import@json", "runs"), 1);
    }
}

#[test]
#[ignore = "needs Python 3.12"]
fn a_flamegraph_has_the_names_in_a_perf_map() {
    let scratch = Scratch::new();
    let command = [&mlir_19("python"), "-X", "perf", &fixture("functions.py")];
    scratch.run(&["--flamegraph=py:__main__.<module>"], &command).expect(0);
    let folded = scratch.read("actprof-out/stacks.folded");
    let is_nested =
        |line: &str| line.split_once("py::busy").is_some_and(|at| at.1.contains("py::spin"));
    assert!(folded.lines().any(is_nested), "{folded}");
}

#[test]
#[ignore = "needs Python"]
fn a_python_that_compiles_nothing_is_no_compiler_and_a_named_program_is_a_process() {
    let (scratch, python) = (Scratch::new(), installed("python/bin/python"));
    let command = [&python, "-c", "import os; os.system('sleep 0.01; true')"];
    scratch.run(&[], &command).expect(0);
    assert_eq!(scratch.report().0["processes"], 0);
    let report = scratch.profile(&["--time=process:sleep"], &command);
    assert_eq!((report.count("*", "runs"), report.count("sleep", "runs")), (1, 1));
}

#[test]
#[ignore = "needs MLIR's Python bindings and pytest"]
fn pytest_fails_a_test_over_its_budget_and_leaves_a_result_with_an_input_for_each() {
    for options in [&[][..], &["--actprof", "-n2"]] {
        let scratch = Scratch::new();
        scratch.write("test_budgets.py", std::fs::read(fixture("test_budgets.py")).unwrap());
        let mut pytest = python(&scratch, &["-m", "pytest", "-p", "actprof.pytest_plugin"]);
        let said = Ran::of(pytest.args(options)).expect(1).stdout;
        assert!(said.contains("2 failed, 2 passed"), "{said}");
        assert!(said.contains("FAILED test_budgets.py::test_sum[3000]"), "{said}");
        assert!(said.contains("most is in cse") && said.contains("matches no action"), "{said}");
        if !options.is_empty() {
            let table = scratch.actprof(&["report", "--by=input"]).expect(0).stdout;
            let tests = table.lines().filter_map(|line| line.split_once("::")?.1.split(' ').next());
            assert_eq!(Vec::from_iter(tests), ["test_sum[3000]", "test_no_budget", "test_sum[10]"]);
            scratch
                .actprof(&[
                    "diff",
                    "actprof-out",
                    "actprof-out",
                    "--max=instructions=1%",
                    "--ignore=address_randomisation",
                ])
                .expect(0);
        }
    }
}
