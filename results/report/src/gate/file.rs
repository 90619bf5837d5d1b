//! The limits file.

use super::limits::{Limits, Rule};
use crate::Catalog;
use crate::view::By;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use toml::{Table, Value};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Contents {
    by: Option<String>,
    ignore: Vec<String>,
    added: Vec<String>,
    removed: Vec<String>,
    max: Table,
    floor: Table,
    r#for: BTreeMap<String, Table>,
    #[serde(flatten)]
    unknown: Table,
}

pub fn read(path: &Path, catalog: Catalog) -> Result<Limits> {
    let mut limits =
        parse(path, catalog).with_context(|| format!("cannot read {}", path.display()))?;
    limits
        .warnings
        .iter_mut()
        .for_each(|warning| *warning = format!("{}: {warning}", path.display()));
    Ok(limits)
}

fn parse(path: &Path, catalog: Catalog) -> Result<Limits> {
    let mut file = File::open(path)?.take(MAX_BYTES + 1);
    let text = io::read_to_string(&mut file);
    ensure!(file.limit() > 0, "it is larger than {} MiB, so it is no limits file", MAX_BYTES >> 20);
    let text = text?;
    let contents: Contents = toml::from_str(&text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        anyhow!("line {line}: {}; a limit looks like instructions = \"1%\"", error.message())
    })?;

    let mut limits = Limits {
        ignored: contents.ignore.into_iter().collect(),
        added: contents.added,
        removed: contents.removed,
        ..Limits::default()
    };
    if let Some(by) = contents.by {
        let by = By::from_str(by.trim(), true).ok().context("by is \"action\" or \"unit\"")?;
        limits.by_unit = by == By::Unit;
    }
    let selected = contents.r#for.iter().map(|(selector, table)| (Some(&**selector), table));
    for (selector, table) in [(None, &contents.max)].into_iter().chain(selected) {
        let section = selector.map_or("max".into(), |selector| format!("for.{selector:?}"));
        for (metric, value) in table {
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let rule =
                    as_text(value).and_then(|limit| Rule::new(metric, &limit, selector, catalog));
                limits.rules.push(rule.with_context(|| format!("[{section}] {metric}"))?);
            }
        }
    }
    for (metric, value) in &contents.floor {
        as_text(value)
            .and_then(|floor| limits.set_floor(metric, &floor, catalog))
            .with_context(|| format!("[floor] {metric}"))?;
    }
    ensure!(!limits.rules.is_empty(), "it sets no limit; write instructions = \"1%\" under [max]");
    // It may come from a later version, but it may also be a typo that turns a limit off.
    let unknown =
        contents.unknown.keys().map(|key| format!("the unknown key {key:?} has no effect"));
    limits.warnings.extend(unknown);
    Ok(limits)
}

fn as_text(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) if number.fract() == 0.0 => Ok(number.to_string()),
        Value::Float(number) => {
            bail!("{number} has no unit; for a percentage, write \"{number}%\"")
        }
        other => {
            bail!("it takes a number or a string such as \"1%\", not this {}", other.type_str())
        }
    }
}
