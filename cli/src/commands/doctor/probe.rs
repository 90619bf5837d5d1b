//! Trying a handler flag for real, on a compiler that this program holds.

use crate::compile::Target;
use crate::sys;
use actprof_runtime::{Options, Site};
use anyhow::{Context, Result, ensure};
use std::hint::black_box;
use std::process::Stdio;
use std::time::Duration;

/// The hidden subcommand.
pub const COMMAND: &str = "doctor-compiler";

const PASS: &str = "probe";
/// Enough samples for a profile even from the scheduler's slow clock.
const WORK: Duration = Duration::from_millis(150);

/// The whole compiler: one pass that allocates and computes.
pub fn compile() -> Result<u8> {
    actprof_runtime::start(None)?.hook(Site::pass(PASS)).run(PASS, || {
        let (start, mut numbers) = (sys::thread_cpu_time(), vec![1_u64; 100_000]);
        while sys::thread_cpu_time() - start < WORK {
            black_box(&mut numbers).reverse();
        }
    });
    Ok(0)
}

/// Each handler flag's name, and a value that selects the pass.
pub fn flags() -> Vec<(String, String)> {
    let command = <Options as clap::Args>::augment_args(clap::Command::new(COMMAND));
    let with_value = |argument: &clap::Arg| {
        let rest = argument.get_value_names()?.first()?.strip_prefix("SEL")?;
        Some((format!("--{}", argument.get_long()?), format!("{PASS}{}", rest.replace('N', "2"))))
    };
    command
        .get_arguments()
        .filter(|argument| !argument.is_hide_set())
        .filter_map(with_value)
        .collect()
}

/// The metrics that the flag measured, or why it does not work here.
pub fn try_flag(flag: &str, value: &str) -> Result<Vec<String>> {
    let program = std::env::current_exe().context("cannot find this program's own file")?;
    let target = Target { llvm_config: None, command: vec![program.into(), COMMAND.into()] };
    let compiled = target.probe_with(&[format!("{flag}={value}")], |command| {
        command.stdin(Stdio::null()).stdout(Stdio::null());
    })?;
    let (report, status) = (compiled.report, compiled.ended.status);
    ensure!(report.warnings.is_empty(), "{}", report.warnings.join("; "));
    ensure!(status.success(), "a trial compile failed ({status})");
    let row = report.actions.first().context("a trial compile reported nothing")?;
    Ok(row.metrics.iter().map(|(metric, _)| metric.to_owned()).collect())
}
