//! `report --by` and `--select`, shares, and gates on the whole compile.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::fs;
use std::process::Command;

/// An action as `kind:name@unit`, its instructions, and those outside the actions inside it.
type Cost = (&'static str, i64, i64);

const A: &[Cost] = &[
    ("process:cc@a.c", 1_000_000, 100_000),
    ("phase:Frontend@a.c", 200_000, 200_000),
    ("pass:inline@f", 600_000, 100_000),
    ("pass:gvn@f", 500_000, 500_000),
    ("pass:gvn@shared", 100_000, 100_000),
];
const B: &[Cost] = &[
    ("process:cc@b.c", 3_000_000, 200_000),
    ("phase:Frontend@b.c", 2_500_000, 2_500_000),
    ("pass:gvn@shared", 300_000, 300_000),
];

fn result(input: &str, costs: &[Cost]) -> Value {
    let row = |&(action, total, own): &Cost| {
        let (kind, (name, unit)) = action
            .split_once(':')
            .map(|(kind, rest)| (kind, rest.split_once('@').unwrap()))
            .unwrap();
        json!({"kind": kind, "name": name, "unit": unit, "runs": 1,
               "metrics": {"instructions": total, "self_instructions": own, "alloc_count": total}})
    };
    json!({
        "format": 1, "complete": true, "processes": 1, "actions": Vec::from_iter(costs.iter().map(row)),
        "coverage": {input: {"programs": ["cc"], "processes": 1, "metrics": {"instructions": 1}}},
        "names": [{"kind": "pass", "name": "gvn", "aliases": ["GVNPass"]}],
        "selectors": {"*": true, "phase:Frontend": true, "process:*": true},
    })
}

struct Results(tempfile::TempDir);

impl Results {
    /// `a` and `b`, and `passes`, which is `a` as the first release would have stored it.
    fn new() -> Self {
        let results = Self(tempfile::tempdir().unwrap());
        let mut passes = result("a.c", &A[2..]);
        passes.as_object_mut().unwrap().remove("coverage");
        passes["selectors"] = json!({"*": true});
        for (dir, result) in [("a", result("a.c", A)), ("b", result("b.c", B)), ("passes", passes)]
        {
            results.write(dir, "report.json", &result.to_string());
        }
        results
    }

    fn write(&self, dir: &str, file: &str, text: &str) {
        fs::create_dir_all(self.0.path().join(dir)).unwrap();
        fs::write(self.0.path().join(dir).join(file), text).unwrap();
    }

    /// What the command printed on both streams.
    fn run(&self, words: &str, code: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_actprof-report"));
        let output =
            command.args(shlex::split(words).unwrap()).current_dir(&self.0).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }

    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("report {words} --format json"), 0)).unwrap()
    }

    fn ranked(&self, words: &str, metric: &str) -> Value {
        let rows = self.json(words)["rows"].as_array().unwrap().clone();
        rows.iter().map(|row| json!([row["name"], row["metrics"][metric]])).collect()
    }
}

#[test]
fn functions_and_files_are_ranked_and_nested_work_counts_once() {
    let results = Results::new();
    assert_eq!(
        results.ranked("a b --by function", "instructions"),
        json!([["b.c", 2_700_000], ["f", 600_000], ["shared", 400_000], ["a.c", 300_000]])
    );
    let files = json!([["b.c", 3_000_000], ["a.c", 1_000_000]]);
    for metric in ["instructions", "self_instructions", "alloc_count"] {
        assert_eq!(results.ranked("a b --by file", metric), files);
    }
    assert_eq!(results.json("a b --by file")["overlapping"], json!([]));
    assert_eq!(results.json("a b --by function")["overlapping"], json!(["alloc_count"]));
    results.write("sum", "report.json", &results.json("a b").to_string());
    assert_eq!(results.ranked("sum --by file", "instructions"), files);
    assert_eq!(
        results.ranked("passes b --by file", "instructions"),
        json!([["b.c", 3_000_000], ["(unknown input)", 700_000]])
    );
}

#[test]
fn selectors_restrict_every_view() {
    let results = Results::new();
    let by_file = |select| results.ranked(&format!("a b --by file {select}"), "instructions");
    assert_eq!(by_file("--select *"), json!([["a.c", 700_000], ["b.c", 300_000]]));
    assert_eq!(by_file("--select gvnpass@sh*"), json!([["b.c", 300_000], ["a.c", 100_000]]));
    assert_eq!(by_file("--select * --select !gvn"), json!([["a.c", 600_000]]));
    assert_eq!(by_file("--select process:*"), json!([["b.c", 3_000_000], ["a.c", 1_000_000]]));
    assert_eq!(results.json("a b --select *@f")["actions"].as_array().unwrap().len(), 2);
    for by in ["action", "unit", "function", "file"] {
        for format in ["table", "markdown", "html", "json"] {
            let text =
                results.run(&format!("report a b --select inline --by {by} --format {format}"), 0);
            assert!(
                text.replace(',', "").contains("600000") && !text.contains("2500000"),
                "{text}"
            );
        }
    }
    assert!(results.run("report a --select gnv --select inlin", 0).contains("did you mean inline"));
    assert!(results.run("report a --select gvn#2", 2).contains("no run numbers"));
    assert!(results.run("report a --select !gvn", 2).contains("excludes from nothing"));
}

#[test]
fn selectors_restrict_the_flamegraph() {
    let results = Results::new();
    let stacks = "[phase] Frontend;[unit] a.c;parse 5\n[pass] inline;[pass] gvn;[unit] f;number 7\n\
                  [pass] gvn;[unit] shared;merge 3\n";
    results.write("a", "stacks.folded", stacks);
    for (select, expected) in [
        ("GVNPass", [false, true, true]),
        ("inline", [false, true, false]),
        ("gvn@shared", [false, false, true]),
        ("*:* --select !inline", [true, true, true]),
        ("*:* --select !gvn", [true, false, false]),
    ] {
        results.run(&format!("report a --flamegraph out.svg --select {select}"), 0);
        let svg = fs::read_to_string(results.0.path().join("out.svg")).unwrap();
        let frames = ["parse (5", "number (7", "merge (3"];
        assert_eq!(frames.map(|frame| svg.contains(frame)), expected, "{select}");
    }
}

#[test]
fn a_share_is_of_the_whole_compile_where_processes_were_measured() {
    let results = Results::new();
    for (words, share, whole) in [
        ("a", "60.0%", "1,000,000 for the whole compile"),
        ("a --select gvn", "60.0%", "1,000,000 for the whole compile"),
        ("a b --by file", "75.0%", "4,000,000 for the whole compile"),
        ("passes", "85.7%", "700,000 for the selected actions"),
        ("passes --select gvn", "100.0%", "600,000 for the selected actions"),
    ] {
        let table = results.run(&format!("report {words}"), 0);
        let first = table.lines().nth(1).unwrap().trim_start();
        assert!(first.starts_with(share) && table.contains(whole), "{table}");
    }
}

#[test]
fn a_slower_front_end_or_remainder_fails_the_gate_by_its_own_name() {
    let results = Results::new();
    let process = "process:cc@a.c";
    for (grown, culprit) in [
        ([(process, 1_200_000, 100_000), (A[1].0, 400_000, 400_000)], "Frontend"),
        ([(process, 1_200_000, 300_000), A[1]], "cc"),
    ] {
        results.write(
            "new",
            "report.json",
            &result("a.c", &[&grown, &A[2..]].concat()).to_string(),
        );
        let table = results.run("diff a new --max instructions=1%", 3);
        let failed: Vec<_> = table.lines().filter(|line| line.contains("over 1%")).collect();
        assert!(failed.len() == 1 && failed[0].contains(&format!(":{culprit} ")), "{table}");
    }
}

#[test]
fn growth_that_its_own_limit_allows_fails_the_process_only_by_name() {
    let results = Results::new();
    let grown = [("process:cc@a.c", 1_200_000, 100_000), (A[1].0, 400_000, 400_000)];
    results.write("new", "report.json", &result("a.c", &[&grown, &A[2..]].concat()).to_string());
    let diff = "diff a new --max instructions=1% --max 'instructions=none for phase:*'";
    results.run(diff, 0);
    results.run(&format!("{diff} --max 'instructions=5% for process:*'"), 3);
}

#[test]
fn a_baseline_without_the_later_kinds_gates_on_the_kinds_that_it_has() {
    let results = Results::new();
    let limits = "--max instructions=1% --max 'instructions=2% for phase:Frontend'";
    let text = results.run(&format!("diff passes a {limits}"), 0);
    assert!(text.contains("left out: phase, process") && !text.contains("warning"), "{text}");
    let grown = [A, &[("pass:gvn@new", 50_000, 50_000)]].concat();
    results.write("new", "report.json", &result("a.c", &grown).to_string());
    assert!(results.run(&format!("diff passes new {limits}"), 3).contains("gvn"));
}
