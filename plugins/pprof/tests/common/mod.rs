//! A sampled stack, and work of known size.
#![allow(dead_code, unsafe_code, clippy::unwrap_used)]

use actprof_core::{Handler, Hook, Site, Stack, Totals};
use actprof_pprof::{Profile, SAMPLES, Sampler};
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

pub struct Rig {
    pub sampler: Sampler,
    pub totals: Arc<Totals>,
    pub stack: Stack,
}

impl Rig {
    pub fn new(frequency: u32) -> Self {
        Self::of(Sampler::new(frequency).unwrap())
    }

    pub fn of(sampler: Sampler) -> Self {
        let totals = Arc::new(Totals::default());
        let stack = Stack::builder().with(sampler.clone()).sink(totals.clone()).build();
        Self { sampler, totals, stack }
    }

    /// With another handler outside the sampler.
    pub fn under(outer: impl Handler + 'static, frequency: u32) -> Self {
        let Self { sampler, totals, .. } = Self::new(frequency);
        let stack = Stack::builder().with(outer).with(sampler.clone()).sink(totals.clone()).build();
        Self { sampler, totals, stack }
    }

    pub fn pass(&self, name: &str) -> Hook {
        self.stack.hook(Site::pass(name))
    }

    /// The sum of the metric over all rows.
    pub fn recorded(&self) -> u64 {
        self.totals.rows().values().filter_map(|row| row.metrics.get(SAMPLES)).sum::<i64>() as u64
    }

    /// Calls `work` until there are `more` new samples, whichever clock this machine allows.
    pub fn until(&self, more: u64, mut work: impl FnMut()) {
        let (goal, start) = (self.recorded() + more, cpu_time());
        while self.recorded() < goal {
            assert!(cpu_time() - start < Duration::from_secs(60), "samples stopped coming");
            work();
        }
    }

    pub fn profile(&self) -> Profile {
        self.sampler.profile().unwrap()
    }
}

/// The samples in the lines of `folded` that hold all of `parts`.
pub fn count(folded: &str, parts: &[&str]) -> u64 {
    let lines = folded.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

/// Checks that `share` of the samples in `folded` are in the lines that hold all of `parts`.
#[track_caller]
pub fn expect_share(folded: &str, parts: &[&str], share: f64) {
    let found = count(folded, parts) as f64 / count(folded, &[]) as f64;
    assert!((found - share).abs() <= 0.15, "{found:.2} in {parts:?}:\n{folded}");
}

pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills in `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Roughly a microsecond for each unit, in the calling frame and however it is optimised.
#[inline(always)]
pub fn spin(units: u64) {
    // SAFETY: a loop on two registers.
    unsafe {
        std::arch::asm!(
            // A loop that crosses a cache line runs at another speed.
            ".p2align 6", "2: imul {x}, {x}", "dec {n}", "jnz 2b",
            n = inout(reg) units * 1000 => _, x = inout(reg) 3_u64 => _,
            options(nomem, nostack),
        );
    }
}

#[inline(never)]
pub fn alpha(units: u64) {
    spin(units);
    black_box("alpha");
}

#[inline(never)]
pub fn beta(units: u64) {
    spin(units);
    black_box("beta");
}

/// Refuses `perf_event_open` to this thread and its children, as a container does.
pub fn deny_perf_events() {
    let step = |code: u32, jt, jf, k| libc::sock_filter { code: code as u16, jt, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 0, 1, libc::SYS_perf_event_open as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the program is live during the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
}

/// Runs `child` in a copy of the process, and returns its wait status.
pub fn fork(child: impl FnOnce()) -> i32 {
    let mut status = 0;
    // SAFETY: the child never returns to the test harness.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).is_err();
            libc::_exit(failed.into());
        }
        assert_eq!(libc::waitpid(pid, &mut status, 0), pid);
    }
    status
}

/// Keeps tests that fork or load libraries apart, since a child inherits other threads' locks.
pub fn alone() -> std::sync::MutexGuard<'static, ()> {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Builds a C library with no frame pointers.
pub fn library(path: &std::path::Path, source: &str, flags: &[&str]) {
    let file = path.with_extension("c");
    std::fs::write(&file, source).unwrap();
    let mut cc = std::process::Command::new("cc");
    cc.args(["-shared", "-fPIC", "-O1", "-fomit-frame-pointer", "-fno-inline"]).args(flags);
    assert!(cc.arg(file).arg("-o").arg(path).status().unwrap().success());
}

/// Loads a library, calls its `void entry(long)`, and leaves it loaded until the guard is dropped.
pub fn call(path: &std::path::Path, argument: i64) -> impl Drop + use<> {
    struct Loaded(*mut libc::c_void);
    impl Drop for Loaded {
        fn drop(&mut self) {
            // SAFETY: nothing of the library is in use.
            unsafe { libc::dlclose(self.0) };
        }
    }
    let path = std::ffi::CString::new(path.to_str().unwrap()).unwrap();
    // SAFETY: every library of these tests has that function.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!handle.is_null());
        let entry: extern "C" fn(i64) = std::mem::transmute(libc::dlsym(handle, c"entry".as_ptr()));
        entry(argument);
        Loaded(handle)
    }
}
