//! `actprof diff` and `actprof report` on saved reports.
#![allow(clippy::unwrap_used)]

mod support;
use serde_json::{Value, json};
use support::*;

const FORMAT_1: &str = include_str!("fixtures/report-format-1.json");
const ONE_PERCENT: &[&str] = &["--max", "instructions=1%"];

fn row(action: &str, metrics: Value) -> Value {
    let (name, unit) = action.split_once('@').unwrap();
    json!({"kind": "pass", "name": name, "unit": unit, "runs": 1, "metrics": metrics})
}

/// The fixture with these rows and instruction counts.
fn counts(rows: &[(&str, i64)]) -> Value {
    let rows = rows.iter().map(|(action, count)| row(action, json!({"instructions": count})));
    with(serde_json::from_str(FORMAT_1).unwrap(), "actions", rows.collect())
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn saved(base: &Value, new: &Value) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("base/report.json", base.to_string());
    scratch.write("new.json", new.to_string());
    scratch
}

fn diff_in(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.actprof(&[&["diff", "base", "new.json"], flags].concat())
}

fn diff(base: &Value, new: &Value, flags: &[&str]) -> Ran {
    diff_in(&saved(base, new), flags)
}

#[track_caller]
fn expect_no_verdict(ran: Ran, cause: &str) {
    let ran = ran.expect(2);
    assert!(ran.stderr.contains(cause) && ran.stdout.contains("Refused"), "{ran:?}");
}

#[test]
fn a_failure_names_the_action_and_the_unit_that_explains_it() {
    let base = counts(&[("cse@big", 1_000_000), ("cse@small", 1_000_000), ("dce@big", 1_000_000)]);
    let new = counts(&[("cse@big", 1_100_000), ("cse@small", 1_000_100), ("dce@big", 1_000_100)]);
    assert_eq!(
        diff(&base, &new, ONE_PERCENT).expect(3).stdout,
        "instructions of the selected actions: +3.34% (+100,200, from 3,000,000 to 3,100,200)\n\n\
         instructions\n     \
              base        new    change        %     note  action  unit\n\
         2,000,000  2,100,100  +100,100   +5.00%  over 1%  cse     *\n\
         1,000,000  1,100,000  +100,000  +10.00%           cse     big\n\
         ... and 1 more; --all shows them\n\nFailed: 1 action is over its limit\n"
    );
    let json = diff(&base, &new, &["--max=instructions=1%", "--format=json"]).expect(3).stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (&json["verdict"], &json["changes"][0]["exceeds"]),
        (&json!("failed"), &json!("1%"))
    );
    assert_eq!(
        json["changes"][0]["units"][0],
        json!({"unit": "big", "base": 1000000, "new": 1100000})
    );
    assert!(diff(&base, &new, &[]).expect(0).stdout.contains("dce"));
    diff(&new, &base, ONE_PERCENT).expect(0);
}

#[test]
fn limits_hold_up_to_their_exact_value_and_a_selector_replaces_the_general_one() {
    let base = counts(&[("cse@f", 1_000_000), ("cse@g", 9_000_000)]);
    let scratch = saved(&base, &counts(&[("cse@f", 1_070_000), ("cse@g", 9_000_000)]));
    let cases: &[(&[&str], i32)] = &[
        (&["--max=instructions=0.7%"], 0),
        (&["--max=instructions = 0.69 %"], 3),
        (&["--max=instructions=70k"], 0),
        (&["--max=instructions=69_999"], 3),
        (&["--max=instructions=1%", "--max=instructions=10"], 3),
        (&["--max=instructions=1%", "--by=unit"], 3),
        (&["--max=instructions=1%", "--by=unit", "--floor=instructions=2M"], 0),
        (&["--max=instructions=0", "--max=instructions=1% for CSEPass"], 0),
        (&["--max=instructions=0", "--max=instructions=7% for cse@f"], 0),
        (&["--max=instructions=0", "--max=instructions=7% for cse@g"], 3),
        (&["--max=instructions=1%", "--max=instructions=6% for *@f"], 3),
        (&["--max=instructions=0", "--max=instructions=none for c*"], 0),
    ];
    for (flags, code) in cases {
        assert_eq!(diff_in(&scratch, flags).code, *code, "{flags:?}");
    }
}

#[test]
fn the_floor_spares_tiny_actions_but_hides_no_leak_or_race() {
    let report = |metrics| with(counts(&[]), "actions", json!([row("cse@f", metrics)]));
    let scratch = saved(
        &report(
            json!({"instructions": 100, "leaked_bytes": 0, "races": 0, "retained_bytes": -100}),
        ),
        &report(json!({"instructions": 900, "leaked_bytes": 1, "races": 1, "retained_bytes": -95})),
    );
    for limit in ["instructions=1%", "retained_bytes=5%"] {
        diff_in(&scratch, &["--max", limit]).expect(0);
    }
    for limit in ["instructions=0", "leaked_bytes=0", "races=50%", "retained_bytes=4%"] {
        diff_in(&scratch, &["--max", limit]).expect(3);
    }
}

#[test]
fn an_added_action_fails_and_a_removed_one_is_listed() {
    let (few, more) = (counts(&[("a@f", 50_000)]), counts(&[("a@f", 50_000), ("b@f", 50_000)]));
    assert!(diff(&few, &more, ONE_PERCENT).expect(3).stdout.contains("over 1%, added  b"));
    assert!(diff(&more, &few, ONE_PERCENT).expect(0).stdout.contains("removed  b"));
    let narrower = with(few, "selectors", json!({"a": true}));
    expect_no_verdict(diff(&more, &narrower, ONE_PERCENT), "BASE selected '*' and NEW 'a'");
}

#[test]
fn numbers_that_cannot_be_trusted_pass_no_gate_on_either_side() {
    let good = counts(&[("a@f", 50_000), ("b@f", 50_000)]);
    let in_row = |key, value| {
        let mut report = good.clone();
        report["actions"][1][key] = value;
        report
    };
    let cases = [
        (in_row("partial", json!(["instructions"])), "instructions of b@f: partial"),
        (in_row("metrics", json!({})), "b@f: unmeasured"),
        (in_row("inflated", json!(true)), "b@f: inflated"),
        (in_row("repeats", json!(9)), "b@f: repeats differ"),
        (with(good.clone(), "complete", json!(false)), "is incomplete"),
        (with(good.clone(), "exit_code", json!(1)), "failed with exit code 1"),
        (counts(&[]), "holds no measurement"),
    ];
    for (bad, cause) in &cases {
        expect_no_verdict(diff(&good, bad, ONE_PERCENT), cause);
        expect_no_verdict(diff(bad, &good, ONE_PERCENT), cause);
    }
    diff(&good, &cases[0].0, &["--max=instructions=1%", "--max=instructions=none for b"]).expect(0);
    expect_no_verdict(
        diff(&good, &good, &["--max=cycles=1%"]),
        "has no cycles; it has instructions",
    );
    expect_no_verdict(
        diff(&good, &good, &["--max=instructions=1% for c"]),
        "'c' matches no action",
    );
}

#[test]
fn another_environment_stops_only_the_gates_that_it_bears_on() {
    let metrics = json!({"instructions": 1, "wall_ns": 1});
    let base = with(counts(&[]), "actions", json!([row("a@f", metrics)]));
    let other = |fact: &str| {
        let mut report = base.clone();
        report["environment"][fact] = json!("other");
        report
    };
    for fact in ["libc", "threading", "valgrind"] {
        expect_no_verdict(diff(&base, &other(fact), ONE_PERCENT), &format!("{fact} differs"));
        diff(&base, &other(fact), &["--max=instructions=1%", "--ignore", fact]).expect(0);
    }
    let ran = diff(&base, &other("cpu"), ONE_PERCENT).expect(0);
    assert!(ran.stderr.contains("cpu differs: Some CPU in BASE, other in NEW"), "{ran:?}");
    expect_no_verdict(diff(&base, &other("cpu"), &["--max=wall_ns=5%"]), "cpu differs");
}

#[test]
fn a_host_that_dies_leaves_a_report_that_is_readable_and_refused() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "base"], &scripted("pass a f end")).expect(0);
    for (ending, code) in
        [("exit 0", 0), ("_exit 0", 0), ("raise 6", 2), ("raise 15", 2), ("raise 9", 2)]
    {
        scratch.run(&["-o", "new"], &scripted(&format!("pass a f end {ending}")));
        assert_eq!(scratch.actprof(&["diff", "base", "new"]).code, code, "{ending}");
        let table = scratch.actprof(&["report", "new"]).expect(0).stdout;
        assert_eq!(table.starts_with("warning: the results are incomplete"), code == 2, "{table}");
    }
}

#[test]
fn a_limits_file_means_the_same_however_it_was_saved_and_flags_replace_its_entries() {
    let base = counts(&[("cse@f", 1_000_000), ("dce@f", 1_000_000)]);
    let scratch = saved(&base, &counts(&[("cse@f", 1_040_000), ("dce@f", 1_020_000)]));
    let judge = |text: &str, flags: &[&str]| {
        scratch.write("limits.toml", text);
        diff_in(&scratch, &[&["--limits=limits.toml"], flags].concat())
    };
    let clean = "[max]\ninstructions = \"1%\"\n[for.cse]\ninstructions = \"5%\"\n";
    let expected = judge(clean, &[]).expect(3).stdout;
    assert!(expected.contains("over 1%  dce") && !expected.contains("cse"), "{expected}");
    let untidy = "\u{feff}later = 1\r\n[for.'cse']\r\ninstructions = [' 5 %', 1e6]\r\n[max]\r\ninstructions='1 %'";
    let ran = judge(untidy, &[]).expect(3);
    assert_eq!(ran.stdout, expected);
    assert!(ran.stderr.contains("limits.toml: the unknown key \"later\""), "{ran:?}");
    judge(clean, &["--max=instructions=2%"]).expect(0);

    judge("[max]\ninstructions = 1%", &[]).expect_refusal("limits.toml: line 2");
    judge("[max]\ninstructions = 0.5", &[]).expect_refusal("write \"0.5%\"");
    judge("[maximum]\ninstructions = 1", &[]).expect_refusal("it sets no limit");
    judge(&"#".repeat(2 << 20), &[]).expect_refusal("larger than 1 MiB");
}

#[test]
fn a_bad_limit_is_refused_with_its_cause() {
    let cases = [
        ("instructions", "write METRIC=LIMIT"),
        ("instructions=1,5%", "\"1,5%\" is no limit"),
        ("instructions=-1", "is no limit"),
        ("instructions=NaN%", "is no limit"),
        ("instructions=5ms", "is no limit"),
        ("instructions=1% for cse#2", "no run numbers"),
        ("instructions=1% for !cse", "the limit none"),
    ];
    for (limit, cause) in cases {
        diff(&counts(&[]), &counts(&[]), &["--max", limit]).expect_refusal(cause);
    }
}

#[test]
fn a_format_1_report_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    let table = |text: &[u8]| {
        scratch.write("saved.json", text);
        scratch.actprof(&["report", "saved.json"])
    };
    let expected = "share  instructions  runs  action\n\
                    71.4%     5,000,000     2  canonicalize\n\
                    28.6%     2,000,000     6  cse\n\
                    share: instructions out of 7,000,000 for the selected actions\n";
    let mut reordered: Value = serde_json::from_str(FORMAT_1).unwrap();
    reordered["actions"].as_array_mut().unwrap().reverse();
    reordered["actions"][0]["later"] = json!({"a": [1]});
    let reordered = with(reordered, "later", json!(true)).to_string();
    for text in [FORMAT_1, &format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n")), &reordered] {
        assert_eq!(table(text.as_bytes()).expect(0).stdout, expected);
    }
    table(&FORMAT_1.as_bytes()[..500]).expect_refusal("saved.json: it is cut short");
    table(b"{\"traceEvents\": []}").expect_refusal("saved.json: it is not an actprof report");
    table(b"{\"format\": 3, \"actions\": {}}").expect_refusal("it has format 3");
    table(b"\x1f\x8b\x08").expect_refusal("not UTF-8");
    std::fs::File::create(scratch.path("huge.json")).unwrap().set_len(2 << 30).unwrap();
    scratch.actprof(&["report", "huge.json"]).expect_refusal("larger than 1024 MiB");
    scratch.actprof(&["diff", "absent", "saved.json"]).expect_refusal("cannot read absent");
}

#[test]
fn reports_and_stacks_of_several_machines_add_up() {
    let scratch = Scratch::new();
    for (dir, cpu, stacks) in [("a", "one", "[pass] cse;old 3"), ("b", "two", "[pass] cse;new 4")] {
        let report = counts(&[("cse@f", 10), (&format!("cse@{dir}"), 1)]);
        let report = with(report, "environment", json!({"cpu": cpu}));
        scratch.write(&format!("{dir}/report.json"), report.to_string());
        scratch.write(&format!("{dir}/stacks.folded"), stacks);
    }
    let sum = scratch.actprof(&["report", "a", "b", "--format=json", "--flamegraph=sum.svg"]);
    let sum = Report(serde_json::from_str(&sum.expect(0).stdout).unwrap());
    assert_eq!((sum.metric("cse@f", "instructions"), sum.rows("cse").len()), (Some(20), 3));
    assert!(scratch.read("sum.svg").contains("[pass] cse (7 samples"));
    assert!(
        scratch.actprof(&["report", "a", "b"]).stdout.contains("more than one cpu: one and two")
    );

    scratch.actprof(&["diff", "a", "b", "--flamegraph=diff.svg"]).expect(0);
    assert!(scratch.read("diff.svg").contains("[removed] (3 samples"));
    let without = scratch.actprof(&["diff", "a/report.json", "b", "--flamegraph=diff.svg"]);
    without.expect_refusal("stacks are missing");
}

#[test]
fn the_limits_file_in_the_manual_is_read_without_a_warning() {
    let manual = std::fs::read_to_string(repository("docs/guide/gates.md")).unwrap();
    let metrics = json!({"instructions": 1, "alloc_bytes": 1, "leaked_bytes": 0});
    let report = with(counts(&[]), "actions", json!([row("canonicalize@big_fn", metrics)]));
    let scratch = saved(&report, &report);
    scratch.write(
        "limits.toml",
        manual.split("```").find_map(|part| part.strip_prefix("toml")).unwrap(),
    );
    assert_eq!(diff_in(&scratch, &["--limits=limits.toml"]).expect(0).stderr, "");
}

#[test]
fn an_exact_metric_leads_and_a_time_comes_with_its_noise() {
    let report = |step: i64| {
        let metrics = |at: i64| json!({"wall_ns": 100 + at * step, "alloc_count": 7});
        with(
            counts(&[]),
            "actions",
            (0..5).map(|at| row(&format!("p{at}@f"), metrics(at))).collect(),
        )
    };
    let table = diff(&report(0), &report(10), &[]).expect(0).stdout;
    assert!(table.starts_with("alloc_count of"), "{table}");
    assert!(
        table.contains("wall_ns is noisy") && table.contains("moved by 20% or more"),
        "{table}"
    );
    assert!(!table.contains("alloc_count is noisy"), "{table}");
}

#[test]
fn a_declared_unit_decides_how_limits_are_read_and_values_printed() {
    let report = |value: i64| {
        let report = with(counts(&[]), "actions", json!([row("a@f", json!({"stall": value}))]));
        with(report, "metrics", json!([{"name": "stall", "unit": "ns", "exact": true}]))
    };
    let table = diff(&report(0), &report(3_000_000), &["--max=stall=2ms"]).expect(3).stdout;
    assert!(table.contains("+3.00ms"), "{table}");
}

#[test]
fn a_build_is_compared_by_its_inputs_wherever_its_compilers_run() {
    let scratch = Scratch::new();
    ["lib/a.c", "b.c"].iter().for_each(|name| scratch.write(name, ""));
    let build = |out, script: &str| {
        let script = script.replace("cc", &format!("{} pass a f end print", scripted("")[0]));
        scratch.run(&["--heap=*", "-o", out], &["sh", "-c", &script]).expect(0);
    };
    build("base", "cc b.c; cd lib; cc a.c");
    build("moved", "cc lib/a.c; cd lib; cc ../b.c");
    build("cleared", "cc b.c; env -i cc lib/a.c");
    build("unhooked", "cc b.c; LD_PRELOAD= cc lib/a.c");
    let gate = |base, new| scratch.actprof(&["diff", base, new, "--max=alloc_count=1%"]);
    assert_eq!(gate("base", "moved").expect(0).stderr, "");
    expect_no_verdict(gate("base", "cleared"), "BASE saw compiles that NEW did not: lib/a.c;");
    expect_no_verdict(
        gate("base", "unhooked"),
        "did not measure alloc_count in every compile of lib/a.c",
    );
    expect_no_verdict(gate("unhooked", "unhooked"), "partial");
    let page = scratch.actprof(&["report", "unhooked", "--format=html"]).expect(0).stdout;
    assert!(page.contains("lib/a.c") && page.contains("alloc_count in 0 of them"));
}

/// A report whose rows are `KIND:NAME`, each with its total and own instructions.
fn nested(rows: &[(&str, i64, i64)], names: Value) -> Value {
    let row = |&(action, total, own): &(&str, i64, i64)| {
        let (kind, name) = action.split_once(':').unwrap();
        let metrics = json!({"instructions": total * 1000, "self_instructions": own * 1000});
        json!({"kind": kind, "name": name, "unit": "f", "runs": 1, "metrics": metrics})
    };
    with(with(counts(&[]), "actions", rows.iter().map(row).collect()), "names", names)
}

#[test]
fn an_upgrade_pairs_what_was_respelt_and_leaves_out_the_kind_that_one_side_lacks() {
    let base = nested(
        &[
            ("process:cc-19", 1000, 400),
            ("pass:Loop Sink", 100, 100),
            ("pass:old-gvn", 300, 300),
            ("pass:domtree", 150, 150),
            ("pass:gone", 50, 50),
        ],
        json!([{"kind": "pass", "name": "old-gvn", "aliases": ["GVNPass"]}]),
    );
    let new = nested(
        &[
            ("process:cc-22", 920, 20),
            ("phase:Frontend", 380, 380),
            ("pass:loop-sink", 110, 110),
            ("pass:gvn", 200, 200),
            ("analysis:domtree", 180, 180),
            ("pass:fresh", 30, 30),
        ],
        json!([{"kind": "pass", "name": "gvn", "aliases": ["GVNPass"]}]),
    );
    let ran = diff(&base, &new, &["--format=json"]).expect(0);
    let json: Value = serde_json::from_str(&ran.stdout).unwrap();
    let total = json!([{"metric": "instructions", "base": 1_000_000, "new": 920_000}]);
    assert_eq!(json["totals"], total);
    let changes = json["changes"].as_array().unwrap().iter();
    let changes =
        Vec::from_iter(changes.map(|at| (at["name"].as_str().unwrap(), at["base"].as_i64())));
    let slower_first = [
        ("domtree", Some(150_000)),
        ("fresh", None),
        ("loop-sink", Some(100_000)),
        ("gvn", Some(300_000)),
        ("gone", Some(50_000)),
        ("cc-22", Some(1_000_000)),
    ];
    assert_eq!(changes, slower_first);
    assert!(ran.stdout.contains("so they are left out: phase"), "{}", ran.stdout);
    let line = "instructions of the whole compile: -8.00%";
    assert!(diff(&base, &new, &[]).expect(0).stdout.starts_with(line));
    for format in ["--format=markdown", "--format=html"] {
        assert!(diff(&base, &new, &[format]).expect(0).stdout.contains(line), "{format}");
    }
    let old_name = ["--max=instructions=0 for old-gvn", "--max=instructions=0 for phase:*"];
    diff(&base, &new, &old_name).expect(0);
}

#[test]
fn with_one_run_the_floor_scales_with_the_compile_and_a_small_failure_names_the_cure() {
    let with_small = |small| counts(&[("big@f", 1_000_000_000), ("small@f", small)]);
    diff(&with_small(1_000_000), &with_small(1_090_000), ONE_PERCENT).expect(0);
    let by_hand = [ONE_PERCENT, &["--floor=instructions=1"]].concat();
    diff(&with_small(1_000_000), &with_small(1_090_000), &by_hand).expect(3);
    let failure =
        |new| diff(&with_small(1_000_000), &with_small(new), ONE_PERCENT).expect(3).stdout;
    assert!(failure(1_110_000).contains("--runs 5"));
    assert!(!failure(2_000_000).contains("--runs 5"));
}

#[test]
fn a_metric_of_an_unknown_plugin_brings_its_floor_its_facts_and_its_flag() {
    let report = |spills: i64, allocator: &str| {
        let rerun = json!({"flag": "--spills", "suffixes": [""], "settings": []});
        let declared = json!({"name": "spills", "exact": true, "floor": 500, "moved_by": ["allocator"], "rerun": rerun});
        let report = with(counts(&[]), "actions", json!([row("cse@f", json!({"spills": spills}))]));
        with(with(report, "metrics", declared), "environment", json!({"allocator": allocator}))
    };
    let limit = &["--max=spills=1%"];
    diff(&report(100, "fast"), &report(499, "fast"), limit).expect(0);
    diff(&report(100, "fast"), &report(500, "fast"), limit).expect(3);
    expect_no_verdict(
        diff(&report(100, "fast"), &report(100, "greedy"), limit),
        "allocator differs",
    );
    let page = diff(&report(1, "fast"), &report(2, "fast"), &["--format=html"]).expect(0).stdout;
    assert!(page.contains(r#""rerun":{"flag":"--spills""#));
}

#[test]
fn a_library_that_ran_plain_is_named_with_the_flag_that_gates_on_the_rest() {
    let partly = with(counts(&[("cse@f", 1_000_000)]), "complete", json!(false));
    let report = with(partly.clone(), "unattached", json!("libodd.so"));
    expect_no_verdict(diff(&report, &report, ONE_PERCENT), "--ignore libodd.so");
    let without = [ONE_PERCENT, &["--ignore=libodd.so"]].concat();
    diff(&report, &report, &without).expect(0);
    // A sum with a result that lacks more than that library passes no gate.
    let scratch = saved(&report, &partly);
    let sum = scratch.actprof(&["report", "base", "new.json", "--format=json"]).expect(0).stdout;
    let sum = serde_json::from_str(&sum).unwrap();
    expect_no_verdict(diff(&sum, &sum, &without), "is incomplete");
}
