//! `actprof report`

use crate::view::{self, Format};
use actprof_results::Report;
use anyhow::Result;
use clap::ValueEnum;
use std::io::{Write, stdout};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Result folders or report.json files; several are summed
    #[arg(value_name = "DIR", default_value = actprof_runtime::DEFAULT_DIR)]
    dirs: Vec<PathBuf>,
    /// One row for each action, or for each action and unit [default: action; unit for JSON]
    #[arg(long)]
    by: Option<By>,
    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Action,
    Unit,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        let mut report = Report::default();
        for dir in &self.dirs {
            report.merge(Report::load(dir)?);
        }
        let by = self.by.unwrap_or(if self.format == Format::Json { By::Unit } else { By::Action });
        if by == By::Action {
            report.actions = report.by_action();
        }
        let mut out = stdout().lock();
        match self.format {
            Format::Json => report.write_json(out)?,
            Format::Markdown => {
                for doubt in report.warnings.iter().cloned().chain(view::unfinished(&report)) {
                    writeln!(out, "**Warning:** {}\n", view::markdown::code(&doubt))?;
                }
                let grid = view::actions(&report.actions, by == By::Unit, None);
                out.write_all(grid.markdown().as_bytes())?;
            }
            Format::Table => {
                for doubt in report.warnings.iter().cloned().chain(view::unfinished(&report)) {
                    writeln!(out, "warning: {}", view::printable(&doubt))?;
                }
                out.write_all(
                    view::actions(&report.actions, by == By::Unit, None).text().as_bytes(),
                )?;
            }
        }
        Ok(0)
    }
}
