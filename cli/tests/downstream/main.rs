//! Compilers that are built on MLIR: Python's bindings, and tools that link it statically.
#![allow(clippy::unwrap_used)]

mod linked_in;
mod package;
mod plugin_flag;
mod python;
#[path = "../support/mod.rs"]
mod support;

use support::*;

/// A program of conda-forge's MLIR 19, where ci/setup has put it.
fn mlir_19(name: &str) -> String {
    installed(&format!("mlir-python/bin/{name}"))
}

/// Runs `tool` on two functions, one of which has work for `cse`.
fn on_input(tool: &str, flags: &[&str]) -> Vec<String> {
    let input = repository("examples/static-opt/input.mlir").display().to_string();
    [tool, &input].iter().chain(flags).map(|&word| word.into()).collect()
}

/// Runs a command without `actprof run`, with only the variable set.
fn with_variable(scratch: &Scratch, flags: &str, command: &[String]) -> Ran {
    Ran::of(scratch.command(&command[0]).args(&command[1..]).env("ACTPROF", flags))
}

const SKIP_AND_TIME: [&str; 4] = ["--skip", "cse", "--time", "canonicalize"];

#[track_caller]
fn expect_skipped_and_timed(report: &Report) {
    assert_eq!((report.count("cse", "skipped"), report.count("cse", "runs")), (1, 0));
    assert_eq!(report.count("canonicalize", "runs"), 1);
    assert!(report.metric("canonicalize", "wall_ns").unwrap() > 0);
    assert!(report.is_complete() && report.warnings().is_empty(), "{report:?}");
}
