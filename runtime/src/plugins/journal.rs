//! The hidden flags through which `bench` and `bisect` reach into a compile.

use super::*;
use crate::journal::{Cutoff, Journal};
use anyhow::Context;
use clap::Arg;

pub struct Entry;

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        Flag::new("journal", Role::Native, "")
    }

    fn settings(&self) -> Vec<Arg> {
        ["journal-dir", "journal-cutoff"].map(|name| Arg::new(name).long(name).hide(true)).into()
    }

    fn handlers(&self, setup: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        let path = |name| setup.options.setting::<String>(name).map(Path::new);
        match path("journal-cutoff") {
            Some(cutoff) => only(self, setup, Cutoff::read(cutoff)?),
            None => only(
                self,
                setup,
                Journal::create(path("journal-dir").context("it needs --journal-dir")?)?,
            ),
        }
    }
}
