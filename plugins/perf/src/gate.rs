//! Keeps perf on while any thread of any process is inside an action.
//!
//! The kernel does the counting, through locks on perf's own two FIFOs, so a process that dies
//! gives up its share and nothing has to be cleaned up. Whoever talks to perf holds the lock on
//! the command FIFO. Whoever is inside an action holds a shared lock on the reply FIFO.

use crate::sys;
use actprof_arena::{Descriptor, monotonic_ns};
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// perf answers within a millisecond on an idle machine, and a build leaves none idle.
const PATIENCE: Duration = Duration::from_secs(5);
const LOCK_RETRY: Duration = Duration::from_micros(50);
/// perf reads a command into 64 bytes, which must hold `disable `, the name and the line's end.
pub const LONGEST_EVENT_NAME: usize = 54;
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
            if is_taken(link.replies()?.try_lock())? {
                link.switch("enable", self)?;
            }
            let replies = link.replies()?;
            wait_for_lock(self.patience, || replies.try_lock_shared())
        })?;
        Ok(share)
    }
}

/// One thread's part in keeping perf on. Dropping it only closes files, as a forked child must.
pub(crate) struct Share(Link);

impl Share {
    /// Turns perf off, unless somebody else is keeping it on.
    pub fn leave(mut self, control: &Control) -> io::Result<()> {
        // The host may have closed the FIFOs' descriptors during the action.
        if self.0.commands().and(self.0.replies()).is_err() {
            drop(self);
            self = Self(Link::open(control)?);
        }
        self.in_turn(control, |link| {
            link.replies()?.unlock()?;
            if is_taken(link.replies()?.try_lock())? {
                link.switch("disable", control)?;
            }
            link.replies()?.unlock()
        })
    }

    /// Locks are given up by name, since a forked child may keep the files open.
    fn in_turn(&self, control: &Control, act: impl Fn(&Link) -> io::Result<()>) -> io::Result<()> {
        let (link, commands) = (&self.0, self.0.commands()?);
        let done = wait_for_lock(control.patience, || commands.try_lock()).and_then(|()| act(link));
        if done.is_err() {
            let _ = link.replies().map(File::unlock);
        }
        done.and(commands.unlock())
    }
}

/// `Instant` may be frozen in a compiler, and a wait would then never end.
fn stopwatch() -> impl Fn() -> Duration {
    let start = monotonic_ns();
    move || Duration::from_nanos(monotonic_ns() - start)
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
    let elapsed = stopwatch();
    while !is_taken(attempt())? {
        if elapsed() > patience {
            return Err(ErrorKind::TimedOut.into());
        }
        std::thread::sleep(LOCK_RETRY.max(elapsed() / 8));
    }
    Ok(())
}

/// Both FIFOs, opened so that nothing blocks.
pub(crate) struct Link {
    commands: Descriptor,
    replies: Descriptor,
}

impl Link {
    pub fn open(control: &Control) -> io::Result<Self> {
        let commands = sys::open_fifo(&control.commands, File::options().write(true))?;
        let replies = sys::open_fifo(&control.replies, File::options().read(true))?;
        Ok(Self { commands: Descriptor::new(commands), replies: Descriptor::new(replies) })
    }

    fn commands(&self) -> io::Result<&File> {
        Ok(self.commands.get().ok_or(ErrorKind::NotConnected)?)
    }

    fn replies(&self) -> io::Result<&File> {
        Ok(self.replies.get().ok_or(ErrorKind::NotConnected)?)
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
        let (elapsed, mut reply) = (stopwatch(), [0; 256]);
        let (commands, mut replies) = (self.commands()?, self.replies()?);
        // A process that died may have left its reply, which must not pass for this one's.
        let _ = replies.read(&mut reply);
        sys::write_without_sigpipe(commands, format!("{command}\n").as_bytes())?;
        loop {
            let left = patience.checked_sub(elapsed()).ok_or(ErrorKind::TimedOut)?;
            if !sys::await_reply(commands, replies, left)? {
                continue;
            }
            match replies.read(&mut reply) {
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
