//! `actprof package`: the work on folders and variables that the Python package asks for.

use crate::compiler_caches;
use actprof_results::{Folder, REPORT_FILE, Stored};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Replace the result in one folder by that of another
    Copy { from: PathBuf, to: PathBuf },
    /// Delete the result in a folder
    Clear { folder: PathBuf },
    /// Print, as JSON, the variables that keep compiler caches in an empty folder
    WithoutCaches { folder: PathBuf },
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        match self {
            Self::Copy { from, to } => copy(&from, &to)?,
            Self::Clear { folder } => Folder::open(&folder, &[], false)?.clear()?,
            Self::WithoutCaches { folder } => {
                let mut command = Command::new("");
                compiler_caches::bypass_in(&folder, &mut command);
                let variables = command.get_envs().map(|(name, value)| {
                    (name.to_string_lossy(), value.map(|value| value.to_string_lossy()))
                });
                serde_json::to_writer(std::io::stdout(), &BTreeMap::from_iter(variables))?;
            }
        }
        Ok(0)
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let files = Stored::load(from)?.head.files;
    ensure!(from.is_dir(), "{} is no folder; load the result's folder", from.display());
    if to.canonicalize().ok() == Some(from.canonicalize()?) {
        return Ok(());
    }
    // A report may come from anywhere, so its list must not lead out of the folder.
    let is_plain =
        |name: &&str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    let names = Vec::from_iter(files.iter().map(String::as_str).filter(is_plain));
    Folder::open(to, &names, false)?.clear()?;
    for name in names.into_iter().chain([REPORT_FILE]).filter(|name| from.join(name).is_file()) {
        let path = to.join(name);
        fs::create_dir_all(path.parent().unwrap_or(to))
            .and_then(|()| fs::copy(from.join(name), &path))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
