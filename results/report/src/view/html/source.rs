//! Where a result came from: its command, its environment and the compiles that it saw.

use crate::view::{self, count, fact, printable};
use actprof_results::Report;
use serde::Serialize;
use std::path::PathBuf;

/// A large build has more inputs than anyone reads, so those that lack a metric come first.
const MOST_INPUTS: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    label: &'static str,
    command: Vec<String>,
    folders: Vec<String>,
    unit_kind: Option<String>,
    facts: Vec<(String, String)>,
}

impl Source {
    pub fn new(label: &'static str, report: &Report, folders: &[PathBuf]) -> Self {
        let facts = report.facts().map(|(key, value)| (printable(key), printable(&fact(value))));
        let exit = report.exit_code.map(|code| ("exit code".into(), code.to_string()));
        let processes = ("processes".into(), report.processes.to_string());
        let unit_kind = report.environment.get("unit").and_then(|kind| kind.as_str());
        Self {
            label,
            command: report.command.clone(),
            folders: folders.iter().map(|folder| folder.display().to_string()).collect(),
            unit_kind: unit_kind.map(String::from),
            facts: facts.chain(exit).chain([processes]).chain(inputs(report)).collect(),
        }
    }
}

/// Each input, and what is known of it.
fn inputs(report: &Report) -> Vec<(String, String)> {
    let Some(coverage) = report.coverage() else {
        return vec![("inputs".into(), "not recorded".into())];
    };
    let mut lines: Vec<_> = coverage.iter().collect();
    lines.sort_by_key(|(_, compiles)| {
        compiles.metrics.values().all(|&had| had == compiles.processes)
    });
    let more = lines.len().saturating_sub(MOST_INPUTS);
    let lines = lines.into_iter().take(MOST_INPUTS).map(|(input, compiles)| {
        let programs = Vec::from_iter(compiles.programs.iter().cloned()).join(" and ");
        let lacks = compiles.metrics.iter().filter(|(_, had)| **had < compiles.processes);
        let lacks = lacks.map(|(metric, had)| format!("; {metric} in {} of them", count(*had)));
        let text =
            format!("{} by {programs}{}", count(compiles.processes), String::from_iter(lacks));
        (printable(&view::input(input, compiles)), printable(&text))
    });
    lines.chain((more > 0).then(|| ("more inputs".into(), count(more as u64)))).collect()
}
