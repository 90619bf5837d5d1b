//! `--runs` and `--prepare`: several compiles that leave one result.
//!
//! The last compile is the one that the user sees and whose rows are stored. Those before it are
//! silent, and only their spread is kept.

use crate::compile::{Compiled, Target, Voice};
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
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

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

/// One of the compiles.
pub struct Turn<'a> {
    pub number: u32,
    pub layout: Option<Layout>,
    /// Where its result goes.
    pub dir: &'a Path,
    pub is_last: bool,
}

impl Runs {
    pub fn count(&self) -> u32 {
        self.runs.unwrap_or(1)
    }

    pub fn compile(&self, target: &Target, options: &Options) -> Result<Compiled> {
        if self.count() == 1 && self.prepare.is_none() {
            return target.compile_in(Layout::inherited(), Voice::Notices, options, |_| {});
        }
        self.begin(target, options)?;
        let (input, mut last) = (Input::find(), None);
        let added = self.repeat(options.dir(), &|_| {}, |turn| {
            if self.count() > 1 && stderr().is_terminal() {
                say("run", &format!("{} of {}", turn.number, self.count()));
            }
            if turn.is_last {
                let compiled = target.compile_in(turn.layout, Voice::Notices, options, |_| {})?;
                return Ok(last.insert(compiled).ended.status);
            }
            let elsewhere = options.brief()?.with(&["--output", &turn.dir.to_string_lossy()])?;
            let compiled =
                target.compile_in(turn.layout, Voice::Silent, &elsewhere, |command| {
                    command
                        .stdin(input.for_silent_run())
                        .stdout(Stdio::null())
                        .stderr(Stdio::null());
                })?;
            input.rewind();
            Ok(compiled.ended.status)
        })?;
        let mut compiled = last.context("there was no compile")?;
        compiled.report.merge(added);
        Ok(compiled)
    }

    /// Has `compile` take each turn, the last in `dir`, and stores the spread there. `place` says
    /// where `--prepare` runs. Returns what was added to the last report.
    pub fn repeat(
        &self,
        dir: &Path,
        place: &dyn Fn(&mut Command),
        mut compile: impl FnMut(Turn) -> Result<ExitStatus>,
    ) -> Result<Report> {
        let (count, interrupts, scratch) = (self.count(), Interrupts::watch()?, scratch::dir()?);
        let (mut added, mut dirs) = (Report::default(), vec![]);
        for number in 1..count {
            self.run_prepare(&interrupts, place)?;
            let dir = dirs.push_mut(scratch.path().join(number.to_string()));
            let status =
                compile(Turn { number, layout: Some(Layout(number)), dir, is_last: false })?;
            interrupts.check()?;
            if !status.success() {
                // The last run follows at once, and shows the failure if it fails too.
                added.lose(format!(
                    "--runs: run {number} failed with {status}, and the last one did not; only the \
                     last can read a pipe on standard input"
                ));
                break;
            }
        }
        self.run_prepare(&interrupts, place)?;
        let layout = (count > 1).then_some(Layout(count));
        let status = compile(Turn { number: count, layout, dir, is_last: true })?;
        if count == 1 || !status.success() {
            return Ok(Report::default());
        }
        let dirs = Vec::from_iter(dirs.iter().map(|dir| &**dir).chain([dir]));
        Ok(actprof_report::runs::record(&dirs, added).unwrap_or_else(|error| {
            let mut lost = Report::default();
            lost.lose(format!("--runs: {error:#}"));
            lost
        }))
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

    fn run_prepare(&self, interrupts: &Interrupts, place: &dyn Fn(&mut Command)) -> Result<()> {
        if let Some(script) = &self.prepare {
            let mut shell = Command::new("sh");
            place(&mut shell);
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
}
