//! The contents of `report.json`.

use crate::ledger::shorten;
use crate::{OTHER_UNITS, Row, Text};
use actprof_core::Site;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::cmp::Ordering::Equal;
use std::collections::{BTreeMap, BTreeSet};

/// The version of `report.json` whose rows are listed, as in a [`Report`].
pub const FORMAT: u32 = 1;

/// Everything that a run measured, and how far it can be trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// See [`FORMAT`].
    pub format: u32,
    /// The compiler's command line; the first one, where several runs were merged.
    #[serde(default)]
    pub command: Vec<String>,
    /// The first exit code that was not 0, else 0. `None` where a program wrote its own report.
    #[serde(default)]
    pub exit_code: Option<i32>,
    /// Whether every process ended in order and all that it measured was kept.
    pub complete: bool,
    /// What makes numbers comparable. Where processes differ, the value is a list. Read it with
    /// [`Self::facts`], because it also carries [`Self::coverage`] and the metrics' declarations.
    #[serde(flatten, with = "crate::coverage::beside_facts")]
    pub environment: BTreeMap<String, Value>,
    /// Doubts about the results.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The selected actions that were running when a process died.
    #[serde(default)]
    pub unfinished: Vec<Unfinished>,
    /// How many compiler processes took part.
    #[serde(default)]
    pub processes: u64,
    /// Each selector that was given, and whether it matched.
    #[serde(default)]
    pub selectors: BTreeMap<String, bool>,
    /// The other spellings of the actions' names.
    #[serde(default)]
    pub names: BTreeSet<Name>,
    /// The other files that actprof wrote to the folder. It deletes no others.
    #[serde(default)]
    pub files: BTreeSet<String>,
    /// In the order of [`Row::key`], each key once.
    pub actions: Vec<Row>,
    /// See [`Self::withdraw`].
    #[serde(skip)]
    pub superseded: Vec<&'static str>,
}

/// An action that never ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// As in a [`Row`].
    pub kind: Text,
    /// As in a [`Row`].
    pub name: Text,
    /// As in a [`Row`].
    pub unit: Text,
}

/// The spellings of one action.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    /// As in a [`Row`].
    pub kind: String,
    /// As in a [`Row`].
    pub name: String,
    /// What selectors also accept.
    pub aliases: Vec<String>,
}

impl Name {
    /// A site that selectors match as they matched the original.
    pub fn to_site(&self) -> Site {
        self.aliases.iter().fold(Site::new(&self.kind, &self.name), Site::alias)
    }
}

impl Default for Report {
    fn default() -> Self {
        Self {
            format: FORMAT,
            command: vec![],
            exit_code: None,
            complete: true,
            environment: BTreeMap::new(),
            warnings: vec![],
            unfinished: vec![],
            processes: 0,
            selectors: BTreeMap::new(),
            names: BTreeSet::new(),
            files: BTreeSet::new(),
            actions: vec![],
            superseded: vec![],
        }
    }
}

impl Report {
    /// How the warning starts that no process had actions. [`Self::merge`] may withdraw it.
    pub const NO_HOST: &str = "no compiler was found";

    /// How the warning starts that a selector matched nothing. [`Self::merge`] may withdraw it.
    pub fn unmatched(selector: &str) -> String {
        format!("'{selector}' matched nothing")
    }

    /// Adds a warning, unless it is there.
    pub fn warn(&mut self, message: impl Into<String>) {
        let message = message.into();
        if !self.warnings.contains(&message) {
            self.warnings.push(message);
        }
    }

    /// Drops the warnings that begin with `start` from the report that this one is merged into.
    pub fn withdraw(&mut self, start: &'static str) {
        self.superseded.push(start);
    }

    /// Says that results are missing, and why.
    pub fn lose(&mut self, message: impl Into<String>) {
        self.complete = false;
        self.environment.remove(Self::UNATTACHED);
        self.warn(message);
    }

    /// Records a fact that bears on comparing numbers.
    pub fn describe(&mut self, key: &str, value: impl Into<Value>) {
        let list = |value| if let Value::Array(values) = value { values } else { vec![value] };
        let mut values = self.environment.remove(key).map(list).unwrap_or_default();
        values.extend(list(value.into()));
        values.sort_by_key(Value::to_string);
        values.dedup();
        let value = if values.len() == 1 { values.remove(0) } else { values.into() };
        self.environment.insert(key.into(), value);
    }

    /// The row that counted an action, for numbers that are known only after the compile.
    pub fn row_mut(&mut self, kind: &str, name: &str, unit: &str) -> Option<&mut Row> {
        let (kind, name) = (shorten(kind), shorten(name));
        let find =
            |unit| self.actions.binary_search_by(|row| row.key().cmp(&(kind, name, unit))).ok();
        let at = find(shorten(unit)).or_else(|| find(OTHER_UNITS))?;
        self.actions.get_mut(at)
    }

    /// Adds the results of another run.
    pub fn merge(&mut self, mut other: Self) {
        // The compiles of one result say nothing of the spread of a sum.
        if self.processes > 0 && other.processes > 0 {
            self.environment.remove(Self::RUNS);
            other.environment.remove(Self::RUNS);
        }
        if !(self.is_whole_but_for_libraries() && other.is_whole_but_for_libraries()) {
            self.environment.remove(Self::UNATTACHED);
            other.environment.remove(Self::UNATTACHED);
        }
        self.label(other.labels());
        other.environment.remove(Self::LABELS);
        self.take_coverage(&mut other);
        if self.command.is_empty() || self.processes == 0 && other.processes > 0 {
            self.command = other.command;
        }
        self.exit_code =
            self.exit_code.filter(|&code| code != 0).or(other.exit_code).or(self.exit_code);
        self.complete &= other.complete;
        self.processes = self.processes.saturating_add(other.processes);
        other.environment.into_iter().for_each(|(key, value)| self.describe(&key, value));
        self.warnings.retain(|old| !other.superseded.iter().any(|start| old.starts_with(start)));
        other.warnings.into_iter().for_each(|warning| self.warn(warning));
        self.unfinished.append(&mut other.unfinished);
        self.names.append(&mut other.names);
        self.files.append(&mut other.files);
        for (selector, matched) in other.selectors {
            *self.selectors.entry(selector).or_default() |= matched;
        }
        // In a build, the linker has no passes and few files have the selected function.
        let matched = self.selectors.iter().filter(|(_, matched)| **matched);
        let mut withdrawn: Vec<_> =
            matched.map(|(selector, _)| Self::unmatched(selector)).collect();
        withdrawn.extend((self.processes > 0).then(|| Self::NO_HOST.to_owned()));
        self.warnings.retain(|warning| !withdrawn.iter().any(|start| warning.starts_with(start)));

        // The shorter list moves, so that a large one is never in memory twice.
        if self.actions.len() < other.actions.len() {
            std::mem::swap(&mut self.actions, &mut other.actions);
        }
        self.actions.append(&mut other.actions);
        self.combine_rows();
    }

    /// Sorts the rows and sums those with the same key. A metric that only some of them have
    /// becomes partial.
    pub(crate) fn combine_rows(&mut self) {
        combine(&mut self.actions, |a, b| {
            a.mark_missing(b);
            b.mark_missing(a);
        });
    }

    /// The rows of each kind and name.
    pub fn groups(&self) -> impl Iterator<Item = &[Row]> {
        self.actions.chunk_by(|a, b| a.kind == b.kind && a.name == b.name)
    }

    /// One row for each kind and name, with `*` as its unit.
    pub fn by_action(&self) -> Vec<Row> {
        self.groups().filter_map(Row::total).collect()
    }

    /// A copy of everything but the rows.
    pub(crate) fn without_rows(&self) -> Self {
        Self {
            command: self.command.clone(),
            environment: self.environment.clone(),
            warnings: self.warnings.clone(),
            unfinished: self.unfinished.clone(),
            selectors: self.selectors.clone(),
            names: self.names.clone(),
            files: self.files.clone(),
            actions: vec![],
            superseded: self.superseded.clone(),
            ..*self
        }
    }

    /// A site with every known spelling of a row's name.
    pub fn site_of(&self, row: &Row) -> Site {
        self.site(&row.kind, &row.name)
    }

    /// A site with every known spelling of an action's name.
    pub fn site(&self, kind: &str, name: &str) -> Site {
        let known = self.names.iter().filter(|known| known.name == name && known.kind == kind);
        known.flat_map(|known| &known.aliases).fold(Site::new(kind, name), Site::alias)
    }
}

/// Sorts the rows and sums those with the same key, after showing each pair to `compare`.
pub(crate) fn combine(rows: &mut Vec<Row>, compare: impl Fn(&mut Row, &mut Row)) {
    // Most rows share their texts, which can be thousands of bytes long.
    let order = |a: &Text, b: &Text| if Text::ptr_eq(a, b) { Equal } else { a.cmp(b) };
    rows.sort_unstable_by(|a, b| {
        let action = order(&a.kind, &b.kind).then_with(|| order(&a.name, &b.name));
        action.then_with(|| order(&a.unit, &b.unit))
    });
    rows.dedup_by(|later, kept| {
        let same = later.key() == kept.key();
        if same {
            compare(kept, later);
            kept.add(later);
        }
        same
    });
}
