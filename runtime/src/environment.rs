//! The facts of the machine that decide whether two reports can be compared.

use crate::{Options, sys};
use actprof_results::Report;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Command;

/// The variables that change which code the C library runs.
const LIBC_VARIABLES: [&str; 4] =
    ["GLIBC_TUNABLES", "LD_BIND_NOW", "MALLOC_ARENA_MAX", "MALLOC_PERTURB_"];

pub fn describe(report: &mut Report, options: &Options) {
    let facts = [
        ("actprof", Some(env!("CARGO_PKG_VERSION").into())),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("cpu", cpu_model()),
        ("cpu_count", std::thread::available_parallelism().ok().map(|count| count.to_string())),
        ("cpu_features", cpu_features().map(String::from)),
        ("libc", sys::libc_version()),
        ("libc_settings", Some(libc_settings())),
        ("valgrind", options.needs_valgrind().then(valgrind_version).flatten()),
    ];
    for (key, value) in facts {
        value.into_iter().for_each(|value| report.describe(key, value));
    }
}

/// Reads no further than the first processor, since the kernel makes each entry on demand.
fn cpu_model() -> Option<String> {
    let lines = BufReader::with_capacity(512, File::open("/proc/cpuinfo").ok()?).lines();
    lines.map_while(Result::ok).take_while(|line| !line.is_empty()).find_map(|line| {
        let (key, value) = line.split_once(':')?;
        matches!(key.trim(), "model name" | "CPU part").then(|| value.trim().into())
    })
}

/// The best vector instructions that Valgrind passes on. The C library picks its routines by them.
#[cfg(target_arch = "x86_64")]
fn cpu_features() -> Option<&'static str> {
    let levels =
        [("avx2", is_x86_feature_detected!("avx2")), ("avx", is_x86_feature_detected!("avx"))];
    levels.into_iter().find_map(|(name, is_there)| is_there.then_some(name)).or(Some("sse"))
}

#[cfg(not(target_arch = "x86_64"))]
fn cpu_features() -> Option<&'static str> {
    None
}

fn libc_settings() -> String {
    let setting = |name: &&str| Some(format!("{name}={}", std::env::var(name).ok()?));
    let settings: Vec<_> = LIBC_VARIABLES.iter().filter_map(setting).collect();
    if settings.is_empty() { "default".into() } else { settings.join(" ") }
}

fn valgrind_version() -> Option<String> {
    let output =
        Command::new("valgrind").args(["--command-line-only=yes", "--version"]).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().strip_prefix("valgrind-")?.into())
}
