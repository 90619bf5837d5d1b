//! From flags to the handlers of one process.

use crate::Options;
use crate::handoff::Handoff;
use crate::notes::METRIC;
use crate::plugins::Count;
use actprof_core::select::{Only, Selection};
use actprof_core::{Action, Handler, Meaning, Merge, Metric, Outcome, Sink};
use actprof_plugin::{Handlers, Setup};
use actprof_results::Report;
use anyhow::{Result, ensure};

/// Stands in for a plugin that cannot work in this process.
struct Unmeasured(Vec<&'static str>);

impl Handler for Unmeasured {
    fn end(&self, action: &Action, _: Outcome) {
        self.0.iter().for_each(|metric| action.mark_partial(metric));
    }
}

/// What the flags give one process.
pub struct Installed {
    /// The handlers of every flag, outermost first.
    pub handlers: Vec<Box<dyn Handler>>,
    /// The metrics that hold the actions nested in the measured one.
    pub inclusive: Vec<&'static str>,
    /// Why each plugin that only counts runs cannot work here.
    pub refusals: Vec<String>,
}

/// Asks each plugin for its handlers. A plugin that cannot work here only counts runs.
pub fn handlers(options: &Options, setup: &Setup, sink: &dyn Sink) -> Result<Installed> {
    let (mut metrics, mut refusals) = (vec![], vec![]);
    let (mut outer, mut inner) = (Vec::<Box<dyn Handler>>::new(), vec![]);
    for unknown in options.unknown() {
        sink.warn(&unknown.warning());
        if let Some(selection) = unknown.selection() {
            outer.push(Box::new(Only::new(selection, Count)));
        }
    }
    let fixed = setup.settings.flags.iter().flat_map(|flag| flag.metrics);
    let mut taken = fixed.map(|metric| metric.name).chain(["runs", "skipped", "repeats"]).collect();
    for plugin in options.plugins() {
        let (flag, selectors) = (plugin.flag(), plugin.selectors(setup.settings));
        let selection = || Selection::parse(selectors.iter().copied());
        let mut handlers = Handlers::new(&selectors, sink);
        let refusal = options.falsifies(plugin).or_else(|| {
            let installed = plugin.install(setup, &mut handlers);
            let error =
                installed.and_then(|()| claim_names(&mut taken, handlers.declared())).err()?;
            Some(format!("--{}: {error:#}", flag.name))
        });
        if let Some(refusal) = refusal {
            sink.warn(&refusal);
            refusals.push(refusal);
            // Other processes may have these metrics, and their sum must not pass for the whole.
            let mut declared = handlers.into_parts().1;
            declared.retain(|metric| !taken.contains(&metric.name));
            let lacks = flag.metrics.iter().chain(&declared).map(|metric| metric.name);
            let lacks: Vec<_> = lacks.filter(|_| options.falsifies(plugin).is_none()).collect();
            lacks.iter().for_each(|metric| sink.note(Report::UNMEASURED, metric));
            inner.push(Box::new(Only::new(selection()?, Unmeasured(lacks))) as _);
            continue;
        }
        let (added, declared) = handlers.into_parts();
        let follows = added.iter().any(|handler| handler.follows_handouts());
        inner.extend(added);
        for metric in &declared {
            sink.note(
                METRIC,
                &serde_json::json!([flag.name, Report::declaration(metric)]).to_string(),
            );
        }
        metrics.extend(flag.metrics.iter().chain(&declared));
        let per_thread = flag.metrics.iter().chain(&declared).filter(|metric| metric.per_thread);
        let per_thread: Vec<_> = per_thread.map(|metric| metric.name).collect();
        if !per_thread.is_empty() {
            outer.push(Box::new(Only::new(selection()?, Handoff::new(&flag, per_thread, follows))));
        }
    }
    outer.append(&mut inner);
    Ok(Installed { handlers: outer, inclusive: inclusive(&metrics), refusals })
}

/// The names of those metrics that hold the actions nested in the measured one.
pub fn inclusive(metrics: &[Metric<'static>]) -> Vec<&'static str> {
    metrics.iter().filter(|at| is_inclusive(at, metrics)).map(|metric| metric.name).collect()
}

/// A metric holds the nested actions if it has a `self_` form, or if it sums all that a thread does.
/// A sample or a fault belongs to the innermost action alone.
fn is_inclusive(metric: &Metric, all: &[Metric]) -> bool {
    let has_self = all.iter().any(|other| other.name.strip_prefix("self_") == Some(metric.name));
    let is_own =
        metric.name.starts_with("self_") || metric.fault || metric.meaning == Meaning::TimeSamples;
    metric.merge() == Merge::Sum && (has_self || metric.per_thread && !is_own)
}

/// Two handlers that recorded under one name would add their numbers up.
fn claim_names(taken: &mut Vec<&'static str>, declared: &[Metric<'static>]) -> Result<()> {
    let mut names = taken.clone();
    for Metric { name, .. } in declared {
        ensure!(
            !names.contains(name),
            "{name} is the name of another metric of this run; rename it"
        );
        names.push(name);
    }
    *taken = names;
    Ok(())
}
