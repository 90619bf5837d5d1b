//! Samples the native stacks of actions, and writes `flamegraph.svg`, `stacks.folded` and
//! `profile.pb.gz`. Records `samples` for each action: those in which it was the innermost one.
//!
//! It must never know a particular compiler or another plugin.
//!
//! Scope: the thread. A sample is tied to its action and unit when it is taken, and holds only the
//! frames inside that action. Cost: a copy of the names for each action, a short stack walk too if
//! the host gives no [frame hint](actprof_core::Hints::frame), and a signal for each sample.
//! Sampling needs Linux on x86-64; [`svg`] and [`diff_svg`] work everywhere.
//!
//! ```
//! use actprof_core::{Site, Stack};
//! use actprof_pprof::{DEFAULT_FREQUENCY, Sampler};
//!
//! let sampler = Sampler::new(DEFAULT_FREQUENCY)?;
//! let stack = Stack::builder().with(sampler.clone()).build();
//! let sum = || (0..30_000_000).fold(0_u64, |sum, n| std::hint::black_box(sum + n));
//! stack.hook(Site::pass("cse")).run("main", sum);
//!
//! let profile = sampler.profile()?;
//! assert!(profile.folded().starts_with("[pass] cse;[unit] main"));
//! let dir = tempfile::tempdir()?;
//! profile.write(dir.path())?;
//! assert!(dir.path().join("flamegraph.svg").exists());
//! # Ok::<(), actprof_core::Error>(())
//! ```
//!
//! The sampler takes over `SIGURG`, or `SIGWINCH` if the program handles that. Both are ignored by
//! default, so one that is still on its way at an `exec` harms nothing.
// Without the reader, the half of each raw format that it uses has no caller.
#![cfg_attr(not(feature = "profile"), allow(dead_code))]

#[cfg(feature = "profile")]
mod functions;
#[cfg(feature = "plugin")]
pub mod plugin;
#[cfg(feature = "profile")]
mod profile;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[path = "linux/mod.rs"]
mod system;
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
#[path = "unsupported.rs"]
mod system;

pub use system::Sampler;
#[cfg(feature = "profile")]
pub use {
    actprof_stacks::folded::{UNIT as UNIT_FRAME, frame, read as read_folded},
    actprof_stacks::svg::{View, diff_svg, draw_change, draw_stacks, svg},
    profile::Profile,
    system::{collect, collect_by_input},
};

/// The metric: how many samples fell in an action and in no sampled action inside it.
pub const SAMPLES: &str = "samples";
/// Samples a second of CPU time. It is not round, so as not to keep step with a program's timers.
pub const DEFAULT_FREQUENCY: u32 = 999;
/// The highest rate that [`Sampler`] accepts.
pub const MAX_FREQUENCY: u32 = 5000;

/// The flamegraph's name in a result directory.
pub const SVG_FILE: &str = "flamegraph.svg";
/// The name of the stacks in text form.
pub const FOLDED_FILE: &str = "stacks.folded";
/// The name of the profile for pprof.
pub const PPROF_FILE: &str = "profile.pb.gz";
