//! What real programs do in a zone.

use actprof_translate::{Counter, Gap, Options};
use std::ffi::{CStr, CString, c_char};
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

const IN_CHILD: &str = "TRANSLATE_TEST_CHILD";

fn counter() -> Counter {
    Counter::new(Options::default()).unwrap()
}

/// Signal handlers and timers are the whole process's, so such a test runs in one of its own.
fn in_own_process(test: impl FnOnce(&Scenarios)) -> Output {
    if std::env::var_os(IN_CHILD).is_some() {
        test(&Scenarios::build());
        std::process::exit(0);
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&name, "--exact", "--nocapture", "--test-threads=1"]);
    command.env(IN_CHILD, "1").output().unwrap()
}

fn passes_in_own_process(test: impl FnOnce(&Scenarios)) {
    let output = in_own_process(test);
    let is_run = !String::from_utf8_lossy(&output.stdout).contains("running 0 tests");
    assert!(output.status.success() && is_run, "{output:?}");
}

struct Scenarios {
    /// Builds of `scenarios.c`. The first is loaded.
    paths: [CString; 3],
    library: *mut libc::c_void,
    _folder: tempfile::TempDir,
}

impl Scenarios {
    fn build() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counting/scenarios.c");
        let paths = [0, 1, 2].map(|version| {
            let path = folder.path().join(format!("{version}.so"));
            let mut cc = Command::new("cc");
            cc.args(["-shared", "-fPIC", "-pthread", "-Wl,-z,now", source, "-ldl", "-o"])
                .arg(&path);
            assert!(cc.arg(format!("-DVERSION={version}")).status().unwrap().success());
            CString::new(path.into_os_string().into_encoded_bytes()).unwrap()
        });
        let library = unsafe { libc::dlopen(paths[0].as_ptr(), libc::RTLD_NOW) };
        Self { paths, library, _folder: folder }
    }

    fn find(&self, name: &CStr) -> extern "C" fn(*const c_char) -> i64 {
        let function = unsafe { libc::dlsym(self.library, name.as_ptr()) };
        assert!(!function.is_null());
        unsafe { std::mem::transmute(function) }
    }

    /// The scenario's result, its count and its gap.
    fn run(&self, counter: &mut Counter, name: &CStr) -> (i64, u64, Option<Gap>) {
        let function = self.find(name);
        let result = counter.count(|| function(std::ptr::null()));
        (result, counter.take(|_, _| {}), counter.take_gap())
    }
}

/// Runs `body` in a child that has one thread, which then gets every signal.
pub fn alone(body: impl FnOnce()) {
    let child = unsafe { libc::fork() };
    if child == 0 {
        let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err();
        unsafe { libc::_exit(failed.into()) };
    }
    let mut status = 0;
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
}

#[test]
fn jumps_threads_children_and_signals_leave_results_and_counts_whole() {
    passes_in_own_process(|scenarios| {
        let mut counter = counter();
        let repeatable = [
            (c"jumps", 100),
            (c"coroutines", 50),
            (c"error_number", libc::EBADF.into()),
            (c"clocks", 0),
            (c"children", 60),
            (c"raised", 1),
        ];
        for (name, expected) in repeatable {
            let [first, second, third] = [(); 3].map(|()| scenarios.run(&mut counter, name));
            assert_eq!((first.0, first.2), (expected, None), "{name:?}");
            assert_eq!((second, third.0, third.2), (third, expected, None), "{name:?}");
        }
        let (sum, count, gap) = scenarios.run(&mut counter, c"threads");
        assert_eq!((sum, gap), (4 * 499_999_500_000, None));
        assert!(count < 1_000_000, "new threads are not counted, yet {count}");
        alone(|| {
            let [_, second, third] = [(); 3].map(|()| scenarios.run(&mut counter, c"timers"));
            assert_eq!((second, third.0, third.2), (third, 4_499_998_500_000, None));
        });
    });
}

#[test]
fn a_handler_that_takes_over_sees_the_program_s_own_state_and_leaves_a_gap() {
    passes_in_own_process(|scenarios| {
        alone(|| {
            let mut counter = counter();
            let expected = scenarios.run(&mut counter, c"jumps");
            for (name, result) in [(c"fault", 6), (c"timeout", 1)].repeat(10) {
                let (seen, _, gap) = scenarios.run(&mut counter, name);
                assert_eq!((seen, gap), (result, Some(Gap::Signal)), "{name:?}");
                assert_eq!(scenarios.run(&mut counter, c"jumps"), expected);
            }
        })
    });
}

#[test]
fn a_crash_is_the_same_crash() {
    let output = in_own_process(|scenarios| _ = scenarios.run(&mut counter(), c"crash"));
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV), "{output:?}");
}

#[test]
fn a_stack_overflow_reaches_the_program_s_handler() {
    fn recurse(depth: u64) -> u64 {
        if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
    }
    let output = in_own_process(|_| _ = counter().count(|| recurse(0)));
    assert!(String::from_utf8_lossy(&output.stderr).contains("overflowed its stack"), "{output:?}");
}

#[test]
fn libraries_may_replace_each_other_inside_and_between_zones() {
    passes_in_own_process(|scenarios| {
        let (visit, mut counter) = (scenarios.find(c"visit"), counter());
        let visit = |version: usize| visit(scenarios.paths[version].as_ptr());
        assert_eq!(counter.count(|| [1, 2, 1, 2].map(visit)), [1, 2, 1, 2]);
        counter.take(|_, _| {});
        for version in [1, 2, 1] {
            let library =
                unsafe { libc::dlopen(scenarios.paths[version].as_ptr(), libc::RTLD_NOW) };
            assert_eq!(counter.count(|| visit(version)), version as i64);
            unsafe { libc::dlclose(library) };
            let mut modules = vec![];
            counter.take(|function, _| modules.push(function.module));
            let has = |version: usize| {
                let path = scenarios.paths[version].to_str().unwrap();
                modules.iter().any(|&id| counter.path(id).is_some_and(|found| found == path))
            };
            assert!(has(version) && !has(3 - version));
        }
        assert_eq!(counter.take_gap(), None);
    });
}

#[test]
fn panics_unwind_within_a_zone_and_out_of_it() {
    fn throw() {
        let _dropped = black_box(vec![1]);
        std::panic::resume_unwind(Box::new(7));
    }
    let mut counter = counter();
    assert!(counter.count(|| std::panic::catch_unwind(throw)).is_err());
    assert!(counter.take(|_, _| {}) > 1000);
    let zone = std::panic::AssertUnwindSafe(|| counter.count(throw));
    assert!(std::panic::catch_unwind(zone).is_err());
    assert!(counter.take(|_, _| {}) > 1000 && counter.take_gap().is_none());
}

#[test]
fn a_backtrace_shows_the_program_s_frames() {
    let trace = counter().count(std::backtrace::Backtrace::force_capture).to_string();
    assert!(trace.contains("a_backtrace_shows_the_program_s_frames"), "{trace}");
}

#[test]
fn threads_count_apart_and_a_counter_may_change_threads() {
    fn measure(counter: &mut Counter, steps: u64) -> u64 {
        counter.count(|| (0..steps).map(black_box).fold(0, u64::wrapping_add));
        counter.take(|_, _| {})
    }
    let mut first = counter();
    let expected = [1000, 200_000].map(|steps| measure(&mut first, steps));
    std::thread::scope(|scope| {
        for mut counter in [first, counter(), counter(), counter()] {
            scope.spawn(move || {
                for _ in 0..20 {
                    assert_eq!([1000, 200_000].map(|steps| measure(&mut counter, steps)), expected);
                }
            });
        }
    });
}
