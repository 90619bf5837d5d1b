//! `actprof demo`: `run` around a compiler that this program holds.

pub mod compiler;

use super::run::Output;
use crate::EXIT_REFUSED;
use crate::compile::Target;
use actprof_core::select::{Selection, Selector, print_name};
use actprof_core::{Interest, Skippable};
use actprof_cranelift::Driver;
use actprof_results::Report;
use actprof_runtime::{Options, say};
use anyhow::{Context, Result, ensure};
use compiler::Input;
use std::ffi::OsString;

/// So many functions keep the demo busy for a few seconds. Its Cranelift is built without optimisation.
const FUNCTIONS: u32 = 60;
/// The demo compiles fewer functions under Valgrind, which takes some fifty times as long.
const FUNCTIONS_UNDER_VALGRIND: u32 = 4;
/// A trial on so many functions is enough to tell which pass is the heaviest.
const FUNCTIONS_IN_TRIAL: u32 = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        let Self { input, output, mut options } = self;
        refuse_impossible_skips(&options)?;
        let usual = if options.needs_valgrind() { FUNCTIONS_UNDER_VALGRIND } else { FUNCTIONS };
        let functions = input.functions.unwrap_or(usual);

        // Only compiling a file shows that it can be compiled, and the earlier result must outlive a
        // file that cannot.
        if !input.files.is_empty() || !options.has_handlers() {
            let trial = target(&input, functions.min(FUNCTIONS_IN_TRIAL))?.probe(&[])?;
            if trial.ended.exit_code() == EXIT_REFUSED {
                return Ok(EXIT_REFUSED);
            }
            let status = trial.ended.status;
            ensure!(status.success(), "Cranelift did not finish a trial compile ({status})");
            if !options.has_handlers() {
                let pass = heaviest(&trial.report).context("a trial compile timed no pass")?;
                say("demo", &format!("--skip {SKIPPED} --time '*' --flamegraph {pass}"));
                options =
                    options.with(&["--skip", SKIPPED, "--time", "*", "--flamegraph", &pass])?;
            }
        }
        let compiled = target(&input, functions)?.compile(&options, |_| {})?;
        Ok(output.conclude(&compiled, options.dir()))
    }
}

/// The pass that the demo skips when it is given no handler.
const SKIPPED: &str = "remove_constant_phis";

fn target(input: &Input, functions: u32) -> Result<Target> {
    let program = std::env::current_exe().context("cannot find this program's own file")?;
    let mut command: Vec<OsString> = vec![program.into(), compiler::COMMAND.into()];
    if input.files.is_empty() {
        command.extend(
            [format!("--functions={functions}"), format!("--seed={}", input.seed)].map(Into::into),
        );
    } else {
        command.push("--".into());
        command.extend(input.files.iter().map(Into::into));
    }
    Ok(Target { llvm_config: None, command })
}

fn heaviest(report: &Report) -> Option<String> {
    let rows = report.by_action().into_iter().filter(|row| &*row.name != SKIPPED);
    let row = rows.max_by_key(|row| row.metrics.get("self_wall_ns"))?;
    Some(print_name(&row.kind, &row.name))
}

/// A wildcard that also matches optional passes is let through, and warns of those that it leaves.
fn refuse_impossible_skips(options: &Options) -> Result<()> {
    let sites = Driver::sites();
    for text in options.values("skip") {
        let selector: Selector = text.parse().context("--skip")?;
        if selector.excludes() {
            continue;
        }
        let selection = Selection::new(vec![selector])?;
        let matched: Vec<_> =
            sites.iter().filter(|site| selection.interest(site) != Interest::Never).collect();
        ensure!(
            matched.is_empty() || matched.iter().any(|site| site.skippable != Skippable::No),
            "--skip {text}: Cranelift requires it; the passes that can be skipped are egraph and {SKIPPED}"
        );
    }
    Ok(())
}
