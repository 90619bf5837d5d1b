use anyhow::Result;
use std::ffi::OsString;

/// How to start the compiler.
#[derive(Default)]
pub struct Launch {
    /// Variables to set.
    pub variables: Vec<(&'static str, OsString)>,
    /// Libraries to preload beside the loader, each a file name and its contents.
    pub preloads: Vec<(&'static str, &'static [u8])>,
    /// Words to put before the whole command.
    pub wrapper: Vec<OsString>,
    /// Words to put before each compiler, but not before the other programs of a build.
    pub compiler_wrapper: Vec<OsString>,
    /// What to tell the user before the compiler starts, and again in the report.
    pub warnings: Vec<String>,
    /// Work to do as soon as the command has ended, such as stopping a profiler.
    pub afterwards: Vec<Box<dyn FnOnce() -> Result<()>>>,
}
