//! Running a command so that actprof outlives it, yet cannot be told from it.

use crate::signals::{self, Witness, profilers};
use anyhow::{Context, Result};
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, c_int};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The signals that ask a command to stop early.
const INTERRUPTS: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

/// The signal that actprof is to die by, once it has cleared up.
static FATAL_SIGNAL: OnceLock<c_int> = OnceLock::new();

/// How a command ended.
pub struct Ended {
    pub pid: u32,
    pub status: ExitStatus,
    /// The signal that asked actprof to stop meanwhile, if one did.
    pub interrupt: Option<i32>,
}

impl Ended {
    /// The status as a shell gives it.
    pub fn exit_code(&self) -> u8 {
        self.status.code().or(self.status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    }

    /// Makes the command's end actprof's own: returns its exit code, and notes its signal.
    pub fn adopt(&self) -> u8 {
        self.status.signal().into_iter().for_each(die_later_by);
        self.exit_code()
    }
}

/// Notices a request to stop, during or between the commands of a job that runs several.
pub struct Interrupts(Arc<AtomicUsize>);

impl Interrupts {
    pub fn watch() -> Result<Self> {
        let last = Arc::new(AtomicUsize::new(0));
        for signal in INTERRUPTS.into_iter().filter(|&signal| !signals::was_silenced(signal)) {
            signal_hook::flag::register_usize(signal, last.clone(), signal as usize)?;
        }
        Ok(Self(last))
    }

    /// Fails once there was a request, and has actprof die by its signal after clearing up.
    pub fn check(&self) -> Result<()> {
        let signal = self.0.load(Relaxed) as c_int;
        if signal != 0 {
            die_later_by(signal);
            anyhow::bail!("interrupted");
        }
        Ok(())
    }
}

/// Has [`die_if_due`] end the process by `signal`.
pub fn die_later_by(signal: c_int) {
    let _ = FATAL_SIGNAL.set(signal);
}

/// Ends actprof by the signal that was noted, if any. A shell leaves a loop after Ctrl-C only if its
/// child died by the signal, so an exit code of 130 would not do.
pub fn die_if_due() {
    if let Some(&signal) = FATAL_SIGNAL.get() {
        signals::forbid_core_dump();
        signals::take_default_action(signal);
    }
}

/// Runs `command` to its end. Signals go to the command, and from now on none of them ends
/// actprof, so that the report gets written. An error means that it did not start.
pub fn run(command: &mut Command) -> Result<Ended> {
    let mut caught = SignalsInfo::<WithOrigin>::new(signals::all().filter(is_catchable))?;
    profilers::receive();
    signals::unblock_all();
    signals::hand_down(command);
    let mut witness = Witness::start();
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let (mut interrupt, mut arrived) = (None, caught.pending());
    loop {
        let is_running = !matches!(child.try_wait(), Ok(Some(_)));
        let origins = arrived.chain(caught.pending()).filter(|origin| origin.signal != SIGCHLD);
        let sent = origins.map(|at| (at.signal, at.process.map(|sender| sender.pid as u32)));
        for (signal, sender) in sent.chain(profilers::arrived()) {
            let is_silenced = signals::was_silenced(signal);
            let command_has_it = witness.as_mut().is_some_and(|witness| witness.has_seen(signal));
            if stays_here(signal, sender, child.id()) {
                continue;
            }
            if INTERRUPTS.contains(&signal) && !is_silenced {
                interrupt = Some(signal);
            }
            if is_running && !command_has_it {
                signals::send(child.id(), signal);
            }
            if signal == SIGTSTP && !is_silenced {
                signals::take_default_action(signal);
            }
        }
        // The command may have ended meanwhile, and the loop above may have taken its SIGCHLD.
        if let Ok(Some(status)) = child.try_wait() {
            return Ok(Ended { pid: child.id(), status, interrupt });
        }
        arrived = caught.wait();
    }
}

/// A handler for SIGTTIN or SIGTTOU would make actprof's own use of the terminal loop for ever, and
/// the C library keeps the first two real-time signals.
fn is_catchable(signal: &c_int) -> bool {
    !signal_hook::consts::FORBIDDEN.contains(signal)
        && !profilers::SIGNALS.contains(signal)
        && ![libc::SIGBUS, libc::SIGTTIN, libc::SIGTTOU].contains(signal)
        && !(libc::SIGSYS + 1..libc::SIGRTMIN()).contains(signal)
}

/// Whether the signal is about actprof itself, or is the command's own way to tell its parent.
fn stays_here(signal: c_int, sender: Option<u32>, command: u32) -> bool {
    match sender {
        // The kernel names the writer as the sender of SIGPIPE and SIGXFSZ.
        Some(sender) => [std::process::id(), command].contains(&sender),
        None => signal == libc::SIGXCPU,
    }
}
