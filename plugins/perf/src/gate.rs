//! Keeps perf on while any thread of any process is inside an action.
//!
//! The kernel does the counting, through locks on perf's own two FIFOs, so a process that dies
//! gives up its share and nothing has to be cleaned up. Whoever talks to perf holds the lock on
//! the command FIFO. Whoever is inside an action holds a shared lock on the reply FIFO.

use crate::sys;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, Instant};

/// perf answers within a millisecond on an idle machine, and a build leaves none idle.
const PATIENCE: Duration = Duration::from_secs(5);
const LOCK_RETRY: Duration = Duration::from_micros(50);
const REPLY: &[u8] = b"ack\n";

/// How to reach a perf that was started with `--control fifo:COMMANDS,REPLIES`. It parses from that
/// same value.
#[derive(Clone, Debug)]
pub struct Control {
    /// The FIFO that perf reads.
    pub commands: PathBuf,
    /// The FIFO that perf acknowledges on.
    pub replies: PathBuf,
    /// The events to switch, as `perf evlist` spells them. With none, all are switched, and then
    /// `perf record` does not see which libraries are loaded between actions.
    pub events: Vec<String>,
    /// How long to wait for perf before giving up on it.
    pub patience: Duration,
}

impl FromStr for Control {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let paths = text.strip_prefix("fifo:").and_then(|paths| paths.split_once(','));
        let paths = paths.filter(|(a, b)| !a.is_empty() && !b.is_empty() && a != b);
        let (commands, replies) = paths.ok_or("expected fifo:CTL,ACK, as for perf's --control")?;
        Ok(Self::new(commands, replies))
    }
}

impl Control {
    /// Switches all events, and waits five seconds at most.
    pub fn new(commands: impl Into<PathBuf>, replies: impl Into<PathBuf>) -> Self {
        Self {
            commands: commands.into(),
            replies: replies.into(),
            events: vec![],
            patience: PATIENCE,
        }
    }

    /// Turns perf on, unless somebody else is keeping it on.
    pub(crate) fn enter(&self) -> io::Result<Share> {
        let share = Share(Link::open(self)?);
        share.in_turn(self, |link| {
            if is_taken(link.replies.try_lock())? {
                link.switch("enable", self)?;
            }
            wait_for_lock(self.patience, || link.replies.try_lock_shared())
        })?;
        Ok(share)
    }
}

/// One thread's part in keeping perf on. Dropping it only closes files, as a forked child must.
pub(crate) struct Share(Link);

impl Share {
    /// Turns perf off, unless somebody else is keeping it on.
    pub fn leave(self, control: &Control) -> io::Result<()> {
        self.in_turn(control, |link| {
            link.replies.unlock()?;
            if is_taken(link.replies.try_lock())? {
                link.switch("disable", control)?;
            }
            link.replies.unlock()
        })
    }

    /// Locks are given up by name, since a forked child may keep the files open.
    fn in_turn(&self, control: &Control, act: impl Fn(&Link) -> io::Result<()>) -> io::Result<()> {
        let link = &self.0;
        let done =
            wait_for_lock(control.patience, || link.commands.try_lock()).and_then(|()| act(link));
        if done.is_err() {
            let _ = link.replies.unlock();
        }
        done.and(link.commands.unlock())
    }
}

fn is_taken(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The kernel's own wait has no limit, and the holder may be stopped in a debugger.
fn wait_for_lock(
    patience: Duration,
    attempt: impl Fn() -> Result<(), TryLockError>,
) -> io::Result<()> {
    let start = Instant::now();
    while !is_taken(attempt())? {
        if start.elapsed() > patience {
            return Err(ErrorKind::TimedOut.into());
        }
        std::thread::sleep(LOCK_RETRY.max(start.elapsed() / 8));
    }
    Ok(())
}

/// Both FIFOs, opened so that nothing blocks.
pub(crate) struct Link {
    commands: File,
    replies: File,
}

impl Link {
    pub fn open(control: &Control) -> io::Result<Self> {
        let commands = sys::open_fifo(&control.commands, File::options().write(true))?;
        Ok(Self {
            commands,
            replies: sys::open_fifo(&control.replies, File::options().read(true))?,
        })
    }

    pub fn switch(&self, verb: &str, control: &Control) -> io::Result<()> {
        if control.events.is_empty() {
            return self.ask(verb, control.patience);
        }
        control
            .events
            .iter()
            .try_for_each(|event| self.ask(&format!("{verb} {event}"), control.patience))
    }

    /// Sends one command and waits until perf has carried it out.
    pub fn ask(&self, command: &str, patience: Duration) -> io::Result<()> {
        let (start, mut reply) = (Instant::now(), [0; 256]);
        // A process that died may have left its reply, which must not pass for this one's.
        let _ = (&self.replies).read(&mut reply);
        sys::write_without_sigpipe(&self.commands, format!("{command}\n").as_bytes())?;
        loop {
            let left = patience.checked_sub(start.elapsed()).ok_or(ErrorKind::TimedOut)?;
            if !sys::await_reply(&self.commands, &self.replies, left)? {
                continue;
            }
            match (&self.replies).read(&mut reply) {
                Ok(0) => return Err(ErrorKind::BrokenPipe.into()),
                Ok(_) if reply.starts_with(REPLY) => return Ok(()),
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
    }
}

/// The one warning for a gate that failed.
pub(crate) fn explain(error: &io::Error) -> String {
    let cause = match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => "perf does not answer on its FIFOs".into(),
        ErrorKind::BrokenPipe => "no perf reads the control FIFO".into(),
        _ => format!("perf's FIFOs cannot be used ({error})"),
    };
    format!(
        "{cause}, so perf is no longer switched on and off for the selected actions; check that it \
         runs as long as the compiler, with the same --control fifo:CTL,ACK"
    )
}
