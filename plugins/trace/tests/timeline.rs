//! What the timeline shows, read back with a strict JSON parser.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::unwrap_used)]

use actprof_core::{Abilities, Action, Exit, Handler, Interest, Outcome, Site, Stack};
use actprof_trace::{Summary, Trace, collect};
use serde_json::{Value, json};
use std::path::Path;
use std::sync::Barrier;
use std::{fs, thread};
use tempfile::{TempDir, tempdir};

fn traced(policy: impl Handler + 'static) -> (TempDir, Stack) {
    let dir = tempdir().unwrap();
    let stack = Stack::builder().with(policy).with(Trace::new(dir.path()).unwrap()).build();
    (dir, stack)
}

fn read(path: &Path) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

/// The actions by their start, and the names of threads and processes.
fn timeline(dir: &TempDir) -> (Vec<Value>, Vec<Value>) {
    let path = dir.path().join("trace.json");
    collect(dir.path(), &path).unwrap();
    let (mut actions, names): (Vec<_>, _) = read(&path).into_iter().partition(|e| e["ph"] != "M");
    actions.sort_by(|a, b| span(a).0.total_cmp(&span(b).0));
    (actions, names)
}

fn span(event: &Value) -> (f64, f64) {
    let start = event["ts"].as_f64().unwrap();
    (start, start + event["dur"].as_f64().unwrap_or(0.0))
}

fn outline(actions: &[Value]) -> Value {
    actions.iter().map(|event| json!([event["ph"], event["name"], event["args"]])).collect()
}

/// Whether this is the child. The parent goes on when the child has ended.
fn in_fork() -> bool {
    // SAFETY: the children only run actions, which take no lock, and leave through `leave`.
    unsafe {
        let child = libc::fork();
        assert!(child == 0 || libc::waitpid(child, &mut 0, 0) == child);
        child == 0
    }
}

fn leave(_: Outcome) -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(0) }
}

struct Plain;
impl Handler for Plain {}

/// Skips `licm`, and runs `cse` once more.
struct Meddler;
impl Handler for Meddler {
    fn needs(&self) -> Abilities {
        Abilities { skip: true, repeat: true }
    }
    fn interest(&self, site: &Site) -> Interest {
        if site.name == "outer" { Interest::Never } else { Interest::AskInScope }
    }
    fn allows(&self, action: &Action) -> bool {
        action.site().name != "licm"
    }
    fn repeat(&self, _: &Action, attempt: &mut dyn FnMut() -> Outcome) {
        attempt();
    }
    fn fork(&self, _: &Action) -> Option<Exit> {
        in_fork().then_some(leave)
    }
}

#[test]
fn nested_actions_keep_their_units_and_lie_inside_each_other_on_the_system_clock() {
    let (dir, stack) = traced(Plain);
    let (outer, inner) =
        (stack.hook(Site::pass("inline")), stack.hook(Site::new("pattern", "Fold")));
    let before = actprof_arena::monotonic_ns() as f64 / 1e3;
    outer.run("module", || ["f", "", "module"].map(|unit| inner.run(unit, || ())));
    let after = actprof_arena::monotonic_ns() as f64 / 1e3;

    let (actions, _) = timeline(&dir);
    let seen: Value = actions.iter().map(|e| json!([e["cat"], e["args"]["unit"]])).collect();
    assert_eq!(
        seen,
        json!([["pass", "module"], ["pattern", "f"], ["pattern", ""], ["pattern", "module"]])
    );
    let (start, end) = span(&actions[0]);
    assert!(before <= start && span(&actions[3]).1 <= end && end <= after);
}

#[test]
fn skipped_failed_and_extra_attempts_are_told_apart() {
    let (dir, stack) = traced(Meddler);
    stack.hook(Site::pass("licm")).run("f", || ());
    stack.hook(Site::pass("cse")).run_on("f", &mut 0, |_| Ok::<_, ()>(()));
    stack.hook(Site::pass("verify")).run_on("f", &mut 0, |_| Err::<(), _>(()));
    let expected = json!([
        ["i", "licm", {"unit": "f", "skipped": true}],
        ["X", "cse", {"unit": "f"}],
        ["X", "cse", {"unit": "f", "extra": true}],
        ["X", "verify", {"unit": "f", "failed": true}],
    ]);
    assert_eq!(outline(&timeline(&dir).0), expected);
}

#[test]
fn a_repeat_in_a_forked_child_is_an_extra_slice_of_that_process() {
    let (dir, stack) = traced(Meddler);
    let cse = stack.hook(Site::pass("cse"));
    stack.hook(Site::pass("outer")).run("f", || cse.run("f", || ()));
    let (actions, _) = timeline(&dir);
    let expected = json!([
        ["X", "outer", {"unit": "f"}],
        ["X", "cse", {"unit": "f", "extra": true}],
        ["X", "cse", {"unit": "f"}],
    ]);
    assert_eq!(outline(&actions), expected);
    assert!(actions[1]["pid"] != actions[2]["pid"] && actions[1]["tid"] == actions[1]["pid"]);
}

#[test]
fn a_child_that_returns_through_its_parents_action_does_not_double_it() {
    let (dir, stack) = traced(Plain);
    if stack.hook(Site::pass("link")).run("f", in_fork) == Some(true) {
        leave(Outcome::Done);
    }
    let (actions, _) = timeline(&dir);
    assert_eq!(outline(&actions), json!([["X", "link", {"unit": "f"}]]));
    assert_eq!(actions[0]["pid"], std::process::id());
}

#[test]
fn a_killed_process_keeps_its_finished_actions_and_shows_the_open_one_without_an_end() {
    let (dir, stack) = traced(Plain);
    let cse = stack.hook(Site::pass("cse"));
    if in_fork() {
        cse.run("f", || ());
        // SAFETY: the call has no preconditions.
        cse.run("g", || unsafe { libc::raise(libc::SIGKILL) });
    }
    let (actions, _) = timeline(&dir);
    let expected =
        json!([["X", "cse", {"unit": "f"}], ["B", "cse", {"unit": "g", "unfinished": true}]]);
    assert_eq!(outline(&actions), expected);
    assert_eq!(actions[1].get("dur"), None);
}

#[test]
fn threads_that_overlap_or_follow_each_other_have_their_own_named_tracks() {
    let (dir, stack) = traced(Plain);
    let (cse, both_inside) = (stack.hook(Site::pass("cse")), Barrier::new(2));
    for pair in [["a", "b"], ["c", "d"]] {
        thread::scope(|scope| {
            let start = |name: &'static str| {
                let work = || (0..2000).for_each(|_| _ = cse.run("busy", || ()));
                let (cse, both_inside) = (&cse, &both_inside);
                let run = move || cse.run(name, || (both_inside.wait(), work()));
                thread::Builder::new().name(name.into()).spawn_scoped(scope, run).unwrap()
            };
            pair.map(start).into_iter().for_each(|thread| _ = thread.join().unwrap());
        });
    }
    let (actions, names) = timeline(&dir);
    for unit in ["a", "b", "c", "d"] {
        let tid = &actions.iter().find(|event| event["args"]["unit"] == unit).unwrap()["tid"];
        assert_eq!(actions.iter().filter(|event| event["tid"] == *tid).count(), 2001);
        let is_its_name = |e: &&Value| e["tid"] == *tid && e["name"] == "thread_name";
        assert_eq!(names.iter().find(is_its_name).unwrap()["args"]["name"], unit);
    }
    assert_eq!(names.iter().filter(|event| event["name"] == "process_name").count(), 1);
}

#[test]
fn any_name_comes_back_as_it_was() {
    let (dir, stack) = traced(Plain);
    let long = "é".repeat(200_000);
    let names =
        ["a;b", "\"}]", "back\\slash", "new\nline", "nul\0", "<script>", "a|b 12", "", &long];
    for name in names {
        stack.hook(Site::new(name, name)).run(name, || ());
    }
    let seen =
        timeline(&dir).0.into_iter().map(|e| json!([e["cat"], e["name"], e["args"]["unit"]]));
    assert!(seen.eq(names.map(|name| json!([name, name, name]))));
}

#[test]
fn later_runs_add_to_the_timeline_even_after_an_empty_one() {
    let result = tempdir().unwrap();
    let path = result.path().join("trace.json");
    for (actions, in_all) in [(0, 0), (2, 2), (0, 2), (3, 5)] {
        let (dir, stack) = traced(Plain);
        (0..actions).for_each(|_| _ = stack.hook(Site::pass("cse")).run("f", || ()));
        assert_eq!(collect(dir.path(), &path).unwrap(), Summary { actions, ..Summary::default() });
        assert_eq!(read(&path).iter().filter(|event| event["ph"] == "X").count(), in_all);
    }
}

#[test]
fn a_file_that_is_no_timeline_is_left_alone() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("trace.json");
    fs::write(&path, "[]").unwrap();
    let error = collect(dir.path(), &path).unwrap_err().to_string();
    assert!(error.contains("not a whole actprof timeline"), "{error}");
    assert_eq!(fs::read(path).unwrap(), b"[]");
}
