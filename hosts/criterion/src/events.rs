//! A perf counter as criterion's measurement.

use crate::warn;
use actprof_core::Error;
use actprof_perf::{Counter, Event, Reading};
use criterion::Throughput;
use criterion::measurement::{Measurement, ValueFormatter};
use std::marker::PhantomData;
use std::sync::Once;

/// Counts a perf event on the thread that made it, which must be the one that runs the benchmarks.
///
/// ```
/// match actprof_criterion::Events::new("instructions:u") {
///     Ok(instructions) => drop(criterion::Criterion::default().with_measurement(instructions)),
///     Err(why) => eprintln!("{why}"),
/// }
/// ```
pub struct Events {
    counter: Counter,
    units: Units,
    warned_of_estimate: Once,
    _this_thread: PhantomData<*const ()>,
}

/// criterion wants its units `'static`, so these few words are leaked.
struct Units {
    plain: &'static str,
    per_byte: &'static str,
    per_bit: &'static str,
    per_element: &'static str,
}

impl Events {
    /// Takes perf's name for the event. Fails where it is unknown, denied or not supported.
    pub fn new(event: &str) -> Result<Self, Error> {
        let event: Event = event.parse()?;
        let counter = Counter::open(&event)?;
        let nanoseconds = if event.name().contains("-clock") { "ns of " } else { "" };
        let unit = |per| &*format!("{nanoseconds}{event}{per}").leak();
        let [plain, per_byte, per_bit, per_element] = ["", "/B", "/bit", "/elem"].map(unit);
        let units = Units { plain, per_byte, per_bit, per_element };
        Ok(Self { counter, units, warned_of_estimate: Once::new(), _this_thread: PhantomData })
    }
}

impl Measurement for Events {
    type Intermediate = Option<Reading>;
    /// The count of events, or `None` if some batch could not be counted.
    type Value = Option<u64>;

    fn start(&self) -> Option<Reading> {
        self.counter.read().ok()
    }

    fn end(&self, start: Option<Reading>) -> Option<u64> {
        let batch = self.counter.read().ok()?.since(start?);
        if !batch.is_exact() {
            self.warned_of_estimate.call_once(|| {
                let event = self.units.plain;
                warn(&format!(
                    "{event} shared its counter, so it is an estimate; stop other profilers"
                ));
            });
        }
        batch.estimate()
    }

    fn add(&self, one: &Option<u64>, other: &Option<u64>) -> Option<u64> {
        Some((*one)? + (*other)?)
    }

    fn zero(&self) -> Option<u64> {
        Some(0)
    }

    /// criterion gives no result for a benchmark in which some sample is 0.
    fn to_f64(&self, value: &Option<u64>) -> f64 {
        if value.is_none() {
            warn(&format!(
                "{} could not be counted, so this benchmark has no result",
                self.units.plain
            ));
        }
        value.unwrap_or(0) as f64
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        &self.units
    }
}

impl ValueFormatter for Units {
    fn scale_values(&self, _typical: f64, _: &mut [f64]) -> &'static str {
        self.plain
    }

    fn scale_throughputs(&self, _: f64, work: &Throughput, values: &mut [f64]) -> &'static str {
        let (amount, unit) = match *work {
            Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => (bytes, self.per_byte),
            Throughput::Bits(bits) => (bits, self.per_bit),
            Throughput::Elements(elements) | Throughput::ElementsAndBytes { elements, .. } => {
                (elements, self.per_element)
            }
        };
        values.iter_mut().for_each(|value| *value /= amount as f64);
        unit
    }

    fn scale_for_machines(&self, _: &mut [f64]) -> &'static str {
        self.plain
    }
}
