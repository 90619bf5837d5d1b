//! One page that needs no other file. These modules pack the data, and script/ adds it up for
//! whatever the reader selects.

mod assets;
mod column;
mod diff;
mod listings;
mod metrics;
mod names;
mod profile;
mod report;
mod reproducers;
mod rows;
mod source;

pub use assets::STYLE;
pub use diff::diff_page;
pub use report::report_page;

use super::printable;
use actprof_results::{Report, Text};
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// script/types.d.ts says what each field means.
#[derive(Default, Serialize)]
pub struct Page {
    title: String,
    tone: &'static str,
    totals: Vec<String>,
    errors: Vec<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
    sources: Vec<source::Source>,
    scope: Vec<String>,
    metrics: Vec<metrics::Offered>,
    actions: Vec<names::Action>,
    units: Vec<Text>,
    files: Vec<String>,
    sides: Vec<rows::Rows>,
    profiles: Vec<profile::Profile>,
    failures: Option<Vec<diff::Failure>>,
    noise: BTreeMap<String, Vec<usize>>,
    findings: Vec<String>,
    reproducers: Vec<reproducers::Reproducer>,
}

impl Page {
    fn with_names(self, names: names::Names, reports: &[&Report]) -> Self {
        let actions = names.spelt(reports);
        Self { actions, units: names.units.values, files: names.files.values, ..self }
    }

    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        // Without a `<`, nothing in the data can end its element.
        let data = serde_json::to_string(self)?.replace('<', "\\u003c");
        let (style, modules) = (STYLE, assets::import_map());
        write!(out, include_str!("page.html"), style = style, data = data, modules = modules)
    }
}

fn all_printable(texts: &[String]) -> Vec<String> {
    texts.iter().map(|text| printable(text)).collect()
}
