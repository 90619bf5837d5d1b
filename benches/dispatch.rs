//! What one action with an empty body costs, beside its peers. `benches/run` prints the ratios.
//!
//! Stacks are built as `actprof run` builds them, with a selector and with the ledger as the sink.
#![allow(missing_docs, clippy::unwrap_used)]

use actprof_core::{Handler, Hook, Site, Stack};
use actprof_filter::Only;
use actprof_itt::Itt;
use actprof_results::Ledger;
use actprof_timing::Timing;
use actprof_trace::Trace;
use criterion::{Criterion, criterion_group, criterion_main};
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const UNIT: &str = "main";

/// The pass `cse` under `handler`, which is given `selector`.
fn cse(selector: &str, handler: impl Handler + 'static, dir: &Path) -> Hook {
    let handler = Only::new(selector.parse().unwrap(), handler);
    let ledger = Arc::new(Ledger::create(dir).unwrap());
    Stack::builder().with(handler).sink(ledger).build().hook(Site::pass("cse"))
}

#[inline(always)]
fn action(hook: &Hook) {
    black_box(hook).run(UNIT, || black_box(()));
}

#[inline(always)]
fn span() {
    tracing::info_span!("cse", unit = UNIT).in_scope(|| black_box(()));
}

fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn unselected(criterion: &mut Criterion) {
    let (mut group, dir) = (criterion.benchmark_group("unselected"), tempfile::tempdir().unwrap());
    let hook = cse("inline", Timing::default(), dir.path());
    group.bench_function("actprof", |bencher| bencher.iter(|| action(&hook)));
    let others = Targets::new().with_target("inline", tracing::Level::INFO);
    let _subscriber = tracing_subscriber::registry().with(others).set_default();
    group.bench_function("tracing", |bencher| bencher.iter(span));
}

fn timed(criterion: &mut Criterion) {
    let (mut group, dir) = (criterion.benchmark_group("timed"), tempfile::tempdir().unwrap());
    let hook = cse("cse", Timing::default(), dir.path());
    group.bench_function("actprof", |bencher| bencher.iter(|| action(&hook)));
    group.bench_function("measureme", |bencher| {
        // Its file grows with every interval, so each batch gets a new one.
        bencher.iter_custom(|actions| {
            let profiler = measureme::Profiler::new(dir.path().join("measureme")).unwrap();
            let kind = profiler.alloc_string("pass");
            let name = measureme::EventId::from_label(profiler.alloc_string("cse"));
            let interval = |_| drop(profiler.start_recording_interval_event(kind, name, 0));
            time(|| (0..actions).for_each(interval))
        })
    });
}

fn threads(criterion: &mut Criterion) {
    let (mut group, dir) = (criterion.benchmark_group("threads"), tempfile::tempdir().unwrap());
    let hook = cse("cse", Timing::default(), dir.path());
    for (name, count) in [("two", 2), ("one", 1)] {
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|actions| {
                let work = || time(|| (0..actions).for_each(|_| action(&hook)));
                std::thread::scope(|scope| {
                    let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
                    let times = workers.into_iter().map(|worker| worker.join().unwrap());
                    times.sum::<Duration>() / count
                })
            })
        });
    }
}

/// Both sides end with their JSON file written.
fn traced(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("traced");
    group.sample_size(20).sampling_mode(criterion::SamplingMode::Flat);
    group.bench_function("actprof", |bencher| {
        bencher.iter_custom(|actions| {
            let dir = tempfile::tempdir().unwrap();
            let hook = cse("cse", Trace::new(dir.path()).unwrap(), dir.path());
            time(|| {
                (0..actions).for_each(|_| action(&hook));
                actprof_trace::collect(dir.path(), &dir.path().join("trace.json")).unwrap();
            })
        })
    });
    group.bench_function("tracing-chrome", |bencher| {
        bencher.iter_custom(|actions| {
            let dir = tempfile::tempdir().unwrap();
            let chrome = tracing_chrome::ChromeLayerBuilder::new().include_args(true);
            let (layer, writer) = chrome.file(dir.path().join("trace.json")).build();
            let _subscriber = tracing_subscriber::registry().with(layer).set_default();
            time(|| {
                (0..actions).for_each(|_| span());
                drop(writer);
            })
        })
    });
}

fn itt(criterion: &mut Criterion) {
    let (mut group, dir) = (criterion.benchmark_group("itt"), tempfile::tempdir().unwrap());
    let (hook, domain) = (cse("cse", Itt::new(), dir.path()), ittapi::Domain::new("peer"));
    group.bench_function("actprof", |bencher| bencher.iter(|| action(&hook)));
    group.bench_function("ittapi", |bencher| {
        bencher.iter(|| ittapi::Task::begin(black_box(&domain), "cse").end())
    });
}

criterion_group!(benches, unselected, timed, threads, traced, itt);
criterion_main!(benches);
