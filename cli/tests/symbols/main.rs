//! Native functions: their names, `report --by symbol`, and those behind a change.
#![allow(clippy::unwrap_used)]

mod callers;
mod changes;
mod debug_files;
mod ranking;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;
use support::*;

const SOURCE: &str = "helpers_host.cpp";
/// Turns that take some hundred samples in all, even from a CPU timer.
const LONG: &str = "100000000";

/// Builds `fixtures/helpers_host.cpp` with debug information.
fn host(flags: &[&str]) -> String {
    build_host(SOURCE, &[&["-O1", "-fno-exceptions"], flags].concat())
}

fn build_host(source: &str, flags: &[&str]) -> String {
    let include = format!("-I{}", repository("runtime/include").display());
    let rpath = format!("-Wl,-rpath,{KEPT}");
    let common = ["-g", "-Wl,--build-id", &include, runtime_library(), &rpath];
    build_fixture("c++", source, &[&common, flags].concat())
}

/// A copy of `program` in `scratch` that has no symbols.
fn stripped(scratch: &Scratch, program: &str, name: &str) -> String {
    scratch.write(name, "");
    std::fs::copy(program, scratch.path(name)).unwrap();
    scratch.plain(&["strip", name]).expect(0);
    scratch.path(name).display().to_string()
}

fn json(scratch: &Scratch, arguments: &[&str]) -> Value {
    let ran = scratch.actprof(&[arguments, &["--format=json"]].concat());
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr))
}

/// `report --by symbol`, with more arguments.
struct Symbols(Value);

impl Symbols {
    fn of(scratch: &Scratch, arguments: &[&str]) -> Self {
        Self(json(scratch, &[&["report", "--by=symbol"], arguments].concat()))
    }

    fn rows(&self) -> &[Value] {
        self.0["rows"].as_array().unwrap()
    }

    #[track_caller]
    fn row(&self, part: &str) -> &Value {
        let found = self.rows().iter().find(|row| row["name"].as_str().unwrap().contains(part));
        found.unwrap_or_else(|| panic!("no {part} in {}", self.0))
    }

    /// The sum of a metric over the functions whose names hold `part`.
    fn sum(&self, part: &str, metric: &str) -> i64 {
        let rows = self.rows().iter().filter(|row| row["name"].as_str().unwrap().contains(part));
        rows.map(|row| row["metrics"][metric].as_i64().unwrap()).sum()
    }

    fn notes(&self) -> String {
        self.0["notes"].to_string()
    }
}
