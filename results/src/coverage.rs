//! Which compiles a result saw, and which of them had each metric.

use crate::Report;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// The compiles of a result, by input file. Those with none are under the empty name.
pub type Coverage = BTreeMap<String, Compiles>;

/// The compiler processes that had one input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Compiles {
    /// Their programs' file names.
    pub programs: BTreeSet<String>,
    /// How many there were. A forked child counts as part of its parent.
    pub processes: u64,
    /// How many of them could measure each metric.
    pub metrics: BTreeMap<String, u64>,
}

impl Compiles {
    /// Adds the processes of `other`.
    pub fn add(&mut self, other: &Self) {
        self.programs.extend(other.programs.iter().cloned());
        self.processes = self.processes.saturating_add(other.processes);
        for (metric, &count) in &other.metrics {
            let sum = self.metrics.entry(metric.clone()).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    /// How many of the processes could measure `metric`.
    pub fn with(&self, metric: &str) -> u64 {
        self.metrics.get(metric).copied().unwrap_or(0)
    }
}

impl Report {
    /// The key in `environment` that holds the coverage. It is no fact to show or compare.
    pub const COVERAGE: &str = "coverage";

    /// The topic of the notes in which a process names the metrics that it cannot measure.
    pub const UNMEASURED: &str = "unmeasured";

    /// The compiles that it saw. `None` if that was not recorded, as by the first release.
    pub fn coverage(&self) -> Option<Coverage> {
        match self.environment.get(Self::COVERAGE) {
            Some(stored) => Coverage::deserialize(stored).ok(),
            None => (self.processes == 0 && self.actions.is_empty()).then(Coverage::new),
        }
    }

    /// Replaces the coverage.
    pub fn set_coverage(&mut self, coverage: Option<Coverage>) {
        let coverage = coverage.filter(|coverage| !coverage.is_empty());
        match coverage.and_then(|coverage| serde_json::to_value(coverage).ok()) {
            Some(stored) => self.environment.insert(Self::COVERAGE.into(), stored),
            None => self.environment.remove(Self::COVERAGE),
        };
    }

    /// The names in the coverage, if one is stored.
    pub(crate) fn inputs(&self) -> Option<Vec<&str>> {
        let stored = self.environment.get(Self::COVERAGE)?.as_object()?;
        Some(stored.keys().map(String::as_str).collect())
    }

    /// Adds the coverage of `other`, in time that depends on its size alone. The sum is known only
    /// if both are.
    pub(crate) fn take_coverage(&mut self, other: &mut Self) {
        let is_empty = self.processes == 0 && self.actions.is_empty();
        let sum = self.environment.remove(Self::COVERAGE).or_else(|| is_empty.then(|| json!({})));
        let added = other.coverage();
        other.set_coverage(None);
        let (Some(Value::Object(mut sum)), Some(added)) = (sum, added) else { return };
        for (input, mut compiles) in added {
            let earlier = sum.get(&input).and_then(|stored| Compiles::deserialize(stored).ok());
            compiles.add(&earlier.unwrap_or_default());
            sum.insert(input, json!(compiles));
        }
        if !sum.is_empty() {
            self.environment.insert(Self::COVERAGE.into(), sum.into());
        }
    }

    /// Credits each metric of one run to those of its processes that did not say that they lack it.
    /// Some metrics are known only after the compile, so this comes last.
    pub(crate) fn credit_metrics(&mut self) {
        let Some(mut coverage) = self.coverage() else { return };
        let metrics: BTreeSet<_> =
            self.actions.iter().flat_map(|row| row.metrics.iter()).map(|(name, _)| name).collect();
        for compiles in coverage.values_mut() {
            for &metric in &metrics {
                compiles.metrics.entry(metric.into()).or_insert(compiles.processes);
            }
        }
        self.set_coverage(Some(coverage));
    }
}

/// Stores the entries of `environment` that are no facts as keys of the report itself.
pub(crate) mod beside_facts {
    use crate::Report;
    use serde::ser::SerializeMap;
    use serde::{Deserialize, Deserializer, Serializer};
    use serde_json::Value;
    use std::collections::BTreeMap;

    type Entries = BTreeMap<String, Value>;

    pub fn serialize<S: Serializer>(entries: &Entries, serializer: S) -> Result<S::Ok, S::Error> {
        let (facts, others): (BTreeMap<_, _>, _) =
            entries.iter().partition(|(key, _)| Report::is_fact(key));
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("environment", &facts)?;
        others.into_iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Entries, D::Error> {
        #[derive(Deserialize)]
        struct Stored {
            #[serde(default)]
            environment: Entries,
            coverage: Option<super::Coverage>,
            #[serde(flatten)]
            others: Entries,
        }
        let Stored { mut environment, coverage, others } = Stored::deserialize(deserializer)?;
        let coverage = coverage.and_then(|coverage| serde_json::to_value(coverage).ok());
        environment.extend(coverage.map(|coverage| (Report::COVERAGE.into(), coverage)));
        environment
            .extend(others.into_iter().filter(|(key, at)| !Report::is_fact(key) && !at.is_null()));
        Ok(environment)
    }
}
