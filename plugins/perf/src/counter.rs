//! One event on one thread.

use crate::{Event, sys};
use actprof_arena::Descriptor;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::sync::{Arc, LazyLock};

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
pub struct Counter {
    /// For each kind of core, the descriptors of this event's group.
    pub(crate) groups: Arc<[Vec<Descriptor>]>,
    /// This event's place in its group.
    pub(crate) index: usize,
}

/// The types of the PMUs of a processor with several kinds of core. Each counts on its own cores only.
static HYBRID_PMUS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let kind = |name| fs::read_to_string(format!("/sys/bus/event_source/devices/{name}/type")).ok();
    let kinds = ["cpu_core", "cpu_atom", "cpu_lowpower"].into_iter().filter_map(kind);
    kinds.filter_map(|kind| kind.trim().parse().ok()).collect()
});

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
        /// The event that was asked for.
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
    /// Opening the event failed for another reason.
    #[error("{0} cannot be counted: {1}")]
    Failed(Event, io::Error),
}

impl Counter {
    /// Starts counting on this thread. A forked child or a new thread needs a counter of its own.
    pub fn open(event: &Event) -> Result<Self, Unavailable> {
        Self::open_groups(std::slice::from_ref(event)).map(|groups| Self { groups, index: 0 })
    }

    /// Opens events that are to be counted over the same times.
    pub(crate) fn open_group(events: &[Event]) -> Result<Vec<Self>, Unavailable> {
        let groups = Self::open_groups(events)?;
        Ok((0..events.len()).map(|index| Self { groups: groups.clone(), index }).collect())
    }

    fn open_groups(events: &[Event]) -> Result<Arc<[Vec<Descriptor>]>, Unavailable> {
        let is_split = !HYBRID_PMUS.is_empty() && !events.iter().all(Event::is_software);
        let pmus =
            if is_split { HYBRID_PMUS.iter().copied().map(Some).collect() } else { vec![None] };
        let mut opened: Vec<_> =
            pmus.into_iter().map(|pmu| sys::open_counters(events, pmu)).collect();
        // An event that one kind of core lacks is counted on the others, and reads as an estimate.
        if opened.iter().any(Result::is_ok) {
            opened.retain(Result::is_ok);
        }
        let event = || events[0].clone();
        opened.into_iter().collect::<io::Result<_>>().map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => {
                Unavailable::Denied { event: event(), advice: advice(events[0].kernel) }
            }
            ErrorKind::NotFound | ErrorKind::Unsupported | ErrorKind::InvalidInput => {
                Unavailable::Unsupported(event())
            }
            _ => Unavailable::Failed(event(), error),
        })
    }

    /// The state now. It costs two system calls. `NotConnected` means that the host has closed it.
    pub fn read(&self) -> io::Result<Reading> {
        let mut sum = Reading::default();
        for group in self.groups.iter() {
            let (mut file, mut words) =
                (group[self.index].get().ok_or(ErrorKind::NotConnected)?, [[0; 8]; 3]);
            file.read_exact(words.as_flattened_mut())?;
            let [count, enabled_ns, running_ns] = words.map(u64::from_ne_bytes);
            // The thread is on one kind of core at a time. Later reads have run for longer, so the
            // first one's time keeps the sum from looking short.
            sum.enabled_ns = if sum == Reading::default() { enabled_ns } else { sum.enabled_ns };
            sum.count = sum.count.wrapping_add(count);
            sum.running_ns = sum.running_ns.wrapping_add(running_ns);
        }
        Ok(sum)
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
    let setting = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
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
