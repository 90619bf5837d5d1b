use crate::project::*;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

fn events(project: &Project, phase: &str) -> Vec<Value> {
    let trace = project.json("trace.json");
    trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == phase)
        .cloned()
        .collect()
}

/// When an event starts and ends, in nanoseconds.
fn span(event: &Value) -> (u64, u64) {
    let [start, length] =
        ["ts", "dur"].map(|key| (event[key].as_f64().unwrap() * 1e3).round() as u64);
    (start, start + length)
}

fn assert_slices_nest(mut slices: Vec<Value>) {
    slices.sort_by_key(|slice| (span(slice).0, !span(slice).1));
    let mut open = BTreeMap::<_, Vec<u64>>::new();
    for slice in &slices {
        let (ends, (start, end)) = (open.entry(slice["tid"].as_u64()).or_default(), span(slice));
        ends.retain(|&outer| outer > start);
        assert!(ends.iter().all(|&outer| outer >= end), "{slice}");
        ends.push(end);
    }
}

#[test]
#[ignore = "needs MLIR 22"]
fn every_run_and_skip_in_the_report_is_on_the_timeline_with_threads_on_and_off() {
    let project = Project::new(4);
    for threads in ["", "--mlir-disable-threading"] {
        project
            .run(&format!("actprof run --strict --skip cse --trace '*:*' -- {COMPILE} {threads}"));
        let (slices, mut shown) = (events(&project, "X"), BTreeMap::<_, [u64; 2]>::new());
        for (column, events) in [&slices, &events(&project, "i")].into_iter().enumerate() {
            for event in events {
                let key = json!([event["cat"], event["name"], event["args"]["unit"]]);
                shown.entry(key.to_string()).or_default()[column] += 1;
            }
        }
        let reported = project.rows().into_iter().map(|row| {
            let key = json!([row["kind"], row["name"], row["unit"]]).to_string();
            (key, ["runs", "skipped"].map(|column| row[column].as_u64().unwrap()))
        });
        assert_eq!(shown, reported.collect());
        assert_eq!(shown[r#"["pass","cse","f3"]"#], [0, 3]);
        assert!(slices.len() > 1000);
        assert_slices_nest(slices);
        project.assert_tidy();
    }
}

#[test]
#[ignore = "needs MLIR 22"]
fn the_processes_of_a_build_and_of_appended_runs_share_one_clock() {
    let project = Project::new(2);
    project.run(&format!(
        "actprof run --trace cse -- sh -c '{QUIET}; {QUIET}'
         for each in 1 2 3 4; do actprof run --append --trace canonicalize -- {QUIET} & done; wait"
    ));
    let mut slices = events(&project, "X");
    slices.sort_by_key(span);
    let pids: Vec<_> = slices.iter().map(|slice| slice["pid"].as_u64()).collect();
    assert_eq!((slices.len(), BTreeSet::from_iter(&pids).len()), (6 * 7, 6));
    assert!(pids[..14].chunks(7).all(|process| process == [process[0]; 7]), "{pids:?}");
    assert!(slices[..14].iter().all(|slice| slice["name"] == "cse"));
    project.assert_tidy();
}

#[test]
#[ignore = "needs MLIR 22"]
fn a_failed_pass_is_marked() {
    let project = Project::new(1);
    let compile = "mlir-opt in.mlir --cse --transform-interpreter";
    project.run(&format!("actprof run --trace '*' -- {compile} || test $? = 1"));
    let seen: Value =
        events(&project, "X").iter().map(|e| json!([e["name"], e["args"]["failed"]])).collect();
    assert_eq!(seen, json!([["cse", null], ["transform-interpreter", true]]));
}

#[test]
#[ignore = "needs MLIR 22"]
fn a_killed_compiler_leaves_a_timeline_that_shows_where_it_was() {
    let project = Project::new(100);
    let output = project.stop_inside_a_pass("--trace '*'", "kill -KILL $compiler");
    assert_eq!(crate::support::shell_code(output.status), 128 + 9);
    let names =
        |phase| events(&project, phase).iter().map(|e| e["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names("X"), ["canonicalize"]);
    assert_eq!(names("B"), ["snapshot-op-locations"]);
    project.assert_tidy();
}

#[test]
#[ignore = "needs MLIR 22"]
fn awkward_function_names_stay_text_and_threads_keep_their_names_under_perf_marks() {
    let project = Project::new(1);
    let module = r#"func.func @"a;\22b\5C\0A<script>|\FF 7"() { return }"#;
    std::fs::write(project.path("in.mlir"), module).unwrap();
    project.run(&format!("actprof run --trace cse --perf cse --perf-control none -- {QUIET}"));
    assert_eq!(events(&project, "X")[0]["args"]["unit"], "a;\"b\\\n<script>|\u{fffd} 7");
    assert!(events(&project, "M").iter().all(|event| event["args"]["name"] == "mlir-opt"));
    assert_eq!(project.run("cat actprof-out/markers/*/*").lines().count(), 4);
}
