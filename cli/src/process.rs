//! Running the compiler so that actprof outlives it.

use crate::sys;
use anyhow::{Context, Result};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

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
}

/// Runs `command` to its end. Signals that would end actprof go to the command instead, and from
/// now on none of them ends actprof, so that the report gets written.
pub fn run(command: &mut Command) -> Result<Ended> {
    // A handler would undo what `nohup` has arranged for the command.
    let stopping =
        [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|&signal| !sys::is_ignored(signal));
    let mut signals = SignalsInfo::<WithOrigin>::new(stopping.chain([SIGCHLD]))?;
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let mut interrupt = None;
    let mut arrived = signals.pending();
    loop {
        let status = child.try_wait()?;
        for origin in arrived.chain(signals.pending()).filter(|origin| origin.signal != SIGCHLD) {
            interrupt = Some(origin.signal);
            // The terminal's Ctrl-C has no sender, and reaches the command by itself.
            if status.is_none() && origin.process.is_some() {
                sys::send_signal(child.id(), origin.signal);
            }
        }
        // Asked again, because the loop above may have taken the SIGCHLD.
        if let Some(status) = child.try_wait()? {
            return Ok(Ended { pid: child.id(), status, interrupt });
        }
        arrived = signals.wait();
    }
}
