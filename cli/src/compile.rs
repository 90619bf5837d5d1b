//! One compile under actprof, from the command line to the report.

use crate::attach::{self, Program};
use crate::process::{self, Ended};
use crate::{progress, steady};
use actprof_preload::{WRAPPER_SEPARATOR, WRAPPER_VARIABLE};
use actprof_results::Report;
use actprof_runtime::{Ending, Launch, Options, Run, say};
use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// The compiler to run.
#[derive(clap::Args)]
pub struct Target {
    /// The llvm-config whose headers match the compiler, where actprof does not find them
    #[arg(long, value_name = "PATH")]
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

impl Compiled {
    pub fn say_warnings(&self) {
        let unsaid = self.report.warnings.iter().filter(|warning| !self.said.contains(warning));
        unsaid.for_each(|warning| say("warning", warning));
    }
}

impl Target {
    /// Runs the command, once `adjust` has had its say on the standard streams. An error means that
    /// it did not start.
    pub fn compile(
        &self,
        options: &Options,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Compiled> {
        let program = Program::find(&self.command[0])?;
        let run = Run::prepare(options)?;
        let mut launch = run.launch()?;
        launch.warnings.extend(program.unreached_mlir(&self.command));
        let loader = attach::prepare(&program, self.llvm_config.as_deref(), &mut launch)?;
        let is_counted = !options.values("callgrind").is_empty();
        let loader = if is_counted { steady::padded(&loader) } else { loader };
        let mut command = self.command(&program, &launch, loader)?;
        if is_counted {
            steady::even_out(&mut command);
        }
        adjust(&mut command);
        launch.warnings.iter().for_each(|warning| say("warning", warning));

        run.begin()?;
        let ended = progress::show_while(run.work(), || process::run(&mut command));
        let failures = launch.afterwards.into_iter().filter_map(|step| step().err());
        let mut losses: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
        let ended = ended?;
        if ended.status.code().is_none() {
            losses.push(format!("the command was ended by {}", ended.status));
        } else if ended.interrupt.is_some() {
            losses.push("the command was interrupted".into());
        }
        let (mut report, saved) = run.collect(Ending {
            command: self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            exit_code: Some(ended.exit_code().into()),
            exited: ended.status.code().map(|_| ended.pid),
            warnings: launch.warnings.clone(),
            losses,
            without_host: program.without_host(),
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
    pub fn probe_with(
        &self,
        flags: &[String],
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Compiled> {
        let dir = tempfile::tempdir()?;
        let output = ["--output".into(), dir.path().as_os_str().to_owned()];
        let options = Options::from_words(flags.iter().map(OsString::from).chain(output))?;
        self.compile(&options, adjust)
    }

    fn command(&self, program: &Program, launch: &Launch, loader: PathBuf) -> Result<Command> {
        let is_wrapped = !program.is_build_tool() && !program.has_sanitizer;
        let compiler_wrapper = if is_wrapped { &launch.compiler_wrapper[..] } else { &[] };
        let words: Vec<_> =
            launch.wrapper.iter().chain(compiler_wrapper).chain(&self.command).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).envs(launch.variables.iter().cloned());

        let mut preloads: Vec<OsString> = std::env::var_os("LD_PRELOAD").into_iter().collect();
        let libraries = launch.preloads.iter().map(|(name, bytes)| attach::preload(name, bytes));
        for library in libraries.chain([Ok(loader)]) {
            let library = library?;
            let is_listable =
                !library.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte));
            ensure!(
                is_listable,
                "{} cannot be preloaded; set {} to a path with no space or colon",
                library.display(),
                attach::CACHE_VARIABLE
            );
            preloads.push(library.into());
        }
        command.env("LD_PRELOAD", preloads.join(OsStr::new(":")));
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
        Ok(command)
    }
}
