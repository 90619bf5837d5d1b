//! What one selector matches.

use super::print_name;
use crate::{Site, Unit};
use regex_lite::Regex;
use std::fmt;
use std::ops::RangeInclusive;
use wildmatch::WildMatchPattern;

// Noncharacters stand for the wildcards, which leaves an escaped `*` or `?` literal.
pub(crate) const ANY_TEXT: char = '\u{fffe}';
pub(crate) const ANY_CHARACTER: char = '\u{ffff}';
pub(crate) type Glob = WildMatchPattern<ANY_TEXT, ANY_CHARACTER>;

/// The kinds that `*:` leaves out, because they have so many actions.
const NAMED_KINDS: [&str; 3] = ["fn", "fold", "py"];

fn has_wildcard(glob: &Glob) -> bool {
    glob.pattern_chars().iter().any(|character| [ANY_TEXT, ANY_CHARACTER].contains(character))
}

/// One parsed selector. It prints as it was written.
#[derive(Clone, Debug)]
pub struct Selector {
    pub(crate) text: String,
    pub(crate) excludes: bool,
    /// What must enclose the action, outermost first.
    pub(crate) outer: Vec<Step>,
    pub(crate) inner: Step,
}

/// One level of a nested selector: the part between two slashes.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub kind: Glob,
    pub name: Name,
    pub unit: Option<Glob>,
    pub runs: Option<RangeInclusive<u64>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Name {
    Glob(Glob),
    Regex(Regex),
}

impl Step {
    pub fn matches_site(&self, site: &Site) -> bool {
        self.matches_kind(&site.kind) && self.matches_name(site)
    }

    fn matches_kind(&self, kind: &str) -> bool {
        self.kind.matches(kind) && !(NAMED_KINDS.contains(&kind) && has_wildcard(&self.kind))
    }

    fn matches_name(&self, site: &Site) -> bool {
        spellings(site).any(|spelling| match &self.name {
            Name::Glob(glob) => glob.matches(spelling),
            Name::Regex(regex) => regex.is_match(spelling),
        })
    }

    pub fn matches_run(&self, unit: &Unit, run: Option<u64>) -> bool {
        let matches_unit = |glob: &Glob| {
            glob.matches(&unit.name)
                || unit.symbol.as_ref().is_some_and(|symbol| {
                    glob.matches(symbol) || glob.matches(without_parameters(&unit.name))
                })
        };
        self.runs.as_ref().is_none_or(|runs| run.is_some_and(|run| runs.contains(&run)))
            && self.unit.as_ref().is_none_or(matches_unit)
    }

    /// How alike the written name and the site's nearest spelling are, from 0 to 1.
    fn likeness(&self, site: &Site) -> f64 {
        let written = match &self.name {
            // A bare wildcard, as in `fold:*`, is no misspelling of any name.
            Name::Glob(glob) if glob.pattern_chars() == [ANY_TEXT] => return 0.0,
            _ if self.matches_name(site) => return 1.0,
            Name::Glob(glob) => {
                glob.pattern().replace([ANY_TEXT, ANY_CHARACTER], "").to_lowercase()
            }
            Name::Regex(regex) => regex.as_str().to_lowercase(),
        };
        let likeness = |spelling: &str| strsim::jaro_winkler(&written, &spelling.to_lowercase());
        spellings(site).map(likeness).fold(0.0, f64::max)
    }
}

impl Selector {
    /// Whether it starts with `!`.
    pub fn excludes(&self) -> bool {
        self.excludes
    }

    /// The steps whose actions the host must dispatch for this selector to work.
    fn needed_steps(&self) -> impl Iterator<Item = &Step> {
        self.outer.iter().chain((!self.excludes).then_some(&self.inner))
    }

    /// Whether it needs to see any actions of this kind: to select them, or what is inside them.
    pub fn reaches_kind(&self, kind: &str) -> bool {
        self.needed_steps().any(|step| step.matches_kind(kind))
    }

    /// Whether the selector needs the host to dispatch this site's actions.
    pub fn reaches(&self, site: &Site) -> bool {
        self.needed_steps().any(|step| step.matches_site(site))
    }

    /// For each of its steps that reaches actions of this kind, the name, if that is spelt out.
    pub fn literal_names(&self, kind: &str) -> impl Iterator<Item = Option<String>> {
        self.needed_steps().filter(move |step| step.matches_kind(kind)).map(|step| {
            match &step.name {
                Name::Glob(glob) if !has_wildcard(glob) => Some(glob.pattern()),
                _ => None,
            }
        })
    }

    /// Whether it ends in `@unit`.
    pub fn names_unit(&self) -> bool {
        self.inner.unit.is_some()
    }

    /// If some name in the selector matches none of `sites`, up to three names that come close,
    /// as selectors.
    pub fn misspelt(&self, sites: &[Site]) -> Option<Vec<String>> {
        let mut steps = self.outer.iter().chain([&self.inner]);
        let step = steps.find(|step| !sites.iter().any(|site| step.matches_site(site)))?;
        let mut near: Vec<_> = sites
            .iter()
            .map(|site| (step.likeness(site), print_name(&site.kind, &site.name)))
            .filter(|(likeness, _)| *likeness > 0.7)
            .collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        near.dedup();
        Some(near.into_iter().take(3).map(|(_, name)| name).collect())
    }

    /// Whether it matches a row of a report. Rows know nothing of runs and nesting, so a selector
    /// that uses them gives `None`.
    pub fn matches_row(&self, site: &Site, unit: &str) -> Option<bool> {
        (!self.needs_scope()).then(|| self.matches_name(site) && self.matches_unit(unit))
    }

    /// The half of [`Self::matches_row`] that is the same for all rows of an action.
    pub fn matches_name(&self, site: &Site) -> bool {
        self.inner.matches_site(site)
    }

    /// Whether the selector takes a stored row's unit. With [`Self::matches_name`], that decides on
    /// the row.
    pub fn matches_unit(&self, unit: &str) -> bool {
        let matches = |glob: &Glob| glob.matches(unit) || glob.matches(without_parameters(unit));
        self.inner.unit.as_ref().is_none_or(matches)
    }

    pub(crate) fn needs_scope(&self) -> bool {
        self.inner.runs.is_some() || !self.outer.is_empty()
    }

    /// Whether it takes every action of a site that it matches.
    pub(crate) fn is_unconditional(&self) -> bool {
        self.inner.unit.is_none() && !self.needs_scope()
    }

    /// Whether the selector's name has no wildcard and is no regex.
    pub fn is_literal(&self) -> bool {
        matches!(&self.inner.name, Name::Glob(glob) if !has_wildcard(glob))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

/// Every name of the site, whole and with each leading C++ namespace taken off.
fn spellings(site: &Site) -> impl Iterator<Item = &str> {
    std::iter::once(&site.name).chain(&site.aliases).flat_map(|name| {
        let mut depth = 0;
        let unqualified = name.char_indices().filter_map(move |(at, character)| {
            depth += i32::from("<({".contains(character)) - i32::from(">)}".contains(character));
            name[at..].strip_prefix("::").filter(|_| depth == 0)
        });
        std::iter::once(name.as_str()).chain(unqualified)
    })
}

/// `ns::f` for the demangled `ns::f(int) const`.
fn without_parameters(function: &str) -> &str {
    let mut depth = 0;
    let opening = function.char_indices().rev().find(|&(_, character)| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        character == '(' && depth == 0
    });
    opening.map_or(function, |(at, _)| &function[..at])
}
