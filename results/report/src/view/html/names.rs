//! The page stores each name once, and its columns hold indices.

use crate::view;
use actprof_results::{Coverage, Report, Text};
use serde::Serialize;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

/// Values in the order in which they were first seen.
pub struct Interned<T> {
    pub values: Vec<T>,
    indices: HashMap<T, usize>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self { values: vec![], indices: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Interned<T> {
    pub fn get(&self, value: &T) -> Option<usize> {
        self.indices.get(value).copied()
    }

    pub fn index(&mut self, value: &T) -> usize {
        self.indices.get(value).copied().unwrap_or_else(|| {
            self.indices.insert(value.clone(), self.values.len());
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

#[derive(Default)]
pub struct Names {
    /// Kinds and names.
    pub actions: Interned<(Text, Text)>,
    pub units: Interned<Text>,
    pub files: Interned<String>,
}

#[derive(Serialize)]
pub struct Action {
    kind: Text,
    name: Text,
    aliases: BTreeSet<String>,
}

impl Names {
    /// The index of a compiled input, under the name that `--by file` gives it.
    pub fn file(&mut self, input: Option<&Text>, coverage: &Coverage) -> usize {
        self.files.index(&match input.map(|name| (name, coverage.get(&**name))) {
            Some((name, Some(compiles))) => view::input(name, compiles),
            Some((name, None)) => name.to_string(),
            None => "(unknown input)".into(),
        })
    }

    /// The actions with every spelling that one of the reports knows.
    pub fn spelt(&self, reports: &[&Report]) -> Vec<Action> {
        let mut aliases = HashMap::<_, BTreeSet<_>>::new();
        for known in reports.iter().flat_map(|report| &report.names) {
            aliases.entry((&*known.kind, &*known.name)).or_default().extend(known.aliases.clone());
        }
        let spell = |(kind, name): &(Text, Text)| Action {
            kind: kind.clone(),
            name: name.clone(),
            aliases: aliases.get(&(&**kind, &**name)).cloned().unwrap_or_default(),
        };
        self.actions.values.iter().map(spell).collect()
    }
}
