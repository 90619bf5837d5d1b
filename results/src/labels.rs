//! The user's own labels on a result, such as its commit.

use crate::Report;
use serde::Deserialize;
use std::collections::BTreeMap;

impl Report {
    /// The key in `environment` that holds the labels. They are no facts to compare.
    pub const LABELS: &str = "labels";

    /// The labels, by key.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let stored = self.environment.get(Self::LABELS);
        stored.and_then(|stored| BTreeMap::deserialize(stored).ok()).unwrap_or_default()
    }

    /// Adds labels, each in the place of an earlier one with its key.
    pub fn label(&mut self, added: impl IntoIterator<Item = (String, String)>) {
        let mut labels = self.labels();
        labels.extend(added);
        if !labels.is_empty() {
            self.environment.insert(Self::LABELS.into(), serde_json::json!(labels));
        }
    }
}
