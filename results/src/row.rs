//! The numbers of one kind, name and unit.

use actprof_core::fold;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A name that many rows share.
pub type Text = Arc<str>;

/// What the name of an [overlap](Row::is_overlap) starts with.
pub(crate) const OVERLAP: &str = "overlap_";

/// One kind, name and unit, summed over threads and processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// `pass`, `pattern` and so on.
    pub kind: Text,
    /// The action's name, as a pass pipeline spells it.
    pub name: Text,
    /// The function or module.
    pub unit: Text,
    /// The compiler's own executions.
    pub runs: u64,
    /// Vetoed executions.
    #[serde(default)]
    pub skipped: u64,
    /// Extra attempts.
    #[serde(default)]
    pub repeats: u64,
    /// Totals over runs and repeats. What was not measured is absent.
    #[serde(default)]
    pub metrics: Metrics,
    /// The metrics that miss some work or are estimates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partial: Vec<Text>,
    /// Whether the metrics hold repeats of a nested action, and the copying for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inflated: bool,
    /// What `actprof bench` found.
    #[serde(flatten)]
    pub bench: Option<Box<Bench>>,
}

/// The spread of a benchmarked row's time. Where the row has several runs, a time is their sum.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bench {
    /// How many attempts were timed, after the warm-up.
    pub attempts: u64,
    /// The time of the shortest attempt.
    pub min_ns: u64,
    /// The median time of the attempts.
    pub median_ns: u64,
    /// The distance between the quartiles.
    pub spread_ns: u64,
    /// The 95% confidence interval of the median, which takes 6 attempts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval_ns: Option<[u64; 2]>,
}

impl Row {
    /// What tells rows apart, in the order they are stored.
    pub fn key(&self) -> (&str, &str, &str) {
        (&self.kind, &self.name, &self.unit)
    }

    /// Adds the numbers of `other`.
    pub fn add(&mut self, other: &Self) {
        self.runs = self.runs.saturating_add(other.runs);
        self.skipped = self.skipped.saturating_add(other.skipped);
        self.repeats = self.repeats.saturating_add(other.repeats);
        self.inflated |= other.inflated;
        // A sum has no benchmark statistics, since medians do not add up.
        self.bench = None;
        other.metrics.0.iter().for_each(|(name, value)| self.metrics.add(name, *value));
        other.partial.iter().for_each(|name| self.mark_partial(name));
    }

    /// Whether a metric is an `overlap_NAME`: the part of `NAME` that is also in the rows of the same
    /// action on other units, because those ran inside this one. It is no number to show.
    pub fn is_overlap(metric: &str) -> bool {
        metric.starts_with(OVERLAP)
    }

    /// Takes each overlap out of its metric, so that the rows of one action add up.
    pub(crate) fn remove_overlaps(&mut self) {
        let overlaps =
            Vec::from_iter(self.metrics.0.extract_if(.., |(name, _)| Self::is_overlap(name)));
        for (name, overlap) in overlaps {
            match self.metrics.0.iter_mut().find(|(known, _)| **known == name[OVERLAP.len()..]) {
                Some((_, value)) => *value = value.saturating_sub(overlap),
                // A handler has given this name to a metric of its own.
                None => self.metrics.add(&name, overlap),
            }
        }
    }

    /// The sum of the rows of one action, with `*` as its unit. Recursion counts once in it.
    pub(crate) fn total(rows: &[Self]) -> Option<Self> {
        let (first, rest) = rows.split_first()?;
        let mut total = Self { unit: "*".into(), ..first.clone() };
        rest.iter().for_each(|row| total.add(row));
        let overlapping = total.metrics.names().filter_map(|name| name.strip_prefix(OVERLAP));
        let overlapping: Vec<String> = overlapping.map(Into::into).collect();
        total.remove_overlaps();
        // A selection may have left out the inner rows, and the total is at least each of its rows.
        for (name, value) in total.metrics.0.iter_mut().filter(|(_, value)| *value >= 0) {
            if overlapping.iter().any(|known| *known == **name) {
                *value = rows.iter().filter_map(|row| row.metrics.get(name)).fold(*value, i64::max);
            }
        }
        Some(total)
    }

    /// Says that a metric misses some work.
    pub fn mark_partial(&mut self, metric: &Text) {
        if !self.partial.contains(metric) {
            self.partial.push(metric.clone());
            self.partial.sort();
        }
    }

    /// Whether a metric misses some work.
    pub fn is_partial(&self, metric: &str) -> bool {
        self.partial.iter().any(|name| &**name == metric)
    }

    /// Marks the metrics of `other` that were not measured for this row's runs.
    pub(crate) fn mark_missing(&mut self, other: &Self) {
        for (name, _) in &other.metrics.0 {
            if self.runs > 0 && self.metrics.get(name).is_none() && !Self::is_overlap(name) {
                self.mark_partial(name);
            }
        }
    }
}

/// Values by metric name. A sorted list, because a map for each row would take thrice the memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics(Vec<(Text, i64)>);

impl Metrics {
    /// From values whose names are sorted and distinct.
    pub(crate) fn in_order(values: impl Iterator<Item = (Text, i64)>) -> Self {
        Self(values.collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().map(|(name, _)| name)
    }

    /// The value, if it was measured.
    pub fn get(&self, metric: &str) -> Option<i64> {
        self.iter().find(|(name, _)| *name == metric).map(|(_, value)| value)
    }

    /// Every name and value, in name order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, value)| (&**name, *value))
    }

    /// Removes a metric and returns its value.
    pub fn take(&mut self, metric: &str) -> Option<i64> {
        self.0.iter().position(|(name, _)| &**name == metric).map(|at| self.0.remove(at).1)
    }

    /// Combines `value` with the one there, as [`fold`] does.
    pub fn add(&mut self, metric: &Text, value: i64) {
        match self.0.binary_search_by(|(name, _)| name.cmp(metric)) {
            Ok(at) => self.0[at].1 = fold(metric, self.0[at].1, value),
            Err(at) => {
                self.0.reserve_exact(1);
                self.0.insert(at, (metric.clone(), value));
            }
        }
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Metrics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(BTreeMap::deserialize(deserializer)?.into_iter().collect()))
    }
}
