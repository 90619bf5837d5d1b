//! The flags that `actprof run` and the `ACTPROF` variable share.

#[cfg(not(actprof_library))]
mod help;
mod parse;

use crate::plugins;
use crate::whole::DEFAULT_SELECTORS;
use actprof_core::select::Selection;
use actprof_plugin::{Flag, Plugin, Role, Settings, Takes};
use actprof_results::Rerun;
use anyhow::{Context, Result, bail};
use parse::Unknown;
use std::ffi::OsString;
use std::path::Path;

/// Where results go without `-o`.
pub const DEFAULT_DIR: &str = "actprof-out";

/// Parsed handler flags, with `-o` and `--append`. Flatten it into a clap command, or [`Self::parse`].
#[derive(Clone, Debug)]
pub struct Options {
    settings: Settings,
    appends: bool,
    unknown: Vec<Unknown>,
}

/// A handler flag or one of its settings.
struct Declared {
    name: &'static str,
    takes: Takes,
    #[cfg_attr(actprof_library, allow(dead_code))]
    help: &'static str,
    /// The handler flag that it is or belongs to.
    flag: &'static str,
}

fn declared() -> impl Iterator<Item = Declared> {
    plugins::ALL.iter().flat_map(|plugin| {
        let Flag { name: flag, help, value_name, settings, .. } = plugin.flag();
        let settings = settings.iter().map(|setting| (setting.name, setting.takes, setting.help));
        let all = [(flag, Takes::Many(value_name), help)].into_iter().chain(settings);
        all.map(move |(name, takes, help)| Declared { name, takes, help, flag })
    })
}

impl Options {
    fn new(mut settings: Settings, appends: bool, unknown: Vec<Unknown>) -> Self {
        let flags = plugins::ALL.iter().map(|plugin| plugin.flag());
        settings.flags = flags.filter(|flag| settings.has(flag.name)).collect();
        Self { settings, appends, unknown }
    }

    /// Splits `flags` as a shell would, and parses them.
    pub fn parse(flags: &str) -> Result<Self> {
        let options = Self::parse_known(flags)?;
        options.refuse_unknown().map(|()| options)
    }

    /// Parses flags that are already split.
    pub fn from_words(
        words: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<Self> {
        let options = parse::words(words.into_iter().map(Into::into).collect())?;
        options.refuse_unknown().map(|()| options)
    }

    /// As [`Self::parse`], but sets unknown flags aside.
    pub(crate) fn parse_known(flags: &str) -> Result<Self> {
        let words = shlex::split(flags).context("a quote is not closed")?;
        parse::words(words.into_iter().map(Into::into).collect())
    }

    pub(crate) fn unknown(&self) -> &[Unknown] {
        &self.unknown
    }

    /// A build that leaves plugins out cannot tell their flags from mistakes, and refuses none.
    pub(crate) fn refuse_unknown(&self) -> Result<()> {
        match self.unknown.first().filter(|_| plugins::FEATURES_OFF.is_empty()) {
            Some(unknown) => bail!(parse::unexpected(&unknown.flag)),
            None => Ok(()),
        }
    }

    /// The handler flags as words that [`Self::from_words`] reads back.
    pub fn handler_words(&self) -> Vec<String> {
        self.known_words().chain(self.unknown.iter().map(Unknown::word)).collect()
    }

    pub(crate) fn known_words(&self) -> impl Iterator<Item = String> {
        declared().flat_map(|declared| self.words_of(declared))
    }

    fn words_of(&self, Declared { name, takes, .. }: Declared) -> impl Iterator<Item = String> {
        self.values(name).into_iter().map(move |value| match takes {
            Takes::Nothing => format!("--{name}"),
            _ => format!("--{name}={value}"),
        })
    }

    /// How a handler flag was given, apart from its selectors.
    pub(crate) fn rerun(&self, flag: &str) -> Option<Rerun> {
        let plugin = self.plugins().find(|plugin| plugin.flag().name == flag)?;
        let values = self.values(flag).into_iter().zip(plugin.selectors(&self.settings));
        let suffixes = values.filter(|(value, _)| !value.starts_with('!'));
        let suffixes = suffixes.filter_map(|(value, selector)| value.strip_prefix(selector));
        let settings = declared().filter(|at| at.flag == flag && at.name != flag);
        let mut rerun = Rerun::default();
        rerun.flag = format!("--{flag}");
        rerun.suffixes = suffixes.map(String::from).collect();
        rerun.settings = settings.flat_map(|setting| self.words_of(setting)).collect();
        Some(rerun)
    }

    /// Every flag as words that [`Self::from_words`] reads back.
    fn words(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = vec!["--output".into(), self.dir().into()];
        words.extend(self.appends.then(|| "--append".into()));
        words.extend(self.handler_words().into_iter().map(Into::into));
        words
    }

    /// These options with more handler flags.
    pub fn with(&self, more: &[&str]) -> Result<Self> {
        Self::from_words(self.words().into_iter().chain(more.iter().map(Into::into)))
    }

    /// These options for a run of which only a gate's numbers are kept.
    pub fn brief(&self) -> Result<Self> {
        let lacking = self.settings.flags.iter().filter_map(|flag| flag.brief);
        let lacking = lacking.filter(|name| !self.settings.has(name));
        let switches = Vec::from_iter(lacking.map(|name| format!("--{name}")));
        self.with(&Vec::from_iter(switches.iter().map(String::as_str)))
    }

    /// These options without some handler flags and their settings.
    pub(crate) fn without(&self, flags: &[&str]) -> Result<Self> {
        let kept = declared().filter(|declared| !flags.contains(&declared.flag));
        let words = kept.flat_map(|declared| self.words_of(declared)).map(OsString::from);
        Self::from_words(["--output".into(), self.dir().into()].into_iter().chain(words))
    }

    /// Whether any handler flag was given.
    pub fn has_handlers(&self) -> bool {
        self.plugins().any(|plugin| !plugin.selectors(&self.settings).is_empty())
    }

    /// These options, timing passes, outer phases and processes if they have no handler.
    pub fn or_default(&self) -> Result<Self> {
        if self.has_handlers() || !self.unknown.is_empty() {
            return Ok(self.clone());
        }
        self.with(&DEFAULT_SELECTORS.map(|selector| ["--time", selector]).concat())
    }

    /// The result folder.
    pub fn dir(&self) -> &Path {
        &self.settings.dir
    }

    /// Whether the results are added to those in the folder.
    pub fn appends(&self) -> bool {
        self.appends
    }

    /// The flags as plugins see them.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Every value of a handler flag or setting.
    pub fn values(&self, id: &str) -> Vec<&str> {
        self.settings.values(id)
    }

    /// The plugins whose flags were given, outermost first.
    pub(crate) fn plugins(&self) -> impl Iterator<Item = &'static dyn Plugin> {
        plugins::ALL.iter().copied().filter(|plugin| self.settings.has(plugin.flag().name))
    }

    fn taking_over(&self) -> impl Iterator<Item = &Flag> {
        self.settings.flags.iter().filter(|flag| flag.role.takes_over())
    }

    /// Whether the compiler will run under Valgrind.
    pub fn needs_valgrind(&self) -> bool {
        self.settings.has_role(Role::Valgrind)
    }

    /// Why a plugin's numbers would be false beside the other flags, if they would.
    pub(crate) fn falsifies(&self, plugin: &dyn Plugin) -> Option<String> {
        let Flag { name, role, .. } = plugin.flag();
        let is_native = matches!(role, Role::Native | Role::OutsideValgrind);
        let other = self.taking_over().find(|other| is_native && other.role == Role::Valgrind)?;
        Some(format!(
            "--{name} would measure Valgrind, which --{} needs, so it only counts runs; give --{name} \
             a run of its own",
            other.name
        ))
    }

    /// Refuses bad selectors and flags that cannot be combined.
    pub fn check(&self) -> Result<()> {
        if let [first, second, ..] = self.taking_over().collect::<Vec<_>>()[..] {
            let tools = if first.role == second.role { "Valgrind tools" } else { "tools" };
            let (first, second) = (first.name, second.name);
            bail!("--{first} and --{second} need different {tools}; give each a run of its own");
        }
        self.plugins().try_for_each(|plugin| {
            plugin
                .check(&self.settings)
                .and_then(|()| Ok(Selection::parse(plugin.selectors(&self.settings)).map(drop)?))
                .with_context(|| format!("--{}", plugin.flag().name))
        })
    }
}
