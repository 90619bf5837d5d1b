//! `actprof report` and `actprof diff`, for systems on which the `actprof` program does not run.

use actprof_report::commands::{diff, report};
use clap::Parser;
use std::process::ExitCode;

/// Print and compare actprof's results.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
enum Command {
    /// Print the results in one or more folders
    Report(report::Args),
    /// Compare two results, and fail if an action grew past a limit
    Diff(diff::Args),
    /// Show a store's results over commits, with their steps and drift
    History(actprof_report::history::HistoryArgs),
}

fn main() -> ExitCode {
    ExitCode::from(actprof_report::output::exit_code(match Command::parse() {
        Command::Report(args) => args.execute(),
        Command::Diff(args) => args.execute(),
        Command::History(args) => args.execute(),
    }))
}
