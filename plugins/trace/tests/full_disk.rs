//! Alone in its process, because it limits the size of the process's files.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use actprof_core::{Site, Stack};
use actprof_trace::{Trace, collect};
use std::fs;

/// Sets the largest size of a file, and returns the limit from before.
fn limit_files_to(bytes: libc::rlim_t) -> libc::rlim_t {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are valid.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes, ..limit });
    }
    limit.rlim_cur
}

#[test]
fn a_full_disk_cuts_the_log_short_and_leaves_an_earlier_timeline_whole() {
    let dir = tempfile::tempdir().unwrap();
    let stack = Stack::builder().with(Trace::new(dir.path()).unwrap()).build();
    let (cse, path) = (stack.hook(Site::pass("cse")), dir.path().join("trace.json"));
    cse.run("f", || ());
    collect(dir.path(), &path).unwrap();
    let earlier = fs::read(&path).unwrap();

    let usual = limit_files_to(1 << 18);
    (0..20_000).for_each(|_| _ = cse.run("f", || ()));
    let on_full_disk = collect(dir.path(), &path);
    limit_files_to(usual);

    assert!(on_full_disk.is_err() && fs::read(&path).unwrap() == earlier);
    let summary = collect(dir.path(), &path).unwrap();
    assert!(summary.cut_short == 1 && (1000..20_000).contains(&summary.actions), "{summary:?}");
}
