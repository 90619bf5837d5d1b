//! `actprof diff`

use crate::comparison::Comparison;
use crate::gate::Flags;
use crate::output;
use crate::view::{Format, stacks};
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Exits with 3 if an action is over a limit, and with 2 if the results are \
                        absent, incomplete or not comparable.")]
pub struct Args {
    /// The earlier result folder or report.json
    base: PathBuf,
    /// The later one
    new: PathBuf,
    /// How to print the changes
    #[arg(long, default_value = "table")]
    format: Format,
    /// Show every action and unit, as JSON and HTML always do
    #[arg(long)]
    all: bool,
    /// Also write a differential flamegraph
    #[arg(long, value_name = "FILE.svg")]
    flamegraph: Option<PathBuf>,
    #[command(flatten)]
    limits: Flags,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        let all_units = self.all || matches!(self.format, Format::Json | Format::Html);
        Comparison::with(&[self.base, self.new], &self.limits, all_units, |comparison| {
            if let Some(path) = &self.flamegraph {
                stacks::save(comparison.flamegraph()?.as_deref(), path)?;
            }
            comparison.say_doubts();
            output::print(|out| comparison.write(self.format, self.all, out))?;
            Ok(comparison.exit_code())
        })
    }
}
