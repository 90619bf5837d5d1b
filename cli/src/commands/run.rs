//! `actprof run`

use crate::EXIT_WARNED;
use crate::attach;
use crate::compile::{Compiled, Target};
use crate::labels::Labels;
use crate::runs::Runs;
use crate::view;
use actprof_report::Budgets;
use actprof_results::Stored;
use actprof_runtime::{Options, say};
use anyhow::{Result, bail};
use std::io::{Write, stderr};
use std::path::Path;

const SUMMARY_ROWS: usize = 15;
const SUMMARY_FILES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    budgets: Budgets,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub options: Options,
}

/// What becomes of a run's results.
#[derive(clap::Args)]
pub struct Output {
    /// Exit with 4 if the compiler succeeds but there is a warning
    #[arg(long)]
    strict: bool,
    /// Print no summary, only warnings
    #[arg(short, long)]
    quiet: bool,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        let budgeted = self.budgets.check()?;
        budgeted.iter().try_for_each(|metric| self.check_measured(metric))?;
        let mut compiled = self.runs.compile(&self.target, &self.options)?;
        if let Err(error) = self.labels.store(self.options.dir()) {
            compiled.report.lose(format!("--label: {error:#}"));
        }
        let code = self.output.conclude(&compiled, self.options.dir());
        attach::caveats(&compiled.report).iter().for_each(|caveat| say("note", caveat));
        let has_skipped = compiled.report.actions.iter().any(|row| row.skipped > 0);
        if has_skipped && let Some(warning) = self.target.stale_build_warning(&compiled.report) {
            say("warning", warning);
        }
        if budgeted.is_empty() || !compiled.ended.status.success() {
            return Ok(code);
        }
        Ok(match self.budgets.judge(&Stored::load(self.options.dir())?)? {
            0 => code,
            over => over,
        })
    }

    /// Refuses a budget on a metric that only a flag which was not given measures.
    fn check_measured(&self, metric: &str) -> Result<()> {
        let flags = actprof_runtime::plugins::ALL.iter().map(|plugin| plugin.flag());
        let flags =
            Vec::from_iter(flags.filter(|at| at.metrics.iter().any(|at| at.name == metric)));
        let given = self.options.or_default()?;
        match flags.first() {
            Some(flag) if !flags.iter().any(|flag| given.settings().has(flag.name)) => {
                bail!("--budget: nothing measures {metric}; add --{} SEL", flag.name)
            }
            _ => Ok(()),
        }
    }
}

impl Output {
    /// Prints the summary and returns the exit code. Nothing can fail now: the compiler has run.
    pub fn conclude(&self, compiled: &Compiled, dir: &Path) -> u8 {
        let report = &compiled.report;
        if !self.quiet && !report.actions.is_empty() {
            let totals = report.by_action();
            let grid = view::actions(report, &totals, &totals, false, Some(SUMMARY_ROWS));
            let _ = stderr().write_all(grid.text().as_bytes());
            view::growth::findings(report).iter().for_each(|line| say("size", line));
        }
        compiled.say_warnings();
        view::unfinished(report).for_each(|line| say("warning", &line));
        if !self.quiet && report.processes > 0 {
            let mut files: Vec<_> = report.files.iter().map(String::as_str).collect();
            files.sort_by_key(|file| file.contains('/'));
            let files = files.into_iter().take(SUMMARY_FILES);
            for file in files.chain([actprof_results::REPORT_FILE]).map(|file| dir.join(file)) {
                if file.exists() {
                    say("wrote", &file.display().to_string());
                }
            }
        }
        match compiled.ended.adopt() {
            0 if self.strict && !(report.warnings.is_empty() && report.complete) => EXIT_WARNED,
            code => code,
        }
    }
}
