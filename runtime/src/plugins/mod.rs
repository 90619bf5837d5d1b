//! The list of plugins. Those that are too small for a crate of their own are here too.

mod count;
#[cfg(actprof_library)]
mod inside;
mod journal;
mod skip;
mod unit;

use actprof_core::Metric;
use actprof_plugin::Plugin;

pub(crate) use count::{Count, CountPlugin};

#[cfg(actprof_library)]
use inside::Inside as entry;
#[cfg(not(actprof_library))]
use std::convert::identity as entry;

/// Makes [`ALL`], and [`FEATURES_OFF`] from the lines that name a cargo feature.
macro_rules! plugins {
    ($($plugin:path $(where $feature:literal)?,)*) => {
        /// Every plugin of this build, outermost first.
        pub static ALL: &[&dyn Plugin] = &[$($(#[cfg(feature = $feature)])? &entry($plugin),)*];
        /// For each plugin that this build leaves out, the feature that adds it.
        pub(crate) static FEATURES_OFF: &[&str] = &[$($(#[cfg(not(feature = $feature))] $feature,)?)*];
    };
}

// The order of stacking. A handler measures the handlers after it in this list along with the
// action, so the costly ones come first and the most exact ones last.
plugins! {
    unit::UnitPlugin,
    skip::SkipPlugin,
    actprof_repeat::plugin::RepeatPlugin,
    CountPlugin,
    actprof_dump::plugin::DumpPlugin,
    actprof_size::plugin::SizePlugin,
    actprof_breakpoint::plugin::BreakPlugin,
    actprof_handler::plugin::HandlerPlugin where "handler",
    actprof_perf::plugin::PerfPlugin where "perf",
    actprof_trace::plugin::TracePlugin where "trace",
    actprof_pprof::plugin::FlamegraphPlugin where "flamegraph",
    actprof_itt::plugin::IttPlugin where "itt",
    actprof_heap::plugin::HeapPlugin where "heap",
    actprof_perf::plugin::CountersPlugin where "perf",
    actprof_timing::plugin::TimePlugin,
    actprof_valgrind::plugin::LeaksPlugin where "valgrind",
    actprof_valgrind::plugin::RacesPlugin where "valgrind",
    journal::JournalPlugin,
    actprof_instructions::plugin::InstructionsPlugin where "instructions",
    actprof_valgrind::plugin::CallgrindPlugin where "valgrind",
}

/// The metrics that the plugins' flags declare. It also describes results that store none.
pub fn metrics() -> impl Iterator<Item = Metric<'static>> {
    ALL.iter().flat_map(|plugin| plugin.flag().metrics).copied()
}
