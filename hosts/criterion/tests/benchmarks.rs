//! Real criterion runs.
#![allow(clippy::unwrap_used)]

use actprof_core::{Site, Stack};
use actprof_criterion::{Events, Flamegraphs};
use criterion::measurement::Measurement;
use criterion::{Criterion, Throughput};
use std::hint::black_box;
use std::time::Duration;

#[test]
fn each_benchmark_gets_a_flamegraph_of_its_own_actions() {
    let (dir, flamegraphs) = (tempfile::tempdir().unwrap(), Flamegraphs::new().unwrap());
    let stack = Stack::builder().with(flamegraphs.clone()).build();
    let mut criterion = Criterion::default()
        .with_profiler(flamegraphs)
        .output_directory(dir.path())
        .profile_time(Some(Duration::from_secs(1)));
    for name in ["cse", "dce"] {
        let hook = stack.hook(Site::pass(name));
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| hook.run("main", || (0..1_000_000).map(black_box).sum::<u64>()));
        });
        let profile = dir.path().join(name).join("profile");
        let stacks = std::fs::read_to_string(profile.join("stacks.folded")).unwrap();
        assert!(stacks.lines().all(|stack| stack.starts_with(&format!("[pass] {name};"))));
        assert!(profile.join("flamegraph.svg").exists());
    }
}

#[test]
#[ignore = "needs perf events"]
fn criterion_reports_the_page_faults_of_an_iteration() {
    /// The allocator maps anything this large afresh.
    const BYTES: usize = 64 << 20;
    /// Huge pages cannot merge two touches so far apart.
    const STRIDE: usize = 4 << 20;
    let dir = tempfile::tempdir().unwrap();
    Criterion::default()
        .with_measurement(Events::new("page-faults").unwrap())
        .output_directory(dir.path())
        .warm_up_time(Duration::from_millis(10))
        .measurement_time(Duration::from_millis(50))
        .sample_size(10)
        .nresamples(1001)
        .bench_function("touch", |bencher| {
            bencher.iter(|| {
                black_box(vec![0_u8; BYTES]).iter_mut().step_by(STRIDE).for_each(|byte| *byte = 1)
            });
        });
    let estimates = std::fs::read(dir.path().join("touch/new/estimates.json")).unwrap();
    let estimates: serde_json::Value = serde_json::from_slice(&estimates).unwrap();
    let faults = estimates["median"]["point_estimate"].as_f64().unwrap();
    assert!((16.0..18.0).contains(&faults), "{faults}");
}

#[test]
#[ignore = "needs perf events"]
fn values_carry_the_events_name_and_an_uncounted_batch_spoils_its_sample() {
    let events = Events::new("task-clock").unwrap();
    let rate = events.formatter().format_throughput(&Throughput::Elements(4), 100.0);
    assert_eq!(rate, "25.000 ns of task-clock/elem");
    assert_eq!(events.add(&Some(5), &events.end(None)), None);
}

#[test]
fn an_unknown_event_or_frequency_is_refused_at_construction() {
    assert!(Events::new("instuctions").err().unwrap().to_string().contains("instuctions"));
    assert!(Flamegraphs::with_frequency(0).is_err());
}
