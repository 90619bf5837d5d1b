//! `actprof man` and `actprof completions`

use crate::Cli;
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Pages {
    /// Where to write them, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl Pages {
    pub fn execute(self) -> Result<u8> {
        fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.dir))
            .with_context(|| format!("cannot write to {}", self.dir.display()))?;
        Ok(0)
    }
}

#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<u8> {
        // The script is made in memory first, because clap's generator panics if it cannot write.
        let mut script = vec![];
        clap_complete::generate(self.shell, &mut Cli::command(), "actprof", &mut script);
        stdout().write_all(&script)?;
        Ok(0)
    }
}
