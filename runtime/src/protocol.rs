//! What `actprof run` tells the runtime in a compiler, which may be of another release.
//!
//! The first release gives up on an `ACTPROF` that holds a flag it does not know. So that variable
//! carries only that release's flags, and a second one carries the protocol's version and all later
//! flags.

use crate::{FLAGS_VARIABLE, Options};
use actprof_core::Sink;
use actprof_results::Gathered;
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::path::Path;

/// Changes when an older runtime would misread the variables, or write files that are misread.
pub const VERSION: u32 = 1;

/// Holds [`VERSION`], and then flags.
const LATER_VARIABLE: &str = "ACTPROF_PROTOCOL";
/// The topic under which each runtime that has read that variable notes its process.
const UNDERSTOOD: &str = "understood";
/// The topic under which each runtime notes the value of `ACTPROF` that it was started with.
const GIVEN: &str = "given flags";
/// A flag of the first release that selects nothing, since an empty `ACTPROF` turns a runtime off.
const PLACEHOLDER: &str = "--append";

/// The flags that the first release knows. Never add to this list.
const FIRST_FLAGS: &str = "skip repeat count perf perf-options perf-control perf-control-event \
    trace flamegraph frequency itt itt-pause vtune heap counters event time leaks \
    leak-suppressions races race-suppressions journal journal-dir journal-cutoff callgrind";

fn name_of(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

/// The handler flags that the first release knows, and the later ones.
fn partition(options: &Options) -> (Vec<String>, Vec<String>) {
    let is_old = |word: &String| {
        FIRST_FLAGS.split(' ').any(|old| name_of(word).strip_prefix("--") == Some(old))
    };
    options.handler_words().into_iter().partition(is_old)
}

/// The variables that carry `options` to the compilers.
pub fn variables(options: &Options) -> Result<[(&'static str, OsString); 2]> {
    let (old, later) = partition(options);
    let old = if old.is_empty() { vec![PLACEHOLDER.into()] } else { old };
    let [old, later] = [old, later].map(|words| shlex::try_join(words.iter().map(String::as_str)));
    Ok([(FLAGS_VARIABLE, old?.into()), (LATER_VARIABLE, format!("{VERSION} {}", later?).into())])
}

/// In a compiler under `actprof run`: the flags that are not in `ACTPROF`.
pub fn later_flags() -> Result<String> {
    let Some(value) = std::env::var_os(LATER_VARIABLE) else { return Ok(String::new()) };
    let value = value.to_string_lossy();
    let (version, flags) = value.split_once(' ').unwrap_or((&value, ""));
    if version.parse() != Ok(VERSION) {
        bail!(
            "the actprof {} in this program speaks protocol {VERSION}, and `actprof run` speaks \
             {version}; rebuild the program with that actprof's SDK or crates",
            env!("CARGO_PKG_VERSION")
        );
    }
    Ok(flags.into())
}

/// Tells `actprof run` which flags this process was given, and that it has read the later ones too.
pub fn acknowledge(sink: &dyn Sink) {
    sink.note(GIVEN, &std::env::var_os(FLAGS_VARIABLE).unwrap_or_default().to_string_lossy());
    sink.note(
        UNDERSTOOD,
        &format!("{:07} {:020}", std::process::id(), actprof_arena::monotonic_ns()),
    );
}

/// How many runtimes have recorded in a work folder.
pub fn count_ledgers(work: &Path) -> usize {
    actprof_arena::files(work, "ledger").map_or(0, |files| files.len())
}

/// Says so if a build set `ACTPROF` itself for some compile, which then had other handlers.
pub fn check_flags(gathered: &mut Gathered, options: &Options) {
    let Ok([(_, own), _]) = variables(options) else { return };
    let given = gathered.notes.remove(GIVEN).unwrap_or_default();
    if let Some(other) = given.iter().find(|given| **given != own.to_string_lossy()) {
        gathered.report.lose(format!(
            "the command set {FLAGS_VARIABLE} to `{other}` for a compile, which so had other \
             handlers than this run's; leave that variable to `actprof run`"
        ));
    }
}

/// Says so if a runtime of the first release took part in a run that has later flags.
pub fn check(gathered: &mut Gathered, options: &Options, work: &Path) {
    let mut later: Vec<_> =
        partition(options).1.iter().map(|word| name_of(word).to_owned()).collect();
    later.dedup();
    let understood = gathered.notes.remove(UNDERSTOOD).map_or(0, |notes| notes.len());
    if !later.is_empty() && understood < count_ledgers(work) {
        gathered.report.lose(format!(
            "a compiler has the first release of actprof linked in, which ignores {}; update its \
             SDK with `actprof sdk`, or rebuild it with newer crates",
            later.join(" and ")
        ));
    }
}
