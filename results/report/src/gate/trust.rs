//! Whether two reports can be compared at all.

use super::{Diff, Limits, Side};
use crate::{Catalog, view};
use actprof_core::Metric;
use actprof_results::Report;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeSet;

/// A fact of the environment on which the reports disagree.
#[derive(Serialize)]
pub struct Difference<'a> {
    fact: &'a str,
    base: Option<&'a Value>,
    new: Option<&'a Value>,
}

pub fn differences<'a>(base: &'a Report, new: &'a Report) -> Vec<Difference<'a>> {
    let facts: BTreeSet<_> = base.facts().chain(new.facts()).map(|(fact, _)| fact).collect();
    let sides = |fact: &'a String| Difference {
        fact,
        base: base.environment.get(fact),
        new: new.environment.get(fact),
    };
    facts.into_iter().map(sides).filter(|sides| sides.base != sides.new).collect()
}

/// Whether a metric moves with the fact even though the compiler is the same. The compiler's own
/// version is not such a fact: it may be just what is being compared.
fn bears_on(fact: &str, metric: Metric) -> bool {
    match fact {
        "arch" | "libc" | "libc_settings" | "threading" => !metric.fault,
        "cpu" | "cpu_count" => !(metric.exact || metric.fault),
        _ => metric.is_moved_by(fact),
    }
}

impl Diff<'_> {
    pub(super) fn check_environment(
        &mut self,
        sides: [&Side; 2],
        limits: &Limits,
        catalog: Catalog,
    ) {
        const ADDRESSES: &str = Metric::RANDOM_ADDRESSES;
        let moved = |fact| limits.metrics().into_iter().find(|at| bears_on(fact, catalog.get(at)));
        let has_runs = |side: &&Side| side.spread.count() > 1;
        let is_random = |side: &&Side| {
            let fact = side.totals.environment.get(ADDRESSES).map(view::fact);
            fact.is_some_and(|fact| fact.split(' ').any(|word| word == "on"))
        };
        let is_chance = sides.iter().any(is_random) && !sides.iter().any(has_runs);
        if let Some(metric) =
            moved(ADDRESSES).filter(|_| is_chance && !limits.ignored.contains(ADDRESSES))
        {
            self.problems.push(format!(
                "addresses were random, as they are in a container, so one run a side cannot tell \
                 a change in {metric} from chance; measure both with --runs 5, or pass --ignore \
                 {ADDRESSES}"
            ));
        }
        for &Difference { fact, base, new } in &self.environment {
            // Several runs sample the layouts, whether seeds or chance choose them.
            if fact == ADDRESSES && sides.iter().all(has_runs) {
                continue;
            }
            let show = |value: Option<&Value>| value.map_or("not recorded".into(), view::fact);
            let text = format!("{fact} differs: {} in BASE, {} in NEW", show(base), show(new));
            let is_held = base.is_some() && new.is_some() && !limits.ignored.contains(fact);
            match moved(fact).filter(|_| is_held) {
                Some(metric) => self.problems.push(format!(
                    "{text}, so {metric} is not comparable; measure both alike, or pass --ignore {fact}"
                )),
                None => self.warnings.push(text),
            }
        }
    }

    pub(super) fn check_report(
        &mut self,
        side: &str,
        report: &Report,
        measured: &[Metric],
        limits: &Limits,
    ) {
        let gated = limits.metrics();
        let doubts = report.warnings.iter().cloned().chain(view::unfinished(report));
        self.warnings.extend(doubts.map(|doubt| format!("{side}: {doubt}")));
        let mut unattached = report.unattached();
        let is_incomplete = !report.complete && unattached.is_empty();
        unattached.retain(|library| !limits.ignored.contains(*library));
        self.problems.extend(unattached.iter().map(|library| {
            format!(
                "{side} lacks the actions of {library}, which could not be attached to; pass \
                 --ignore {library} to gate on the rest"
            )
        }));
        if !report.unfinished.is_empty() {
            self.problems.push(format!("{side} is incomplete; run it again to its end"));
        } else if is_incomplete {
            self.problems.push(format!("{side} is incomplete; its warnings say what is missing"));
        } else if let Some(code) = report.exit_code.filter(|&code| code != 0) {
            let doubts = if gated.is_empty() { &mut self.warnings } else { &mut self.problems };
            doubts.push(format!(
                "the compile of {side} failed with exit code {code}, so work may be missing"
            ));
        }
        if measured.is_empty() {
            self.problems.push(format!("{side} holds no measurement; `actprof report` shows why"));
            return;
        }
        let measured: Vec<_> = measured.iter().map(|metric| metric.name).collect();
        for metric in gated.iter().filter(|metric| !measured.contains(metric)) {
            self.problems.push(format!("{side} has no {metric}; it has {}", measured.join(", ")));
        }
    }
}
