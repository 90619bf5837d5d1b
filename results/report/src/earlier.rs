//! What the results of actprof 0.1.0 leave unsaid. This is history: no new metric belongs here.

use actprof_core::Meaning::{ChangingRuns, Cost, InputSize, TimeSamples};
use actprof_core::Measure::{Bytes, Count, Nanoseconds};
use actprof_core::Metric;
use actprof_results::{Rerun, Stored};

const COUNTER: &str = "instruction_counter";

const fn counted(name: &str) -> Metric<'_> {
    let facts = "valgrind cpu_features cpu_extensions address_randomisation instruction_counter";
    Metric::new(name, Count).exact().floor(10_000).moved_by(facts)
}

/// Each metric with its flag.
const METRICS: &[(Metric, &str)] = &[
    (Metric::new("leaked_bytes", Bytes).exact().fault().rank(90), "--leaks"),
    (Metric::new("races", Count).fault().rank(80), "--races"),
    (counted("self_instructions").rank(70), "--instructions"),
    (counted("instructions").rank(69).meaning(Cost), "--instructions"),
    (Metric::new("self_wall_ns", Nanoseconds).rank(60), "--time"),
    (Metric::new("wall_ns", Nanoseconds).rank(59).meaning(Cost), "--time"),
    (
        Metric::new("samples", Count).rank(50).meaning(TimeSamples).moved_by("sampling_clock"),
        "--flamegraph",
    ),
    (Metric::new("alloc_bytes", Bytes).exact().rank(40).meaning(Cost), "--heap"),
    (Metric::new("alloc_count", Count).exact(), "--heap"),
    (Metric::new("peak_bytes", Bytes).exact(), "--heap"),
    (Metric::new("retained_bytes", Bytes).exact(), "--heap"),
    (Metric::new("task-clock", Nanoseconds).rank(30).meaning(Cost), "--counters"),
    (Metric::new("cycles", Count).meaning(Cost), "--counters"),
    (Metric::new("page-faults", Count), "--counters"),
    (Metric::new("instructions:u", Count).floor(10_000), "--counters"),
    (Metric::new("size_before", Count).exact().meaning(InputSize), "--size"),
    (Metric::new("size_after", Count).exact(), "--size"),
    (Metric::new("changed", Count).exact().meaning(ChangingRuns), "--size"),
];

fn find(name: &str) -> Option<&'static (Metric<'static>, &'static str)> {
    METRICS.iter().find(|(metric, _)| metric.name == name)
}

/// Completes what a result declares of a metric, which may be nothing.
pub fn metric<'a>(name: &'a str, declared: Option<Metric<'a>>) -> Metric<'a> {
    match (declared, find(name)) {
        (Some(declared), Some((known, _))) => {
            declared.meaning(known.meaning).floor(known.floor).moved_by(known.moved_by)
        }
        (None, Some((known, _))) => *known,
        (declared, None) => declared.unwrap_or_else(|| Metric::undeclared(name)),
    }
}

pub fn rerun(name: &str) -> Option<Rerun> {
    let mut rerun = Rerun::default();
    (rerun.flag, rerun.suffixes) = (find(name)?.1.into(), [String::new()].into());
    Some(rerun)
}

/// The first release did not record who counted instructions, since only Callgrind did.
pub fn name_counter(results: &mut [Stored; 2]) {
    if results.iter().any(|result| result.head.environment.contains_key(COUNTER)) {
        for head in results.iter_mut().map(|result| &mut result.head) {
            if head.coverage().is_none() && !head.environment.contains_key(COUNTER) {
                head.describe(COUNTER, "callgrind");
            }
        }
    }
}
