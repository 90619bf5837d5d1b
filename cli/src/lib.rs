//! The `actprof` program. It has no API; the crates that it is made of do.
//!
//! It must never know a particular plugin's files, or what a compiler's objects look like.

mod attach;
mod commands;
mod compile;
mod compiler_caches;
mod labels;
mod layout;
mod library;
mod preload;
mod process;
mod progress;
mod revisions;
mod runs;
mod scratch;
#[allow(unsafe_code)]
mod signals;
mod steady;
#[allow(unsafe_code)]
mod sys;

use actprof_heap::Counting;
use actprof_report::{EXIT_REFUSED, output, view};
use actprof_runtime::collector;
use clap::{Parser, Subcommand};
use std::alloc::System;
use std::process::ExitCode;

/// `--strict` met a warning.
const EXIT_WARNED: u8 = 4;

/// The commit is known where the program was built from a git checkout.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), env!("ACTPROF_COMMIT"));

/// For `demo --heap`.
#[global_allocator]
static ALLOCATOR: Counting<System> = Counting::new(System);

const SELECTOR_HELP: &str = "\
A selector (SEL) is [!][kind:]name[@unit][#runs], and outer/inner nests two:
  cse                       the pass, by any of its spellings
  'convert-*@main'          passes by glob, on one function
  'cse@f3#2'                its second run on f3
  'canonicalize/pattern:*'  the patterns that it tries
  '!inline'                 leaves out what another use of the flag selected";

/// Profile exactly the compiler work that you select.
#[derive(Parser)]
#[command(name = "actprof", version = VERSION, after_help = SELECTOR_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a compiler with handlers around the selected actions
    #[command(after_help = SELECTOR_HELP)]
    Run(commands::run::Args),
    /// Show what can be selected in a compile, with run counts
    #[command(after_help = SELECTOR_HELP)]
    List(commands::list::Args),
    /// Print the results in one or more folders
    Report(commands::report::Args),
    /// Compare two results, and fail if an action grew past a limit
    Diff(commands::diff::Args),
    /// Build and measure a base commit and HEAD, and fail if an action grew past a limit
    Gate(commands::gate::Args),
    /// Show a store's results over commits, with their steps and drift
    History(commands::history::Args),
    /// Profile a built-in Cranelift compile, which needs no LLVM
    #[command(after_help = SELECTOR_HELP)]
    Demo(commands::demo::Args),
    #[command(name = commands::demo::compiler::COMMAND, hide = true)]
    DemoCompiler(commands::demo::compiler::Input),
    /// Time the selected actions many times over, each on its true input
    #[command(after_help = SELECTOR_HELP)]
    Bench(commands::bench::Args),
    /// Find the one selected run that makes a compile's result bad
    #[command(after_help = SELECTOR_HELP)]
    Bisect(commands::bisect::Args),
    /// Say which profilers work here, or how to attach to a compiler
    Doctor(commands::doctor::Args),
    #[command(name = commands::doctor::probe::COMMAND, hide = true)]
    DoctorCompiler,
    #[command(hide = true)]
    Survey(attach::survey::Args),
    #[command(name = collector::COMMAND, hide = true)]
    Collect {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        words: Vec<std::ffi::OsString>,
    },
    #[command(subcommand, hide = true)]
    Package(commands::package::Args),
    /// Print the path to give to a compiler's plugin flag
    Plugin(commands::plugin::Args),
    /// Write the headers, library and CMake package for linking actprof into a compiler
    Sdk(commands::sdk::Args),
    /// Write the man pages
    Man(commands::manual::Pages),
    /// Print a shell's completion script
    Completions(commands::manual::Completions),
}

/// Runs the program.
pub fn main() -> ExitCode {
    signals::take_charge();
    let result = match Cli::parse().command {
        Command::Run(args) => args.execute(),
        Command::List(args) => args.execute(),
        Command::Report(args) => args.execute(),
        Command::Diff(args) => args.execute(),
        Command::Gate(args) => args.execute(),
        Command::History(args) => args.execute(),
        Command::Demo(args) => args.execute(),
        Command::DemoCompiler(input) => input.execute(),
        Command::Bench(args) => args.execute(),
        Command::Bisect(args) => args.execute(),
        Command::Doctor(args) => args.execute(),
        Command::DoctorCompiler => commands::doctor::probe::compile(),
        Command::Survey(args) => args.execute(),
        Command::Collect { words } => collector::serve(&words).map(|()| 0),
        Command::Package(args) => args.execute(),
        Command::Plugin(args) => args.execute(),
        Command::Sdk(args) => args.execute(),
        Command::Man(args) => args.execute(),
        Command::Completions(args) => args.execute(),
    };
    let code = output::exit_code(result);
    process::die_if_due();
    ExitCode::from(code)
}
