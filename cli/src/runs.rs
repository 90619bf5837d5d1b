//! `--runs` and `--prepare`: several compiles that leave one result.
//!
//! The last compile is the one that the user sees and whose rows are stored. Those before it are
//! silent, and only their spread is kept.

use crate::compile::{Compiled, Target};
use crate::layout::Layout;
use crate::process::{self, Interrupts};
use crate::scratch;
use actprof_results::Report;
use actprof_runtime::{Options, Run, say};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Seek, SeekFrom, stderr, stdin};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

const MOST_RUNS: i64 = 1000;

#[derive(Clone, clap::Args)]
pub struct Runs {
    /// Compile N times, each with another memory layout, so that diff can tell growth from noise
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_RUNS))]
    pub runs: Option<u32>,
    /// A shell command to run before each compile, unmeasured, such as 'make clean'
    #[arg(long, value_name = "CMD")]
    pub prepare: Option<OsString>,
}

impl Runs {
    /// `adjust` has its say on each command, but only the last compile keeps its standard streams.
    pub fn compile(
        &self,
        target: &Target,
        options: &Options,
        adjust: impl Fn(&mut Command),
    ) -> Result<Compiled> {
        let count = self.runs.unwrap_or(1);
        if count == 1 && self.prepare.is_none() {
            return target.compile(options, adjust);
        }
        self.begin(target, options)?;
        let (interrupts, input) = (Interrupts::watch()?, Input::find());
        let (scratch, mut added, mut dirs) = (scratch::dir()?, Report::default(), vec![]);
        for number in 1..count {
            self.announce(number, &interrupts, &adjust)?;
            let dir = scratch.path().join(number.to_string());
            let elsewhere = options.with(&["--output", &dir.to_string_lossy()])?;
            let ended = target
                .compile_in(Some(Layout(number)), false, &elsewhere, |command| {
                    adjust(command);
                    command
                        .stdin(input.for_silent_run())
                        .stdout(Stdio::null())
                        .stderr(Stdio::null());
                })?
                .ended;
            input.rewind();
            interrupts.check()?;
            if !ended.status.success() {
                // The last run follows at once, and shows the failure if it fails too.
                added.lose(format!(
                    "--runs: run {number} failed with {}{}",
                    ended.status,
                    input.advice()
                ));
                break;
            }
            dirs.push(dir);
        }
        self.announce(count, &interrupts, &adjust)?;
        let layout = (count > 1).then_some(Layout(count));
        let mut compiled = target.compile_in(layout, true, options, adjust)?;
        if count > 1 && compiled.ended.status.success() {
            let dirs = Vec::from_iter(dirs.iter().map(|dir| &**dir).chain([options.dir()]));
            match actprof_report::runs::record(&dirs, added) {
                Ok(added) => compiled.report.merge(added),
                Err(error) => compiled.report.lose(format!("--runs: {error:#}")),
            }
        }
        Ok(compiled)
    }

    /// Refuses bad usage before anything starts, and deletes the earlier result.
    fn begin(&self, target: &Target, options: &Options) -> Result<()> {
        if self.runs > Some(1) {
            ensure!(
                !options.appends(),
                "--runs cannot add to a result; leave out --append, and give --runs the whole \
                 build with --prepare 'make clean'"
            );
            if let Some(flag) = options.settings().flags.iter().find(|flag| flag.follows_no_child) {
                anyhow::bail!("--{} needs the terminal, so it cannot go with --runs", flag.name);
            }
        }
        // The command may be a file that --prepare makes.
        if self.prepare.is_none() {
            target.program()?;
        }
        Run::prepare(options)?.begin()
    }

    /// Says which run comes next, and runs `--prepare` for it.
    fn announce(
        &self,
        number: u32,
        interrupts: &Interrupts,
        adjust: impl Fn(&mut Command),
    ) -> Result<()> {
        if let Some(count) = self.runs.filter(|&count| count > 1 && stderr().is_terminal()) {
            say("run", &format!("{number} of {count}"));
        }
        if let Some(script) = &self.prepare {
            let mut shell = Command::new("sh");
            adjust(&mut shell);
            let ended =
                process::run(shell.arg("-c").arg(script).stdin(Stdio::null()).stdout(stderr()));
            let status = ended.context("--prepare")?.status;
            interrupts.check()?;
            ensure!(status.success(), "--prepare {} failed with {status}", script.display());
        }
        interrupts.check()
    }
}

/// Standard input, if it is a file that each compile can read from the same place.
struct Input(Option<(File, u64)>);

impl Input {
    fn find() -> Self {
        let file = stdin().as_fd().try_clone_to_owned().ok().map(File::from);
        let file = file.filter(|file| !file.is_terminal());
        Self(file.and_then(|mut file| file.stream_position().ok().map(|start| (file, start))))
    }

    /// What a pipe holds is left for the last compile, whose output counts.
    fn for_silent_run(&self) -> Stdio {
        if self.0.is_some() { Stdio::inherit() } else { Stdio::null() }
    }

    fn rewind(&self) {
        if let Some((file, start)) = &self.0 {
            let _ = (&*file).seek(SeekFrom::Start(*start));
        }
    }

    fn advice(&self) -> &'static str {
        match self.0 {
            Some(_) => ", and the last one did not",
            None => ", and the last one did not; only the last can read a pipe on standard input",
        }
    }
}
