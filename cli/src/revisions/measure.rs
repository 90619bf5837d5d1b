//! From a commit to its result.

use super::checkout::Checkout;
use super::git::{LOCATION_VARIABLES, Repository};
use super::setting;
use crate::compiler_caches;
use crate::labels::Labels;
use crate::layout;
use crate::process::{self, Interrupts};
use crate::runs::Runs;
use actprof_report::history::{COMMAND, Conditions, Entry, Store};
use actprof_report::{CHECKOUT_LABEL, view};
use actprof_results::{Folder, REPORT_FILE, Stored};
use actprof_runtime::{Options, say};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::stderr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs};

const DEFAULT_RUNS: u32 = 5;
/// The front end and the process's remainder are part of a compile's cost too.
const DEFAULT_FLAGS: [&str; 3] =
    ["--instructions=*", "--instructions=phase:outer", "--instructions=process:*"];

/// How to build and measure a commit.
#[derive(clap::Args)]
pub struct Recipe {
    /// A shell command that builds the compiler, run in a checkout of each commit
    #[arg(long, value_name = "CMD")]
    build: Option<String>,
    /// In place of COMMAND: a shell command that starts actprof itself, with the flags in "$@"
    #[arg(long, value_name = "CMD", conflicts_with = "command")]
    profile: Option<String>,
    /// A file or folder that the compile reads, beside those that are found by themselves
    #[arg(long, value_name = "PATH")]
    input: Vec<PathBuf>,
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    pub options: Options,
    /// The compiler's command, run in the checkout
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Recipe {
    pub fn has_command(&self) -> bool {
        self.profile.is_some() || !self.command.is_empty()
    }
}

pub enum Outcome {
    Measured(Box<Entry>),
    /// The commit does not build, or its compile fails. The text says which.
    Broken(String),
}

pub struct Measurer<'a> {
    recipe: &'a Recipe,
    runs: Runs,
    /// Those of the last run, and of the runs before it.
    flags: Vec<String>,
    brief_flags: Vec<String>,
    pub repository: Repository,
    /// The way from the top of the repository to the folder that commands run in.
    inside: PathBuf,
    checkout: Checkout,
    store: Option<Store>,
    pub workload: Conditions,
    pub interrupts: Interrupts,
}

impl<'a> Measurer<'a> {
    /// Refuses bad usage before anything is built.
    pub fn new(recipe: &'a Recipe, store: Option<&Path>) -> Result<Self> {
        ensure!(
            recipe.has_command(),
            "there is nothing to measure; put the compiler's command after --"
        );
        ensure!(
            !recipe.options.appends(),
            "each commit has a result of its own; leave out --append"
        );
        let more = if recipe.options.has_handlers() { &[][..] } else { &DEFAULT_FLAGS };
        let options = recipe.options.with(more)?;
        options.check()?;
        let (repository, inside) = Repository::find()?;
        let runs = Runs { runs: recipe.runs.runs.or(Some(DEFAULT_RUNS)), ..recipe.runs.clone() };
        let (flags, words) =
            (options.handler_words(), recipe.command.iter().map(|at| at.to_string_lossy()));
        let command = shlex::try_join(Vec::from_iter(words).iter().map(|word| &**word))?;
        let workload = [
            (COMMAND, recipe.profile.clone().unwrap_or(command)),
            ("the flags", flags.join(" ")),
            ("--build", recipe.build.clone().unwrap_or_default()),
            ("--prepare", runs.prepare.clone().unwrap_or_default().to_string_lossy().into()),
            ("the folder", inside.display().to_string()),
        ];
        let workload = workload.map(|(name, value)| (name.into(), value)).into();
        let (store, checkout) =
            (store.map(Store::create).transpose()?, Checkout::open(&repository)?);
        let interrupts = Interrupts::watch()?;
        let brief_flags = options.brief()?.handler_words();
        Ok(Self {
            recipe,
            runs,
            flags,
            brief_flags,
            repository,
            inside,
            checkout,
            store,
            workload,
            interrupts,
        })
    }

    /// A folder of this repository's that is outside its working tree.
    pub fn home(&self) -> &Path {
        &self.checkout.home
    }

    /// A commit's stored entries that have enough runs, the last stored first.
    pub fn stored(&self, commit: &str) -> Result<Vec<Entry>> {
        let mut entries = self.store.iter().try_fold(vec![], |_, store| store.entries(commit))?;
        entries.retain(|entry| entry.runs.count >= self.runs.count() as usize);
        Ok(entries)
    }

    /// The input files of a commit that `--input`, the command or the result in `dir` names, as
    /// paths from the top of the repository. Those outside it are absolute.
    pub fn inputs(&self, commit: &str, dir: Option<&Path>) -> Result<BTreeSet<PathBuf>> {
        let from_top = |named: &Path| {
            let named = setting::from_top(&self.checkout.tree, &self.inside, named);
            named.strip_prefix(&self.repository.0).map(Path::to_path_buf).unwrap_or(named)
        };
        let coverage = dir.map(Stored::load).transpose()?.and_then(|result| result.head.coverage());
        let mut named =
            BTreeSet::from_iter(coverage.iter().flatten().map(|(at, _)| from_top(at.as_ref())));
        let is_outside = |path: &&PathBuf| path.is_absolute() && path.is_file();
        let outside = Vec::from_iter(named.iter().filter(is_outside).cloned());
        let words =
            self.workload[COMMAND].split(|at: char| at.is_whitespace() || "\"'<=;".contains(at));
        named.extend(words.map(|word| from_top(word.as_ref())));
        named.extend(self.recipe.command.iter().map(|word| from_top(word.as_ref())));
        let mut inputs = setting::plain_files(&self.repository, commit, &named)?;
        inputs.extend(outside.into_iter().chain(self.recipe.input.iter().map(|at| from_top(at))));
        Ok(inputs)
    }

    /// Those of `inputs` that differ between two commits.
    pub fn changed(&self, base: &str, head: &str, inputs: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let differs = |input: &&PathBuf| {
            let version =
                |commit| setting::inputs(&self.repository, commit, &[(*input).clone()].into());
            version(base) != version(head)
        };
        inputs.iter().filter(differs).cloned().collect()
    }

    /// Builds a commit and measures it into `dir`, with the `inputs` as the commit `inputs_of` has
    /// them. `side` is what messages call it.
    pub fn measure(
        &self,
        (side, commit): (&str, &str),
        (inputs_of, inputs): (&str, &BTreeSet<PathBuf>),
        dir: &Path,
    ) -> Result<Outcome> {
        let described = self.repository.commit(commit)?;
        let shown =
            format!("{side} ({} {})", described.short(), view::printable(&described.subject));
        say("building", &shown);
        forget_result(dir)?;
        self.checkout.switch(commit)?;
        let built =
            self.recipe.build.as_ref().map(|build| self.run(&mut shell(build))).transpose()?;
        self.interrupts.check()?;
        self.checkout.settle()?;
        if let Some(status) = built.filter(|status| !status.success()) {
            return Ok(Outcome::Broken(format!("the build of {side} failed with {status}")));
        }
        // Both sides compile the same inputs, or a change to an input would pass for the compiler's.
        let in_repository =
            Vec::from_iter(inputs.iter().filter(|path| path.is_relative()).cloned());
        self.checkout.take(inputs_of, &in_repository).context("an input is missing")?;

        let mut status = ExitStatus::default();
        let added = self.runs.repeat(dir, &|command| self.place(command), |turn| {
            say("measuring", &format!("{shown}, run {} of {}", turn.number, self.runs.count()));
            let flags = if turn.is_last { &self.flags } else { &self.brief_flags };
            let mut run = self.profiler(flags, turn.dir)?;
            run.envs(turn.layout.map(|layout| (layout::VARIABLE, layout.0.to_string())));
            self.place(&mut run);
            run.stdin(Stdio::null()).stdout(Stdio::null());
            status = process::run(if turn.is_last { &mut run } else { run.stderr(Stdio::null()) })?
                .status;
            Ok(status)
        })?;
        self.interrupts.check()?;
        if !status.success() {
            return Ok(Outcome::Broken(format!("the compile of {side} failed with {status}")));
        }
        let has_result = Stored::load(dir).is_ok_and(|result| !result.head.command.is_empty());
        ensure!(has_result, "the command wrote no result; give actprof the flags in \"$@\"");
        added.warnings.iter().for_each(|warning| say("warning", warning));

        let tree = self.checkout.tree.display().to_string();
        let mut labels = self.recipe.labels.clone();
        labels.label.extend([("commit".into(), commit.into()), (CHECKOUT_LABEL.into(), tree)]);
        labels.store(dir)?;
        let report = Stored::load(dir)?.head;
        let mut conditions =
            setting::inputs(&self.repository, commit, &self.inputs(commit, Some(dir))?);
        conditions.extend(setting::inputs(&self.repository, inputs_of, inputs));
        conditions.extend(setting::tools(
            dir,
            &report,
            &self.checkout.tree,
            self.recipe.build.is_some(),
        ));
        let entry = Entry::new(described, self.workload.clone(), conditions, dir)?;
        let is_whole = report.complete || !report.unattached().is_empty();
        if let Some(store) = self.store.as_ref().filter(|_| is_whole && !entry.metrics.is_empty()) {
            // The verdict does not depend on the store.
            let _ = store.add(&entry).inspect_err(|error| say("warning", &format!("{error:#}")));
        }
        Ok(Outcome::Measured(Box::new(entry)))
    }

    /// Runs the compile of the commit that was measured last once more, with other flags.
    pub fn measure_again(&self, flags: &[String], dir: &Path) -> Result<ExitStatus> {
        forget_result(dir)?;
        if let Some(prepare) = &self.runs.prepare {
            self.run(Command::new("sh").arg("-c").arg(prepare))?;
        }
        let mut run = self.profiler(flags, dir)?;
        self.place(&mut run);
        Ok(process::run(run.stdin(Stdio::null()).stdout(Stdio::null()))?.status)
    }

    fn place(&self, command: &mut Command) {
        let dir = self.checkout.tree.join(&self.inside);
        LOCATION_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        command.env_remove(super::comment::TOKEN_VARIABLE).env("PWD", &dir).current_dir(dir);
    }

    /// Standard output is the verdict's, so a build writes to standard error.
    fn run(&self, command: &mut Command) -> Result<ExitStatus> {
        self.place(command);
        Ok(process::run(command.stdin(Stdio::null()).stdout(stderr()))?.status)
    }

    fn profiler(&self, flags: &[String], dir: &Path) -> Result<Command> {
        let mut run = match &self.recipe.profile {
            Some(script) => shell(script),
            None => {
                let mut run = Command::new(env::current_exe()?);
                run.arg("run");
                run
            }
        };
        // A cache may speed up the build, but must not answer for the compiler that is measured.
        run.env(compiler_caches::VARIABLE, "off").args(flags).arg("--quiet").arg("-o").arg(dir);
        if self.recipe.profile.is_none() {
            run.arg("--").args(self.recipe.command.iter().map(|word| self.in_checkout(word)));
        }
        Ok(run)
    }

    /// A path into the user's working tree would measure that tree's compiler for every commit.
    fn in_checkout(&self, word: &OsStr) -> OsString {
        let moved = || {
            let top = format!("{}/", self.repository.0.to_str()?);
            let (before, relative) = word.to_str()?.split_once(&top)?;
            let path = self.checkout.tree.join(relative);
            path.exists().then(|| [OsStr::new(before), path.as_os_str()].join(OsStr::new("")))
        };
        moved().unwrap_or_else(|| word.into())
    }
}

/// A script of several lines stops at the first that fails, where bash is there to do that in pipes.
fn shell(script: &str) -> Command {
    let bash = which::which("bash").ok();
    let mut shell = Command::new(bash.as_deref().unwrap_or("sh".as_ref()));
    shell.args(bash.iter().flat_map(|_| ["-o", "pipefail"])).args(["-ec", script, "gate"]);
    shell
}

/// An earlier result must not stand in for the next one, or be added to by `--append`.
pub fn forget_result(dir: &Path) -> Result<()> {
    if dir.join(REPORT_FILE).exists() {
        Folder::open(dir, &[], false)?.clear()?;
        // The gate may have put these there, and then the report does not list them.
        for file in [actprof_report::runs::FILE, actprof_stacks::FOLDED_FILE] {
            let _ = fs::remove_file(dir.join(file));
        }
    }
    Ok(())
}
