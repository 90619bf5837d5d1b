//! Compilers as their makers ship them: linked statically, with no headers, in Python packages.
#![allow(clippy::unwrap_used)]

mod gcc;
mod iree;
mod more_compilers;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use support::*;

/// The runs of the rows of one kind whose names `is_wanted` accepts.
fn runs(report: &Report, kind: &str, is_wanted: impl Fn(&str) -> bool) -> u64 {
    let rows = report.0["actions"].as_array().unwrap().iter();
    let wanted = rows.filter(|row| row["kind"] == kind && is_wanted(row["name"].as_str().unwrap()));
    wanted.map(|row| row["runs"].as_u64().unwrap()).sum()
}

/// The runs of each pass, pipeline and analysis on each unit.
fn runs_by_unit(report: &Report) -> BTreeMap<[String; 3], u64> {
    let key = |row: &serde_json::Value| {
        ["kind", "name", "unit"].map(|key| row[key].as_str().unwrap().into())
    };
    let all = report.rows("*").into_iter().map(|row| (key(row), row["runs"].as_u64().unwrap()));
    all.filter(|(key, _): &([String; 3], _)| ["pass", "pipeline", "analysis"].contains(&&*key[0]))
        .collect()
}

/// Fills `copy` with links to what `folder` holds, but for a stripped copy of the file `library`. It is
/// kept, and so is its survey.
fn with_stripped(folder: &str, library: &str, copy: &str) -> String {
    let (copy, original) = (format!("{KEPT}/{copy}"), format!("{folder}/{library}"));
    let script = r#"[ "$2/$3" -nt "$1" ] || { rm -rf "$2"; cp -rs "$0" "$2" && rm "$2/$3" && strip -o "$2/$3" "$1"; }"#;
    stdout_of(
        std::process::Command::new("sh").args(["-c", script, folder, &original, &copy, library]),
    );
    copy
}
