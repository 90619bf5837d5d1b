//! `actprof bisect`
//!
//! A first compile lists the selected runs in the order they began. Each later one lets the first
//! so many through and skips the rest. Runs are named by unit and number, so up to the cut a compile
//! is the same as the first one, with threads too.

use crate::compile::{Compiled, Target};
use crate::process::{self, Ended};
use crate::scratch;
use crate::view::{self, count};
use actprof_core::select::{Selection, print_name};
use actprof_runtime::journal::{self, Attempt};
use actprof_runtime::say;
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{Write, stderr, stdout};
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(clap::Args)]
pub struct Args {
    /// The actions to suspect; all others always run
    #[arg(value_name = "SEL", required = true)]
    selectors: Vec<String>,
    /// A shell command that exits with 0 if the compile's result is good. It gets the compiler's
    /// stdout as its stdin, and the compiler's exit code in ACTPROF_EXIT_CODE
    #[arg(long, value_name = "COMMAND")]
    test: String,
    #[command(flatten)]
    target: Target,
}

struct Search<'a> {
    args: &'a Args,
    dir: &'a Path,
}

struct Trial {
    compiled: Compiled,
    good: bool,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        Selection::parse(&self.selectors)?;
        let dir = scratch::dir()?;
        let search = Search { args: &self, dir: dir.path() };
        let suspects = search.suspects()?;
        let culprit = &suspects[search.first_bad(&suspects)?];
        writeln!(stdout(), "{}", search.cure(culprit)?)?;
        let command = self.target.command.iter().map(|word| word.to_string_lossy());
        let words: Vec<_> =
            [one_run(culprit).into(), "--".into()].into_iter().chain(command).collect();
        let words = shlex::try_join(words.iter().map(|word| &**word))?;
        say("bisect", &format!("to save its IR: actprof run --dump {words}"));
        Ok(0)
    }
}

impl Search<'_> {
    fn journal_flags(&self, setting: &str, path: &Path) -> Vec<String> {
        let selectors = self.args.selectors.iter().map(|selector| format!("--journal={selector}"));
        selectors.chain([format!("--{setting}={}", path.display())]).collect()
    }

    /// Compiles and tests, and tells the user the verdict after `what`.
    fn trial(&self, what: &str, flags: &[String], errors: fn() -> Stdio) -> Result<Trial> {
        let output = self.dir.join("stdout");
        let stdout = File::create(&output)?;
        let compiled = self.args.target.probe_with(flags, |command| {
            let stdout = stdout.try_clone().map_or(Stdio::null(), Stdio::from);
            command.stdin(input_again()).stdout(stdout).stderr(errors());
        })?;
        stop_if_interrupted(&compiled.ended)?;
        let exit_code = compiled.ended.exit_code();
        let mut test = Command::new("sh");
        test.args(["-c", &self.args.test]).env("ACTPROF_EXIT_CODE", exit_code.to_string());
        let tested = process::run(test.stdin(File::open(output)?).stdout(stderr()))?;
        stop_if_interrupted(&tested)?;
        ensure!(
            !matches!(tested.exit_code(), 126 | 127),
            "the shell cannot run the test; check --test"
        );
        let good = tested.status.success();
        let failure = if exit_code == 0 {
            String::new()
        } else {
            format!(" (the compiler exited with {exit_code})")
        };
        say("bisect", &format!("{what}: {}{failure}", if good { "good" } else { "bad" }));
        Ok(Trial { compiled, good })
    }

    fn suspects(&self) -> Result<Vec<Attempt>> {
        let flags = self.journal_flags("journal-dir", self.dir);
        let Trial { compiled, good } =
            self.trial("with nothing skipped", &flags, Stdio::inherit)?;
        let mut attempts = journal::read(self.dir)?;
        say_untried(&attempts);
        attempts.retain(|attempt| attempt.optional);
        if attempts.is_empty() {
            compiled.say_warnings();
            bail!("no selected action ran that can be skipped, so there is nothing to bisect");
        }
        ensure!(
            !good,
            "the test is always good, even with nothing skipped; make it exit with another code than 0 \
             for the bad result, or test $ACTPROF_EXIT_CODE to find a crash"
        );
        if let Some(warning) = self.args.target.stale_build_warning(&compiled.report) {
            say(
                "warning",
                &format!("the command must compile everything each time; afterwards {warning}"),
            );
        }
        let (all, mut seen) = (attempts.len(), HashSet::new());
        attempts.retain(|attempt| seen.insert((attempt.key.clone(), attempt.run)));
        if attempts.len() < all {
            say(
                "warning",
                "several compilations have the same action and unit, and are skipped together",
            );
        }
        Ok(attempts)
    }

    fn is_good_with(&self, suspects: &[Attempt], running: usize, step: &str) -> Result<bool> {
        let cutoff = self.dir.join("cutoff.json");
        journal::write_cutoff(&suspects[..running], &cutoff)?;
        let what = format!(
            "{step}, with the first {} of {} runs",
            count(running as u64),
            count(suspects.len() as u64)
        );
        Ok(self.trial(&what, &self.journal_flags("journal-cutoff", &cutoff), Stdio::null)?.good)
    }

    /// The index of the run with which the result turns bad.
    fn first_bad(&self, suspects: &[Attempt]) -> Result<usize> {
        const FLAKY: &str = "the test is flaky: the same compile was both good and bad; make the test and the compiler repeatable";
        let (mut good, mut bad) = (0, suspects.len());
        if !self.is_good_with(suspects, good, "to start")? {
            ensure!(!self.is_good_with(suspects, good, "to be sure")?, FLAKY);
            bail!(
                "the test is always bad, even with every selected run skipped; the cause is not selected, \
                 or the test needs a selected action, which you can leave out with '!NAME'"
            );
        }
        while bad - good > 1 {
            let (middle, steps) = (good.midpoint(bad), (bad - good).next_power_of_two().ilog2());
            let is_good = self.is_good_with(suspects, middle, &format!("{steps} to go"))?;
            *(if is_good { &mut good } else { &mut bad }) = middle;
        }
        ensure!(
            !self.is_good_with(suspects, bad, "to be sure")?
                && self.is_good_with(suspects, good, "to be sure")?,
            FLAKY
        );
        Ok(good)
    }

    /// The narrowest selector for the culprit that mends the result by itself.
    fn cure(&self, culprit: &Attempt) -> Result<String> {
        let one_run = one_run(culprit);
        say("bisect", &format!("the result turns bad with {one_run}"));
        // A skipped pattern is tried again, and a later run of a pass does what the skipped one left.
        for selector in [one_run.clone(), format!("{one_run}-")] {
            if self
                .trial(
                    &format!("with only {selector} skipped"),
                    &[format!("--skip={selector}")],
                    Stdio::null,
                )?
                .good
            {
                return Ok(selector);
            }
        }
        say("warning", "skipping it is not enough, so a later action goes wrong too");
        Ok(one_run)
    }
}

fn one_run(attempt: &Attempt) -> String {
    let [kind, name, unit] = &*attempt.key;
    format!("{}#{}", view::selector(kind, name, unit), attempt.run)
}

/// Names the selected actions that always run, since the cause may be among them.
fn say_untried(attempts: &[Attempt]) {
    let required = attempts.iter().filter(|attempt| !attempt.optional);
    let keys: BTreeSet<_> = required.map(|attempt| (&attempt.key[0], &attempt.key[1])).collect();
    let names: Vec<_> = keys.into_iter().map(|(kind, name)| print_name(kind, name)).collect();
    if !names.is_empty() {
        say(
            "bisect",
            &format!("not tried, because the compiler requires them: {}", names.join(", ")),
        );
    }
}

fn stop_if_interrupted(ended: &Ended) -> Result<()> {
    let Some(signal) = ended.interrupt else { return Ok(()) };
    process::die_later_by(signal);
    bail!("interrupted")
}

/// Every compile must read the same input, which only a file can give.
fn input_again() -> Stdio {
    let input = Path::new("/dev/stdin");
    input.is_file().then(|| File::open(input).ok()).flatten().map_or(Stdio::null(), Stdio::from)
}
