//! What a report keeps of the several compiles of `actprof run --runs`.

use crate::Report;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A value for each compile, by metric. The last is that of the report's own rows.
pub type Series = BTreeMap<String, Vec<i64>>;

/// Each action's totals in every compile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Runs {
    /// How many compiles there were.
    pub count: usize,
    /// By kind and name.
    pub actions: BTreeMap<String, BTreeMap<String, Series>>,
}

impl Runs {
    /// An action's total of a metric in each compile.
    pub fn of(&self, kind: &str, name: &str, metric: &str) -> Option<&[i64]> {
        let values = self.actions.get(kind)?.get(name)?.get(metric)?;
        (values.len() == self.count).then_some(values)
    }
}

impl Report {
    /// The key in `environment` that holds the [`Runs`]. It is no fact to show or compare.
    pub const RUNS: &str = "runs";

    /// The compiles, if there were several. A sum of results has none.
    pub fn runs(&self) -> Option<Runs> {
        Runs::deserialize(self.environment.get(Self::RUNS)?).ok().filter(|runs| runs.count > 1)
    }

    /// Stores the compiles.
    pub fn set_runs(&mut self, runs: &Runs) {
        self.environment.insert(Self::RUNS.into(), serde_json::json!(runs));
    }
}
