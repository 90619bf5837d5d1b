//! `actprof diff`

use crate::gate::{Diff, Flags, Side, Verdict};
use crate::view::{self, Format, html, stacks};
use crate::{Catalog, EXIT_OVER_LIMIT, EXIT_REFUSED, native, output};
use actprof_results::Stored;
use actprof_results::say;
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
        let stored = [Stored::load(&self.base)?, Stored::load(&self.new)?];
        let [base, new] = stored.each_ref().map(Side::new);
        let catalog = Catalog(&[&new.totals, &base.totals]);
        let limits = self.limits.read(catalog)?;
        let dirs = [self.base, self.new];
        let all_units = self.all || matches!(self.format, Format::Json | Format::Html);
        let mut diff = Diff::new([&base, &new], &limits, all_units);
        // The verdict does not depend on the functions, so it stands without them.
        let sources = match native::load_pair(&dirs) {
            Err(error) if self.flamegraph.is_none() => {
                diff.warnings.push(format!("native functions are left out: {error:#}"));
                vec![]
            }
            loaded => loaded?,
        };
        if diff.verdict != Verdict::Refused {
            diff.name_functions(&sources, catalog);
        }
        if let Some(path) = &self.flamegraph {
            stacks::save(stacks::differential(&sources, &diff, catalog)?.as_deref(), path)?;
        }
        diff.warnings.iter().for_each(|warning| say("warning", &view::printable(warning)));
        diff.problems.iter().for_each(|problem| say("error", &view::printable(problem)));

        let sides = [(&stored[0], &base.totals), (&stored[1], &new.totals)];
        let page =
            (self.format == Format::Html).then(|| html::diff_page(&diff, &dirs, sides, &sources));
        output::print(|out| match self.format {
            Format::Table => out.write_all(view::diff_text(&diff, self.all).as_bytes()),
            Format::Markdown => out.write_all(view::diff_markdown(&diff, self.all).as_bytes()),
            Format::Json => {
                serde_json::to_writer_pretty(&mut *out, &diff)?;
                writeln!(out)
            }
            Format::Html => page.iter().try_for_each(|page| page.write(&mut *out)),
        })?;
        Ok(match diff.verdict {
            Verdict::Compared | Verdict::Passed => 0,
            Verdict::Failed => EXIT_OVER_LIMIT,
            Verdict::Refused => EXIT_REFUSED,
        })
    }
}
