//! Attempts in copies of the process.
//!
//! A child has only the thread that forked. If it needs a lock that another thread held, or waits
//! for a thread pool, it sleeps for good, so the parent watches it. The child's numbers need no
//! handing back: handlers write them to files that the two share.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod confine;
mod descriptors;
mod mappings;
mod pages;
#[allow(unsafe_code)]
mod sys;

#[cfg(not(target_arch = "x86_64"))]
mod confine {
    pub fn confine() -> bool {
        false
    }

    pub fn has_pretended() -> bool {
        false
    }
}

use crate::Repeat;
use actprof_arena::monotonic_ns;
use actprof_core::{Action, Exit, Outcome};
use descriptors::Descriptors;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// So many looks in a row that find the child asleep, with no time used, mean that it is stuck.
const LOOKS_UNTIL_STUCK: u32 = 10;
/// Ends a child that spins on a lost lock, which cannot be told from work.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(600);
/// After so many attempts have stalled, no more are forked. Each costs a second, and their cause will
/// recur.
const MOST_STALLS: u32 = 3;

const STALLED: &str = "a forked attempt waited for a lock or thread that it does not have; turn the \
    compiler's threads off";

const UNCONFINED: &str = "this system has no seccomp filter for forked attempts, so a file that a \
    repeated action opens by name is changed by every attempt";

/// In a forked attempt, the pipe through which it reports to the compiler's process.
static TO_PARENT: OnceLock<PipeWriter> = OnceLock::new();

/// In the child that rehearses the action, the mappings of which it has to report.
static MAPS_OF_REHEARSAL: OnceLock<Vec<u8>> = OnceLock::new();

/// What a child tells its parent as it ends.
#[derive(Clone, Copy)]
enum Report {
    Done,
    Failed,
    /// It failed after a change to a file had been left out, which may be the cause.
    Misled,
    ReachedOut,
    SharesMemory,
}

enum Fate {
    Ended(Report),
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
    let (maps, mut touched) = (std::fs::read("/proc/self/maps").map_err(cannot)?, vec![]);
    let preloads = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let is_under_valgrind = preloads.to_string_lossy().contains("vgpreload");
    for attempt in u64::from(!repeat.warm)..repeat.times {
        let is_rehearsal = attempt == 0;
        let (from_child, to_parent) = io::pipe().map_err(cannot)?;
        let Some(child) = sys::fork().map_err(cannot)? else {
            sys::disown_process();
            descriptors.disconnect();
            let _ = TO_PARENT.set(to_parent);
            if mappings::make_private(&maps).is_err() {
                report(Report::SharesMemory);
            }
            // Valgrind makes system calls of its own, which a filter would take for the compiler's.
            if !is_under_valgrind && !confine::confine() {
                action.sink().warn(UNCONFINED);
            }
            touched.iter().for_each(sys::populate);
            if is_rehearsal {
                actprof_core::rehearse();
                let _ = MAPS_OF_REHEARSAL.set(maps);
            } else {
                // To free these would change the heap that the action is about to use.
                std::mem::forget((maps, touched));
            }
            return Ok(Some(exit));
        };
        drop(to_parent);
        let fate = watch(child, &from_child);
        if is_rehearsal && matches!(fate, Fate::Ended(_)) {
            let mut rest = vec![];
            let _ = (&from_child).read_to_end(&mut rest);
            touched = pages::decode(&rest);
        }
        // `posix_spawn` blocks every signal, and the filter's one is then fatal.
        let fate = match sys::reap(child, matches!(fate, Fate::Stalled)) {
            Some(libc::SIGSYS) => Fate::Ended(Report::ReachedOut),
            _ => fate,
        };
        match fate {
            Fate::Ended(Report::Done) => {}
            // It may have failed in an action that the real attempts skip.
            Fate::Ended(Report::Failed) if is_rehearsal => {}
            // The compiler's own run is about to report the same failure.
            Fate::Ended(Report::Failed) => break,
            Fate::Ended(Report::Misled) => {
                return Err("a forked attempt failed, and may need the files that it writes".into());
            }
            Fate::Ended(Report::ReachedOut) => {
                return Err("it starts a program or opens a socket or FIFO, which a forked attempt must not".into());
            }
            Fate::Ended(Report::SharesMemory) => {
                return Err("the compiler shares memory that a forked attempt cannot copy".into());
            }
            Fate::Died => return Err("a forked attempt crashed or exited".into()),
            Fate::Stalled => {
                repeat.stalls.fetch_add(1, Relaxed);
                return Err(STALLED.into());
            }
        }
    }
    Ok(None)
}

fn exit(outcome: Outcome) -> ! {
    report(match outcome {
        Outcome::Done => Report::Done,
        _ if confine::has_pretended() => Report::Misled,
        _ => Report::Failed,
    })
}

/// It goes through a pipe, because a host that ignores `SIGCHLD` discards exit codes.
fn report(report: Report) -> ! {
    if let Some(mut to_parent) = TO_PARENT.get() {
        let _ = to_parent.write(&[report as u8]);
        // Any other report may come from a signal handler, which must not allocate.
        if let (Report::Done, Some(maps)) = (report, MAPS_OF_REHEARSAL.get()) {
            let _ = to_parent.write_all(&pages::touched(maps).unwrap_or_default());
        }
    }
    sys::leave()
}

fn watch(child: i32, mut from_child: &PipeReader) -> Fate {
    let (start, mut idle_looks, mut last_time) = (monotonic_ns(), 0, None);
    while !sys::is_readable_within(from_child, LOOK_EVERY) {
        let time = time_used_if_idle(child);
        idle_looks = if time.is_some() && time == last_time { idle_looks + 1 } else { 0 };
        last_time = time;
        if idle_looks >= LOOKS_UNTIL_STUCK
            || Duration::from_nanos(monotonic_ns() - start) > LONGEST_ATTEMPT
        {
            return Fate::Stalled;
        }
    }
    use Report::*;
    let mut byte = [u8::MAX];
    let _ = from_child.read_exact(&mut byte);
    let mut reports = [Done, Failed, Misled, ReachedOut, SharesMemory].into_iter();
    reports.find(|&report| [report as u8] == byte).map_or(Fate::Died, Fate::Ended)
}

/// The user and system time of a process that is asleep or dead.
fn time_used_if_idle(pid: i32) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    matches!(fields[0], "S" | "Z").then_some(fields.get(11..13)?.join(" "))
}
