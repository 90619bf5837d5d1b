//! From text to a [`Selector`].

use super::selector::{ANY_CHARACTER, ANY_TEXT, Glob, Name, Step};
use super::{Selector, is_unprintable};
use regex_lite::RegexBuilder;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// The longest selector that is accepted.
pub const MAX_SELECTOR_BYTES: usize = 32768;

/// Why a selector was refused, and how to mend it.
#[derive(Debug, thiserror::Error)]
#[error("bad selector '{shown}': {cause}")]
pub struct SelectorError {
    shown: String,
    cause: String,
}

impl SelectorError {
    pub(crate) fn new(text: &str, cause: String) -> Self {
        let shown =
            text.chars().take(200).map(|c| if is_unprintable(c) { '?' } else { c }).collect();
        Self { shown, cause }
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        parse(text).map_err(|cause| SelectorError::new(text, cause))
    }
}

fn parse(text: &str) -> Result<Selector, String> {
    if text.len() > MAX_SELECTOR_BYTES {
        return Err(format!("it is longer than {MAX_SELECTOR_BYTES} bytes; shorten it with *"));
    }
    let mut rest = text.strip_prefix('!').unwrap_or(text);
    let excludes = rest.len() < text.len();
    let mut outer = vec![];
    loop {
        let inner = step(&mut rest)?;
        if rest.is_empty() {
            return Ok(Selector { text: text.into(), excludes, outer, inner });
        }
        rest = rest.strip_prefix('/').ok_or("write it in the order [kind:]name[@unit][#runs]")?;
        outer.push(inner);
    }
}

fn step(rest: &mut &str) -> Result<Step, String> {
    let kind = Glob::new_case_insensitive(&kind(rest).unwrap_or_else(|| "pass".into()));
    if let Some(pattern) = rest.strip_prefix('~') {
        if pattern.is_empty() {
            return Err("the regex after ~ is missing".into());
        }
        let regex = RegexBuilder::new(pattern).case_insensitive(true).build();
        let regex =
            regex.map_err(|error| format!("{error}; mend the regex, or drop ~ to use a glob"))?;
        *rest = "";
        return Ok(Step { kind, name: Name::Regex(regex), unit: None, runs: None });
    }
    let name = glob(rest, &['@', '#', '/'])?;
    if name.is_empty() {
        return Err("a name is missing; * matches any, and \\/ is a slash within a name".into());
    }
    let unit = if eat(rest, '@') { Some(Glob::new(&glob(rest, &['#', '/'])?)) } else { None };
    let runs = if eat(rest, '#') { Some(runs(rest)?) } else { None };
    Ok(Step { kind, name: Name::Glob(Glob::new_case_insensitive(&name)), unit, runs })
}

fn eat(rest: &mut &str, character: char) -> bool {
    rest.strip_prefix(character).map(|after| *rest = after).is_some()
}

/// Takes `kind:` off the front. The `::` of a C++ name ends no kind.
fn kind(rest: &mut &str) -> Option<String> {
    let mut after = *rest;
    let kind = glob(&mut after, &[':', '@', '#', '/']).ok()?;
    let is_kind = !kind.is_empty()
        && !rest.starts_with('~')
        && eat(&mut after, ':')
        && !after.starts_with(':');
    is_kind.then(|| {
        *rest = after;
        kind
    })
}

/// Takes a glob off the front, up to the first of `ends` that is not escaped.
fn glob(rest: &mut &str, ends: &[char]) -> Result<String, String> {
    let (mut pattern, mut characters) = (String::new(), rest.chars());
    while let Some(character) = characters.next().filter(|character| !ends.contains(character)) {
        pattern.push(match character {
            '*' => ANY_TEXT,
            '?' => ANY_CHARACTER,
            '\\' => characters.next().ok_or("it ends in a backslash; write \\\\ for a real one")?,
            _ => character,
        });
        *rest = characters.as_str();
    }
    Ok(pattern)
}

fn runs(rest: &mut &str) -> Result<RangeInclusive<u64>, String> {
    let text;
    (text, *rest) = rest.split_at(rest.find(['/', '@']).unwrap_or(rest.len()));
    let number = |digits: &str| match digits.parse() {
        Ok(0) => Err("runs are counted from 1, so the first is #1"),
        Ok(number) => Ok(number),
        Err(_) => Err("write runs as #2, #2-4 or #3-, and a # within a name as \\#"),
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (number(first)?, if last.is_empty() { u64::MAX } else { number(last)? });
    if first > last {
        return Err(format!("the runs are the wrong way round; write #{last}-{first}"));
    }
    Ok(first..=last)
}
