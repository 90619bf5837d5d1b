//! Reads flags inside a compiler, where clap would cost start-up time and size.

use super::{DEFAULT_DIR, Options, declared};
use crate::plugins::FEATURES_OFF;
use actprof_core::select::Selection;
use actprof_plugin::{Settings, Takes};
use anyhow::{Result, bail, ensure};
use lexopt::{Arg, Parser, ValueExt};
use std::collections::BTreeSet;
use std::ffi::OsString;

const HINT: &str = "see `actprof run --help`";

/// A flag that no plugin of this build declares.
#[derive(Clone, Debug)]
pub struct Unknown {
    /// The flag as it was written, with its dashes.
    pub flag: String,
    value: Option<String>,
}

impl Unknown {
    pub fn word(&self) -> String {
        self.value.iter().fold(self.flag.clone(), |flag, value| format!("{flag}={value}"))
    }

    /// What it selects, supposing that it is a handler flag.
    pub fn selection(&self) -> Option<Selection> {
        self.value.as_ref()?.parse().ok()
    }

    pub fn warning(&self) -> String {
        let features =
            BTreeSet::from_iter(FEATURES_OFF.iter().map(|name| format!("feature `{name}`")));
        let fix = if features.is_empty() {
            "check its spelling, or rebuild the compiler with a newer actprof".into()
        } else {
            format!("it may need actprof-runtime's {}", Vec::from_iter(features).join(" or "))
        };
        let version = env!("CARGO_PKG_VERSION");
        format!(
            "actprof {version} in this program has no {}, so that measures nothing; {fix}",
            self.flag
        )
    }
}

pub fn unexpected(word: &str) -> String {
    format!("unexpected argument '{word}' found; {HINT}")
}

pub fn words(words: Vec<OsString>) -> Result<Options> {
    let (mut settings, mut appends, mut unknown) = (Settings::default(), false, vec![]);
    settings.dir = DEFAULT_DIR.into();
    let mut parser = Parser::from_args(words);
    while let Some(argument) = parser.next()? {
        let name = match argument {
            Arg::Short('o') => "output".to_owned(),
            Arg::Long(name) => name.to_owned(),
            Arg::Short(letter) => bail!(unexpected(&format!("-{letter}"))),
            Arg::Value(word) => bail!(unexpected(&word.to_string_lossy())),
        };
        match (name.as_str(), declared().find(|declared| declared.name == name)) {
            ("output", _) => settings.dir = parser.value()?.into(),
            ("append", _) => appends = true,
            // Accepted so that the flags of a `run` can be pasted; a program keeps its exit code.
            ("strict", _) => {}
            (_, Some(known)) => {
                settings.given.push((known.name, value(&mut parser, &name, known.takes)?))
            }
            (_, None) => {
                unknown
                    .push(Unknown { flag: format!("--{name}"), value: plain_value(&mut parser)? });
            }
        }
    }
    for known in declared().filter(|declared| settings.has(declared.name)) {
        ensure!(settings.has(known.flag), "--{} needs --{}; {HINT}", known.name, known.flag);
    }
    Ok(Options::new(settings, appends, unknown))
}

fn value(parser: &mut Parser, name: &str, takes: Takes) -> Result<String> {
    Ok(match takes {
        Takes::Nothing => String::new(),
        Takes::Optional(_, default) => {
            parser.optional_value().unwrap_or(default.into()).string()?
        }
        Takes::Options(_) => parser.value()?.string()?,
        _ => match plain_value(parser)? {
            Some(value) => value,
            None => bail!("a value is required for '--{name}'; {HINT}"),
        },
    })
}

/// The value after `=`, or else the next word unless that is a flag.
fn plain_value(parser: &mut Parser) -> Result<Option<String>> {
    let value = parser.values().ok().and_then(|mut values| values.next());
    Ok(value.map(ValueExt::string).transpose()?)
}
