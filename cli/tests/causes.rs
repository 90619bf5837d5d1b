//! From a slow action to its cause: `--size`, `--dump`, `--break`, `--unit`, folds, and the code
//! generator's optional passes.
#![allow(clippy::unwrap_used)]

#[path = "support/llvm.rs"]
mod inputs;
mod support;
use inputs::*;
use support::*;

/// Lines 4 and 5 each add two constants to a value, which a pattern makes one.
const MODULE: &str = "\
func.func @f(%x: i32, %y: i32) -> (i32, i32) {
  %c = arith.constant 3 : i32
  %a = arith.addi %x, %c : i32  %b = arith.addi %y, %c : i32
  %p = arith.addi %a, %c : i32
  %q = arith.addi %b, %c : i32
  %z = arith.subi %p, %p : i32
  %r = func.call @g(%z, %p) : (i32, i32) -> i32
  return %r, %q : i32, i32
}
func.func @g(%x: i32, %y: i32) -> i32 {
  %a = arith.muli %x, %y : i32
  %b = arith.muli %x, %y : i32
  %c = arith.xori %a, %b : i32
  return %c : i32
}
func.func @unrelated() { return }
";

fn mlir_opt(scratch: &Scratch, passes: &str) -> Vec<String> {
    scratch.write("in.mlir", MODULE);
    llvm(&format!("mlir-opt in.mlir --pass-pipeline=builtin.module(func.func({passes}))"))
}

/// Moves a saved folder away, runs its script from another folder, and returns how that went.
fn rerun(scratch: &Scratch, folder: &str) -> Ran {
    std::fs::rename(scratch.path(&format!("actprof-out/ir/{folder}")), scratch.path("a b"))
        .unwrap();
    Scratch::new().plain(&[scratch.path("a b/rerun")])
}

#[track_caller]
fn expect_rerun_to_give_the_result(scratch: &Scratch, folder: &str, extension: &str) {
    let printed = rerun(scratch, folder).expect(0).stdout;
    let [before, after] =
        ["before", "after"].map(|side| scratch.read(&format!("a b/{side}.{extension}")));
    let difference = printed.lines().zip(after.lines()).find(|(printed, saved)| printed != saved);
    assert!(printed == after, "{folder}: {difference:?}");
    assert!(before != after, "{folder} changed nothing");
    std::fs::remove_dir_all(scratch.path("a b")).unwrap();
}

#[test]
#[ignore = "needs MLIR"]
fn mlir_sizes_equal_its_own_statistics_and_a_second_cse_changes_nothing() {
    let scratch = Scratch::new();
    let count = |passes: &str| -> i64 {
        let line = format!("mlir-opt in.mlir {passes}--print-op-stats");
        let listing = scratch.plain(&llvm(&line)).expect(0).stderr;
        listing.lines().filter_map(|line| line.rsplit_once(", ")?.1.parse::<i64>().ok()).sum()
    };
    let compile = mlir_opt(&scratch, "cse,cse");
    let first = scratch.profile(&["--size=cse#1"], &compile);
    // The statistics count the module too.
    assert_eq!(first.metric("cse", "size_before"), Some(count("") - 1));
    assert_eq!(first.metric("cse", "size_after"), Some(count("--cse ") - 1));
    assert_eq!(
        [first.metric("cse@f", "changed"), first.metric("cse@g", "changed")],
        [Some(0), Some(1)]
    );
    assert_eq!(scratch.profile(&["--size=cse#2"], &compile).metric("cse", "changed"), Some(0));

    let both = scratch.profile(&["--size=cse", "--time=cse"], &compile);
    let costs =
        |row| ["unchanged_wall_ns", "wall_ns"].map(|metric| both.metric(row, metric).unwrap());
    let ([all, whole], [part, mixed]) = (costs("cse@f"), costs("cse@g"));
    assert!(all == whole && 0 < part && part < mixed);
}

#[test]
#[ignore = "needs MLIR"]
fn a_quadratic_pass_is_flagged_and_a_linear_one_is_not() {
    let scratch = Scratch::new();
    let generator = repository("examples/growing.py").display().to_string();
    scratch.write("in.mlir", scratch.plain(&[&*generator, "4", "8", "16", "32"]).expect(0).stdout);
    let compile = llvm(
        "mlir-opt in.mlir --mlir-disable-threading --pass-pipeline=builtin.module(func.func(cse,affine-scalrep))",
    );
    let summary = scratch.run(&["--size=*", "--instructions=*"], &compile).expect(0).stderr;
    for table in [summary, scratch.actprof(&["report"]).expect(0).stdout] {
        assert!(
            table.contains("affine-scalrep grows faster than its input, about quadratic"),
            "{table}"
        );
        assert!(
            !table.contains("cse grows") && table.contains("runs that changed nothing"),
            "{table}"
        );
    }
}

#[test]
#[ignore = "needs LLVM 19 and 22"]
fn llvm_sizes_equal_the_printed_instructions_and_looking_changes_no_byte() {
    for major in [19, 22] {
        let scratch = sources(major);
        let count = |text: &str| text.lines().filter(|line| line.starts_with("  ")).count() as i64;
        let opt = llvm_of(major, "opt -S in.ll -passes=sroa,sroa");
        let report = scratch.profile(&["--size=sroa#1"], &opt);
        assert_eq!(report.metric("sroa", "size_before"), Some(count(&scratch.read("in.ll"))));
        assert_eq!(report.metric("sroa", "size_after"), Some(count(&scratch.plain(&opt).stdout)));
        assert_eq!(report.metric("sroa", "changed"), Some(3));
        assert_eq!(scratch.profile(&["--size=sroa#2"], &opt).metric("sroa", "changed"), Some(0));

        let clang = llvm_of(major, "clang -O2 -g -S -o - in.c");
        let ran = scratch
            .run(&["--strict", "--size=*", "--dump=*@sum#1", "--unit=line"], &clang)
            .expect(0);
        assert!(ran.stdout == scratch.plain(&clang).stdout);
        let report = scratch.report();
        assert_eq!(report.metric("x86-isel", "size_before"), Some(0));
        assert!(report.metric("x86-isel@in.c:3", "size_after").unwrap() > 10);
        assert!(report.metric("inline", "changed").unwrap() > 0);
    }
}

#[test]
#[ignore = "needs MLIR"]
fn a_saved_mlir_pass_stands_alone_and_reruns_with_its_options() {
    let scratch = Scratch::new();
    let compile = scratch.workload(6, true);
    let ran = scratch
        .run(&["--strict", "--dump=canonicalize@f3#2", "--dump=affine-loop-tile@f1"], &compile);
    assert!(ran.expect(0).stdout == scratch.plain(&compile).stdout);
    assert_eq!(scratch.list("actprof-out/ir"), ["affine-loop-tile-f1-1", "canonicalize-f3-2"]);
    expect_rerun_to_give_the_result(&scratch, "canonicalize-f3-2", "mlir");
    expect_rerun_to_give_the_result(&scratch, "affine-loop-tile-f1-1", "mlir");

    let compile = mlir_opt(&scratch, "canonicalize");
    scratch.profile(&["--dump=*@f"], &compile);
    let before = scratch.read("actprof-out/ir/canonicalize-f-1/before.mlir");
    assert!(
        before.contains("func.func private @g(i32, i32) -> i32\n") && !before.contains("unrelated"),
        "{before}"
    );
    expect_rerun_to_give_the_result(&scratch, "canonicalize-f-1", "mlir");

    scratch.profile(&["--dump=*@f"], &compile);
    scratch.profile(&["--dump=*@g"], &compile);
    assert_eq!(scratch.list("actprof-out/ir"), ["canonicalize-g-1"]);
}

#[test]
#[ignore = "needs LLVM 22 and zlib"]
fn a_saved_pass_of_clang_reruns_in_opt() {
    let scratch = Scratch::new();
    scratch.profile(&["--dump=gvn@deflate"], &llvm(&format!("clang -O2 -c {}", zlib("deflate.c"))));
    expect_rerun_to_give_the_result(&scratch, "gvn-deflate-1", "ll");
}

#[test]
#[ignore = "needs IREE"]
fn saved_passes_of_iree_rerun_in_its_own_tool() {
    let scratch = Scratch::new();
    let compile = [
        &*installed("iree/bin/iree-compile"),
        &repository("examples/layer.mlir").display().to_string(),
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=generic",
        "-o=layer.vmfb",
    ]
    .map(String::from);
    scratch.plain(&compile).expect(0);
    let plain = bytes(&scratch, "layer.vmfb");
    let passes =
        ["iree-dispatch-creation-form-dispatch-regions", "iree-codegen-generic-vectorization"];
    let flags = passes.map(|pass| format!("--dump={pass}"));
    let more = ["--dump=simplifycfg#1", "--size=cse", "--size=gvn", "--strict"];
    let report = scratch.profile(&[&[&*flags[0], &flags[1]], &more[..]].concat(), &compile);
    for pass in ["cse", "gvn"] {
        assert!(report.metric(pass, "size_before").unwrap() > 0, "{pass}");
    }
    assert!(plain == bytes(&scratch, "layer.vmfb"));
    let folders = scratch.list("actprof-out/ir");
    let first = |pass| folders.iter().find(|folder| folder.starts_with(pass)).unwrap();
    passes
        .into_iter()
        .for_each(|pass| expect_rerun_to_give_the_result(&scratch, first(pass), "mlir"));
    let script = scratch.read(&format!("actprof-out/ir/{}/rerun", first("simplifycfg")));
    assert!(script.contains("function(simplifycfg<bonus-inst-threshold="), "{script}");
}

#[test]
#[ignore = "needs MLIR"]
fn a_pass_that_crashes_leaves_a_script_that_crashes() {
    let scratch = Scratch::new();
    let compile = odd_compile(&scratch, "func.func(odd{mode=abort})", true);
    let aborted = scratch.run(&["--dump=odd"], &compile).code;
    assert_eq!(scratch.list("actprof-out/ir/odd-f1-1"), ["before.mlir", "rerun"]);
    assert_eq!([aborted, rerun(&scratch, "odd-f1-1").code], [134, 134]);
}

#[test]
#[ignore = "needs MLIR"]
fn saving_stops_at_the_limit_and_the_compile_goes_on() {
    let scratch = Scratch::new();
    let compile = scratch.workload(8, false);
    let ran = scratch.run(&["--dump=*", "--dump-limit=1"], &compile).expect(0);
    assert!(ran.stdout == scratch.plain(&compile).stdout);
    scratch.report().expect_warning("the limit of 1 MiB");
    assert!((1..64).contains(&scratch.list("actprof-out/ir").len()));
}

#[test]
fn bad_values_are_refused() {
    for (flags, cause) in [
        (["--dump=*", "--dump-limit=lots"], "a number of MiB"),
        (["--time=*", "--unit=file"], "function, op or line"),
        (["--break=*", "--debugger=no-such-debugger --args"], "no-such-debugger is not installed"),
    ] {
        Scratch::new().run(&flags, &["true"]).expect_refusal(cause);
    }
}

#[test]
#[ignore = "needs MLIR and gdb"]
fn gdb_stops_once_in_the_pass_manager_of_a_child_process() {
    let scratch = Scratch::new();
    let mut compile = scratch.workload(6, true);
    let plain = scratch.plain(&compile).stdout;
    compile.push("-o=out.mlir".into());
    let in_shell = [&["sh", "-c", "\"$@\" && true", "sh"].map(String::from)[..], &compile].concat();
    let debugger = "--debugger=gdb -nx -batch -ex run -ex bt -ex continue --args";
    let ran = scratch.run(&["--strict", "--break=cse@f3#2", debugger], &in_shell).expect(0);
    assert_eq!(ran.stderr.matches("actprof: break: cse@f3#2\n").count(), 1, "{ran:?}");
    assert!(
        ran.stdout.contains("OpToOpPassAdaptor::run") && ran.stdout.contains("exited normally"),
        "{ran:?}"
    );
    assert!(scratch.read("out.mlir") == plain);
}

#[test]
fn with_no_debugger_attached_the_compile_goes_on() {
    for debugger in ["--debugger=", "--debugger=env"] {
        let scratch = Scratch::new();
        let ran = scratch.run(&["--break=cse", debugger], &scripted("pass cse f end"));
        assert!(ran.expect(0).stderr.contains("actprof: break: cse@f#1"));
        scratch.report().expect_warning("no debugger was attached");
    }
}

#[test]
#[ignore = "needs MLIR"]
fn a_line_selects_the_patterns_and_folds_of_one_op() {
    let scratch = Scratch::new();
    let compile = mlir_opt(&scratch, "canonicalize");
    let output = |flags: &[&str]| scratch.run(flags, &compile).expect(0).stdout;
    let plain = output(&["--strict", "--unit=op", "--time=pattern:*", "--size=fold:*"]);
    assert!(
        plain == scratch.plain(&compile).stdout
            && !plain.contains("%c3_i32")
            && !plain.contains("subi")
    );
    assert_eq!(scratch.report().count("arith.subi@arith.subi", "runs"), 1);

    let one_left = output(&["--strict", "--unit=line", "--skip=pattern:*@in.mlir:5"]);
    assert!(
        one_left.contains("arith.addi %arg0, %c6_i32")
            && one_left.contains("arith.addi %arg1, %c3_i32"),
        "{one_left}"
    );
    assert!(
        output(&["--strict", "--unit=line", "--skip=fold:*@in.mlir:6", "--skip=pattern:*"])
            .contains("subi")
    );
    assert!(output(&["--skip=fold:*"]).contains("%c6_i32"));
    scratch.report().expect_warning("fold:arith.constant was not skipped");
}

#[test]
#[ignore = "needs MLIR"]
fn folds_pass_through_actprof_only_when_some_are_selected() {
    let scratch = Scratch::new();
    let compile = mlir_opt(&scratch, "canonicalize");
    let sees_folds = |selector| {
        scratch.run(&["--callgrind=canonicalize", "--count", selector], &compile).expect(0);
        scratch.read("actprof-out/callgrind/canonicalize.out").contains("attached::fold::")
    };
    assert_eq!(["*:*", "fold:arith.subi"].map(sees_folds), [false, true]);
}

#[test]
#[ignore = "needs LLVM 19 and 22"]
fn skipping_the_code_generators_optional_passes_equals_llvms_own_way() {
    for major in [19, 22] {
        let scratch = sources(major);
        scratch.plain(&llvm_of(major, "opt -O2 in.ll -o fast.bc")).expect(0);
        let llc = |flags| llvm_of(major, &format!("llc fast.bc -o -{flags}"));
        let skipped = scratch
            .run(&["--strict", "--skip=block-placement", "--skip=loop-reduce"], &llc(""))
            .expect(0)
            .stdout;
        assert_eq!(skipped, scratch.plain(&llc(" -disable-block-placement -disable-lsr")).stdout);
        assert_ne!(skipped, scratch.plain(&llc("")).stdout);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn bisect_names_stack_coloring_for_a_local_that_is_read_after_its_scope() {
    let scratch = Scratch::new();
    scratch.write(
        "in.c",
        "\
int *volatile kept;
__attribute__((noinline)) void fill(int *a, int value) { a[0] = value; if (!kept) kept = a; }
int main(void) { { int a[16]; fill(a, 1); } { int b[16]; fill(b, 2); } return *kept != 1; }
",
    );
    let ran = Ran::of(&mut scratch.prepare(
        "bisect",
        &["*@main", "--test=./a.out"],
        &llvm("clang -O2 in.c"),
    ))
    .expect(0);
    assert_eq!(ran.stdout, "stack-coloring@main#1\n", "{ran:?}");
    assert!(
        ran.stderr.lines().any(|line| line.contains("not tried") && line.contains("x86-isel")),
        "{ran:?}"
    );
    assert!(ran.stderr.contains("actprof run --dump 'stack-coloring@main#1' -- "), "{ran:?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn sizing_one_function_costs_the_same_in_a_larger_module() {
    let scratch = Scratch::new();
    let cost = |functions: usize| {
        let function = |index| format!("define i32 @f{index}(i32 %x) nounwind {{ ret i32 %x }}\n");
        scratch.write("in.ll", String::from_iter((0..functions).map(function)));
        let command = llvm("opt -passes=adce -disable-output in.ll");
        // Callgrind's own total includes what actprof asks of LLVM between two passes.
        let counted =
            ["valgrind", "--tool=callgrind", "--callgrind-out-file=counts"].map(String::from);
        scratch.profile(&["--size=adce"], &[&counted, &command[..]].concat());
        let listing = scratch
            .plain(&["callgrind_annotate", "--threshold=100", "--inclusive=yes", "counts"])
            .stdout;
        let line = listing.lines().find(|line| line.contains("llvm::Function::print(")).unwrap();
        line.split_whitespace().next().unwrap().replace(',', "").parse::<u64>().unwrap()
            / functions as u64
    };
    let (small, large) = (cost(20), cost(200));
    assert!(large < small * 3 / 2, "{small} {large}");
}

#[test]
#[ignore = "needs MLIR 22"]
fn patterns_are_ranked_by_what_they_changed_and_not_by_the_function_around_them() {
    let scratch = Scratch::new();
    let chain =
        String::from_iter((1..40).map(|n| format!("%v{n} = arith.muli %v{}, %v0 : i32\n", n - 1)));
    let sums =
        "%c = arith.constant 1 : i32\n%a = arith.addi %x, %c : i32\n%b = arith.addi %a, %c : i32";
    scratch.write(
        "in.mlir",
        format!(
            "func.func @large(%v0: i32) -> i32 {{\n{chain} return %v39 : i32 }}\n\
         func.func @small(%x: i32) -> i32 {{\n{sums}\n return %b : i32 }}"
        ),
    );
    let command = llvm("mlir-opt in.mlir --pass-pipeline=builtin.module(func.func(canonicalize))");
    let table = scratch.run(&["--size=pattern:*"], &command).expect(0).stderr;
    assert!(table.lines().nth(1).unwrap().ends_with("AddIAddConstant"), "{table}");
    let report = scratch.report();
    assert_eq!(["changed", "applied"].map(|metric| report.metric("*", metric)), [Some(1); 2]);
    assert!(
        report.metric("*", "size_change").is_some() && report.metric("*", "size_before").is_none()
    );
}
