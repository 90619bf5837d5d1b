//! The command line of `vtune`: the user's own options, and defaults that suit one pass.

use super::{OPTIONS, PAUSE};
use actprof_plugin::anyhow::{Context, ensure};
use actprof_plugin::{Result, Settings};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The user-mode collector otherwise needs 64 KiB of alternate signal stack, and ends a program that
/// sets a smaller one, as LLVM and Rust do.
const NO_ALTERNATE_STACK: &str = "-run-pass-thru=--no-altstack";
const TASKS_KNOB: &str = "enable-user-tasks";
const INTERVAL_KNOB: &str = "sampling-interval";
/// How often the user-mode collector samples unless it is told otherwise, in milliseconds.
const VTUNES_INTERVAL: f64 = 10.0;

/// Which of its two knobs actprof adds. Each analysis has its own set of knobs, and refuses others.
#[derive(Clone, Copy)]
pub struct Knobs {
    tasks: bool,
    interval: bool,
}

impl Knobs {
    /// Every choice, the best one first.
    pub const CHOICES: [Self; 4] = [
        Self { tasks: true, interval: true },
        Self { tasks: true, interval: false },
        Self { tasks: false, interval: true },
        Self { tasks: false, interval: false },
    ];
}

/// What the user has asked of `vtune`.
pub struct Options {
    analysis: String,
    starts_paused: bool,
    /// The words of `--vtune-options`, without the result folder.
    own: Vec<String>,
    pub result_dir: Option<PathBuf>,
}

/// The name of an option such as `-data-limit=0` or `--quiet`, and its value if that is attached.
fn option(word: &str) -> Option<(&str, Option<&str>)> {
    let word = word.strip_prefix('-')?.trim_start_matches('-');
    Some(word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value))))
}

impl Options {
    pub fn new(analysis: &str, settings: &Settings) -> Result<Self> {
        let words = shlex::split(&settings.values(OPTIONS).join(" "));
        let words = words.with_context(|| format!("--{OPTIONS}: a quote is not closed"))?;
        let (mut words, mut own, mut result_dir) = (words.into_iter(), vec![], None);
        while let Some(word) = words.next() {
            ensure!(word != "--", "--{OPTIONS}: leave out `--`; actprof adds it and the command");
            if let Some(("r" | "result-dir", attached)) = option(&word) {
                let dir = attached.map(String::from).or_else(|| words.next());
                result_dir =
                    Some(dir.with_context(|| format!("--{OPTIONS}: {word} needs a folder"))?);
            } else {
                own.push(word);
            }
        }
        let (analysis, starts_paused) = (analysis.into(), settings.has(PAUSE));
        Ok(Self { analysis, starts_paused, own, result_dir: result_dir.map(Into::into) })
    }

    /// Whether the user gave the option, or its opposite.
    fn has(&self, name: &str) -> bool {
        let positive = |name: &str| name.trim_start_matches("no-").to_owned();
        let mut given = self.own.iter().filter_map(|word| option(word));
        given.any(|(given, _)| positive(given) == positive(name))
    }

    /// The value that the user gave a knob, as `-knob NAME=VALUE` or `-knob=NAME=VALUE`.
    fn knob(&self, name: &str) -> Option<&str> {
        self.own.iter().rev().find_map(|word| {
            let setting = option(word).map_or(Some(word.as_str()), |(_, attached)| attached)?;
            setting.strip_prefix(name)?.strip_prefix('=')
        })
    }

    /// The user-mode collector takes no less than 1 ms. Hardware sampling is cheap enough for less.
    fn short_interval(&self) -> f64 {
        if self.knob("sampling-mode") == Some("hw") { 0.1 } else { 1.0 }
    }

    /// The milliseconds between samples.
    pub fn interval(&self, knobs: Knobs) -> f64 {
        let own = self.knob(INTERVAL_KNOB).and_then(|value| value.parse().ok());
        own.unwrap_or(if knobs.interval { self.short_interval() } else { VTUNES_INTERVAL })
    }

    /// The words between `vtune` and the command. A trial's empty result is not finalised.
    pub fn words(&self, knobs: Knobs, result: &Path, is_trial: bool) -> Vec<OsString> {
        let mut words: Vec<String> = vec![];
        if !["c", "collect", "collect-with"].iter().any(|action| self.has(action)) {
            words.extend(["-collect".into(), self.analysis.clone()]);
        }
        words.extend(self.own.iter().cloned());
        let interval = self.short_interval().to_string();
        for (is_wanted, name, value) in
            [(knobs.tasks, TASKS_KNOB, "true"), (knobs.interval, INTERVAL_KNOB, &interval)]
        {
            if is_wanted && self.knob(name).is_none() {
                words.extend(["-knob".into(), format!("{name}={value}")]);
            }
        }
        // By default VTune drops samples as it finalises, and stops collecting at a limit. Either
        // can lose a short pass that runs late.
        let finalisation =
            if is_trial { "-finalization-mode=none" } else { "-finalization-mode=full" };
        let defaults =
            [finalisation, "-data-limit=0", "-quiet", "-no-summary", "-return-app-exitcode"];
        let defaults = defaults.into_iter().chain(self.starts_paused.then_some("-start-paused"));
        let is_open = |word: &&str| option(word).is_some_and(|(name, _)| !self.has(name));
        words.extend(defaults.filter(is_open).chain([NO_ALTERNATE_STACK]).map(String::from));

        let mut words: Vec<OsString> = words.into_iter().map(Into::into).collect();
        for dir in actprof_symbols::debug_dirs().into_iter().filter(|dir| dir.is_dir()) {
            words.extend(["-search-dir".into(), dir.into()]);
        }
        words.extend(["-result-dir".into(), result.into(), "--".into()]);
        words
    }
}
