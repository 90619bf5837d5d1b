//! What `--leaks` and `--races` share: from a tool's reports to metrics, warnings and a text file.

use super::valgrind;
use crate::findings::{Event, Fault, MARKED, Zone, read_xml};
use actprof_core::select::{is_unprintable, print_selector};
use actprof_plugin::anyhow::{Context, ensure};
use actprof_plugin::{Launch, Outputs, Report, Result, Setting, Setup, Takes};
use actprof_results::Text;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;

const XML: &str = "valgrind-xml";
/// A pass that leaks in each of a thousand runs shows the same stack in all.
const SHOWN_PER_ROW: usize = 10;
const MAX_WARNINGS: usize = 20;

/// A flag that names the user's own suppression files.
pub const fn suppressions_setting(name: &'static str) -> Setting {
    Setting::new(name, Takes::Many("FILE"), "A Valgrind suppression file; may be repeated")
}

/// Starts each compiler under a tool that writes XML, with the files that `setting` names.
pub fn launch(
    setup: &Setup,
    launch: &mut Launch,
    mut options: Vec<OsString>,
    setting: &str,
) -> Result<()> {
    for file in setup.settings.values(setting) {
        let path = std::fs::canonicalize(file).with_context(|| format!("cannot read {file}"))?;
        options.push(suppressions_option(&path));
    }
    options.push(valgrind::file_option("xml-file", setup.work, XML));
    valgrind::launch(setup, launch, options)
}

pub fn suppressions_option(path: &Path) -> OsString {
    ["--suppressions=".as_ref(), path.as_os_str()].into_iter().collect()
}

/// The reports of one run.
#[derive(Default)]
pub struct Findings(BTreeMap<Zone, Vec<String>>);

impl Findings {
    pub fn add(&mut self, zone: &Zone, description: String) {
        let shown = self.0.entry(zone.clone()).or_default();
        match shown.len() {
            ..SHOWN_PER_ROW => shown.push(description),
            SHOWN_PER_ROW => shown.push("Its further reports are left out.".into()),
            _ => {}
        }
    }

    /// Keeps the leaks and the faults of kind `counted`, whose number becomes `metric`.
    pub fn read_valgrind(
        &mut self,
        setup: &Setup,
        report: &mut Report,
        (counted, metric): (Fault, &str),
    ) -> Result<()> {
        let [metric, marked]: [Text; 2] = [metric, MARKED].map(Into::into);
        let mut visit = |zone: &Zone, event| {
            let Some(row) = report.row_mut(&zone.kind, &zone.name, &zone.unit) else { return };
            match event {
                Event::Ended => {
                    row.metrics.add(&marked, -1);
                    row.metrics.add(&metric, 0);
                }
                Event::Found(fault, description) if [counted, Fault::Leak].contains(&fault) => {
                    row.metrics.add(&metric, (fault == counted).into());
                    self.add(zone, description);
                }
                Event::Found(..) => {}
            }
        };
        let read = actprof_arena::files(setup.work, XML).and_then(|paths| {
            paths
                .iter()
                .try_for_each(|path| read_xml(BufReader::new(File::open(path)?), &mut visit))
        });
        let mut unseen = 0;
        for row in &mut report.actions {
            if let Some(missing @ 1..) = row.metrics.take(MARKED) {
                unseen += missing;
                row.mark_partial(&metric);
            }
        }
        read.context("cannot read Valgrind's reports")?;
        ensure!(
            unseen == 0,
            "Valgrind's reports on {unseen} runs are missing; free some disk space, and let actprof \
             start Valgrind"
        );
        Ok(())
    }

    /// Adds to the result file `name`, if there is anything to say.
    pub fn write(self, outputs: &mut Outputs, name: &str) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut text = String::new();
        for (zone, descriptions) in self.0 {
            let heading = print_selector(&zone.kind, &zone.name, &zone.unit);
            text += &format!("== {heading}\n\n{}\n\n", descriptions.join("\n\n"));
        }
        let text = text.replace(|character| character != '\n' && is_unprintable(character), "?");
        let mut file = File::options().create(true).append(true).open(outputs.claim(name)?)?;
        file.write_all(text.as_bytes()).with_context(|| format!("cannot write {name}"))
    }
}

/// Warns of the rows with the most of `metric`, as `cse@f VERB 3 THINGs`.
pub fn warn(report: &mut Report, metric: &str, (verb, thing): (&str, &str), file: &str) {
    let amounts = report.actions.iter().filter_map(|row| {
        let amount = row.metrics.get(metric).filter(|&amount| amount > 0)?;
        Some((Reverse(amount), print_selector(&row.kind, &row.name, &row.unit)))
    });
    let mut amounts: Vec<_> = amounts.collect();
    amounts.sort();
    for (Reverse(amount), action) in amounts.iter().take(MAX_WARNINGS) {
        let plural = if *amount == 1 { "" } else { "s" };
        report.warn(format!("{action} {verb} {amount} {thing}{plural}; the stacks are in {file}"));
    }
    if let more @ 1.. = amounts.len().saturating_sub(MAX_WARNINGS) {
        report
            .warn(format!("{more} more rows have {metric}; `actprof report --by unit` shows all"));
    }
}
