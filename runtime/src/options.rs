//! The flags that `actprof run` and the `ACTPROF` variable share.

use crate::plugins::{self, Plugin, Role};
use anyhow::{Context, Result, anyhow, bail};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use std::path::{Path, PathBuf};

/// Where results go without `-o`.
pub const DEFAULT_DIR: &str = "actprof-out";

/// Parsed handler flags, with `-o` and `--append`. Flatten it into a clap command, or [`Self::parse`].
#[derive(Clone, Debug)]
pub struct Options(ArgMatches);

fn handler_args() -> impl Iterator<Item = Arg> {
    plugins::all().flat_map(|plugin| {
        let flag = plugin.flag();
        let selector =
            Arg::new(flag.name).long(flag.name).help(flag.help).value_name(flag.value_name);
        let selector = selector.action(ArgAction::Append).hide(flag.help.is_empty());
        let settings =
            plugin.settings().into_iter().map(move |setting| setting.requires(flag.name));
        [selector].into_iter().chain(settings).map(|arg| arg.help_heading("Handlers"))
    })
}

impl Args for Options {
    fn augment_args(command: Command) -> Command {
        let output = Arg::new("output").short('o').long("output").value_name("DIR");
        let append = Arg::new("append").long("append").action(ArgAction::SetTrue);
        command
            .arg(
                output
                    .value_parser(value_parser!(PathBuf))
                    .default_value(DEFAULT_DIR)
                    .help("The result folder"),
            )
            .arg(append.help("Add to the result in DIR; the default is to replace it"))
            .args(handler_args())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Options {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

impl Options {
    /// Splits `flags` as a shell would, and parses them.
    pub fn parse(flags: &str) -> Result<Self> {
        Self::from_words(shlex::split(flags).context("a quote is not closed")?)
    }

    /// Parses flags that are already split.
    pub fn from_words(
        words: impl IntoIterator<Item = impl Into<std::ffi::OsString> + Clone>,
    ) -> Result<Self> {
        let command = Command::new("ACTPROF").no_binary_name(true).disable_help_flag(true);
        // Accepted so that the flags of a `run` can be pasted; a program keeps its own exit code.
        let command = command.arg(Arg::new("strict").long("strict").action(ArgAction::SetTrue));
        let matches = Self::augment_args(command).try_get_matches_from(words).map_err(|error| {
            let message = error.to_string();
            let cause =
                message.split("\nUsage:").next().unwrap_or_default().trim_start_matches("error: ");
            anyhow!(
                "{}; see `actprof run --help`",
                cause.split_whitespace().collect::<Vec<_>>().join(" ")
            )
        })?;
        Ok(Self(matches))
    }

    /// The handler flags as words that [`Self::from_words`] reads back.
    pub fn handler_words(&self) -> Vec<String> {
        let mut words = vec![];
        for arg in handler_args() {
            let (id, long) = (arg.get_id().as_str(), arg.get_long().unwrap_or_default());
            if self.0.value_source(id) != Some(clap::parser::ValueSource::CommandLine) {
                continue;
            }
            if arg.get_action().takes_values() {
                let values = self.0.get_raw(id).into_iter().flatten();
                words.extend(values.map(|value| format!("--{long}={}", value.to_string_lossy())));
            } else {
                words.push(format!("--{long}"));
            }
        }
        words
    }

    /// These options with more handler flags.
    pub fn with(&self, more: &[&str]) -> Result<Self> {
        let mut words: Vec<std::ffi::OsString> = vec!["--output".into(), self.dir().into()];
        words.extend(self.appends().then(|| "--append".into()));
        words.extend(self.handler_words().into_iter().map(Into::into));
        Self::from_words(words.into_iter().chain(more.iter().map(Into::into)))
    }

    /// Whether any handler flag was given.
    pub fn has_handlers(&self) -> bool {
        self.plugins().next().is_some()
    }

    /// These options, timing every pass if they have no handler.
    pub fn or_default(&self) -> Result<Self> {
        self.with(if self.has_handlers() { &[] } else { &["--time=*"] })
    }

    /// The result folder.
    pub fn dir(&self) -> &Path {
        self.setting::<PathBuf>("output").map_or(Path::new(DEFAULT_DIR), PathBuf::as_path)
    }

    pub(crate) fn appends(&self) -> bool {
        self.setting("append") == Some(&true)
    }

    /// The value of a plugin's setting.
    pub(crate) fn setting<T: Clone + Send + Sync + 'static>(&self, id: &str) -> Option<&T> {
        self.0.try_get_one(id).ok().flatten()
    }

    /// Every value of a flag that takes text.
    pub fn values(&self, id: &str) -> Vec<&str> {
        self.0
            .try_get_many::<String>(id)
            .ok()
            .flatten()
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect()
    }

    /// The plugins whose flags were given, outermost first.
    pub(crate) fn plugins(&self) -> impl Iterator<Item = &'static dyn Plugin> {
        plugins::all().filter(|plugin| self.0.contains_id(plugin.flag().name))
    }

    fn valgrind_flags(&self) -> impl Iterator<Item = &'static str> {
        self.plugins()
            .map(|plugin| plugin.flag())
            .filter(|flag| flag.role == Role::Valgrind)
            .map(|flag| flag.name)
    }

    /// Whether the compiler will run under Valgrind.
    pub fn needs_valgrind(&self) -> bool {
        self.valgrind_flags().next().is_some()
    }

    /// Why a plugin's numbers would be false beside the other flags, if they would.
    pub(crate) fn falsifies(&self, plugin: &dyn Plugin) -> Option<String> {
        let flag = plugin.flag();
        self.valgrind_flags().next().filter(|_| flag.role == Role::Native).map(|valgrind| {
            format!(
                "--{0} would measure Valgrind, which --{valgrind} needs, so it only counts runs; \
                 give --{0} a run of its own",
                flag.name
            )
        })
    }

    /// Refuses bad selectors and flags that cannot be combined.
    pub(crate) fn check(&self) -> Result<()> {
        if let [first, second, ..] = self.valgrind_flags().collect::<Vec<_>>()[..] {
            bail!(
                "--{first} and --{second} need different Valgrind tools; give each a run of its own"
            );
        }
        self.plugins()
            .try_for_each(|plugin| plugin.check(self).context(format!("--{}", plugin.flag().name)))
    }
}
