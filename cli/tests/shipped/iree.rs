//! IREE's library holds MLIR and LLVM 24 with hidden symbols, and a second process loads it.

use super::*;
use std::fs;
use support::itt::Recording;

const ADAPTOR: &str = "iree-op-pipeline-adaptor";

fn compile_with(program: &str, flags: &[&str]) -> Vec<String> {
    let input = repository("examples/layer.mlir").display().to_string();
    let target =
        ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"];
    let fixed = [program, &input, "--iree-llvmcpu-target-cpu=generic", "-o", "layer.vmfb"];
    [&fixed[..], &target, flags].concat().into_iter().map(Into::into).collect()
}

fn compile(flags: &[&str]) -> Vec<String> {
    compile_with(&installed("iree/bin/iree-compile"), flags)
}

/// Takes the output, so that a later compile cannot pass with it.
fn module(scratch: &Scratch) -> Vec<u8> {
    let bytes = fs::read(scratch.path("layer.vmfb")).unwrap();
    fs::remove_file(scratch.path("layer.vmfb")).unwrap();
    bytes
}

#[test]
#[ignore = "needs IREE"]
fn observing_changes_no_byte_and_sees_the_passes_that_iree_lists() {
    let scratch = Scratch::new();
    let listing = scratch.plain(&compile(&["--mlir-print-ir-before-all"])).expect(0).stderr;
    let plain = module(&scratch);
    let report = scratch.profile(&["--time=*:*", "--heap=cse", "--trace=*"], &compile(&[]));
    assert!(plain == module(&scratch) && report.is_complete());

    let mut listed = BTreeMap::<_, u64>::new();
    for line in listing.lines().filter_map(|line| line.strip_prefix("// -----// IR Dump Before ")) {
        let name = line.split_once(": ").unwrap().1.split(['{', ' ']).next().unwrap();
        *listed.entry(name).or_default() += 1;
    }
    // LLVM has passes of these names too.
    listed.retain(|name, _| !["inline", "sccp", "mem2reg"].contains(name));
    assert!(listed.len() > 100, "{listed:?}");
    for (name, count) in listed {
        let seen = ["pass", "pipeline"].map(|kind| runs(&report, kind, |own| own == name));
        assert_eq!(seen[0] + seen[1], count, "{name}");
    }
    assert_eq!(runs(&report, "pass", |name| name == ADAPTOR), 0);
    assert!(runs(&report, "pipeline", |name| name == ADAPTOR) > 0);
    assert!(runs(&report, "pattern", |_| true) > 1000);
    assert!(report.metric("cse@layer", "alloc_count").unwrap() > 0);
    for of_llvm in ["instcombine", "licm", "x86-isel", "loop-reduce", "domtree"] {
        let units = report.rows(of_llvm).into_iter().map(|row| row["unit"].as_str().unwrap());
        assert!(units.into_iter().any(|unit| unit.starts_with("layer_dispatch_0")), "{of_llvm}");
    }
}

#[test]
#[ignore = "needs IREE"]
fn skipping_sampling_and_tasks_work_together() {
    let scratch = Scratch::new();
    let flags = ["--skip=cse", "--skip=gvn", "--flamegraph=*", "--itt=canonicalize"];
    let (ran, tasks) = Recording::of(&scratch, &flags, &compile(&[]));
    ran.expect(0);
    let report = scratch.report();
    for pass in ["cse", "gvn"] {
        assert!(report.count(pass, "skipped") > 0 && report.count(pass, "runs") == 0);
    }
    assert_eq!(tasks.count("begin ") as u64, report.count("canonicalize", "runs"));
    let stacks = scratch.read("actprof-out/stacks.folded");
    assert!(stacks.lines().any(|stack| stack.contains("canonicalize") && stack.contains("mlir::")));
    assert!(stacks.contains("llvm::"));
}

#[test]
#[ignore = "needs IREE"]
fn repeating_by_snapshot_and_by_fork_changes_no_byte() {
    let scratch = Scratch::new();
    scratch.plain(&compile(&[])).expect(0);
    let plain = module(&scratch);
    let flags = ["--repeat=canonicalize=3", "--repeat=cse=3", "--repeat=gvn=3", "--strict"];
    let report = scratch.profile(&flags, &compile(&[]));
    assert!(plain == module(&scratch));
    for pass in ["canonicalize", "cse", "gvn"] {
        let count = report.count(pass, "runs");
        assert!(count > 0 && report.count(pass, "repeats") == 2 * count, "{pass}");
    }
}

#[test]
#[ignore = "needs IREE"]
fn work_in_the_second_region_of_an_operation_is_seen_and_sized() {
    let scratch = Scratch::new();
    scratch.write(
        "in.mlir",
        "func.func @f(%c: i1, %x: i32) -> i32 {
           %r = scf.if %c -> i32 { scf.yield %x : i32 } else {
             %zero = arith.subi %x, %x : i32
             %sum = arith.addi %x, %zero : i32
             scf.yield %sum : i32
           }
           return %r : i32
         }",
    );
    let opt = installed("iree/bin/iree-opt");
    let command = [&*opt, "in.mlir", "--pass-pipeline=builtin.module(func.func(canonicalize))"];
    let flags = ["--size=*", "--count=fold:*", "--repeat=canonicalize=2", "--strict"];
    assert_eq!(scratch.run(&flags, &command).expect(0).stdout, scratch.plain(&command).stdout);
    let report = scratch.report();
    let sizes = ["size_before", "size_after"].map(|size| report.metric("canonicalize", size));
    assert_eq!(sizes, [Some(7), Some(2)]);
    assert!(report.count("arith.subi@f", "runs") > 0);
}

#[test]
#[ignore = "needs IREE"]
fn doctor_finds_both_hosts_behind_the_script() {
    let ran =
        Scratch::new().actprof(&["doctor", "--", &installed("iree/bin/iree-compile")]).expect(0);
    let hosts: Vec<_> = ran.stdout.lines().filter(|line| line.starts_with("host")).collect();
    assert!(
        matches!(hosts[..], [mlir, llvm] if mlir.contains("MLIR 24.") && llvm.contains("LLVM 24.")),
        "{ran:?}"
    );
    assert_eq!(ran.stdout.matches("\nready").count(), 2);
}

#[test]
#[ignore = "needs IREE"]
fn it_does_without_inlined_functions() {
    let scratch = Scratch::new();
    let folder = stdout_of(std::process::Command::new("find").args([
        &installed("iree"),
        "-name",
        "_mlir_libs",
    ]));
    let original = format!("{}/libIREECompiler.so", folder.trim());
    fs::copy(format!("{}/iree-compile", folder.trim()), scratch.path("iree-compile")).unwrap();
    let command = compile_with("./iree-compile", &["--compile-to=flow"]);
    let copy = |flags: &[&str]| {
        scratch.plain(&[&["objcopy"], flags, &[&original, "libIREECompiler.so"]].concat()).expect(0)
    };

    // Link-time optimisation leaves no symbol for a function that it has inlined everywhere.
    let inlined = [
        "16hasActionHandler",
        "21executeActionInternal",
        "21registerActionHandler",
        "23isMultithreadingEnabled",
    ];
    let removals = inlined.map(|name| format!("--strip-symbol=_ZN4mlir11MLIRContext{name}*"));
    copy(&[&["--wildcard"], &removals.each_ref().map(String::as_str)[..]].concat());
    let report = scratch.profile(&["--time=cse", "--strict"], &command);
    assert!(report.count("cse@layer", "runs") > 0);
    assert_eq!(report.0["environment"]["threading"], "on");
}

#[test]
#[ignore = "needs IREE"]
fn a_stripped_copy_shows_and_skips_the_same_passes() {
    let find = ["-name", "libIREECompiler.so", "-printf", "%h"];
    let folder =
        stdout_of(std::process::Command::new("find").arg(installed("iree/lib")).args(find));
    let copy = with_stripped(&folder, "libIREECompiler.so", "stripped-iree");
    let scratch = Scratch::new();
    // The program looks for the library beside its own file, and not beside a link to it.
    let stripped = [format!("LD_LIBRARY_PATH={copy}"), format!("{folder}/iree-compile")];
    let stripped =
        [&["env".into(), stripped[0].clone()], &compile_with(&stripped[1], &[])[..]].concat();

    let flags = ["--count=*:*", "--skip=cse", "--skip=gvn", "--skip=machine-cse", "--count=fold:*"];
    let (expected, output) = (scratch.profile(&flags, &compile(&[])), module(&scratch));
    for pass in ["cse", "gvn", "machine-cse"] {
        assert!(expected.count(pass, "skipped") > 0 && expected.count(pass, "runs") == 0, "{pass}");
    }
    let found = scratch.profile(&flags, &stripped);
    assert!(runs_by_unit(&found) == runs_by_unit(&expected) && module(&scratch) == output);
    // Only symbols lead to folds, so this shows that the stripped copy was the one that ran.
    assert!(runs(&expected, "fold", |_| true) > 0 && runs(&found, "fold", |_| true) == 0);
    assert!(runs(&found, "pattern", |_| true) > 1000);
}

#[test]
#[ignore = "needs IREE and LLVM 22"]
fn machine_code_is_shown_and_saved_ir_goes_to_no_other_version() {
    let scratch = Scratch::new();
    let report = scratch.profile(&["--size=greedy", "--dump=gvn#1", "--strict"], &compile(&[]));
    assert!(report.metric("greedy", "size_before").unwrap() > 0);
    let script = format!("actprof-out/ir/{}/rerun", scratch.list("actprof-out/ir")[0]);
    let path = format!("{}:/usr/bin:/bin", llvm_config(22, "--bindir"));
    let ran = Ran::of(scratch.command("sh").arg(script).env("PATH", path));
    ran.expect_refusal("this IR is from version 24, but opt is version 22");
}
