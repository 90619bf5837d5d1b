//! A function that `fn:` selects is watched safely, or left alone with a warning.

use crate::*;

#[track_caller]
fn expect_refusal(report: &Report, name: &str, reason: &str) {
    let tells = |warning: &&str| warning.contains(name) && warning.contains(reason);
    assert!(report.warnings().iter().any(tells), "{name}: {:?}", report.warnings());
    assert_eq!(report.count(name, "runs"), 0);
}

#[test]
fn functions_that_look_at_their_callers_are_left_alone() {
    let flags = ["--time=fn:own_caller", "--time=fn:next_symbol", "--time=fn:depth"];
    let report = unchanged(&Scratch::new(), &flags, &awkward("callers"));
    expect_refusal(&report, "own_caller", "it reads its return address");
    expect_refusal(&report, "next_symbol", "a jump to a function that reads");
    expect_refusal(&report, "depth", "walks its own stack");
}

#[test]
fn a_cold_part_that_jumps_into_the_first_bytes_is_found_in_a_stripped_program() {
    let scratch = Scratch::new();
    let source = r#"__asm__(".text; .globl next; .type next, @function; next: push %rbx; 1: dec %edi; jg 2f;"
        "pop %rbx; ret; .size next, . - next; .section .text.unlikely; 2: jmp 1b; .text");
        void next(int); int main(void) { next(3); }"#;
    compile(&scratch, "cc in.c -s -rdynamic", source);
    expect_refusal(&unchanged(&scratch, &["--count=fn:next"], &["./a.out"]), "next", "jumps into");
}

#[test]
fn a_call_from_a_signal_handler_is_counted() {
    let report = unchanged(&Scratch::new(), &["--time=fn:on_tick"], &awkward("raised"));
    assert!(report.count("on_tick", "runs") == 5 && report.is_complete());
}

#[test]
fn a_call_from_a_handler_that_interrupted_malloc_is_counted_or_said_to_be_missing() {
    for flag in ["--time", "--trace", "--heap", "--instructions"] {
        let scratch = Scratch::new();
        let ran = scratch.run(&[flag, "fn:on_tick"], &awkward("timer_in_malloc")).expect(0);
        let (report, ticks) = (scratch.report(), ran.stderr.split_whitespace().nth(1).unwrap());
        if report.count("on_tick", "runs").to_string() != ticks {
            report.expect_warning("some calls of fn:on_tick are missing");
            assert!(!report.is_complete());
        }
    }
}

#[test]
fn a_call_on_a_small_alternate_stack_is_missed_and_the_report_is_incomplete() {
    let report =
        unchanged(&Scratch::new(), &["--time=fn:on_tick"], &awkward("tick_on_small_stack"));
    report.expect_warning("some calls of fn:on_tick are missing");
    assert!(report.count("on_tick", "runs") == 1 && !report.is_complete());
}

#[test]
fn an_allocator_and_what_it_calls_with_its_lock_held_never_hang() {
    let scratch = Scratch::new();
    let source = r#"#include <pthread.h>
        #include <stdio.h>
        #include <string.h>
        #define KEPT __attribute__((noipa))
        static char pool[1 << 28] __attribute__((aligned(16))); static size_t used; static volatile int hooked;
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        KEPT void hook(void) { hooked++; }
        void (*volatile on_carve)(void) = hook;
        KEPT size_t *carve(size_t n) { on_carve(); used += (n + 31) & -16; return (size_t *)(pool + used - ((n + 31) & -16)); }
        KEPT void *malloc(size_t n) { pthread_mutex_lock(&lock); size_t *p = carve(n); pthread_mutex_unlock(&lock); *p = n; return p + 2; }
        KEPT void free(void *p) { hooked++; }
        void *calloc(size_t a, size_t b) { return malloc(a * b); }
        void *realloc(void *p, size_t n) { size_t old = p ? ((size_t *)p)[-2] : 0; return memcpy(malloc(n), p, old < n ? old : n); }
        KEPT void *compile(void *text) { puts(strdup(text)); return 0; }
        void *start(void *text) { free(strdup(text)); hook(); return compile(text); }
        int main(void) { pthread_t t; pthread_create(&t, 0, start, "a"); pthread_join(t, 0); start("b"); }"#;
    compile(&scratch, "cc -O1 -w -fno-builtin -pthread in.c", source);
    let flags =
        ["malloc", "free", "carve", "hook", "compile"].map(|name| format!("--time=fn:{name}"));
    let report = unchanged(&scratch, &flags.each_ref().map(|flag| &**flag), &["./a.out"]);
    ["malloc", "free", "carve"].iter().for_each(|name| expect_refusal(&report, name, "allocator"));
    // Nothing in the file shows that the allocator calls this one.
    report.expect_warning("some calls of fn:hook are missing");
    assert_eq!(report.count("compile", "runs"), 2);
}

#[test]
fn fibers_that_leave_out_of_order_or_change_threads_give_partial_rows() {
    for (scenario, runs) in [("crossing_fibers", 2), ("moving_fiber", 1)] {
        for (flag, metric) in [("--instructions", "instructions"), ("--time", "wall_ns")] {
            let report = unchanged(&Scratch::new(), &[flag, "fn:yielding"], &awkward(scenario));
            assert_eq!(report.count("yielding", "runs"), runs);
            assert!(is_partial(&report, "yielding", metric), "{scenario} {flag}");
        }
    }
}

#[test]
fn a_thread_is_cancelled_through_a_watched_function() {
    let report = unchanged(&Scratch::new(), &["--time=fn:cancelled"], &awkward("cancel"));
    assert!(report.count("cancelled", "runs") == 1 && report.is_complete());
}

#[test]
fn a_child_that_was_forked_while_the_files_were_being_listed_runs_to_its_end() {
    for flag in ["--instructions=fn:work", "--flamegraph=fn:work"] {
        let report = unchanged(&Scratch::new(), &[flag], &awkward("fork_while_listing"));
        assert_eq!(report.count("work", "runs"), 1);
    }
}

#[test]
fn a_thread_that_a_constructor_has_started_may_be_running_the_function() {
    let scratch = Scratch::new();
    let source = r#"#include <pthread.h>
        #include <stdlib.h>
        __asm__(".text; .globl busy; .type busy, @function; busy: push %rbp; push %rbx; xor %eax, %eax; inc %eax;"
            "add %edi, %eax; pop %rbx; pop %rbp; ret; .size busy, . - busy");
        int busy(int); static volatile int turns, is_done; static pthread_t thread;
        static void *hammer(void *none) { while (!is_done) if (busy(turns) != ++turns) abort(); return none; }
        __attribute__((constructor)) static void start(void) { pthread_create(&thread, 0, hammer, 0); while (!turns); }
        void stop(void) { busy(0); is_done = 1; pthread_join(thread, 0); }"#;
    compile(&scratch, "cc -shared -fPIC -pthread in.c -o libbusy.so", source);
    compile(&scratch, "cc in.c ./libbusy.so", "void stop(void); int main(void) { stop(); }");
    assert!(unchanged(&scratch, &["--count=fn:busy"], &["./a.out"]).count("busy", "runs") > 0);
}

#[test]
fn a_row_that_holds_the_calls_of_another_name_says_so() {
    let scratch = Scratch::new();
    let source = r#"volatile int seed; int first(void) { return seed + 1; }
        int second(void) __attribute__((alias("first"))); int main(void) { first(); second(); }"#;
    compile(&scratch, "cc in.c", source);
    let report = unchanged(&scratch, &["--count=fn:second"], &["./a.out"]);
    report.expect_warning("fn:second also holds the calls of first");
}

const THROWS: &str = r#"#include <cstdio>
    volatile int seed = 3;
    struct Guard { ~Guard() { std::puts("unwound"); } };
    [[gnu::noinline]] int thrower(int n) { Guard guard; if (n % 2) throw n; return n; }
    [[gnu::noinline]] int tail(int n) { return thrower(n + seed); }
    [[gnu::noinline]] int middle(int n) { Guard guard; return tail(n) + 1; }
    int main() { long sum = 0; for (int n = 0; n < 6; n++) try { sum += n < 3 ? middle(n) : tail(n); }
        catch (int thrown) { sum += 100 * thrown; } std::printf("%ld", sum); }"#;

#[test]
#[ignore = "needs a C++ compiler, and the unwinders of LLVM and of the libunwind project"]
fn an_exception_is_caught_as_ever_with_every_unwinder() {
    let llvm = format!(
        "-Wl,--whole-archive {} -Wl,--no-whole-archive",
        llvm_config(19, "--libdir") + "/libunwind.a"
    );
    let unwinders = [
        "-shared-libgcc",
        "-static-libgcc -static-libstdc++",
        &format!("-static-libstdc++ {llvm}"),
    ];
    for unwinder in unwinders {
        let scratch = Scratch::new();
        compile(&scratch, &format!("c++ -O2 in.cpp {unwinder}"), THROWS);
        let flags = ["--time=fn:thrower", "--time=fn:tail", "--time=fn:middle", "--strict"];
        let report = unchanged(&scratch, &flags, &["./a.out"]);
        assert_eq!(["thrower", "tail", "middle"].map(|name| report.count(name, "runs")), [6, 6, 3]);
        assert!(!is_partial(&report, "*", "wall_ns"), "{unwinder}");
    }
    let scratch = Scratch::new();
    compile(&scratch, "c++ -O2 in.cpp -Wl,--no-as-needed -l:libunwind.so.8", THROWS);
    expect_refusal(
        &unchanged(&scratch, &["--time=fn:tail"], &["./a.out"]),
        "tail",
        "libunwind.so.8",
    );
}

#[test]
#[ignore = "needs Go"]
fn go_functions_are_left_alone_and_the_c_functions_of_a_go_program_are_watched() {
    let scratch = Scratch::new();
    scratch.write(
        "main.go",
        "package main\n// __attribute__((noipa)) int twice(int n) { volatile int m = n; return 2 * m; }\n\
         import \"C\"\nimport \"runtime\"\n//go:noinline\nfunc lower(n int) int { runtime.GC(); return n + 1 }\n\
         func main() { for i := 0; i < 9; i++ { lower(int(C.twice(1))) } }",
    );
    let cache = format!("{KEPT}/go-cache");
    stdout_of(
        scratch.command("go").args(["build", "-o", "a.out", "main.go"]).env("GOCACHE", cache),
    );
    let report = unchanged(&scratch, &["--time=fn:main*", "--time=fn:twice"], &["./a.out"]);
    report.expect_warning("it is Go or OCaml code");
    assert_eq!(report.count("twice", "runs"), 9);
}

#[test]
fn a_call_from_an_exit_handler_after_the_last_action_is_told_of() {
    let scratch = Scratch::new();
    let source = "int atexit(void (*)(void)); volatile int turns; void step(void) { turns += 3; }
        int main(void) { atexit(step); step(); }";
    compile(&scratch, "cc in.c", source);
    let report = unchanged(&scratch, &["--time=fn:step"], &["./a.out"]);
    report.expect_warning("fn:step is also called while its thread or process exits");
    assert!(report.count("step", "runs") == 1 && report.is_complete());
}

#[test]
fn a_call_on_a_thread_with_a_tiny_stack_is_missed_and_does_no_harm() {
    let scratch = Scratch::new();
    let source =
        "#include <pthread.h>\nvolatile int turns; void *step(void *p) { turns += 3; return p; }
        int main(void) { pthread_attr_t small; pthread_t thread; pthread_attr_init(&small);
          pthread_attr_setstacksize(&small, 16384); step(0);
          return pthread_create(&thread, &small, step, 0) || pthread_join(thread, 0); }";
    compile(&scratch, "cc in.c -pthread", source);
    let report = unchanged(&scratch, &["--flamegraph=fn:step"], &["./a.out"]);
    report.expect_warning("with little stack left");
    assert!(report.count("step", "runs") == 1 && !report.is_complete());
}

#[test]
fn a_count_holds_the_functions_own_instructions_alone_at_any_depth_of_recursion() {
    let scratch = Scratch::new();
    let source = r#"__asm__(".text; .globl ping, pong; .type ping, @function; .type pong, @function;"
        "ping: .cfi_startproc; push %rbx; mov %edi, %ebx; dec %edi; jz 1f; call pong; 1: pop %rbx; ret; .cfi_endproc; .size ping, . - ping;"
        "pong: .cfi_startproc; push %rbx; mov $1, %eax; call ping; pop %rbx; ret; .cfi_endproc; .size pong, . - pong");
        void ping(int); int main(void) { ping(3000); }"#;
    compile(&scratch, "cc in.c", source);
    let report = unchanged(&scratch, &["--instructions=fn:p?ng", "--strict"], &["./a.out"]);
    let own = ["ping", "pong"].map(|name| report.metric(name, "self_instructions"));
    assert_eq!(own, [Some(7 * 3000 - 1), Some(5 * 2999)]);
    let table = scratch.actprof(&["report", "--by=symbol"]).expect(0).stdout;
    assert!(table.contains("20,999") && !table.contains("generated"), "{table}");
}
