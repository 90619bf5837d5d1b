//! One event on one thread.

use crate::{Event, sys};
use std::fs::File;
use std::io::{self, ErrorKind, Read};

/// Counts an [`Event`] on the thread that opened it, from then on.
///
/// ```
/// use actprof_perf::Counter;
///
/// match Counter::open(&"task-clock".parse()?) {
///     Ok(counter) => {
///         let before = counter.read()?;
///         let work = counter.read()?.since(before);
///         assert!(work.is_exact() && work.estimate() == Some(work.count));
///     }
///     Err(why) => eprintln!("{why}"),
/// }
/// # Ok::<(), actprof_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Counter(pub(crate) File);

/// A counter's state, or the difference of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The events that were counted. Clocks count nanoseconds.
    pub count: u64,
    /// How long the thread ran.
    pub enabled_ns: u64,
    /// How much of that time the event had a counter. Events take turns when there are too few.
    pub running_ns: u64,
}

/// Why an event cannot be counted.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    /// The system does not allow it.
    #[error("{event} is denied: {advice}")]
    Denied {
        /// The event.
        event: Event,
        /// The cause and the fix.
        advice: String,
    },
    /// The machine has no such counter.
    #[error(
        "{0} is not supported on this machine (virtual machines often have no hardware counters); \
         count task-clock, or get instructions from Callgrind"
    )]
    Unsupported(Event),
    /// Anything else.
    #[error("{0} cannot be counted: {1}")]
    Failed(Event, io::Error),
}

impl Counter {
    /// Starts counting on this thread. A forked child or a new thread needs a counter of its own.
    pub fn open(event: &Event) -> Result<Self, Unavailable> {
        sys::open_counter(event).map(Self).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => {
                Unavailable::Denied { event: event.clone(), advice: advice(event.kernel) }
            }
            ErrorKind::NotFound | ErrorKind::Unsupported | ErrorKind::InvalidInput => {
                Unavailable::Unsupported(event.clone())
            }
            _ => Unavailable::Failed(event.clone(), error),
        })
    }

    /// The state now. It costs a system call.
    pub fn read(&self) -> io::Result<Reading> {
        let mut words = [[0; 8]; 3];
        (&self.0).read_exact(words.as_flattened_mut())?;
        let [count, enabled_ns, running_ns] = words.map(u64::from_ne_bytes);
        Ok(Reading { count, enabled_ns, running_ns })
    }
}

impl Reading {
    /// What happened between `earlier` and this reading.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            enabled_ns: self.enabled_ns.saturating_sub(earlier.enabled_ns),
            running_ns: self.running_ns.saturating_sub(earlier.running_ns),
        }
    }

    /// Whether the event had a counter all the time.
    pub fn is_exact(self) -> bool {
        self.running_ns >= self.enabled_ns
    }

    /// The count, scaled up to the whole time. `None` if the event never had a counter.
    pub fn estimate(self) -> Option<u64> {
        if self.is_exact() {
            return Some(self.count);
        }
        let whole = u128::from(self.count) * u128::from(self.enabled_ns);
        whole.checked_div(self.running_ns.into())?.try_into().ok()
    }
}

fn advice(in_kernel: bool) -> String {
    let setting = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    let needed = if in_kernel { 1 } else { 2 };
    match setting.ok().and_then(|text| text.trim().parse::<i32>().ok()) {
        Some(level) if level > needed => format!(
            "kernel.perf_event_paranoid is {level}; `sudo sysctl kernel.perf_event_paranoid={needed}` \
             allows it, and a container needs --cap-add PERFMON"
        ),
        _ => {
            "a security policy forbids perf_event_open; a container needs --cap-add PERFMON".into()
        }
    }
}
