//! Trying a handler flag for real, on a compiler that this program holds.

use crate::compile::Target;
use crate::sys;
use actprof_results::Report;
use actprof_runtime::{Plugin, Site};
use anyhow::{Context, Result, ensure};
use std::hint::black_box;
use std::process::Stdio;
use std::time::Duration;

/// The hidden subcommand.
pub const COMMAND: &str = "doctor-compiler";

const PASS: &str = "probe";
/// The trial pass works for this long, which gives enough samples even at the scheduler's tick rate.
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

/// What a plugin makes of a trial compile, or why it does not work here. `None` if it has no trial.
pub fn try_plugin(plugin: &dyn Plugin) -> Option<Result<String>> {
    Some(try_flags(&plugin.trial(PASS)?).and_then(|report| plugin.examine(&report)))
}

fn try_flags(flags: &[String]) -> Result<Report> {
    let program = std::env::current_exe().context("cannot find this program's own file")?;
    let target = Target { llvm_config: None, command: vec![program.into(), COMMAND.into()] };
    let compiled = target.probe_with(flags, |command| {
        command.stdin(Stdio::null()).stdout(Stdio::null());
    })?;
    let (report, status) = (compiled.report, compiled.ended.status);
    ensure!(report.warnings.is_empty(), "{}", report.warnings.join("; "));
    ensure!(status.success(), "a trial compile failed ({status})");
    Ok(report)
}
