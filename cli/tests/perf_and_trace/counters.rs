use crate::project::*;
use crate::support::Scratch;

#[test]
#[ignore = "needs MLIR 22 and perf events"]
fn each_function_gets_its_own_counts_with_threads_on_and_off() {
    let project = Project::new(4);
    for threads in ["", "--mlir-disable-threading"] {
        let flags = "--counters canonicalize@f* --time canonicalize@f*";
        let output = project.run(&format!("actprof run --strict {flags} -- {COMPILE} {threads}"));
        assert_eq!(output, project.run(COMPILE));
        let rows = project.rows();
        assert_eq!(rows.len(), 4);
        for row in rows {
            let metric = |name: &str| row["metrics"][name].as_i64().unwrap();
            assert!(
                row["runs"] == 3 && metric("task-clock") > 0 && metric("page-faults") >= 0,
                "{row}"
            );
        }
    }
}

#[test]
#[ignore = "needs MLIR 22 and perf events"]
fn an_event_that_no_machine_has_is_absent_and_the_others_are_counted() {
    let project = Project::new(1);
    let events = "--event L1-icache-stores --event minor-faults";
    project.run(&format!("actprof run --counters cse {events} -- {QUIET}"));
    let [warning] = project.warnings().try_into().unwrap();
    assert!(warning.starts_with("L1-icache-stores is not supported"), "{warning}");
    assert!(project.rows()[0]["metrics"].as_object().unwrap().keys().eq(["minor-faults"]));
}

#[test]
#[ignore = "needs MLIR 22, perf events and two processors"]
fn an_action_that_hands_its_work_to_the_pool_holds_that_work() {
    let project = Project::new(4);
    let flags = "--counters 'pipeline:*' --counters affine-scalrep --event task-clock";
    project.run(&format!("actprof run {flags} -- {COMPILE}"));
    assert_eq!(project.warnings(), [""; 0]);
    let rows = project.rows();
    let [outer, inner] = ["pipeline", "pass"].map(|kind| {
        let of_kind = rows.iter().filter(|row| row["kind"] == kind);
        of_kind.map(|row| row["metrics"]["task-clock"].as_i64().unwrap()).sum::<i64>()
    });
    assert!(outer > inner && inner > 0, "{outer}, {inner}");
}

#[test]
fn bad_values_are_refused_before_the_compiler_starts() {
    for (flags, fix) in [
        (["--counters=cse", "--event=cycels"], "perf list"),
        (["--time=cse", "--event=cycles"], "--counters"),
        (["--perf=cse", "--perf-control=ctl"], "fifo:CTL,ACK"),
        (["--perf=cse", "--perf-options='-g"], "quote"),
    ] {
        Scratch::new().run(&flags, &["echo", "ran"]).expect_refusal(fix);
    }
}
