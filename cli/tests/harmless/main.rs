//! actprof's work inside a program changes nothing that the program does, and what it misses is said.
#![allow(clippy::unwrap_used)]

mod functions;
mod matrix;
mod missed;
mod random_functions;
mod sampler;
#[path = "../support/mod.rs"]
mod support;

use support::*;

/// The command that runs one scenario of `fixtures/awkward.c`.
fn awkward(scenario: &str) -> [String; 2] {
    [build_fixture("cc", "awkward.c", &["-O2", "-w", "-pthread", "-Wl,-z,now"]), scenario.into()]
}

/// Runs the command with and without actprof, and checks that its output and status are the same.
#[track_caller]
fn unchanged(scratch: &Scratch, flags: &[&str], command: &[impl AsRef<std::ffi::OsStr>]) -> Report {
    let plain = scratch.plain(command).expect(0);
    assert_eq!(scratch.run(flags, command).expect(0).stdout, plain.stdout, "{flags:?}");
    scratch.report()
}

fn is_partial(report: &Report, action: &str, metric: &str) -> bool {
    let marks = report.rows(action).into_iter().filter_map(|row| row["partial"].as_array());
    marks.flatten().any(|name| name == metric)
}

/// Compiles `source` with the words of `command`, which name it as `in`.
fn compile(scratch: &Scratch, command: &str, source: &str) {
    let words: Vec<_> = command.split(' ').collect();
    scratch.write(words.iter().find(|word| word.starts_with("in.")).unwrap(), source);
    scratch.plain(&words).expect(0);
}
