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
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
#[allow(unsafe_code)]
mod rewind;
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

/// A child that exits at once makes its parent fork for each attempt.
#[cfg(not(all(target_arch = "x86_64", target_env = "gnu")))]
mod rewind {
    pub fn attempts(_: u64, _: &[u8]) -> u64 {
        super::sys::leave(0)
    }
}

use crate::Repeat;
use actprof_arena::monotonic_ns;
use actprof_core::{Action, Exit, Outcome};
use descriptors::Descriptors;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use sys::SharedWord;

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

/// In a forked attempt, its ends of the [`Channel`].
static TO_PARENT: OnceLock<(PipeWriter, SharedWord)> = OnceLock::new();

static IS_REHEARSAL: AtomicBool = AtomicBool::new(false);

/// The exit code of an attempt after which the next may start.
const GO_ON: i32 = 77;

/// How an attempt has ended.
#[derive(Clone, Copy, PartialEq)]
enum Report {
    Done,
    Failed,
    /// It failed after a change to a file had been left out, which may be the cause.
    Misled,
    ReachedOut,
    SharesMemory,
    Died,
    Stalled,
}

/// How attempts keep the compiler's process informed.
struct Channel {
    /// Carries each [`Report`], because a host that ignores `SIGCHLD` discards exit codes.
    reports: PipeReader,
    /// The id of the process whose attempt is under way, or 0. To send it would wake the compiler's
    /// process just as the attempt is being timed.
    running: SharedWord,
}

/// What one child has to do.
#[derive(Clone, Copy)]
struct Order {
    /// The measured attempts that are still to come.
    left: u64,
    /// Whether it runs them all, or only one.
    rewinds: bool,
    /// Whether page faults are to be taken before the measured attempts.
    warms: bool,
    is_under_valgrind: bool,
}

impl Order {
    /// Whether an attempt that no handler sees comes first, and takes the page faults.
    fn rehearses(self) -> bool {
        self.rewinds && self.warms
    }
}

/// Returns `Some` in each attempt, and `None` in the parent once all have ended.
pub fn attempts(repeat: &Repeat, action: &Action) -> Result<Option<Exit>, String> {
    let cannot = |error: io::Error| format!("the host has no snapshot and cannot fork ({error})");
    let mut left = repeat.times - 1;
    if left == 0 {
        return Ok(None);
    }
    if repeat.stalls.load(Relaxed) >= MOST_STALLS {
        return Err(STALLED.into());
    }
    let preloads = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let is_under_valgrind = preloads.to_string_lossy().contains("vgpreload");
    let mut rewinds = !is_under_valgrind && (left > 1 || repeat.warm);
    while left > 0 {
        let order = Order { left, rewinds, warms: repeat.warm, is_under_valgrind };
        let (reports, to_parent) = io::pipe().map_err(cannot)?;
        let descriptors = Descriptors::list(to_parent.as_raw_fd()).map_err(cannot)?;
        let running = SharedWord::new().map_err(cannot)?;
        let Some(child) = sys::fork().map_err(cannot)? else {
            prepare_attempt(action, order, &descriptors, (to_parent, running));
            return Ok(Some(exit));
        };
        drop(to_parent);
        let spend = |start, left| repeat.spend(action, start, left);
        let (done, last) = follow(child, &Channel { reports, running }, order, spend);
        let reason = match last {
            Report::Done => {
                // If attempts are left, the child could not be rewound.
                (left, rewinds) = (left - done, false);
                continue;
            }
            // The compiler's own run is about to report the same failure.
            Report::Failed => break,
            Report::Misled => "a forked attempt failed, and may need the files that it writes",
            Report::ReachedOut => {
                "it starts a program or opens a socket or FIFO, which a forked attempt must not"
            }
            Report::SharesMemory => "the compiler shares memory that a forked attempt cannot copy",
            Report::Died => "a forked attempt crashed or exited",
            Report::Stalled => {
                repeat.stalls.fetch_add(1, Relaxed);
                STALLED
            }
        };
        return Err(reason.into());
    }
    Ok(None)
}

/// Cuts a new child off from the compiler. Returns once in each of its attempts.
fn prepare_attempt(
    action: &Action,
    order: Order,
    descriptors: &Descriptors,
    ends: (PipeWriter, SharedWord),
) {
    sys::disown_process();
    descriptors.disconnect();
    let (_, running) = TO_PARENT.get_or_init(|| ends);
    // Only now can no other thread change the mappings.
    let Ok(maps) = std::fs::read("/proc/self/maps") else { report(Report::SharesMemory) };
    if mappings::make_private(&maps, running.as_ptr().addr()).is_err() {
        report(Report::SharesMemory);
    }
    // Valgrind makes system calls of its own, which a filter would take for the compiler's.
    let is_unconfined = !order.is_under_valgrind && !confine::confine();
    if order.rewinds {
        let index = rewind::attempts(order.left + u64::from(order.rehearses()), &maps);
        if index == 0 && order.rehearses() {
            IS_REHEARSAL.store(true, Relaxed);
            actprof_core::rehearse();
        }
    } else if order.warms {
        mappings::touch_all(&maps);
    }
    // The last action may have exited with the code for going on.
    if running.swap(std::process::id() as i32, Relaxed) != 0 {
        report(Report::Died);
    }
    if is_unconfined {
        action.sink().warn(UNCONFINED);
    }
    descriptors.seek();
    // To free it would change the heap that the action is about to use.
    std::mem::forget(maps);
}

/// Waits for a child to end. Returns how many measured attempts it has done, and how the last ended.
fn follow(child: i32, channel: &Channel, order: Order, spend: impl Fn(u64, u64)) -> (u64, Report) {
    let (mut is_rehearsal, mut done, mut start) = (order.rehearses(), 0, monotonic_ns());
    let last = loop {
        match listen(child, channel) {
            // It may have failed in an action that the real attempts skip.
            Some(Report::Done | Report::Failed) if is_rehearsal => is_rehearsal = false,
            Some(Report::Done) => {
                done += 1;
                spend(start, order.left - done);
                if done == order.left || !order.rewinds {
                    break Report::Done;
                }
            }
            Some(report) => break report,
            None if order.rewinds && channel.running.load(Relaxed) == 0 => break Report::Done,
            None => break Report::Died,
        }
        start = monotonic_ns();
    };
    let status = sys::reap(child);
    (done, if last == Report::Died && is_trapped(status) { Report::ReachedOut } else { last })
}

/// `posix_spawn` blocks every signal, and the filter's one is then fatal.
fn is_trapped(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGSYS)
}

fn exit(outcome: Outcome) -> ! {
    report(match outcome {
        Outcome::Done => Report::Done,
        _ if confine::has_pretended() => Report::Misled,
        _ => Report::Failed,
    })
}

fn report(report: Report) -> ! {
    tell(report);
    let goes_on = report == Report::Done || report == Report::Failed && IS_REHEARSAL.load(Relaxed);
    sys::leave(if goes_on { GO_ON } else { 0 })
}

fn tell(report: Report) {
    if let Some((to_parent, running)) = TO_PARENT.get() {
        running.store(0, Relaxed);
        let _ = { to_parent }.write(&[report as u8]);
    }
}

/// `None` once the child has gone. An attempt that stalls is killed.
fn listen(child: i32, channel: &Channel) -> Option<Report> {
    use Report::*;
    let (start, mut idle_looks, mut last_time) = (monotonic_ns(), 0, None);
    while !sys::is_readable_within(&channel.reports, LOOK_EVERY) {
        let running = Some(channel.running.load(Relaxed)).filter(|&id| id > 0).unwrap_or(child);
        let time = time_used_if_idle(running);
        idle_looks = if time.is_some() && time == last_time { idle_looks + 1 } else { 0 };
        last_time = time;
        if idle_looks >= LOOKS_UNTIL_STUCK
            || Duration::from_nanos(monotonic_ns() - start) > LONGEST_ATTEMPT
        {
            sys::kill(running);
            return Some(Stalled);
        }
    }
    let mut byte = [0];
    (&channel.reports).read_exact(&mut byte).ok()?;
    let mut reports = [Done, Failed, Misled, ReachedOut, SharesMemory, Died].into_iter();
    reports.find(|&report| [report as u8] == byte)
}

/// The user and system time of a process that is asleep or dead.
fn time_used_if_idle(pid: i32) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    matches!(fields[0], "S" | "Z").then_some(fields.get(11..13)?.join(" "))
}
