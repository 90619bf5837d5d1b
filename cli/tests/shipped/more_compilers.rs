//! What `ci/test-more-compilers` installs and runs.

#[path = "python_stages.rs"]
mod python_stages;

use super::*;

const PACKAGES: &str = "more-compilers/lib/python3.13/site-packages";

fn job(names: &[&str]) -> Vec<String> {
    let (python, script) =
        (installed("more-compilers/bin/python"), repository("cli/tests/fixtures/shipped.py"));
    let settings =
        ["env", "TRITON_ALWAYS_COMPILE=1", "TRITON_CACHE_DIR=triton", "TRITON_DEFAULT_FP_FUSION=1"];
    [&settings[..], &[&python, script.to_str().unwrap()], names]
        .concat()
        .into_iter()
        .map(Into::into)
        .collect()
}

/// Times everything, and checks that the output is the plain one.
fn observe(scratch: &Scratch, command: &[String]) -> Report {
    let plain = scratch.plain(command).expect(0).stdout;
    assert_eq!(scratch.run(&["--time=*:*", "--strict"], command).expect(0).stdout, plain);
    scratch.report()
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn triton_with_its_assertions_shows_both_hosts_and_can_skip_and_repeat() {
    let (scratch, triton) = (Scratch::new(), job(&["triton"]));
    let report = observe(&scratch, &triton);
    let listing = scratch
        .plain(&[&["env".into(), "MLIR_ENABLE_DUMP=1".into()], &triton[..]].concat())
        .expect(0);
    assert_eq!(
        report.count("canonicalize", "runs"),
        listing.stderr.matches(": canonicalize{").count() as u64
    );
    assert!(report.count("instcombine@scale", "runs") > 0);
    assert_eq!(report.count("nvptx-isel@scale", "runs"), 1);

    let flags = ["--repeat=canonicalize=3", "--repeat=gvn=2", "--strict"];
    assert_eq!(scratch.run(&flags, &triton).expect(0).stdout, listing.stdout);
    let report = scratch.profile(&["--skip=instcombine"], &triton);
    assert!(report.count("instcombine", "skipped") > 0 && report.count("instcombine", "runs") == 0);
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn callgrind_counts_a_pass_of_triton_the_same_twice() {
    let scratch = Scratch::new();
    let command = job(&["triton"]);
    let (settings, python) = command[1..].split_at(3);
    let count = |_| {
        let mut run = scratch.prepare("run", &["--callgrind=convert-triton-to-tritongpu"], python);
        Ran::of(run.envs(settings.iter().map(|setting| setting.split_once('=').unwrap())))
            .expect(0);
        scratch.report().metric("convert-triton-to-tritongpu", "instructions").unwrap()
    };
    scratch.plain(&command).expect(0);
    let [first, second] = [(); 2].map(count);
    assert!(first > 10_000 && first == second, "{first} {second}");
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn circt_reports_its_passes_and_can_skip_them() {
    let (scratch, circt) = (Scratch::new(), job(&["circt"]));
    let report = observe(&scratch, &circt);
    assert_eq!(["cse@Twice", "canonicalize@Twice"].map(|row| report.count(row, "runs")), [1, 1]);
    let skipped = scratch.run(&["--skip=*"], &circt).expect(0).stdout;
    assert_eq!(skipped.matches("comb.mul").count(), 2);
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn jax_with_its_other_standard_library_shows_both_hosts() {
    let report = observe(&Scratch::new(), &job(&["jax"]));
    for action in ["canonicalize", "func.func", "instcombine", "x86-isel"] {
        assert!(report.count(action, "runs") > 0, "{action}");
    }
    assert!(report.rows("globalopt").iter().all(|row| row["unit"] != ""));
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn each_of_them_shows_its_ir() {
    for (name, passes) in [
        ("triton", &["canonicalize", "instcombine"][..]),
        ("circt", &["canonicalize"]),
        ("jax", &["canonicalize", "instcombine"]),
        ("llvmlite", &["sroa"]),
    ] {
        let (scratch, command) = (Scratch::new(), job(&[name]));
        let plain = scratch.plain(&command).expect(0).stdout;
        for pass in passes {
            let (size, dump) = (format!("--size={pass}"), format!("--dump={pass}#1"));
            let inner = if *pass == "canonicalize" { "--count=fold:*" } else { "--count=*:*" };
            let flags = [&*size, &dump, "--unit=line", "--count=*:*", inner, "--strict"];
            assert_eq!(scratch.run(&flags, &command).expect(0).stdout, plain, "{name}");
            assert!(scratch.report().metric(pass, "size_before").unwrap() > 0, "{name} {pass}");
            assert!(scratch.list("actprof-out/ir")[0].starts_with(pass), "{name} {pass}");
        }
    }
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn several_copies_of_llvm_work_in_one_process() {
    let report = observe(&Scratch::new(), &job(&["llvmlite", "circt", "triton"]));
    assert_eq!(
        ["x86-isel@kept", "cse@Twice", "nvptx-isel@scale"].map(|row| report.count(row, "runs")),
        [1; 3]
    );
    assert!(report.count("sroa@kept", "runs") > 0 && report.count("sroa@scale", "runs") > 0);
    assert!(report.0["environment"]["llvm"].as_array().unwrap().len() > 1);
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn doctor_names_only_the_packages_that_a_command_mentions() {
    let python = installed("more-compilers/bin/python");
    let ran = Scratch::new()
        .actprof(&["doctor", "--", &python, "-c", "import llvmlite.binding"])
        .expect(0);
    assert!(ran.stdout.contains("libllvmlite.so") && !ran.stdout.contains("triton"), "{ran:?}");
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn another_rustc_lists_passes_by_rust_function() {
    let scratch = Scratch::new();
    scratch.write("lib.rs", "#[inline(never)] pub fn total(x: &[u32]) -> u32 { x.iter().sum() }");
    let rustc = installed("more-compilers/bin/rustc");
    let command = [&*rustc, "-O", "--crate-type=lib", "--emit=asm=-", "lib.rs"].map(String::from);
    let report = observe(&scratch, &command);
    assert!(report.count("instcombine@lib::total", "runs") > 0);
    assert_eq!(report.count("x86-isel@lib::total", "runs"), 1);
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn stripped_copies_of_three_builds_show_the_same_passes() {
    for (name, package, library) in [
        ("triton", "triton", "_C/libtriton.so"),
        ("llvmlite", "llvmlite", "binding/libllvmlite.so"),
        ("jax", "jaxlib", "libjax_common.so"),
    ] {
        let (scratch, command) = (Scratch::new(), job(&[name]));
        let (folder, parent) =
            (installed(&format!("{PACKAGES}/{package}")), format!("stripped-{name}"));
        std::fs::create_dir_all(format!("{KEPT}/{parent}")).unwrap();
        let copy = with_stripped(&folder, library, &format!("{parent}/{package}"));
        let settings = [
            "env".into(),
            format!("PYTHONPATH={KEPT}/{parent}"),
            format!("LD_LIBRARY_PATH={copy}"),
        ];
        let stripped = [&settings, &command[..]].concat();
        let [mut expected, found] =
            [&command, &stripped].map(|command| runs_by_unit(&observe(&scratch, command)));
        if name == "jax" {
            // XLA's own passes have no clues.
            let before = expected.len();
            expected.retain(|key, _| found.contains_key(key) || !key[2].starts_with("jit"));
            assert!(expected.len() < before);
        }
        let differing: Vec<_> =
            expected.iter().filter(|(key, runs)| found.get(*key) != Some(runs)).collect();
        assert!(differing.is_empty() && found.len() == expected.len(), "{name}: {differing:?}");
        assert!(found.len() > 100, "{name}");
    }
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn heir_is_stripped_and_can_skip_count_and_repeat() {
    let (scratch, input) = (Scratch::new(), repository("examples/static-opt/input.mlir"));
    let heir = installed(&format!("{PACKAGES}/heir/heir-opt"));
    let command = |passes| {
        let pipeline = format!("--pass-pipeline=builtin.module(func.func({passes}))");
        [heir.clone(), input.display().to_string(), pipeline]
    };
    let (both, plain) =
        (command("cse,canonicalize"), |passes| scratch.plain(&command(passes)).stdout);
    assert_eq!(observe(&scratch, &both).count("cse@identity", "runs"), 1);
    let flags = ["--skip=cse", "--instructions=canonicalize", "--repeat=canonicalize=2"];
    let alone = [&both[..], &["--mlir-disable-threading".into()]].concat();
    assert_eq!(scratch.run(&flags, &alone).expect(0).stdout, plain("canonicalize"));
    assert_ne!(plain("canonicalize"), plain("cse,canonicalize"));
    let report = scratch.report();
    assert!(report.metric("canonicalize@identity", "instructions").unwrap() > 1000);
    assert!(report.count("canonicalize", "repeats") > 0);
    let doctor = scratch.actprof(&["doctor", "--", &heir]).expect(0).stdout;
    assert!(doctor.contains("route    strings") && doctor.contains("lacks    folds"), "{doctor}");
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn halide_is_stripped_and_can_skip_and_count() {
    let (scratch, halide) = (Scratch::new(), job(&["halide"]));
    let report = observe(&scratch, &halide);
    assert!(report.count("instcombine@ramp", "runs") > 0);
    assert_eq!(report.count("x86-isel@ramp", "runs"), 1);
    let flags = ["--skip=instcombine", "--skip=machine-cse", "--instructions=greedy", "--strict"];
    assert_ne!(scratch.run(&flags, &halide).expect(0).stdout, scratch.plain(&halide).stdout);
    let report = scratch.report();
    assert!(["instcombine", "machine-cse"].iter().all(|pass| report.count(pass, "skipped") > 0));
    assert!(report.metric("greedy@ramp", "instructions").unwrap() > 1000);
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn skipping_a_pass_of_xla_equals_its_own_flag() {
    let (scratch, command) = (Scratch::new(), job(&["xla"]));
    let plain = scratch.plain(&command).expect(0).stdout;
    let report = observe(&scratch, &command);
    assert!(report.count("algsimp@jit_twice", "runs") > 0 && report.count("x86-isel", "runs") > 0);
    assert!(runs(&report, "pipeline", |name| name == "simplification") > 0);
    for (selector, pass) in [("algsimp", "algsimp"), ("hlo-cse", "cse"), ("fusion", "fusion")] {
        let flag = ["env".into(), format!("XLA_FLAGS=--xla_disable_hlo_passes={pass}")];
        let disabled = scratch.plain(&[&flag, &command[..]].concat()).expect(0).stdout;
        assert_ne!(disabled, plain, "{pass}");
        assert_eq!(
            scratch.run(&["--skip", selector], &command).expect(0).stdout,
            disabled,
            "{pass}"
        );
    }
    let skipped = scratch.run(&["--skip=hlo-*"], &command).expect(0).stdout;
    assert!(skipped != plain && skipped.lines().last() == plain.lines().last());
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn versions_20_and_21_show_the_passes_that_they_list_and_skip_them() {
    for major in [20, 21] {
        let (scratch, tool) =
            (Scratch::new(), |name: &str| installed(&format!("llvm-{major}/bin/{name}")));
        scratch.write("in.c", "int f(int *p, int c) { int x = 0; if (c) x = *p; return x + *p; }");
        let clang = [
            &tool(&format!("clang-{major}")),
            "-O2",
            "-S",
            "-o-",
            "in.c",
            "-Xclang",
            "-fdebug-pass-manager",
        ];
        let (clang, listing) = (clang.map(String::from), scratch.plain(&clang).expect(0).stderr);
        let report = observe(&scratch, &clang);
        let listed = listing.matches("Running pass: InstCombinePass on f").count() as u64;
        assert!(listed > 0 && report.count("instcombine@f", "runs") == listed, "{major}");
        assert_eq!(report.count("x86-isel@f", "runs"), 1);
        let doctor = scratch.actprof(&["doctor", "--", &clang[0]]).expect(0).stdout;
        assert_eq!(report.rows("Frontend").is_empty(), doctor.contains("no phases"), "{major}");
        let report = scratch.profile(&["--skip=machine-cse", "--size=greedy", "--strict"], &clang);
        assert!(
            report.count("machine-cse", "skipped") > 0
                && report.metric("greedy", "size_after") > Some(0)
        );

        let input = repository("examples/static-opt/input.mlir").display().to_string();
        let opt = |passes: &[&str]| {
            [&[&*tool("mlir-opt"), &input], passes]
                .concat()
                .into_iter()
                .map(String::from)
                .collect::<Vec<_>>()
        };
        let flags = ["--skip=cse", "--repeat=canonicalize=2", "--count=pattern:*", "--strict"];
        let ran = scratch.run(&flags, &opt(&["--cse", "--canonicalize"])).expect(0);
        assert_eq!(ran.stdout, scratch.plain(&opt(&["--canonicalize"])).stdout);
        assert!(scratch.report().metric("*", "unapplied") > Some(0), "{major}");
    }
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn a_second_gcc_and_its_fortran_show_and_skip_their_passes() {
    let driver = |name| installed(&format!("gcc-15/bin/x86_64-conda-linux-gnu-{name}"));
    gcc::expect_names_and_skips_of(&driver("gcc"));
    let scratch = Scratch::new();
    scratch.write("in.f90", "integer function twice(n)\n  twice = n + n\nend function\n");
    let report =
        observe(&scratch, &[&driver("gfortran"), "-O2", "-S", "-o-", "in.f90"].map(String::from));
    assert_eq!(["rtl-expand@twice_", "frontend"].map(|row| report.count(row, "runs")), [1, 1]);
}
