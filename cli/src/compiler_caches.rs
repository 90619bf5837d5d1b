//! Keeps compiler caches out of a run, since they do not know that actprof is in it.
//!
//! A cache that answers hides a compile, and one that stores the result of `--skip` serves it to
//! later builds.

use crate::scratch;
use actprof_results::Report;
use anyhow::Result;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// `off` keeps the caches out of a run that skips nothing, as a gate needs.
pub const VARIABLE: &str = "ACTPROF_COMPILER_CACHES";

/// The settings that turn a cache off.
const SWITCHES: &[(&str, &str)] = &[
    ("CCACHE_DISABLE", "1"),
    ("BUILDCACHE_DISABLE", "true"),
    ("SCCACHE_NO_CACHE", "1"),
    ("SCCACHE_RECACHE", "1"),
    ("JAX_ENABLE_COMPILATION_CACHE", "false"),
    ("TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE", "0"),
    ("TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE", "0"),
    ("TI_OFFLINE_CACHE", "0"),
    ("PYOPENCL_NO_CACHE", "1"),
    ("POCL_KERNEL_CACHE", "0"),
    ("MESA_SHADER_CACHE_DISABLE", "true"),
];

/// These caches cannot be turned off, or read back what they write, so each gets an empty folder.
const FOLDERS: &[&str] = &[
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "CUPY_CACHE_DIR",
    "CUTE_DSL_CACHE_DIR",
    "TILELANG_CACHE_DIR",
    "WARP_CACHE_PATH",
];

/// sccache hashes these into its keys, the first for C and the second for Rust. With a value that
/// never comes again, a version without `SCCACHE_NO_CACHE` stores only what nobody will ask for.
const KEYS: &[&str] = &["SCCACHE_C_CUSTOM_CACHE_BUSTER", "CARGO_ACTPROF_RUN"];

/// The variables that would turn a cache on again, or move it out of its empty folder.
const REMOVED: &[&str] = &["CCACHE_NODISABLE", "TRITON_CACHE_MANAGER"];

/// Programs that keep what they have compiled, and compile it again only when its source changes.
const BUILD_TOOLS: &[&str] =
    &["bazel", "cargo", "cmake", "gmake", "make", "meson", "ninja", "scons", "xmake"];

/// The empty folders of one run, which are deleted with it.
pub struct Bypass(TempDir);

impl Bypass {
    /// `None` if the run changes no compile and the user wants the caches as they are.
    pub fn if_needed(changes_output: bool) -> Result<Option<Self>> {
        let is_asked_for = std::env::var_os(VARIABLE).is_some_and(|value| value == "off");
        (changes_output || is_asked_for).then(|| scratch::dir().map(Self)).transpose()
    }

    pub fn apply(&self, command: &mut Command) {
        bypass_in(self.0.path(), command);
    }
}

/// Has `command` keep its caches in `dir`, or go without them.
pub fn bypass_in(dir: &Path, command: &mut Command) {
    command.envs(SWITCHES.iter().copied());
    command.envs(FOLDERS.iter().map(|name| (name, dir.join(name.to_lowercase()))));
    command.envs(KEYS.iter().map(|name| (name, dir)));
    REMOVED.iter().for_each(|name| _ = command.env_remove(name));
}

/// What to say after a run that skipped actions, if it was a build. A build folder is a cache that
/// only the user can empty.
pub fn stale_build_warning(command: &[OsString], report: &Report) -> Option<&'static str> {
    let names_tool = |word: &OsString| {
        let mut parts = word.as_encoded_bytes().split(|byte| b" /;&|(\n".contains(byte));
        parts.any(|part| BUILD_TOOLS.iter().any(|tool| tool.as_bytes() == part))
    };
    // A JIT may have several processes too, but has no files to compile.
    let files =
        report.coverage().into_iter().flatten().filter(|(input, _)| Path::new(input).is_file());
    let is_shell =
        command.first().is_some_and(|program| program.as_encoded_bytes().ends_with(b"sh"));
    (report.processes > 1 && (is_shell || files.count() > 1) || command.iter().any(names_tool))
        .then_some(
            "the build folder holds files that were compiled with actions skipped, and a later \
         build will take them as up to date; clean it first",
        )
}
