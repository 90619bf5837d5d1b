//! Thread names and marker files.
#![cfg(target_os = "linux")]

mod common;

use actprof_arena::{first_thread_name, monotonic_ns, thread_id, thread_name};
use actprof_core::Site;
use actprof_perf::{Marks, mark};
use common::*;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[test]
fn a_thread_is_named_after_its_innermost_action_and_gets_its_name_back_after_a_panic() {
    let (stack, _) = stack_of(Marks::new().unwrap());
    let (outer, inner, own) =
        (stack.hook(Site::pass("inline")), stack.hook(Site::pass("cse")), thread_name());
    outer.run("f", || {
        assert!(inner.run("f", thread_name).unwrap().starts_with(b"cse\0"));
        assert!(thread_name().starts_with(b"inline\0"));
        assert_eq!(first_thread_name(), own);
    });
    assert!(catch_unwind(AssertUnwindSafe(|| outer.run("f", || panic!("a broken pass")))).is_err());
    assert_eq!(thread_name(), own);
}

#[test]
fn marks_fit_a_thread_name_and_keep_similar_names_apart() {
    let names = [
        "convert-linalg-to-affine-loops",
        "convert-linalg-to-loops",
        "a::Fold<b::X>",
        "a::Fold<b::Y>",
        "a;b",
        "a,b",
        "new\nline",
        "nul\0",
        "éééééééééééééééé",
        "",
    ];
    let marks = BTreeSet::from(names.map(mark));
    assert_eq!(marks.len(), names.len());
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_~".contains(&byte);
    assert!(marks.iter().all(|mark| mark.len() <= 15 && mark.bytes().all(is_plain)), "{marks:?}");
}

#[test]
fn each_thread_writes_one_marker_line_for_each_action_whatever_its_name() {
    let dir = tempfile::tempdir().unwrap();
    let (stack, _) = stack_of(Marks::new().unwrap().marker_files(&dir.path().join("new")).unwrap());
    let (cse, odd) = (stack.hook(Site::pass("cse")), stack.hook(Site::pass("a\n1 2 b")));
    for _ in 0..2 {
        let run = || (cse.run("f", monotonic_ns).unwrap(), odd.run("g\0", || ()), thread_id());
        let (inside, _, tid) = on_new_thread(run);
        let path = dir.path().join(format!("new/marker-{}-{tid}.txt", std::process::id()));
        let text = std::fs::read_to_string(path).unwrap();
        let lines: Vec<Vec<_>> = text.lines().map(|line| line.splitn(3, ' ').collect()).collect();
        assert!((lines[0][0].parse().unwrap()..=lines[0][1].parse().unwrap()).contains(&inside));
        let odd = format!("a\u{fffd}1 2 b@g\u{fffd} [{}]", mark("a\n1 2 b"));
        assert_eq!(lines.iter().map(|line| line[2]).collect::<Vec<_>>(), ["cse@f", &odd]);
    }
}

#[test]
fn marker_files_that_cannot_be_written_cost_one_warning() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (stack, totals) = stack_of(Marks::new().unwrap().marker_files(file.path()).unwrap());
    assert_eq!(stack.hook(Site::pass("cse")).run("f", || 7), Some(7));
    assert!(matches!(&totals.warnings()[..], [only] if only.starts_with("markers are missing")));
}
