use crate::project::*;
use crate::support::{deadline, shell_code};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// So that a small input gives enough samples, and the same ones on a machine with hardware counters.
const OFTEN: &str = "--perf-options '-e cpu-clock -F 10000'";

struct Sample {
    mark: String,
    tid: u32,
    nanoseconds: u64,
    library: String,
}

fn samples(project: &Project, file: &str) -> Vec<Sample> {
    let text = project.run(&format!("perf script --ns -G -F comm,tid,time,ip,dso -i {file}"));
    let sample = |line: &str| {
        let [mark, tid, time, _, library] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (tid, nanoseconds) = (tid.parse().ok()?, time.replace(['.', ':'], "").parse().ok()?);
        Some(Sample { mark: mark.into(), tid, nanoseconds, library: library.into() })
    };
    text.lines().map(|line| sample(line).expect(line)).collect()
}

/// When each thread ran the pass, by the timeline.
fn runs(project: &Project, pass: &str) -> BTreeMap<u32, Vec<Range<u64>>> {
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for event in project.json("trace.json")["traceEvents"].as_array().unwrap() {
        if event["name"] == pass {
            let [start, length] =
                ["ts", "dur"].map(|key| (event[key].as_f64().unwrap() * 1e3) as u64);
            runs.entry(event["tid"].as_u64().unwrap() as u32)
                .or_default()
                .push(start..start + length);
        }
    }
    runs
}

fn is_in(runs: &BTreeMap<u32, Vec<Range<u64>>>, sample: &Sample) -> bool {
    runs.get(&sample.tid)
        .is_some_and(|runs| runs.iter().any(|run| run.contains(&sample.nanoseconds)))
}

/// The processes in which `canonicalize` was sampled in MLIR's own code.
fn sampled_compilers(project: &Project, file: &str) -> usize {
    let samples = samples(project, file);
    let marked = samples.iter().filter(|sample| sample.mark == "canonicalize");
    BTreeSet::from_iter(marked.filter(|s| s.library.contains("libMLIR")).map(|s| s.tid)).len()
}

const RESULT: &str = "actprof-out/perf.data";

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn on_one_thread_the_samples_lie_in_the_pass_and_carry_its_mark() {
    let project = Project::new(30);
    let compile = "mlir-opt in.mlir --convert-linalg-to-affine-loops --canonicalize --lower-affine \
                   --canonicalize --cse --mlir-disable-threading";
    project
        .run(&format!("actprof run --strict --perf canonicalize {OFTEN} --trace '*' -- {compile}"));
    let (samples, runs) = (samples(&project, RESULT), runs(&project, "canonicalize"));
    let (inside, outside): (Vec<_>, Vec<_>) = samples.iter().partition(|at| is_in(&runs, at));
    assert!(inside.len() >= 100 && inside.iter().all(|sample| sample.mark == "canonicalize"));
    assert!(
        outside.len() * 10 <= inside.len(),
        "{} outside, {} inside",
        outside.len(),
        inside.len()
    );
    // Outside the pass, perf sees only the switching, which runs none of MLIR's code.
    assert!(!outside.iter().any(|sample| sample.library.contains("libMLIR")));
    // What perf sees of its own switching lies in no other pass.
    let others = ["convert-linalg-to-affine-loops", "lower-affine", "cse"]
        .map(|at| self::runs(&project, at));
    assert!(!outside.iter().any(|sample| others.iter().any(|other| is_in(other, sample))));
    let report = project.run(&format!("perf report --stdio --sort comm -i {RESULT}"));
    assert!(report.contains("%  canonicalize"), "{report}");
    project.assert_tidy();
}

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn with_threads_no_other_pass_is_under_the_mark() {
    let project = Project::new(12);
    project
        .run(&format!("actprof run --strict --perf canonicalize {OFTEN} --trace '*' -- {COMPILE}"));
    let (samples, [own, other]) = (
        samples(&project, RESULT),
        ["canonicalize", "affine-scalrep"].map(|pass| runs(&project, pass)),
    );
    let (marked, unmarked): (Vec<_>, Vec<_>) =
        samples.iter().partition(|s| s.mark == "canonicalize");
    assert!(marked.len() >= 100 && !marked.iter().any(|sample| is_in(&other, sample)));
    let mut in_mlir = marked.iter().filter(|sample| sample.library.contains("libMLIR"));
    assert!(in_mlir.all(|sample| is_in(&own, sample)));
    assert!(!unmarked.iter().any(|sample| is_in(&own, sample)));
}

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn the_compilers_streams_and_exit_status_are_its_own() {
    let project = Project::new(2);
    let script = r#"sh -c 'mlir-opt "$PIPELINE"; echo "$PATH" >&2; exit 7' < in.mlir"#;
    let output = |prefix| deadline::output(&mut project.shell(&format!("{prefix} {script}")));
    let plain = output("");
    assert!(plain.status.code() == Some(7) && plain.stdout.starts_with(b"module"));
    assert_eq!(
        output("actprof run -o 'a, b' --quiet --perf '*' --counters '*' --trace '*' --"),
        plain
    );
}

#[test]
#[ignore = "needs MLIR 22, perf and make"]
fn a_parallel_build_and_a_compiler_wrapper_keep_every_process() {
    let project = Project::new(3);
    let recipe = QUIET.replace('$', "$$");
    std::fs::write(
        project.path("Makefile"),
        format!("all: a b c d\na b c d:\n\t$(WRAP) {recipe}\n"),
    )
    .unwrap();
    project.run(&format!("actprof run --strict --perf canonicalize {OFTEN} -- make -j2"));
    assert_eq!(sampled_compilers(&project, RESULT), 4);
    project.run(&format!(
        r#"make -j2 WRAP="actprof run --strict --append --perf canonicalize {OFTEN} --""#
    ));
    assert_eq!(sampled_compilers(&project, RESULT), 8);
    project.assert_tidy();

    project.run(&format!(
        "actprof run --append --perf canonicalize --perf-options '-F 9000' -- {QUIET}"
    ));
    assert!(project.warnings()[0].starts_with("some samples are in perf-2.data"));
    assert_eq!(
        [RESULT, "actprof-out/perf-2.data"].map(|file| sampled_compilers(&project, file)),
        [8, 1]
    );
    project.run(&format!("actprof run -- {QUIET}"));
    project.assert_tidy();
}

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn a_crash_or_an_interrupt_inside_an_action_keeps_the_samples_and_leaves_nothing_else() {
    let project = Project::new(100);
    for (stop, signal) in [("kill -KILL $compiler", 9), ("kill -INT $group", 2)] {
        let output = project.stop_inside_a_pass(&format!("--perf '*' {OFTEN}"), stop);
        assert_eq!(shell_code(output.status), 128 + signal, "{output:?}");
        assert_eq!(sampled_compilers(&project, RESULT), 1);
        project.assert_tidy();
    }
}

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn perf_ends_with_a_killed_actprof_and_the_next_run_clears_up() {
    let project = Project::new(100);
    project.stop_inside_a_pass("--perf '*'", "kill -KILL $group");
    project.run("actprof run --perf cse -- mlir-opt in.mlir --cse");
    project.assert_tidy();
}

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn the_compile_goes_on_when_perf_ends_early_or_is_not_installed() {
    let project = Project::new(1);
    let expected = project.run(COMPILE);
    // The replies are opened first, because opening them would block for good once perf has ended.
    let stop = "cd actprof-out/.actprof-run-*; { echo stop > perf.commands; cat; } < perf.replies";
    let output =
        project.run(&format!("actprof run --perf cse -- sh -c '({stop}) > /dev/null; {COMPILE}'"));
    let warnings = project.warnings();
    assert!(
        warnings.iter().any(|warning| warning.contains("perf ended before the compiler")),
        "{warnings:?}"
    );
    assert!(output == expected && project.json("report.json")["complete"] == false);
    project.assert_tidy();

    let without_perf = "mkdir bin; for tool in actprof mlir-opt llvm-config c++; do \
                        ln -s $(command -v $tool) bin; done; PATH=$PWD/bin";
    assert_eq!(
        project.run(&format!("{without_perf}; actprof run --perf cse -- {COMPILE}")),
        expected
    );
    let [warning] = project.warnings().try_into().unwrap();
    assert!(warning.contains("perf cannot be run") && warning.contains("linux-perf"), "{warning}");
    project.assert_tidy();
}

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn a_recording_without_samples_suggests_repeating() {
    let project = Project::new(1);
    project.run(&format!("actprof run --perf cse --perf-options '-e cpu-clock -F 1' -- {QUIET}"));
    let [warning] = project.warnings().try_into().unwrap();
    assert!(warning.contains("no samples") && warning.contains("--repeat"), "{warning}");
}

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn the_users_own_perf_record_and_perf_stat_are_gated() {
    let project = Project::new(6);
    let gated = "--delay=-1 --control fifo:ctl,ack -e cpu-clock:u";
    let actprof = "actprof run --strict --perf canonicalize --perf-control fifo:ctl,ack";
    let elsewhere = format!("-- sh -c 'cd sub; {QUIET}'");
    project.run("mkfifo ctl ack; mkdir sub; cp in.mlir sub");
    for event in ["", "--perf-control-event cpu-clock:u"] {
        project.run(&format!(
            "perf record -o perf.data -N --no-bpf-event -k monotonic -F 10000 {gated} -- {actprof} {event} --trace affine-scalrep {elsewhere}"
        ));
        let samples = samples(&project, "perf.data");
        let other = runs(&project, "affine-scalrep");
        assert!(samples.iter().any(|sample| sample.mark == "canonicalize") && !other.is_empty());
        assert!(!samples.iter().any(|sample| is_in(&other, sample)));
    }
    assert!(!project.path(RESULT).exists());

    let faults = |prefix: &str| -> u64 {
        project.run(&format!("perf stat -x ' ' -o stat -e page-faults {prefix} {elsewhere}"));
        project.run("awk '/page-faults/ { print $1 }' stat").trim().parse().unwrap()
    };
    let in_pass = faults(&format!("--delay=-1 --control fifo:ctl,ack -- {actprof}"));
    assert!(in_pass > 0 && in_pass < faults("") / 2, "{in_pass}");
}

#[test]
#[ignore = "needs MLIR 22 and perf"]
fn events_with_long_names_and_groups_are_switched_like_any_other() {
    let (project, long) = (Project::new(3), "x".repeat(60));
    let terms = "cpu-clock/period=100000,call-graph=fp,max-stack=4,time=1,no-overwrite/";
    for (events, count) in [
        (format!("cpu-clock/period=100000,name={long}/"), 1),
        (terms.into(), 1),
        ("{cpu-clock,task-clock}".into(), 2),
        ("{cpu-clock,task-clock}:S".into(), 2),
    ] {
        project.run(&format!(
            "actprof run --perf canonicalize --perf-options '-e {events}' -- {QUIET}"
        ));
        assert!(project.warnings().iter().all(|warning| warning.contains(":S")), "{events}");
        let text = project.run(&format!("perf script -G -F comm,event -i {RESULT}"));
        let marked = text.lines().map(str::trim).filter(|line| line.starts_with("canonicalize"));
        assert_eq!(BTreeSet::from_iter(marked).len(), count, "{events}");
    }
}
