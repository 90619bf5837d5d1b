//! Whatever a sampled program does, it comes to no harm and its samples stay right.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![allow(unsafe_code)]

mod common;

use actprof_pprof::{MAX_FREQUENCY, Sampler, collect};
use common::{Rig, alone, alpha, beta, call, count, deny_perf_events, fork, library};
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Notices an allocation in the sampler's handler, by its signal being blocked.
struct Watchful;

static WATCHING: AtomicBool = AtomicBool::new(false);
static ALLOCATED_IN_HANDLER: AtomicBool = AtomicBool::new(false);

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the set is live, and the caller's promises are passed on.
        unsafe {
            let mut blocked = std::mem::zeroed();
            if WATCHING.load(Relaxed) {
                libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
                let in_handler = libc::sigismember(&blocked, libc::SIGURG) == 1;
                ALLOCATED_IN_HANDLER.fetch_or(in_handler, Relaxed);
            }
            System.alloc(layout)
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

fn source(inner: &str) -> String {
    format!(
        "static void {inner}(long n) {{ for (volatile long i = 0; i < n; i++); }}\n\
         void entry(long n) {{ {inner}(n); {inner}(1); }}"
    )
}

/// Runs generated code that has no unwinding tables, with a frame table registered as a JIT would.
fn run_generated_code() {
    unsafe extern "C" {
        fn __register_frame(table: *const u32);
        fn __deregister_frame(table: *const u32);
    }
    // One CIE and the terminator.
    let table: [u32; 5] = [12, 0, 0x7801_0001, 0x10, 0];
    // mov ecx, 100000; dec ecx; jnz back; ret
    let code: [u8; 10] = [0xb9, 0xa0, 0x86, 0x01, 0x00, 0xff, 0xc9, 0x75, 0xfc, 0xc3];
    // SAFETY: the page is ours, and the code keeps to the C calling convention.
    unsafe {
        let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let page = libc::mmap(std::ptr::null_mut(), 4096, access, flags, -1, 0);
        assert_ne!(page, libc::MAP_FAILED);
        page.cast::<[u8; 10]>().write(code);
        __register_frame(table.as_ptr());
        std::mem::transmute::<*mut libc::c_void, extern "C" fn()>(page)();
        assert!(std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(0))).is_err());
        __deregister_frame(table.as_ptr());
        libc::munmap(page, 4096);
    }
}

#[test]
fn threads_that_panic_allocate_load_libraries_and_generate_code_survive_the_top_rate() {
    let (_turn, dir) = (alone(), tempfile::tempdir().unwrap());
    let path = dir.path().join("libwork.so");
    library(&path, &source("inner"), &[]);
    let rig = Rig::new(MAX_FREQUENCY);
    let hook = rig.pass("a");
    let work = || {
        drop(call(&path, 50_000));
        run_generated_code();
        (0..100).map(|size| black_box(vec![1_u8; size * 100]).len()).sum::<usize>()
    };
    WATCHING.store(true, Relaxed);
    for _ in 0..20 {
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope
                    .spawn(|| (0..15).for_each(|_| assert_eq!(hook.run("f", work), Some(495_000))));
            }
        });
    }
    WATCHING.store(false, Relaxed);
    assert!(!ALLOCATED_IN_HANDLER.load(Relaxed));
    assert!(rig.recorded() > 0);
    assert_eq!(rig.profile().samples(), rig.recorded());
}

#[test]
fn a_library_loaded_inside_the_action_is_unwound_and_named() {
    let (_turn, dir) = (alone(), tempfile::tempdir().unwrap());
    let rig = Rig::new(999);
    // The second usually lands at the address that the first had.
    for name in ["first", "other"] {
        library(&dir.path().join(format!("lib{name}.so")), &source(name), &[]);
    }
    for name in ["first", "other"] {
        let path = dir.path().join(format!("lib{name}.so"));
        drop(rig.pass("a").run(name, || call(&path, 200_000_000)));
    }
    let folded = rig.profile().folded();
    let whole = |name| format!("common::call;entry;{name} ");
    assert!(count(&folded, &["[unit] first;hosts::", &whole("first")]) > 5, "{folded}");
    assert_eq!(count(&folded, &["[unit] other", ";first "]), 0, "{folded}");
    assert!(count(&folded, &["[unit] other;hosts::", &whole("other")]) > 5, "{folded}");
}

#[test]
fn stripped_code_is_named_by_its_start_or_by_its_debug_file_and_never_by_a_rebuilt_one() {
    let (_turn, dir) = (alone(), tempfile::tempdir().unwrap());
    let (path, debug) = (dir.path().join("libbare.so"), dir.path().join(".build-id/ab/cdef.debug"));
    let source = format!("void neighbour(void) {{}}\n{}", source("hidden"));
    std::fs::create_dir_all(debug.parent().unwrap()).unwrap();
    library(&debug, &source, &["-Wl,--build-id=0xabcdef"]);
    library(&path, &source, &["-Wl,--build-id=0xabcdef", "-s"]);
    let listing =
        String::from_utf8(Command::new("nm").arg(&debug).output().unwrap().stdout).unwrap();
    let start = listing.lines().find_map(|line| line.strip_suffix(" t hidden")).unwrap();

    let (rig, _loaded) = (Rig::new(999), call(&path, 1));
    rig.until(30, || _ = rig.pass("a").run("f", || call(&path, 10_000_000)));
    let folded = rig.profile().folded();
    let by_start = format!(";entry;libbare.so+0x{} ", start.trim_start_matches('0'));
    assert!(count(&folded, &[&by_start]) > 20 && !folded.contains("neighbour"), "{folded}");

    let status = fork(|| {
        // SAFETY: the child has one thread.
        unsafe { std::env::set_var("ACTPROF_DEBUG_DIRS", dir.path()) };
        assert!(count(&rig.profile().folded(), &[";entry;hidden "]) > 20);
    });
    assert_eq!(status, 0);

    std::fs::rename(&debug, &path).unwrap();
    let profile = rig.profile();
    assert!(!profile.folded().contains(";entry"));
    assert!(profile.warnings()[0].contains("libbare.so was changed"));
}

#[test]
#[ignore = "needs the lld that rustup installs"]
fn a_function_that_shares_its_address_with_an_empty_one_is_unwound() {
    let (_turn, dir) = (alone(), tempfile::tempdir().unwrap());
    let path = dir.path().join("libshadow.so");
    let source = r#"__asm__(".text; .cfi_startproc; .cfi_endproc; .globl entry; .type entry, @function;"
        "entry: .cfi_startproc; sub $40, %rsp; .cfi_def_cfa_offset 48; 1: dec %rdi; jnz 1b;"
        "add $40, %rsp; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size entry, . - entry");"#;
    let libraries = Command::new("rustc").args(["--print", "target-libdir"]).output().unwrap();
    let tools = format!("-B{}/../bin/gcc-ld", String::from_utf8_lossy(&libraries.stdout).trim());
    library(&path, source, &[&tools, "-fuse-ld=lld"]);
    let (_loaded, rig) = (call(&path, 1), Rig::new(999));
    rig.until(30, || _ = rig.pass("a").run("f", || call(&path, 20_000_000)));
    let folded = rig.profile().folded();
    assert!(count(&folded, &["[unit] f;hosts::", "common::call;entry "]) > 20, "{folded}");
}

#[test]
fn exec_from_a_sampled_action_meets_no_stray_signal() {
    let _turn = alone();
    let rig = Rig::new(MAX_FREQUENCY);
    for round in 0..20 {
        let status = fork(|| {
            if round % 2 == 1 {
                deny_perf_events();
            }
            let script = "i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done; exit 7";
            rig.pass("a").run("f", || Command::new("sh").args(["-c", script]).exec());
        });
        assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 7, "{status}");
    }
}

#[test]
fn a_forked_child_neither_doubles_nor_stops_its_parent_s_samples() {
    let _turn = alone();
    let rig = Rig::new(999);
    let (outer, inner) = (rig.pass("outer"), rig.pass("inner"));
    outer.run("parent", || {
        alpha(60_000);
        assert_eq!(fork(|| _ = inner.run("child", || alpha(60_000))), 0);
        beta(60_000);
    });
    let folded = rig.profile().folded();
    assert_eq!(count(&folded, &["[unit] parent"]), rig.recorded());
    assert!(count(&folded, &["[unit] parent", "beta"]) > 0, "{folded}");
    assert!(count(&folded, &["[pass] outer;[pass] inner;[unit] child", "alpha"]) > 0, "{folded}");
}

#[test]
#[ignore = "needs perf events"]
fn children_far_shorter_than_a_period_are_sampled_in_both_halves() {
    let _turn = alone();
    let rig = Rig::new(2000);
    let hook = rig.pass("a");
    let is_sampled_after_more = |_| {
        (0..200).for_each(|_| assert_eq!(fork(|| _ = hook.run("f", || (alpha(60), beta(60)))), 0));
        let folded = rig.profile().folded();
        folded.contains("alpha") && folded.contains("beta")
    };
    assert!((0..20).any(is_sampled_after_more));
}

#[test]
fn samples_survive_sigkill() {
    let (_turn, raw) = (alone(), tempfile::tempdir().unwrap());
    let status = fork(|| {
        Rig::of(Sampler::in_dir(raw.path(), 999).unwrap()).pass("a").run("f", || {
            alpha(100_000);
            // SAFETY: it ends this child.
            unsafe { libc::raise(libc::SIGKILL) };
        });
    });
    assert!(libc::WIFSIGNALED(status));
    assert!(count(&collect(raw.path()).unwrap().folded(), &["[pass] a", "alpha"]) > 5);
}

#[test]
fn ten_thousand_tiny_actions_on_passing_threads_leave_no_descriptor_behind() {
    let _turn = alone();
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let (rig, before) = (Rig::new(MAX_FREQUENCY), descriptors());
    for _ in 0..100 {
        let hook = rig.pass("a");
        std::thread::spawn(move || (0..100).for_each(|_| _ = hook.run("f", || alpha(5))))
            .join()
            .unwrap();
    }
    assert_eq!(rig.totals.row("pass", "a", "f").runs, 10_000);
    assert!(descriptors() <= before);
    assert_eq!(rig.profile().samples(), rig.recorded());
}

#[test]
fn system_calls_are_not_interrupted() {
    let _turn = alone();
    Rig::new(MAX_FREQUENCY).pass("a").run("f", || {
        for _ in 0..1000 {
            alpha(30);
            // SAFETY: it only sleeps.
            assert_eq!(unsafe { libc::usleep(20) }, 0);
        }
    });
}

#[test]
fn a_program_keeps_its_own_handler_and_is_told_if_it_takes_the_sampler_s() {
    extern "C" fn own(_: i32) {}
    // SAFETY: the handler does nothing.
    let take = |signal| unsafe { libc::signal(signal, own as *const () as usize) };
    let _turn = alone();
    let status = fork(|| {
        take(libc::SIGURG);
        let rig = Rig::new(999);
        rig.until(5, || _ = rig.pass("a").run("f", || alpha(1000)));
        assert_eq!(take(libc::SIGURG), own as *const () as usize);
        take(libc::SIGWINCH);
        let before = rig.totals.row("pass", "a", "f").metrics["samples"];
        while rig.totals.row("pass", "a", "f").metrics["samples"] == before {
            rig.pass("a").run("f", || alpha(1000));
        }
        assert_eq!(rig.totals.warnings(), [""; 0]);
        assert!(Sampler::new(999).is_err());
    });
    assert_eq!(status, 0);
}

#[test]
fn sampling_near_the_end_of_the_stack_does_not_overflow_it() {
    #[inline(never)]
    fn descend(hook: &actprof_core::Hook, floor: usize) {
        let filler = black_box([0_u8; 1024]);
        hook.run("f", || {
            alpha(1500);
            if filler.as_ptr().addr() > floor {
                descend(hook, floor);
            }
        });
        black_box(&filler);
    }
    let (_turn, rig) = (alone(), Rig::new(MAX_FREQUENCY));
    let hook = rig.pass("a");
    let almost_all = move || descend(&hook, std::ptr::from_ref(&black_box(0)).addr() - (288 << 10));
    std::thread::Builder::new().stack_size(320 << 10).spawn(almost_all).unwrap().join().unwrap();
    let profile = rig.profile();
    assert!(profile.samples() > 0 && profile.truncated() == 0);
}

#[test]
fn a_full_disk_loses_samples_and_says_so() {
    let (_turn, raw) = (alone(), tempfile::tempdir().unwrap());
    let status = fork(|| {
        let rig = Rig::of(Sampler::in_dir(raw.path(), 999).unwrap());
        let limit = libc::rlimit { rlim_cur: 1 << 16, rlim_max: 1 << 16 };
        // SAFETY: the limit is live.
        unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) };
        let unit = "f".repeat(4000);
        rig.pass("a").run(&unit, || alpha(300_000));
        assert!(!rig.totals.row("pass", "a", &unit).partial.is_empty());
    });
    assert_eq!(status, 0);
    let profile = collect(raw.path()).unwrap();
    assert!(profile.lost() > 0 && profile.warnings()[0].contains("lost"));
}
