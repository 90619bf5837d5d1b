//! The declarations of a report's metrics, which travel with it.

use crate::Report;
use actprof_core::{Meaning, Measure, Merge, Metric};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

const UNITS: [(Measure, &str); 3] =
    [(Measure::Count, "count"), (Measure::Bytes, "bytes"), (Measure::Nanoseconds, "ns")];
const MEANINGS: [(Meaning, &str); 4] = [
    (Meaning::Cost, "cost"),
    (Meaning::TimeSamples, "time_samples"),
    (Meaning::InputSize, "input_size"),
    (Meaning::ChangingRuns, "changing_runs"),
];

/// How to have `actprof run` measure a metric again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rerun {
    /// The handler flag, with its dashes.
    pub flag: String,
    /// What followed the selectors in the flag's values, such as `=libmine.so`, or an empty text.
    pub suffixes: BTreeSet<String>,
    /// The flag's settings, as words.
    pub settings: Vec<String>,
}

/// A copy of a declaration's text that outlives its report. Each distinct text is kept once.
pub fn lasting(text: &str) -> &'static str {
    static KEPT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let copy = kept.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
    kept.insert(copy);
    copy
}

impl Report {
    /// The key in `environment` that holds the declarations. It is no fact to show or compare.
    pub const METRICS: &str = "metrics";

    /// The entries of `environment` that are facts about the run.
    pub fn facts(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.environment.iter().filter(|(key, _)| Self::is_fact(key))
    }

    pub(crate) fn is_fact(key: &str) -> bool {
        ![
            Self::METRICS,
            Self::COVERAGE,
            Self::LABELS,
            Self::RECOMPUTED,
            Self::RUNS,
            Self::UNATTACHED,
        ]
        .contains(&key)
    }

    /// The stored form of a declaration.
    pub fn declaration(metric: &Metric) -> Value {
        json!({
            "name": metric.name,
            "unit": UNITS.iter().find(|unit| unit.0 == metric.measure).map(|unit| unit.1),
            "merge": if metric.merge() == Merge::Max { "max" } else { "sum" },
            "exact": metric.exact,
            "fault": metric.fault,
            "per_thread": metric.per_thread,
            "rank": metric.rank,
            "meaning": MEANINGS.iter().find(|known| known.0 == metric.meaning).map(|known| known.1),
            "floor": metric.floor,
            "moved_by": Vec::from_iter(metric.moved_by.split_whitespace()),
        })
    }

    /// Stores a metric's declaration.
    pub fn declare(&mut self, metric: &Metric) {
        self.describe(Self::METRICS, Self::declaration(metric));
    }

    fn stored_declaration(&self, name: &str) -> Option<&Value> {
        let all = self.environment.get(Self::METRICS)?;
        let all = all.as_array().map_or(std::slice::from_ref(all), Vec::as_slice);
        all.iter().find(|stored| stored["name"] == name)
    }

    /// How to measure a metric again. Results of actprof 0.1.0 do not say.
    pub fn rerun(&self, metric: &str) -> Option<Rerun> {
        Rerun::deserialize(&self.stored_declaration(metric)?["rerun"]).ok()
    }

    /// The stored declaration of a metric. The first release stored none.
    pub fn declared<'a>(&self, name: &'a str) -> Option<Metric<'a>> {
        let stored = self.stored_declaration(name)?;
        let unit = UNITS.iter().find(|unit| stored["unit"] == unit.1);
        let mut metric = Metric::new(name, unit.map_or(Measure::Count, |unit| unit.0));
        [metric.exact, metric.fault, metric.per_thread] =
            ["exact", "fault", "per_thread"].map(|key| stored[key] == true);
        let meaning = MEANINGS.iter().find(|known| stored["meaning"] == known.1);
        metric.meaning = meaning.map_or(Meaning::Plain, |known| known.0);
        metric.floor = stored["floor"].as_i64().unwrap_or(metric.floor);
        let facts = stored["moved_by"].as_array().into_iter().flatten().filter_map(Value::as_str);
        metric.moved_by = lasting(&Vec::from_iter(facts).join(" "));
        Some(metric.rank(stored["rank"].as_u64().map_or(0, |rank| rank.min(255) as u8)))
    }

    /// The stored declaration of a metric, or else what its name says.
    pub fn metric<'a>(&self, name: &'a str) -> Metric<'a> {
        self.declared(name).unwrap_or_else(|| Metric::undeclared(name))
    }
}
