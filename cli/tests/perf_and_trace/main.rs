//! `--perf`, `--counters` and `--trace` on the real mlir-opt and the real perf.
#![allow(clippy::unwrap_used)]

mod counters;
mod perf;
mod project;
#[path = "../support/mod.rs"]
mod support;
mod trace;
