//! The flags of a block, which are those of `actprof run`.

use crate::{Options, plugins};
use actprof_plugin::{Flag, Plugin, Role};
use anyhow::{Context, Result, bail, ensure};
use std::fmt;

/// The flags of `actprof run` that start the command more than once.
const OF_LAUNCHER: [&str; 2] = ["--runs", "--prepare"];

/// A block's flags, sorted by who acts on them.
pub struct Flags {
    pub options: Options,
    /// The values of `--budget`, which the program judges.
    pub budgets: Vec<String>,
    pub is_strict: bool,
    /// As the user wrote them.
    words: Vec<String>,
}

/// The refusal of a flag that works only in a process that `actprof run` has started.
#[derive(Debug)]
pub struct NeedsLauncher(String);

impl fmt::Display for NeedsLauncher {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for NeedsLauncher {}

impl Flags {
    /// The result goes to `folder` unless the words name another.
    pub fn parse(words: Vec<String>, folder: &str) -> Result<Self> {
        let (mut budgets, mut rest) = (vec![], vec![format!("--output={folder}")]);
        let mut given = words.iter();
        while let Some(word) = given.next() {
            let (name, joined) =
                word.split_once('=').map_or((&**word, None), |at| (at.0, Some(at.1)));
            let mut value = || {
                let value = joined.or_else(|| given.next().map(String::as_str));
                value.map(String::from).with_context(|| format!("a value is required for '{name}'"))
            };
            match name {
                "--budget" => budgets.push(value()?),
                "-q" | "--quiet" => {}
                _ if OF_LAUNCHER.contains(&name) => {
                    bail!(needs_launcher(&words, &format!("{name} starts the whole program again")))
                }
                _ => rest.push(word.clone()),
            }
        }
        let options = with_budgets(Options::from_words(rest)?, &budgets)?.or_default()?;
        let is_strict = words.iter().any(|word| word == "--strict");
        let words = if budgets.is_empty() { words } else { options.handler_words() };
        Ok(Self { options, budgets, is_strict, words })
    }

    pub(super) fn needs_launcher(&self, reason: &str) -> NeedsLauncher {
        needs_launcher(&self.words, reason)
    }

    /// Refuses what cannot work inside the runs and blocks `around`. Returns the flags whose numbers
    /// come from one of those, because a process can have only one such handler.
    pub(super) fn check_within<'a>(
        &self,
        around: impl Iterator<Item = &'a Options> + Clone,
    ) -> Result<Vec<&'static str>> {
        let mut borrowed = vec![];
        for plugin in self.options.plugins() {
            let Flag { name, role, collects, .. } = plugin.flag();
            let is_shared = around.clone().any(|outer| outer.settings().has(name));
            if role == Role::Valgrind
                || !is_shared && plugin.needs_launcher(self.options.settings())
            {
                let advice = if is_shared { "; leave it out of the block" } else { "" };
                let reason =
                    format!("--{name} works only on a whole process that actprof starts{advice}");
                bail!(self.needs_launcher(&reason));
            }
            borrowed.extend((is_shared && collects).then_some(name));
        }
        for outer in around {
            if let Some((other, name)) = clash(outer, &self.options) {
                bail!(
                    "--{name} would measure the code that --{other} of the run around this block \
                     adds; leave out one of the two"
                );
            }
        }
        Ok(borrowed)
    }

    /// Why the numbers of a run around this block become false, if they do.
    pub(super) fn harm_to(&self, outer: &Options) -> Option<String> {
        clash(&self.options, outer).map(|(name, other)| {
            format!("--{other} also measured the code that a block's --{name} adds; leave out one of the two")
        })
    }
}

/// A flag of `changing` that alters how the code runs, and one of `native` that needs it unaltered.
fn clash(changing: &Options, native: &Options) -> Option<(&'static str, &'static str)> {
    let first = changing.settings().flags.iter().find(|flag| flag.role.takes_over())?;
    let is_harmed = |flag: &&Flag| {
        flag.role == Role::Native
            || flag.role == Role::OutsideValgrind && first.role == Role::Valgrind
    };
    Some((first.name, native.settings().flags.iter().find(is_harmed)?.name))
}

/// Where no handler flag is given, adds those that measure what the budgets limit.
fn with_budgets(options: Options, budgets: &[String]) -> Result<Options> {
    if options.has_handlers() {
        return Ok(options);
    }
    let mut words = vec![];
    for budget in budgets {
        let (limit, selector) = budget.split_once(" for ").unwrap_or((budget, "*"));
        let metric = limit.rsplit_once('=').map_or("", |(metric, _)| metric.trim());
        let flags = plugins::ALL.iter().map(|plugin| plugin.flag());
        let name = flags
            .filter(|flag| {
                flag.role != Role::Valgrind && flag.metrics.iter().any(|at| at.name == metric)
            })
            .map(|flag| flag.name)
            .next_back()
            .or((metric == "runs").then(|| plugins::CountPlugin.flag().name));
        ensure!(
            name.is_some(),
            "--budget {budget}: no flag measures '{metric}'; write METRIC=AMOUNT, as in instructions=2G"
        );
        words.extend(name.map(|name| format!("--{name}={}", selector.trim())));
    }
    options.with(&Vec::from_iter(words.iter().map(String::as_str)))
}

fn needs_launcher(words: &[String], reason: &str) -> NeedsLauncher {
    let program = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let command = ["actprof".into(), "run".into()]
        .iter()
        .chain(words)
        .cloned()
        .chain(["--".into()])
        .chain(program)
        .collect::<Vec<String>>();
    let command = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
    NeedsLauncher(format!("{reason}. To have actprof start the program, run: {command}"))
}
