//! What a plugin declares. It is plain data, so that a compiler process can read its flags without
//! the code that prints help.

use actprof_core::Metric;

/// A handler flag. It may be given many times, and each value holds a selector.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Flag {
    /// The name on the command line, without its dashes.
    pub name: &'static str,
    /// Whether the flag works beside those that change how the compiler's code runs.
    pub role: Role,
    /// One line for `--help`. Empty hides the flag.
    pub help: &'static str,
    /// What `--help` calls its value.
    pub value_name: &'static str,
    /// Further flags, which are accepted only beside this one.
    pub settings: &'static [Setting],
    /// What it measures. Metrics that depend on the settings go to
    /// [`Handlers::declare`](crate::Handlers::declare).
    pub metrics: &'static [Metric<'static>],
    /// The files with fixed names that it writes to the result folder. A run is refused if
    /// somebody else's file has one of these names.
    pub outputs: &'static [&'static str],
    /// Whether results are lost unless [`collect`](crate::Plugin::collect) runs.
    pub collects: bool,
    /// Whether the compiler's output may differ from a plain compile's. Compiler caches are then
    /// bypassed.
    pub changes_output: bool,
    /// Whether its [wrapper](crate::Launch::compiler_wrapper) follows no child process, as a
    /// debugger does. The wrapper then starts only once a process has turned out to be a compiler.
    pub follows_no_child: bool,
    /// A switch among its settings that saves time by leaving out what no gate reads. Each run of
    /// `--runs` but the last gets it.
    pub brief: Option<&'static str>,
}

impl Flag {
    /// A flag whose value is a selector.
    pub const fn new(name: &'static str, role: Role, help: &'static str) -> Self {
        let collects = role.takes_over();
        Self {
            name,
            role,
            help,
            value_name: "SEL",
            settings: &[],
            metrics: &[],
            outputs: &[],
            collects,
            changes_output: false,
            follows_no_child: false,
            brief: None,
        }
    }

    /// Sets what `--help` calls its value, such as `SEL=N`.
    pub const fn value_name(self, value_name: &'static str) -> Self {
        Self { value_name, ..self }
    }

    /// Sets its further flags.
    pub const fn settings(self, settings: &'static [Setting]) -> Self {
        Self { settings, ..self }
    }

    /// Sets what it measures.
    pub const fn metrics(self, metrics: &'static [Metric<'static>]) -> Self {
        Self { metrics, ..self }
    }

    /// Says that it writes files, and names those whose names are fixed.
    pub const fn outputs(self, outputs: &'static [&'static str]) -> Self {
        Self { outputs, collects: true, ..self }
    }

    /// Says that the compiler's output may differ from a plain compile's.
    pub const fn changes_output(self) -> Self {
        Self { changes_output: true, ..self }
    }

    /// Says that its wrapper follows no child process.
    pub const fn follows_no_child(self) -> Self {
        Self { follows_no_child: true, ..self }
    }

    /// Names the switch that leaves out what no gate reads.
    pub const fn brief(self, setting: &'static str) -> Self {
        Self { brief: Some(setting), ..self }
    }

    /// Whether one of its metrics moves with the compiler's addresses, which are then held steady.
    pub fn needs_steady_addresses(&self) -> bool {
        self.metrics.iter().any(|metric| metric.is_moved_by(Metric::RANDOM_ADDRESSES))
    }
}

/// How a plugin gets on with those that change how the compiler's code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It works the same however the code runs.
    Anywhere,
    /// Its numbers are true only while the code runs natively.
    Native,
    /// It works however the code runs, except under Valgrind.
    OutsideValgrind,
    /// It runs the compiler under a Valgrind tool of its own.
    Valgrind,
    /// It runs the selected actions as instrumented code, inside the compiler's own process.
    Instrumenting,
}

impl Role {
    /// Whether the compiler's code no longer runs natively. A run can have one such plugin.
    pub const fn takes_over(self) -> bool {
        matches!(self, Self::Valgrind | Self::Instrumenting)
    }
}

/// A flag that adjusts a plugin.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The name on the command line, without its dashes.
    pub name: &'static str,
    /// The values that the setting takes.
    pub takes: Takes,
    /// One line for `--help`. Empty hides the setting.
    pub help: &'static str,
}

impl Setting {
    /// Declares a setting.
    pub const fn new(name: &'static str, takes: Takes, help: &'static str) -> Self {
        Self { name, takes, help }
    }
}

/// The values of a [`Setting`]. The first text is what `--help` calls one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Takes {
    /// The setting is a switch, and takes no value.
    Nothing,
    /// One value.
    One(&'static str),
    /// One value after `=`. Without it, the setting has the second text as its value.
    Optional(&'static str, &'static str),
    /// One value each time that it is given.
    Many(&'static str),
    /// Another program's options, so a value may start with a dash. The setting may be given many
    /// times.
    Options(&'static str),
}
