//! Attempts in copies of the process.
//!
//! A child has only the thread that forked. If it needs a lock that another thread held, or waits
//! for a thread pool, it sleeps for good, so the parent watches it. The child's numbers need no
//! handing back: handlers write them to files that the two share.

mod descriptors;
mod pages;
#[allow(unsafe_code)]
mod sys;

use crate::Repeat;
use actprof_core::{Action, Exit, Outcome};
use descriptors::Descriptors;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// So many looks in a row that find the child asleep, with no time used, mean that it is stuck.
const LOOKS_UNTIL_STUCK: u32 = 10;
/// Ends a child that spins on a lost lock, which cannot be told from work.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(600);
/// Each costs a second, and what caused a few will cause more.
const MOST_STALLS: u32 = 3;

const STALLED: &str = "a forked attempt waited for a lock or thread that it does not have; turn the \
    compiler's threads off (--mlir-disable-threading, -Ccodegen-units=1)";

/// Set in a child only.
static TO_PARENT: OnceLock<PipeWriter> = OnceLock::new();

enum Fate {
    Ended(Outcome),
    Died,
    Stalled,
}

/// Returns `Some` in each child, and `None` in the parent once all have ended.
pub fn attempts(repeat: &Repeat, action: &Action) -> Result<Option<Exit>, String> {
    let cannot = |error: io::Error| format!("the host has no snapshot and cannot fork ({error})");
    if repeat.times == 1 {
        return Ok(None);
    }
    if repeat.stalls.load(Relaxed) >= MOST_STALLS {
        return Err(STALLED.into());
    }
    let descriptors = Descriptors::list().map_err(cannot)?;
    let resident =
        if repeat.warm { pages::resident(action.sink()).map_err(cannot)? } else { vec![] };
    for _ in 1..repeat.times {
        let (from_child, to_parent) = io::pipe().map_err(cannot)?;
        let Some(child) = sys::fork().map_err(cannot)? else {
            sys::disown_process();
            descriptors.disconnect();
            resident.iter().for_each(sys::populate);
            let _ = TO_PARENT.set(to_parent);
            return Ok(Some(exit));
        };
        drop(to_parent);
        let fate = watch(child, from_child);
        sys::reap(child, matches!(fate, Fate::Stalled));
        match fate {
            Fate::Ended(Outcome::Done) => {}
            // The compiler's own run is about to report the same failure.
            Fate::Ended(Outcome::Failed) => break,
            Fate::Died => return Err("a forked attempt crashed or exited".into()),
            Fate::Stalled => {
                repeat.stalls.fetch_add(1, Relaxed);
                return Err(STALLED.into());
            }
        }
    }
    Ok(None)
}

/// The outcome goes through a pipe, because a host that ignores `SIGCHLD` discards exit codes.
fn exit(outcome: Outcome) -> ! {
    if let Some(mut to_parent) = TO_PARENT.get() {
        let _ = to_parent.write(&[u8::from(outcome == Outcome::Done)]);
    }
    sys::leave()
}

fn watch(child: i32, mut from_child: PipeReader) -> Fate {
    let (start, mut idle_looks, mut last_time) = (Instant::now(), 0, None);
    while !sys::is_readable_within(&from_child, LOOK_EVERY) {
        let time = time_used_if_idle(child);
        idle_looks = if time.is_some() && time == last_time { idle_looks + 1 } else { 0 };
        last_time = time;
        if idle_looks >= LOOKS_UNTIL_STUCK || start.elapsed() > LONGEST_ATTEMPT {
            return Fate::Stalled;
        }
    }
    let mut done = [0];
    match from_child.read_exact(&mut done) {
        Ok(()) => Fate::Ended(if done == [1] { Outcome::Done } else { Outcome::Failed }),
        Err(_) => Fate::Died,
    }
}

/// The user and system time of a process that is asleep or dead.
fn time_used_if_idle(pid: i32) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    matches!(fields[0], "S" | "Z").then_some(fields.get(11..13)?.join(" "))
}
