//! Work that actprof did not see never looks measured.

use crate::*;

const LIBRARY: &str =
    "#include <stdlib.h>\nvoid *volatile kept; void stage(void) { kept = malloc(100); }";

/// A program that loads the library with `load`, and calls it twice.
fn loading(load: &str, then: &str) -> Scratch {
    let scratch = Scratch::new();
    compile(&scratch, "cc -shared -fPIC in.c -o libstage.so", LIBRARY);
    let source = format!(
        "#include <dlfcn.h>\n#include <unistd.h>\nint main(void) {{ void *library = {load};\n\
         for (int turn = 0; turn < 2; turn++) ((void (*)(void))dlsym(library, \"stage\"))(); {then}; }}"
    );
    compile(&scratch, "cc -D_GNU_SOURCE in.c -ldl", &source);
    scratch
}

#[test]
fn allocations_that_bypass_the_hooks_make_the_row_partial() {
    for (mode, is_seen) in [
        ("RTLD_LAZY", true),
        ("RTLD_NOW | RTLD_DEEPBIND", false),
        ("RTLD_LAZY | RTLD_DEEPBIND", false),
    ] {
        let scratch = loading(&format!("dlopen(\"./libstage.so\", {mode})"), "");
        let report = unchanged(&scratch, &["--heap=fn:stage"], &["./a.out"]);
        assert_eq!(is_partial(&report, "stage", "alloc_bytes"), !is_seen, "{mode}");
        assert_eq!(report.metric("stage", "alloc_bytes"), is_seen.then_some(200), "{mode}");
    }
}

#[test]
fn a_library_in_a_namespace_of_its_own_makes_the_report_incomplete() {
    for then in ["", "dlclose(library)", "_exit(0)"] {
        let scratch = loading("dlmopen(LM_ID_NEWLM, \"./libstage.so\", RTLD_NOW)", then);
        let report = unchanged(&scratch, &["--count=fn:stage"], &["./a.out"]);
        report.expect_warning("dlmopen loads ./libstage.so");
        assert!(!report.is_complete(), "{then}");
    }
}

#[test]
fn a_function_in_a_library_that_came_unnoticed_makes_the_report_incomplete() {
    let scratch = loading("dlopen(\"./libstage.so\", RTLD_NOW)", "");
    compile(&scratch, "cc -shared -fPIC -nostartfiles in.c -o libstage.so", LIBRARY);
    let report = unchanged(&scratch, &["--count=fn:stage"], &["./a.out"]);
    report.expect_warning("libstage.so was loaded unnoticed");
    assert!(!report.is_complete());
}

#[test]
fn every_one_of_hundreds_of_libraries_is_watched() {
    let scratch = Scratch::new();
    let source = "void *volatile kept; __attribute__((noipa)) static void stage(void) { kept = 0; }\n\
                  __attribute__((constructor)) static void start(void) { stage(); }";
    compile(&scratch, "cc -shared -fPIC in.c -o libstage.so", source);
    let names: Vec<_> = (0..130).map(|number| format!("./lib{number}.so")).collect();
    for name in &names {
        std::fs::copy(scratch.path("libstage.so"), scratch.path(name)).unwrap();
    }
    // Libraries that arrive together, and after actprof has started.
    compile(
        &scratch,
        &format!("cc -shared in.c -o all.so -Wl,--no-as-needed {}", names.join(" ")),
        "",
    );
    compile(
        &scratch,
        "cc in.c -ldl",
        "#include <dlfcn.h>\nint main(void) { return !dlopen(\"./all.so\", 2); }",
    );
    assert_eq!(
        unchanged(&scratch, &["--count=fn:stage"], &["./a.out"]).count("stage", "runs"),
        130
    );
}
