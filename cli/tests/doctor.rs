//! `actprof doctor`
#![allow(clippy::unwrap_used)]

mod support;

use support::{ACTPROF, Ran, Scratch, llvm_tool};

/// What follows `start` on the first line that begins with it.
#[track_caller]
fn line<'a>(ran: &'a Ran, start: &str) -> &'a str {
    let found = ran.stdout.lines().find_map(|line| line.strip_prefix(start));
    found.unwrap_or_else(|| panic!("no {start} in {}", ran.stdout)).trim()
}

/// A program that starts with a shared library of this name, whose headers are nowhere.
fn program_with(scratch: &Scratch, library: &str) {
    scratch.write("main.c", "int main(void) { return 0; }");
    let soname = format!("-Wl,-soname,{library}");
    scratch.plain(&["cc", "-shared", "-xc", "/dev/null", &soname, "-o", library]).expect(0);
    scratch.plain(&["cc", "main.c", "-Wl,--no-as-needed,-rpath,$ORIGIN", library]).expect(0);
}

#[test]
fn every_flag_is_tried_and_a_missing_tool_is_named() {
    let scratch = Scratch::new();
    let ran = scratch.actprof(&["doctor"]).expect(0);
    for (flag, metric) in [("--time", "wall_ns"), ("--callgrind", "instructions"), ("--repeat", "")]
    {
        assert!(
            line(&ran, flag).starts_with("yes") && line(&ran, flag).contains(metric),
            "{ran:?}"
        );
    }
    assert_eq!(scratch.list("."), [""; 0]);

    let ran = Ran::of(scratch.command(ACTPROF).arg("doctor").env("PATH", "/nowhere")).expect(0);
    for (flag, fix) in [("--callgrind", "apt install valgrind"), ("--perf", "install")] {
        assert!(line(&ran, flag).starts_with("no") && line(&ran, flag).contains(fix), "{ran:?}");
    }
}

#[test]
fn missing_headers_are_named_by_package_and_an_old_llvm_is_refused() {
    for (version, problem) in [("21.7", "apt install llvm-21-dev"), ("15.0", "use 19 to 22")] {
        let scratch = Scratch::new();
        program_with(&scratch, &format!("libLLVM.so.{version}"));
        let ran = scratch.actprof(&["doctor", "--", "./a.out"]).expect(2);
        assert!(line(&ran, "host").starts_with(&format!("LLVM {version}, in /")), "{ran:?}");
        assert!(line(&ran, "problem").contains(problem), "{ran:?}");
        scratch.run(&[], &["./a.out"]).expect_refusal(problem);
    }
}

#[test]
fn a_program_without_a_host_is_not_started() {
    let scratch = Scratch::new();
    let ran = scratch.actprof(&["doctor", "--", "touch", "file"]).expect(0);
    assert!(line(&ran, "host").starts_with("no MLIR") && !scratch.path("file").exists());
    scratch.actprof(&["doctor", "--", "no-such-compiler"]).expect_refusal("cannot find");
}

#[test]
#[ignore = "needs flang 22 and the headers of rustc's LLVM"]
fn real_compilers_show_their_hosts_and_are_ready() {
    let scratch = Scratch::new();
    let flang = scratch.actprof(&["doctor", "--", &llvm_tool("flang")]).expect(0).stdout;
    assert!(flang.contains("MLIR 22.1, in") && flang.contains("LLVM 22.1, in"), "{flang}");
    assert_eq!(flang.matches("\nready").count(), 2, "{flang}");

    let cargo = scratch.actprof(&["doctor", "--", "cargo", "build"]).expect(0);
    assert!(line(&cargo, "program").ends_with("/bin/rustc"), "{cargo:?}");
    assert!(line(&cargo, "route").starts_with("preloading:"), "{cargo:?}");
}
