//! The sampler for Linux on x86-64.
//!
//! Each sampled thread has a [`ticker`] that sends it a [`signal`], on which its [`recorder`]
//! [`unwind`]s the stack and appends a [`record`] to a log. Later, perhaps in another process,
//! [`collect()`] reads the log and finds the [`symbols`].

#[allow(unsafe_code)]
mod clocks;
#[cfg(feature = "profile")]
mod collect;
#[cfg(feature = "profile")]
mod index;
#[allow(unsafe_code)]
mod loader;
mod modules;
#[cfg(feature = "profile")]
mod perf_map;
#[cfg(feature = "profile")]
mod proto;
mod record;
mod recorder;
mod sampler;
#[allow(unsafe_code)]
mod signal;
#[allow(unsafe_code)]
mod stack;
#[cfg(feature = "profile")]
mod symbols;
mod ticker;
mod unwind;

#[cfg(feature = "profile")]
pub use collect::{collect, collect_by_input};
#[cfg(feature = "profile")]
pub use proto::{decode, encode};
pub use sampler::Sampler;

/// A number that differs between calls, threads and forked copies of a process.
fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one((std::process::id(), std::time::Instant::now()))
}
