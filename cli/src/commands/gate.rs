//! `actprof gate`

use crate::revisions::find::{self, Judgement};
use crate::revisions::{Measurer, Outcome, Recipe, base, comment, forget_result};
use crate::view::{Format, printable};
use crate::{output, scratch};
use actprof_report::history::Entry;
use actprof_report::{Comparison, EXIT_OVER_LIMIT, LimitFlags};
use actprof_runtime::{DEFAULT_DIR, say};
use actprof_stacks::FOLDED_FILE;
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

const PICTURES: [&str; 3] = ["diff.md", "diff.html", "diff.svg"];

#[derive(clap::Args)]
#[command(
    mut_arg("output", |arg| arg.hide_default_value(true).help("Where the results and pages go [default: actprof's cache]")),
    mut_arg("append", |arg| arg.hide(true)),
    after_help = "With no handler flag it counts the instructions of the whole compile, in 5 runs a \
                  side, and with no limit each action may grow by 1%. It exits as diff does."
)]
pub struct Args {
    /// The revision to compare HEAD with [default: what the CI job names, where the branch began,
    /// or HEAD's parent]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Keep each commit's result in this folder, and build no base that is there
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// After a failure, bisect to the first commit over a limit, and print its hash last
    #[arg(long)]
    find: bool,
    /// Also sample these actions of each side that is built, for flamegraphs of time
    #[arg(long, value_name = "SEL")]
    sample: Vec<String>,
    /// In a job for a GitHub pull request, keep one comment on it up to date
    #[arg(long)]
    comment: bool,
    /// How to print the changes
    #[arg(long, default_value = "table")]
    format: Format,
    /// Show every action and unit
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    limits: LimitFlags,
}

/// A gate whose usage was accepted.
struct Gate<'a> {
    args: &'a Args,
    measurer: Measurer<'a>,
    base: String,
    head: String,
    out: PathBuf,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        self.limits.check()?;
        actprof_core::select::Selection::parse(&self.sample).context("--sample")?;
        let measurer = Measurer::new(&self.recipe, self.store.as_deref())?;
        let repository = &measurer.repository;
        let head = repository.resolve("HEAD").context("the repository has no commit yet")?;
        let base = base::find(repository, self.base.as_deref(), &head)?;
        if repository
            .text(&["status", "--porcelain", "--untracked-files=no"])
            .is_ok_and(|at| !at.is_empty())
        {
            say("warning", "the gate measures HEAD, without the changes that are not committed");
        }
        // The working tree gets no folder that the user did not name.
        let is_named = self.recipe.options.dir() != Path::new(DEFAULT_DIR)
            || std::env::args_os()
                .any(|word| word.as_encoded_bytes().ends_with(DEFAULT_DIR.as_bytes()));
        let out = match is_named {
            true => std::path::absolute(self.recipe.options.dir())?,
            false => measurer.home().join("results"),
        };
        fs::create_dir_all(&out).with_context(|| format!("cannot write to {}", out.display()))?;
        PICTURES.iter().for_each(|name| _ = fs::remove_file(out.join(name)));
        let gate = Gate { args: &self, measurer, base, head, out };
        let code = gate.run();
        // A request to stop is the cause of whatever failed after it.
        gate.measurer.interrupts.check().and(code)
    }
}

impl Gate<'_> {
    fn run(&self) -> Result<u8> {
        let (head, inputs) = self.measure_both()?;
        let dirs = ["base", "head"].map(|side| self.out.join(side));
        let limits = self
            .args
            .limits
            .or_one_percent(head.leading_metric().map_or("instructions", |at| at.name));
        let code = Comparison::with(&dirs, &limits, true, |comparison| self.show(comparison))?;
        if !self.args.find || code != EXIT_OVER_LIMIT {
            return Ok(code);
        }
        let scratch = scratch::dir()?;
        let dirs = [self.out.join("base"), scratch.path().join("candidate")];
        let mut judge = |commit: &str| {
            if !self.take_stored(commit, &head, &dirs[1])?
                && let Outcome::Broken(reason) = self.measurer.measure(
                    ("a candidate", commit),
                    (&self.head, &inputs),
                    &dirs[1],
                )?
            {
                say("stepping over it", &reason);
                return Ok(Judgement::Unknown);
            }
            Comparison::with(&dirs, &limits, false, |comparison| {
                Ok(match comparison.exit_code() {
                    0 => Judgement::Within,
                    EXIT_OVER_LIMIT => Judgement::Over,
                    _ => {
                        comparison.say_doubts();
                        Judgement::Unknown
                    }
                })
            })
        };
        let repository = &self.measurer.repository;
        let guilty = find::first_over_limit(repository, (&self.base, &self.head), &mut judge)?;
        let subject = printable(&repository.commit(&guilty)?.subject);
        output::print(|out| {
            writeln!(out, "\nThe first commit over a limit is: {subject}\n{guilty}")
        })?;
        Ok(code)
    }

    /// Fills the folders `base` and `head`. Returns the head's entry, and the inputs of both.
    fn measure_both(&self) -> Result<(Entry, BTreeSet<PathBuf>)> {
        let (named, base_dir) = (self.measurer.inputs(&self.head, None)?, self.out.join("base"));
        // Only the head's result shows whether a stored base is comparable.
        let stored = self.measurer.stored(&self.base)?;
        let built =
            stored.is_empty().then(|| self.measure("base", &self.base, &named)).transpose()?;
        let head = self.measure("head", &self.head, &named)?;
        let inputs = self.measurer.inputs(&self.head, Some(&self.out.join("head")))?;
        let changed = self.measurer.changed(&self.base, &self.head, &inputs);
        for input in &changed {
            say(
                "note",
                &format!(
                    "the input {} has changed; both sides compile the head's",
                    input.display()
                ),
            );
        }
        let has_base = match built {
            Some(_) => changed.is_subset(&named),
            None => self.take_stored(&self.base, &head, &base_dir)?,
        };
        if !has_base {
            self.measure("base", &self.base, &inputs)?;
        }
        Ok((head, inputs))
    }

    fn measure(&self, side: &str, commit: &str, inputs: &BTreeSet<PathBuf>) -> Result<Entry> {
        let (dir, sampled) = (self.out.join(side), self.out.join(format!("{side}-sampled")));
        let entry = match self.measurer.measure((side, commit), (&self.head, inputs), &dir)? {
            Outcome::Measured(entry) => *entry,
            Outcome::Broken(reason) => bail!(reason),
        };
        // Samples only illustrate, so they never decide the verdict.
        let flags = Vec::from_iter(self.args.sample.iter().map(|at| format!("--flamegraph={at}")));
        if !flags.is_empty() && self.measurer.measure_again(&flags, &sampled)?.success() {
            let _ = fs::copy(sampled.join(FOLDED_FILE), dir.join(FOLDED_FILE));
        }
        Ok(entry)
    }

    /// Unpacks a stored result of `commit` that is comparable with the head's, or says why none is.
    fn take_stored(&self, commit: &str, head: &Entry, dir: &Path) -> Result<bool> {
        let mut stored = self.measurer.stored(commit)?;
        stored.sort_by_key(|entry| {
            (entry.difference(head).is_some(), entry.workload != head.workload)
        });
        let Some(entry) = stored.first() else { return Ok(false) };
        forget_result(dir)?;
        let obstacle =
            entry.difference(head).or_else(|| Some(format!("{:#}", entry.unpack(dir).err()?)));
        let short = entry.commit.short();
        match &obstacle {
            None => say("stored", &format!("{short} is not built again")),
            Some(reason) => {
                let _ = fs::remove_file(dir.join(actprof_results::REPORT_FILE));
                say(
                    "note",
                    &format!("the stored result of {short} is not comparable, since {reason}"),
                );
            }
        }
        Ok(obstacle.is_none())
    }

    fn show(&self, comparison: &Comparison) -> Result<u8> {
        comparison.say_doubts();
        let markdown = comparison.text(Format::Markdown)?;
        let svg = comparison.flamegraph().ok().flatten();
        let pictures = [Some(markdown.clone()), Some(comparison.text(Format::Html)?), svg];
        for (name, picture) in
            PICTURES.iter().zip(pictures).filter_map(|(name, at)| Some((name, at?)))
        {
            let path = self.out.join(name);
            fs::write(&path, picture)
                .with_context(|| format!("cannot write {}", path.display()))?;
            say("wrote", &path.display().to_string());
        }
        let summary = base::variable("GITHUB_STEP_SUMMARY").map(|path| {
            let file = File::options().create(true).append(true).open(path);
            file.and_then(|mut file| file.write_all(markdown.as_bytes())).context("no job summary")
        });
        let workload = crc32fast::hash(&serde_json::to_vec(&self.measurer.workload)?);
        let comment =
            self.args.comment.then(|| comment::update(workload, &markdown).context("no comment"));
        for error in summary.into_iter().chain(comment).filter_map(Result::err) {
            say("warning", &format!("{error:#}"));
        }
        output::print(|out| comparison.write(self.args.format, self.args.all, out))?;
        Ok(comparison.exit_code())
    }
}
