//! Alone in its process, because it reads the process's peak memory.
#![cfg(target_os = "linux")]

use actprof_core::{Site, Stack};
use actprof_trace::{Trace, collect};

fn peak_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

#[test]
fn memory_does_not_grow_with_actions_on_ever_new_units() {
    const ACTIONS: u64 = 400_000;
    let dir = tempfile::tempdir().unwrap();
    let stack = Stack::builder().with(Trace::new(dir.path()).unwrap()).build();
    let (cse, before) = (stack.hook(Site::pass("cse")), peak_kib().unwrap());
    for index in 0..ACTIONS {
        cse.run(format!("a_function_with_a_name_of_usual_length_{index}"), || ());
    }
    assert_eq!(collect(dir.path(), &dir.path().join("trace.json")).unwrap().actions, ACTIONS);
    // The log alone has 48 MiB.
    let growth = peak_kib().unwrap() - before;
    assert!(growth < 28 << 10, "{growth} KiB");
}
