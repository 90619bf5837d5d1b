//! Hosts that actprof cannot attach to compile as usual, with one warning that is true.
#![allow(clippy::unwrap_used)]

mod support;

use support::*;

/// Builds `fixtures/odd_layouts.c` in the scratch folder.
fn build(scratch: &Scratch, flags: &[&str]) {
    let source = repository("cli/tests/fixtures/odd_layouts.c").display().to_string();
    scratch.plain(&[&["cc", "-w", &source], flags].concat()).expect(0);
}

#[track_caller]
fn expect_plain_run(scratch: &Scratch, command: &[&str], warning: &str) {
    let ran = scratch.run(&["--skip=*", "--time=*", "--strict"], command).expect(4);
    assert_eq!(ran.stdout, scratch.plain(command).expect(0).stdout);
    assert_eq!(ran.stdout.lines().count(), 2);
    let report = scratch.report();
    assert!(matches!(report.warnings()[..], [only] if only.contains(warning)), "{report:?}");
    assert!(!report.is_complete() && report.rows("*").is_empty());
}

#[test]
fn each_wrong_layout_is_named() {
    let scratch = Scratch::new();
    let mlir = [
        ("tables", "its virtual tables"),
        ("context", "a context"),
        ("action", "an action"),
        ("operation", "an operation"),
    ];
    let llvm = [
        ("manager", "a pass manager"),
        ("pointer", "a pass"),
        ("pass", "a pass"),
        ("analyses", "an analysis manager"),
    ];
    for (host, cases) in [("MLIR", mlir), ("LLVM", llvm)] {
        build(&scratch, &[&format!("-D{host}")]);
        for (wrong, part) in cases {
            expect_plain_run(
                &scratch,
                &["./a.out", wrong],
                &format!("the layout of {part} is not"),
            );
            scratch.report().expect_warning(&format!("{host} 99.1.0 in /"));
        }
    }
}

#[test]
fn a_stripped_host_is_told_what_to_do_and_its_debug_file_is_then_found() {
    for (host, build_id) in [("MLIR", "-Wl,--build-id"), ("LLVM", "-Wl,--build-id=none")] {
        let scratch = Scratch::new();
        let shell = |line: &str| scratch.plain(&["sh", "-c", line]).expect(0);
        build(&scratch, &[&format!("-D{host}"), build_id, "-O1", "-o", "other"]);
        build(&scratch, &[&format!("-D{host}"), build_id]);
        shell(
            "objcopy --only-keep-debug a.out symbols && objcopy -S --add-gnu-debuglink=symbols a.out",
        );
        // The debug file of another build would give wrong addresses.
        shell("mkdir .debug && mv symbols right && mv other symbols");

        let stripped = format!("a.out links {host} statically and is stripped");
        expect_plain_run(&scratch, &["./a.out", "action"], &stripped);
        let doctor = scratch.actprof(&["doctor", "--", "./a.out"]).expect(2).stdout;
        assert!(doctor.contains(&stripped) && doctor.contains("its debug file"), "{doctor}");

        shell("mv right .debug/symbols");
        expect_plain_run(&scratch, &["env", "./a.out", "action"], "the layout of a");
        scratch.actprof(&["doctor", "--", "./a.out"]).expect(0);
    }
}

#[test]
fn a_missing_symbol_is_named() {
    let scratch = Scratch::new();
    build(&scratch, &[]);
    scratch.plain(&["objcopy", "-N", "_ZTVN4mlir19PassExecutionActionE", "a.out"]).expect(0);
    expect_plain_run(
        &scratch,
        &["./a.out", "action"],
        "no symbol for the virtual table of PassExecutionAction",
    );
}

#[test]
fn a_fully_static_host_is_told_to_link_otherwise() {
    let scratch = Scratch::new();
    build(&scratch, &["-static"]);
    expect_plain_run(&scratch, &["./a.out", "action"], "link it without -static");
    assert!(
        scratch.actprof(&["doctor", "--", "./a.out"]).expect(2).stdout.contains("fully static")
    );
    // Such a program may also be one file of a Python package.
    scratch
        .plain(&[
            "sh",
            "-c",
            "mkdir -p lib/tool && strip a.out && truncate -s +1M a.out && mv a.out lib/tool",
        ])
        .expect(0);
    scratch.write("python", format!("#!/bin/sh\nprintf %s '{}'\n", scratch.path("lib").display()));
    scratch.plain(&["chmod", "+x", "python"]).expect(0);
    let doctor = scratch.actprof(&["doctor", "--", "./python"]).expect(2).stdout;
    assert!(doctor.contains("fully static") && !doctor.contains("debug file"), "{doctor}");
}

#[test]
fn a_library_is_seen_as_it_arrives_or_else_reported() {
    let scratch = Scratch::new();
    // The loader passes over small libraries that are not C++.
    scratch.write("padding.s", ".text\n.zero 1 << 20\n.section .note.GNU-stack\n");
    scratch.write(
        "main.c",
        "#include <dlfcn.h>\nint main(int argc, char **argv) {\n\
         void *host = dlopen(\"./host.so\", RTLD_NOW | RTLD_LOCAL);\n\
         ((int (*)(int, char **))dlsym(host, \"main\"))(argc, argv); }\n",
    );
    scratch.plain(&["cc", "main.c", "-ldl"]).expect(0);
    for (flag, warning) in
        [("-O0", "the layout of an action"), ("-nostartfiles", "loaded unnoticed")]
    {
        build(&scratch, &["-shared", "-fPIC", "padding.s", flag, "-o", "host.so"]);
        expect_plain_run(&scratch, &["./a.out", "action"], warning);
    }
}

#[test]
fn without_the_variable_the_plugin_does_nothing() {
    let scratch = Scratch::new();
    build(&scratch, &[]);
    let plugin = scratch.actprof(&["plugin"]).expect(0).stdout;
    let mut command = scratch.command("./a.out");
    assert_eq!(
        Ran::of(command.arg("action").env("LD_PRELOAD", plugin.trim())).expect(0).stderr,
        ""
    );
    assert_eq!(scratch.list("."), ["a.out"]);
}

#[test]
fn whatever_is_missing_short_or_zeroed_in_the_cache_is_made_again() {
    let scratch = Scratch::new();
    // The loader itself asks for the survey of a program with that much code.
    scratch.write("padding.s", ".text\n.zero 1 << 20\n.section .note.GNU-stack\n");
    build(&scratch, &["padding.s"]);
    let run = |command: &[&str]| {
        let mut run = scratch.prepare("run", &["--heap=*"], command);
        Ran::of(run.env("ACTPROF_CACHE_DIR", scratch.path("cache"))).expect(0);
        assert!(
            matches!(scratch.report().warnings()[..], [only] if only.contains("the layout of an action"))
        );
    };
    run(&["./a.out", "action"]);
    for damage in [
        r#"truncate -s $(($(stat -c %s "$0") / 2)) "$0""#,
        r#"dd if=/dev/zero of="$0" bs=1 count=64 seek=$(($(stat -c %s "$0") / 2)) conv=notrunc"#,
        r#"size=$(stat -c %s "$0"); : >"$0"; truncate -s "$size" "$0""#,
        r#": >"$0""#,
        r#"rm "$0"; find cache -type l -delete"#,
    ] {
        for command in [&["./a.out", "action"][..], &["env", "./a.out", "action"]] {
            scratch
                .plain(&["find", "cache", "-type", "f", "-exec", "sh", "-c", damage, "{}", ";"])
                .expect(0);
            run(command);
        }
    }
}

#[test]
fn a_stripped_host_is_found_by_its_strings_unless_they_mislead() {
    let scratch = Scratch::new();
    let source = repository("cli/tests/fixtures/odd_strings.c").display().to_string();
    for (flags, warning) in [
        ("-O2 -fPIE -pie", "the layout of an operation is not"),
        ("-O2 -fno-PIE -no-pie", "the layout of an operation is not"),
        ("-O2 -DTWICE", "statically and is stripped"),
        ("-O2 -DON_STACK", "statically and is stripped"),
        ("-O0 -DON_STACK", "statically and is stripped"),
    ] {
        scratch.plain(&["sh", "-c", &format!("cc -s {flags} '{source}'")]).expect(0);
        expect_plain_run(&scratch, &["./a.out"], warning);
        scratch.report().expect_warning("--flamegraph 'process:*'");
    }
}
