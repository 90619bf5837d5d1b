//! No import goes back up the flow of data, as docs/extending/architecture.md describes it.
#![allow(clippy::unwrap_used)]

mod support;
use serde_json::Value;
use std::path::Path;
use std::process::Command;
use support::*;

/// Each crate's folder, and the folders of the crates of this workspace that it needs.
fn dependencies() -> Vec<(String, String)> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .current_dir(repository(""));
    let metadata: Value = serde_json::from_str(&stdout_of(&mut cargo)).unwrap();
    let root = metadata["workspace_root"].as_str().unwrap();
    let folder = |path: &Path| path.strip_prefix(root).unwrap().to_str().unwrap().to_owned();
    let mut all = vec![];
    for package in metadata["packages"].as_array().unwrap() {
        let own = folder(Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap());
        let needed =
            package["dependencies"].as_array().unwrap().iter().filter(|at| at["kind"].is_null());
        let paths = needed.filter_map(|at| at["path"].as_str());
        all.extend(paths.map(|path| (own.clone(), folder(Path::new(path)))));
    }
    all
}

fn is_allowed(from: &str, to: &str) -> bool {
    let top = |folder: &'_ str| folder.split('/').next().unwrap().to_owned();
    let is_tool = to.starts_with("runtime/");
    match (&*top(from), &*top(to)) {
        ("cli" | "examples" | "benches", _) => true,
        ("core", _) | (_, "cli" | "examples" | "benches") => false,
        (_, "core") => true,
        // The runtime assembles the hosts and the plugins, and criterion's host measures with plugins.
        ("runtime", _) if from == "runtime" => true,
        ("hosts", _) if from == "hosts/criterion" => true,
        ("plugins", _) if (from, to) == ("plugins/handler", "plugins/filter") => true,
        ("results", "results") | ("hosts", "hosts") => true,
        (_, "results") => to != "results/report",
        _ => is_tool,
    }
}

#[test]
fn no_import_goes_upward_and_nothing_but_the_runtime_knows_a_plugin() {
    let all = dependencies();
    assert!(all.contains(&("results/report".into(), "results".into())), "{all:?}");
    let upward = Vec::from_iter(all.iter().filter(|(from, to)| !is_allowed(from, to)));
    assert!(upward.is_empty(), "{upward:?}");
}
