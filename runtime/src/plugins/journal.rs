//! The hidden flags through which `bench` and `bisect` reach into a compile.

use crate::journal::{Cutoff, Journal};
use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Setting, Setup, Takes};
use anyhow::Context;
use std::path::Path;

const DIR: &str = "journal-dir";
const CUTOFF: &str = "journal-cutoff";
const SETTINGS: &[Setting] =
    &[Setting::new(DIR, Takes::One("DIR"), ""), Setting::new(CUTOFF, Takes::One("FILE"), "")];

/// The plugin behind the flag `--journal`.
pub struct JournalPlugin;

impl Plugin for JournalPlugin {
    fn flag(&self) -> Flag {
        Flag::new("journal", Role::Native, "").settings(SETTINGS).changes_output()
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let path = |name| setup.settings.value(name).map(Path::new);
        match path(CUTOFF) {
            Some(cutoff) => handlers.add(Cutoff::read(cutoff)?),
            None => handlers.add(Journal::create(path(DIR).context("it needs --journal-dir")?)?),
        }
    }

    fn trial(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}
