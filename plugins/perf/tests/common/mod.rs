#![allow(dead_code, unsafe_code, clippy::unwrap_used)]

use actprof_core::{Handler, Stack, Totals};
use std::sync::Arc;

pub fn stack_of(handler: impl Handler + 'static) -> (Stack, Arc<Totals>) {
    let totals = Arc::new(Totals::default());
    (Stack::builder().with(handler).sink(totals.clone()).build(), totals)
}

/// Uses this much of the thread's own processor time, however busy the machine is.
pub fn work(milliseconds: i64) {
    let now = || {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is valid.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
        now.tv_sec * 1_000_000_000 + now.tv_nsec
    };
    let end = now() + milliseconds * 1_000_000;
    while now() < end {
        (0..5000).for_each(|step| _ = std::hint::black_box(step));
    }
}

/// Whether this is the child. The parent goes on when the child has passed `leave(true)` or was killed.
pub fn in_fork() -> bool {
    let mut status = 0;
    // SAFETY: the children take no lock that another test's thread could hold, and end in `leave`.
    let child = unsafe { libc::fork() };
    // SAFETY: the pointer is valid.
    assert!(child == 0 || unsafe { libc::waitpid(child, &mut status, 0) } == child);
    assert!(status == 0 || status == libc::SIGKILL, "the child's status is {status:#x}");
    child == 0
}

pub fn leave(passed: bool) -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit((!passed).into()) }
}

/// Makes perf_event_open fail on this thread and in what it starts, as a container's filter does.
pub fn fail_perf_events_with(errno: i32) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_perf_event_open as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the filter is valid and outlives the calls.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &filter),
            0
        );
    }
}

pub fn on_new_thread<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(body).join().unwrap())
}
