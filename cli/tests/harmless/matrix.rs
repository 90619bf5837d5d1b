//! Each way in which compilers are built, under every handler, on functions and on LLVM's passes.

use crate::*;

/// Handlers that work side by side share a run. `SEL` stands for the selector.
const HANDLERS: [&str; 4] = [
    "--time=SEL --trace=SEL --heap=SEL --counters=SEL --itt=SEL --size=SEL --dump=SEL --handler=SEL=LIB",
    "--flamegraph=SEL --frequency=5000 --repeat=SEL=2 --perf=SEL --perf-control=none",
    "--instructions=SEL",
    "--count=SEL --break=SEL@nothing --debugger= --skip=dce",
];
/// Valgrind takes seconds to start LLVM, so these see only the functions.
const UNDER_VALGRIND: [&str; 3] = ["--callgrind=SEL", "--leaks=SEL", "--races=SEL"];

fn run_each(handlers: &[&str], program: &str, (selector, action, runs): (&str, &str, u64)) {
    let include = format!("-I{}", repository("plugins/handler/include").display());
    let flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", &include];
    let library = build_fixture("cc", "../../../examples/handlers/fuel.c", &flags);
    for handlers in handlers {
        let flags = handlers.replace("SEL", selector).replace("LIB", &library);
        let (flags, scratch) = (Vec::from_iter(flags.split(' ')), Scratch::new());
        let ran = scratch.run(&flags, &[program]).expect(0);
        assert_eq!(ran.stdout, scratch.plain(&[program]).expect(0).stdout, "{flags:?}");
        let foreign = ran
            .stderr
            .lines()
            .find(|line| line.contains("Sanitizer:") || line.contains("runtime error"));
        assert_eq!(foreign, None, "{flags:?}");
        assert_eq!(scratch.report().count(action, "runs"), runs, "{flags:?}: {}", ran.stderr);
    }
}

fn holds_up(compiler: &str, way: &str) {
    let flags = Vec::from_iter(["-O2", "-w", "-pthread"].into_iter().chain(way.split(' ')));
    let program = build_fixture(compiler, "built.cpp", &flags);
    run_each(&HANDLERS, &program, ("fn:stage_*", "stage_parse", 60));
    run_each(&UNDER_VALGRIND, &program, ("fn:stage_compile", "stage_compile", 3));

    let include = format!("-I{}", llvm_config(22, "--includedir"));
    let folder = format!("-L{}", llvm_config(22, "--libdir"));
    let llvm = ["-DWITH_LLVM", &include, &folder, &llvm_config(22, "--libs")];
    let program = build_fixture(compiler, "built.cpp", &[&flags[..], &llvm].concat());
    run_each(&HANDLERS, &program, ("instcombine", "instcombine", 1));
}

macro_rules! ways {
    ($($name:ident: $compiler:expr, $way:literal;)*) => {$(
        #[test]
        #[ignore = "needs g++, and LLVM, clang and lld 22"]
        fn $name() {
            holds_up(&$compiler, $way);
        }
    )*};
}

ways! {
    static_libgcc_and_libstdcxx: "g++", "-static-libgcc -static-libstdc++";
    identical_code_folding: llvm_tool("clang++"), "-Dnoipa=noinline -ffunction-sections -fuse-ld=lld -Wl,--icf=all";
    not_position_independent: "g++", "-fno-pie -no-pie";
    link_time_optimisation: "g++", "-flto";
    hot_and_cold_parts: llvm_tool("clang++"), "-Dnoipa=noinline -fbasic-block-sections=all";
    own_allocator: "g++", "-DOWN_ALLOCATOR -fno-builtin";
    address_sanitizer: "g++", "-fsanitize=address";
    address_sanitizer_linked_statically: llvm_tool("clang++"), "-Dnoipa=noinline -fsanitize=address";
    undefined_behaviour_sanitizer: "g++", "-fsanitize=undefined";
    thread_sanitizer: llvm_tool("clang++"), "-Dnoipa=noinline -fsanitize=thread";
}
