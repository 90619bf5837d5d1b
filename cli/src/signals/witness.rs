//! Tells a signal to actprof alone from one to its whole process group.
//!
//! The command has the second kind already, and many programs take a second Ctrl-C as an order to
//! stop at once. The kernel does not say which kind a signal is, so an idle process of the same
//! group blocks all signals, and is asked whether it has the signal too.

use super::{SignalSet, bit, swap_mask};
use std::ffi::c_int;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// The witness answers at once unless it was stopped.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Witness {
    pid: libc::pid_t,
    line: UnixStream,
}

impl Witness {
    pub fn start() -> Option<Self> {
        let (line, other_end) = UnixStream::pair().ok()?;
        line.set_read_timeout(Some(PATIENCE)).ok()?;
        let mask = swap_mask(Some(&SignalSet::MAX));
        // SAFETY: the child only makes system calls, and never returns.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            drop(line);
            answer(other_end);
        }
        swap_mask(Some(&mask));
        (pid > 0).then(|| Self { pid, line })
    }

    /// Whether the process group has had `signal` since the last time that this was asked.
    pub fn has_seen(&mut self, signal: c_int) -> bool {
        let mut seen = [0];
        let asked = self.line.write_all(&[signal as u8]);
        asked.and_then(|()| self.line.read_exact(&mut seen)).is_ok() && seen == [signal as u8]
    }
}

fn answer(mut line: UnixStream) -> ! {
    let (mut asked, now) = ([0], libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the pointers are valid, and nothing here uses the descriptors that are closed.
    unsafe {
        // The witness closes actprof's files, or it would hold their locks and keep their pipes open.
        libc::syscall(libc::SYS_close_range, 0, line.as_raw_fd() - 1, 0);
        libc::syscall(libc::SYS_close_range, line.as_raw_fd() + 1, u32::MAX, 0);
        while line.read_exact(&mut asked).is_ok() {
            let (set, size) = (bit(asked[0].into()), size_of::<SignalSet>());
            let taken = libc::syscall(libc::SYS_rt_sigtimedwait, &set, 0_usize, &now, size);
            let _ = line.write_all(&[taken.max(0) as u8]);
        }
        libc::_exit(0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        super::send(self.pid as u32, libc::SIGKILL);
        // SAFETY: the call takes no pointer but null, and the child is ours.
        unsafe { libc::waitpid(self.pid, std::ptr::null_mut(), 0) };
    }
}
