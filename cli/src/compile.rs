//! One compile under actprof, from the command line to the report.
//!
//! This is where it is decided what happens when actprof cannot do its job. Bad usage is refused
//! before anything starts. Whatever else goes wrong, the command runs as it would without actprof,
//! one warning says why nothing was measured, and the report is incomplete.

use crate::attach::{self, Program};
use crate::compiler_caches::{self, Bypass};
use crate::layout::{self, Layout};
use crate::process::{self, Ended};
use crate::{preload, progress, scratch, steady, sys};
use actprof_preload::{WRAPPER_SEPARATOR, WRAPPER_VARIABLE};
use actprof_results::Report;
use actprof_runtime::{Ending, Launch, Options, Run, say};
use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The compiler to run.
#[derive(clap::Args)]
pub struct Target {
    /// Accepted for scripts that pass it. Attaching needs no headers.
    #[arg(long, value_name = "PATH", hide = true)]
    pub llvm_config: Option<PathBuf>,
    /// The compiler or build command
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

pub struct Compiled {
    pub report: Report,
    pub ended: Ended,
    /// The warnings that the user saw before the compile.
    pub said: Vec<String>,
}

/// What a compile says before and while it runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    Silent,
    Warnings,
    /// Also the plugins' notices, which speak of flags that the user gave.
    Notices,
}

impl Compiled {
    pub fn say_warnings(&self) {
        let unsaid = self.report.warnings.iter().filter(|warning| !self.said.contains(warning));
        unsaid.for_each(|warning| say("warning", warning));
    }
}

impl Target {
    /// Runs the command, once `adjust` has had its say on the standard streams. An error means that
    /// it did not start.
    pub fn compile(&self, options: &Options, adjust: impl Fn(&mut Command)) -> Result<Compiled> {
        self.compile_in(Layout::inherited(), Voice::Warnings, options, adjust)
    }

    pub fn program(&self) -> Result<Program> {
        Program::find(&self.command[0])
    }

    /// As [`Self::compile`], as one of several runs.
    pub fn compile_in(
        &self,
        layout: Option<Layout>,
        voice: Voice,
        options: &Options,
        adjust: impl Fn(&mut Command),
    ) -> Result<Compiled> {
        let program = self.program()?;
        if let Some(name) = &self.llvm_config {
            ensure!(
                which::which(name).is_ok(),
                "--llvm-config: {name:?} is no program; leave it out"
            );
        }
        let run = Run::prepare(options)?;
        let launch = run.launch()?;
        let attached = self.attach(&program, options, &launch, layout);
        let spoken = launch.warnings.iter().filter(|_| voice != Voice::Silent);
        spoken.for_each(|warning| say("warning", warning));

        run.begin()?;
        let start = |mut command: Command| {
            adjust(&mut command);
            let mut notices = run.notices();
            let notices = || if voice == Voice::Notices { notices() } else { vec![] };
            progress::show_while(run.work(), notices, || process::run(&mut command))
        };
        let mut losses = vec![];
        let ended = attached.and_then(|(command, _bypass)| start(command)).or_else(|error| {
            losses.push(format!("the command ran with no handler, not even --skip: {error:#}"));
            start(self.plain())
        });
        let failures = launch.afterwards.into_iter().filter_map(|step| step().err());
        losses.extend(failures.map(|error| format!("{error:#}")));
        let ended = ended?;
        if ended.status.code().is_none() {
            losses.push(format!("the command was ended by {}", ended.status));
        } else if ended.interrupt.is_some() {
            losses.push("the command was interrupted".into());
        }
        // Finding the reason starts a process, which would add milliseconds to every run.
        let without_host = if run.saw_compiler() { String::new() } else { program.without_host() };
        let (mut report, saved) = run.collect(Ending {
            command: self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            exit_code: Some(ended.exit_code().into()),
            exited: ended.status.code().map(|_| ended.pid),
            warnings: launch.warnings.clone(),
            losses,
            without_host,
        });
        if let Err(error) = saved {
            report.lose(format!("{error:#}"));
        }
        Ok(Compiled { report, ended, said: launch.warnings })
    }

    /// Runs the command for its report alone, with no result folder and without its output.
    pub fn probe(&self, flags: &[String]) -> Result<Compiled> {
        self.probe_with(flags, |command| _ = command.stdout(Stdio::null()))
    }

    /// As [`Self::probe`], with other standard streams.
    pub fn probe_with(&self, flags: &[String], adjust: impl Fn(&mut Command)) -> Result<Compiled> {
        let dir = scratch::dir()?;
        let output = ["--output".into(), dir.path().as_os_str().to_owned()];
        let options = Options::from_words(flags.iter().map(OsString::from).chain(output))?;
        self.compile(&options, adjust)
    }

    /// What to say if files that were compiled with actions skipped may outlive the run.
    pub fn stale_build_warning(&self, report: &Report) -> Option<&'static str> {
        compiler_caches::stale_build_warning(&self.command, report)
    }

    fn plain(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command
    }

    /// The command with actprof in it. An error is a fault of the host or its surroundings.
    fn attach(
        &self,
        program: &Program,
        options: &Options,
        launch: &Launch,
        layout: Option<Layout>,
    ) -> Result<(Command, Option<Bypass>)> {
        let flags = &options.settings().flags;
        if options.needs_valgrind() {
            try_valgrind(&launch.compiler_wrapper)?;
        }
        let loader = attach::prepare(program)?;
        let is_steady = layout.is_some() || flags.iter().any(|flag| flag.needs_steady_addresses());
        let is_debugged = flags.iter().any(|flag| flag.follows_no_child);
        let mut libraries = vec![];
        for (name, bytes) in &launch.preloads {
            libraries.push(attach::preload(name, bytes)?);
        }
        if let Some(layout) = layout {
            libraries.push(attach::preload(layout::LIBRARY_NAME, &layout.library()?)?);
        }
        let spelt = |library: PathBuf| {
            let path = preload::for_any_program(&library)?;
            Ok(if is_steady { steady::padded(&path) } else { path })
        };
        let libraries = libraries.into_iter().chain([loader]).map(spelt);
        let mut command = self.command(program, launch, is_debugged);
        command.env("LD_PRELOAD", preload::list(libraries.collect::<Result<Vec<_>>>()?));
        // A cache would answer each run after the first.
        let bypass =
            Bypass::if_needed(layout.is_some() || flags.iter().any(|at| at.changes_output))?;
        bypass.iter().for_each(|bypass| bypass.apply(&mut command));
        if is_steady {
            steady::even_out(&mut command, !launch.compiler_wrapper.is_empty(), layout);
        }
        Ok((command, bypass))
    }

    fn command(&self, program: &Program, launch: &Launch, is_debugged: bool) -> Command {
        // A debugger follows no child, so the loader starts it for the compiler itself. Python shows
        // only later that it is one.
        let is_python = || {
            Path::new(&self.command[0])
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
        };
        let is_wrapped = if launch.compiler_wrapper.is_empty() {
            false
        } else if is_debugged {
            is_python()
        } else {
            !program.is_build_tool() && !program.has_sanitizer()
        };
        let compiler_wrapper = if is_wrapped { &launch.compiler_wrapper[..] } else { &[] };
        let words: Vec<_> =
            launch.wrapper.iter().chain(compiler_wrapper).chain(&self.command).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).envs(launch.variables.iter().cloned());

        // The loader's sanitizer.c gives the reasons. The user's own options come last and win.
        let mut asan_options = OsString::from("verify_asan_link_order=0:intercept_tls_get_addr=0:");
        asan_options.extend(std::env::var_os("ASAN_OPTIONS"));
        command.env("ASAN_OPTIONS", asan_options);
        if !launch.compiler_wrapper.is_empty() {
            let ended = launch
                .compiler_wrapper
                .iter()
                .flat_map(|word| [word, OsStr::new(WRAPPER_SEPARATOR)]);
            command.env(WRAPPER_VARIABLE, ended.collect::<OsString>());
        }
        command
    }
}

/// Valgrind gives up before it starts a compiler if it has no temporary folder or too little memory.
/// A trial takes as long as a small compile, so there is one only where that may be so.
fn try_valgrind(words: &[OsString]) -> Result<()> {
    let [valgrind, options @ ..] = words else { return Ok(()) };
    if !sys::is_limited() && tempfile::tempfile().is_ok() {
        return Ok(());
    }
    let tool = options.iter().filter(|word| word.as_encoded_bytes().starts_with(b"--tool="));
    let dir = scratch::dir()?;
    let mut trial = Command::new(valgrind);
    trial.args(["--command-line-only=yes", "--quiet", "--vgdb=no"]).args(tool).arg("/bin/true");
    let output = trial.current_dir(&dir).stdin(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "Valgrind does not start here; check TMPDIR and ulimit. It says: {}",
        said.lines().find(|line| !line.trim().is_empty()).unwrap_or("nothing")
    );
    Ok(())
}
