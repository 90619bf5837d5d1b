//! From flags to a [`Stack`], and from its numbers to a result folder.
//!
//! It must never know how a compiler is started, or how results are shown.
//!
//! Wrap each pass in [`pass!`]. With `ACTPROF` unset, that costs a few loads and branches. With
//! `ACTPROF="--time cse -o out"`, or under `actprof run`, the process's [`stack`] holds those
//! handlers, and the results are written when the program exits.
//!
//! ```
//! let mut body = vec![1, 1, 2];
//! actprof_runtime::pass!("cse", "main", || body.dedup());
//! assert_eq!(body, [1, 2]);
//! ```
//!
//! [`start`] takes the flags from the program instead, and [`add_handler`] adds a handler of your
//! own. A stack can also be built by hand, from the types in [`handlers`].
//!
//! Each profiler is a cargo feature, and all are on by default. The flag of one that is off only
//! counts runs, with a warning that names the feature.

#[cfg_attr(not(feature = "capi"), allow(dead_code, unused_imports))]
mod blocks;
#[cfg(feature = "capi")]
#[allow(unsafe_code)]
pub mod capi;
#[doc(hidden)]
pub mod collector;
mod environment;
mod handoff;
mod install;
#[doc(hidden)]
pub mod journal;
#[doc(hidden)]
pub mod macros;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod marker;
mod nested;
mod notes;
mod options;
pub mod plugins;
mod protocol;
mod run;
mod session;
#[allow(unsafe_code)]
mod sys;
mod warnings;
mod whole;

pub use actprof_core::{Action, Error, Handler, Hook, Outcome, Site, Skippable, Stack, Totals};
pub use actprof_plugin::{Launch, Plugin, say};
pub use options::{DEFAULT_DIR, Options};
pub use run::{Ending, Run};
pub use session::{FLAGS_VARIABLE, WORK_VARIABLE, add_handler, finish, stack, start};
#[doc(hidden)]
pub use whole::{FUNCTIONS_SEPARATOR, FUNCTIONS_VARIABLE};

/// The handlers of the features that are on, for a stack that is built by hand.
///
/// ```
/// use actprof_runtime::handlers::{Only, Skip, Timing};
/// use actprof_runtime::{Site, Stack, Totals};
/// use std::sync::Arc;
///
/// let totals = Arc::new(Totals::default());
/// let stack = Stack::builder()
///     .with(Skip::new("inline".parse()?))
///     .with(Only::new("cse@main".parse()?, Timing::default()))
///     .sink(totals.clone())
///     .build();
/// stack.hook(Site::pass("cse")).run("main", || {});
/// assert!(totals.row("pass", "cse", "main").metrics.contains_key("wall_ns"));
/// # Ok::<(), actprof_runtime::Error>(())
/// ```
pub mod handlers {
    pub use actprof_filter::{Only, Skip};
    #[cfg(feature = "heap")]
    pub use actprof_heap::{Counting, Heap};
    #[cfg(feature = "instructions")]
    pub use actprof_instructions::Instructions;
    #[cfg(feature = "itt")]
    pub use actprof_itt::Itt;
    #[cfg(feature = "perf")]
    pub use actprof_perf::{Counters, Marks};
    #[cfg(feature = "flamegraph")]
    pub use actprof_pprof::Sampler;
    pub use actprof_repeat::Repeat;
    pub use actprof_timing::Timing;
    #[cfg(feature = "trace")]
    pub use actprof_trace::Trace;
    #[cfg(feature = "valgrind")]
    pub use actprof_valgrind::Callgrind;
}
