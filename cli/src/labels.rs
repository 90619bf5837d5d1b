//! `--label`

use actprof_results::{Folder, Report};
use anyhow::Result;
use std::path::Path;

#[derive(Clone, clap::Args)]
pub struct Labels {
    /// Store this with the result, such as commit=1a2b3c; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse)]
    pub label: Vec<(String, String)>,
}

fn parse(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    let (key, value) = parts.ok_or("write KEY=VALUE, as in commit=1a2b3c")?;
    Ok((key.trim().into(), value.into()))
}

impl Labels {
    /// Adds the labels to the result in `dir`.
    pub fn store(&self, dir: &Path) -> Result<()> {
        if self.label.is_empty() {
            return Ok(());
        }
        let mut added = Report::default();
        added.label(self.label.iter().cloned());
        Folder::open(dir, &[], true)?.add(added, |_, _| {}).1
    }
}
