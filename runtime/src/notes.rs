//! What processes note in their ledgers, and what the report makes of it.

use crate::Options;
use crate::whole::DEFAULT_SELECTORS;
use actprof_core::select::{MATCHED, Selector};
use actprof_core::{Handler, Interest, Sink, Site};
use actprof_plugin::Flag;
use actprof_results::{Gathered, Name, Report};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The topic of the sites that a process met, each as a JSON [`Name`].
const SITE: &str = "site";
/// The topic of `key=value` facts for the report's `environment`.
pub const ENVIRONMENT: &str = "environment";
/// The topic of warnings that mean that results are missing.
pub const LOSS: &str = "loss";
/// The topic of the metrics that plugins declared in a process, each as JSON of its flag and its
/// stored form.
pub const METRIC: &str = "metric";

/// Notes every site, selected or not, so that a misspelt selector can be told the right names.
pub struct Census(pub Arc<dyn Sink>);

impl Handler for Census {
    fn interest(&self, site: &Site) -> Interest {
        let name = Name {
            kind: site.kind.clone(),
            name: site.name.clone(),
            aliases: site.aliases.clone(),
        };
        self.0.note(SITE, &serde_json::to_string(&name).unwrap_or_default());
        Interest::Never
    }
}

/// Moves the notes into the report.
pub fn interpret(Gathered { mut report, mut notes }: Gathered, options: &Options) -> Report {
    let mut take = |topic| notes.remove(topic).unwrap_or_default();
    take(LOSS).into_iter().for_each(|loss| report.lose(loss));
    for (file_name, message) in
        take(Report::UNATTACHED).iter().filter_map(|note| note.split_once('\n'))
    {
        report.lose_library(file_name, message);
    }
    take("warning").into_iter().for_each(|warning| report.warn(warning));
    for (key, value) in take(ENVIRONMENT).iter().filter_map(|fact| fact.split_once('=')) {
        report.describe(key, value);
    }
    let recomputed = Vec::from_iter(take(Report::RECOMPUTED));
    if !recomputed.is_empty() {
        report.describe(Report::RECOMPUTED, recomputed);
    }
    let names: Vec<Name> =
        take(SITE).iter().filter_map(|site| serde_json::from_str(site).ok()).collect();
    check_selectors(&mut report, options, &names, &take(MATCHED));

    let in_rows: BTreeSet<_> =
        report.groups().map(|rows| (&*rows[0].kind, &*rows[0].name)).collect();
    let is_useful =
        |name: &Name| !name.aliases.is_empty() && in_rows.contains(&(&name.kind, &name.name));
    report.names = names.into_iter().filter(is_useful).collect();
    if report.actions.iter().any(|row| row.inflated && row.metrics.iter().next().is_some()) {
        report.warn("the rows marked inflated hold repeats of an action inside them; measure them without --repeat");
    }
    report
}

/// Stores the declaration of each metric that the rows have.
pub fn declare_metrics(report: &mut Report, options: &Options, noted: &BTreeSet<String>) {
    let noted = noted.iter().filter_map(|note| serde_json::from_str::<(String, Value)>(note).ok());
    let fixed = options.settings().flags.iter().flat_map(|flag| {
        flag.metrics.iter().map(|metric| (flag.name.to_owned(), Report::declaration(metric)))
    });
    for (flag, mut declaration) in fixed.chain(noted) {
        let name = declaration["name"].as_str().unwrap_or_default();
        if report.actions.iter().any(|row| row.metrics.get(name).is_some()) {
            declaration["rerun"] = json!(options.rerun(&flag));
            report.describe(Report::METRICS, declaration);
        }
    }
}

fn check_selectors(
    report: &mut Report,
    options: &Options,
    names: &[Name],
    matched: &BTreeSet<String>,
) {
    let sites: Vec<_> = names.iter().map(Name::to_site).collect();
    for text in options.plugins().flat_map(|plugin| plugin.selectors(options.settings())) {
        let Ok(selector) = text.parse::<Selector>() else { continue };
        let misspelt = selector.misspelt(&sites);
        let did_match = matched.contains(text) || selector.excludes() && misspelt.is_none();
        // The default selectors ask for the whole compile, which may have no phases.
        let is_whole = |flag: &Flag| options.values(flag.name) == DEFAULT_SELECTORS;
        if !did_match
            && options.settings().flags.iter().any(is_whole)
            && DEFAULT_SELECTORS[1..].contains(&text)
        {
            continue;
        }
        report.selectors.insert(text.into(), did_match);
        // Where no process ran, or one died early, a correct selector may match nothing too.
        if did_match || report.processes == 0 || !report.complete {
            continue;
        }
        let advice = match misspelt {
            None => "the name is known, but never ran with that unit, run or nesting".into(),
            Some(near) if near.is_empty() => "no action has that name".into(),
            Some(near) => format!("did you mean {}", near.join(" or ")),
        };
        report
            .warn(format!("{}: {advice}; `actprof list` shows what ran", Report::unmatched(text)));
    }
}
