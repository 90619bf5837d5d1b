//! actprof in criterion benchmarks.
//!
//! It must never know a particular compiler, or the flags of the program.
//!
//! | | Emits | Scope | Cost |
//! |---|---|---|---|
//! | [`Events`], a `Measurement` | A perf counter in place of wall time | The benchmark's thread | Two system calls a batch |
//! | [`Flamegraphs`], a `Profiler` and a handler | The actions' flamegraph for each benchmark, under `--profile-time` | Each thread in an action | The sampler's; without that flag, a lock for each action |
//!
//! ```
//! use actprof_core::{Site, Stack};
//! use actprof_criterion::Flamegraphs;
//! use std::time::Duration;
//!
//! let flamegraphs = Flamegraphs::new()?;
//! let sum = Stack::builder().with(flamegraphs.clone()).build().hook(Site::pass("sum"));
//!
//! let dir = tempfile::tempdir()?;
//! criterion::Criterion::default()
//!     .with_profiler(flamegraphs)
//!     .output_directory(dir.path())
//!     .profile_time(Some(Duration::from_secs(1)))
//!     .bench_function("small", |bencher| {
//!         bencher.iter(|| sum.run("main", || (0..100_000).map(std::hint::black_box).sum::<u64>()));
//!     });
//! assert!(dir.path().join("small/profile/flamegraph.svg").exists());
//! # Ok::<(), actprof_core::Error>(())
//! ```
#![forbid(unsafe_code)]

mod events;
mod flamegraphs;

pub use events::Events;
pub use flamegraphs::Flamegraphs;

/// Prints a warning, since criterion's traits have no way to return an error.
fn warn(message: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "actprof: warning: {message}");
}
