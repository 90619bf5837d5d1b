//! What a plugin knows of the run.

use crate::{Flag, Role};
use std::path::{Path, PathBuf};

/// The flags that were given.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The name and value of each handler flag and setting, in order. A switch's value is empty.
    pub given: Vec<(&'static str, String)>,
    /// The declarations of the handler flags that were given, outermost first.
    pub flags: Vec<Flag>,
    /// The result folder.
    pub dir: PathBuf,
}

impl Settings {
    /// Every value of a flag or setting.
    pub fn values(&self, name: &str) -> Vec<&str> {
        self.given.iter().filter(|given| given.0 == name).map(|given| given.1.as_str()).collect()
    }

    /// The last value of a flag or setting.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.given.iter().rfind(|given| given.0 == name).map(|given| given.1.as_str())
    }

    /// Whether a flag or setting was given.
    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// Whether any flag that was given has this role.
    pub fn has_role(&self, role: Role) -> bool {
        self.flags.iter().any(|flag| flag.role == role)
    }

    /// Whether the compiler's code runs natively.
    pub fn is_native(&self) -> bool {
        !self.flags.iter().any(|flag| flag.role.takes_over())
    }
}

/// What a plugin knows of the run that it takes part in.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Setup<'a> {
    /// The run's flags.
    pub settings: &'a Settings,
    /// The folder that all its processes write their raw data to. It is deleted afterwards.
    pub work: &'a Path,
    /// Whether `actprof run` starts the compiler, and so calls [`launch`](crate::Plugin::launch).
    pub is_launched: bool,
}

impl<'a> Setup<'a> {
    /// Describes a run.
    pub fn new(settings: &'a Settings, work: &'a Path, is_launched: bool) -> Self {
        Self { settings, work, is_launched }
    }
}
