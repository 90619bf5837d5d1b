//! The handler.

use super::modules::Snapshot;
use super::record;
use super::recorder::Recorder;
use super::signal::{self, AlternateStack, SignalCell};
use super::stack::Registers;
use super::ticker::Ticker;
use crate::{MAX_FREQUENCY, SAMPLES};
use actprof_arena::{Log, fork_generation};
use actprof_core::{Action, Handler, Outcome};
use actprof_process::{files, signals};
use std::ffi::c_int;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use tempfile::TempDir;

/// Room for some millions of samples. It takes only the disk space that is used.
const LOG_BYTES: usize = 1 << 30;

/// The handler. Clones share their samples, so keep one to ask for the [profile](Self::profile).
#[derive(Clone)]
pub struct Sampler {
    shared: Arc<Shared>,
    raw: PathBuf,
    _scratch: Option<Arc<Scratch>>,
}

/// What the sampled threads share. It lives until the last of them exits or changes sampler.
pub struct Shared {
    pub log: Log,
    signal: c_int,
    period: u64,
    latest: Mutex<Arc<Snapshot>>,
}

/// A temporary directory that a forked child leaves to its parent.
struct Scratch(TempDir, u32);

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.disable_cleanup(self.1 != fork_generation());
    }
}

impl Sampler {
    /// Takes `frequency` samples a second of CPU time, and keeps them in a temporary directory.
    pub fn new(frequency: u32) -> io::Result<Self> {
        let dir = tempfile::tempdir()?;
        let sampler = Self::in_dir(dir.path(), frequency)?;
        Ok(Self { _scratch: Some(Arc::new(Scratch(dir, fork_generation()))), ..sampler })
    }

    /// As [`Self::new`], but keeps them in `raw` for [`collect`](crate::collect), which may run in
    /// another process after this one has died. Any number of processes may share the directory.
    pub fn in_dir(raw: &Path, frequency: u32) -> io::Result<Self> {
        if !(1..=MAX_FREQUENCY).contains(&frequency) {
            let message = format!("cannot sample at {frequency} Hz: choose 1 to {MAX_FREQUENCY}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let (signal, period) = (signal::install()?, 1_000_000_000 / u64::from(frequency));
        let log = Log::create(raw, record::EXTENSION, LOG_BYTES)?;
        record::push_settings(&log, frequency);
        let shared = Arc::new(Shared { log, signal, period, latest: Mutex::default() });
        // Done now, forked attempts inherit it and do not each open every library.
        shared.snapshot(None);
        Ok(Self { shared, raw: std::path::absolute(raw)?, _scratch: None })
    }

    /// Symbolises the samples so far.
    #[cfg(feature = "profile")]
    pub fn profile(&self) -> io::Result<crate::Profile> {
        super::collect(&self.raw)
    }

    fn is_mine(&self, recorder: &Recorder) -> bool {
        Arc::ptr_eq(&recorder.shared, &self.shared)
    }

    fn start(&self, thread: &Thread, action: &Action, here: Registers) -> Option<io::Result<()>> {
        let running =
            thread.ticker.with(|ticker| ticker.as_ref().is_some_and(Ticker::is_running))?;
        let free = thread.recorder.with(|slot| {
            slot.take_if(|recorder| !self.is_mine(recorder) && !recorder.in_action());
            let recorder = slot.get_or_insert_with(|| Recorder::new(self.shared.clone()));
            self.is_mine(recorder).then(|| recorder.begin(action, here, !running)).is_some()
        })?;
        if !free {
            return Some(Err(io::Error::other("another sampler has it: use one for both actions")));
        }
        thread.ticker.with(|slot| {
            let Shared { signal, period, .. } = *self.shared;
            slot.take_if(|ticker| !ticker.suits(period));
            if slot.is_none() {
                thread.stack.with(|stack| *stack = stack.take().or_else(AlternateStack::new));
                thread.ensure_room();
                signals::stay_first(signal);
                signals::unblock(signal);
                *slot = Some(Ticker::open(signal, period)?);
            }
            slot.iter_mut().for_each(Ticker::run);
            Ok(())
        })
    }
}

impl Shared {
    /// What is loaded now. Its modules are in the log.
    pub fn snapshot(&self, known: Option<&Snapshot>) -> Arc<Snapshot> {
        let renew = |old: &Snapshot| {
            let new = old.renew();
            record::push_modules(&self.log, new.id, &new.modules);
            Arc::new(new)
        };
        // Never waits: in a forked child, the thread that holds the lock may not exist.
        let Ok(mut latest) = self.latest.try_lock() else {
            return renew(known.unwrap_or(&Snapshot::default()));
        };
        if latest.modules.is_empty() || latest.changes != files::changes() {
            *latest = renew(&latest);
        }
        latest.clone()
    }
}

impl Handler for Sampler {
    fn begin(&self, action: &Action) {
        let here = Registers::here();
        if let Some(Some(Err(error))) = signal::with_thread(|t| self.start(t, action, here)) {
            action.sink().warn(&format!("a thread could not be sampled: {error}"));
        }
    }

    fn end(&self, action: &Action, _: Outcome) {
        let signal = self.shared.signal;
        let ended = signal::with_thread(|thread| {
            let end = |slot: &mut Option<Recorder>| {
                slot.as_mut().filter(|r| self.is_mine(r)).map(Recorder::end)
            };
            let count = thread.recorder.with(end)??;
            let state = |ticker: &mut Ticker| (ticker.is_lost(), ticker.has_fallen_silent());
            Some((count, thread.ticker.with(|ticker| ticker.as_mut().map(state))??))
        });
        let Some((count, (is_lost, is_silent))) = ended.flatten() else {
            return action.mark_partial(SAMPLES);
        };
        // In a child that was forked during the action, the count is the parent's.
        let Some(count) = count else { return };
        action.record(SAMPLES, count.samples);
        let is_shut_out =
            is_silent && (!signals::is_first(signal) || signals::is_held_back(signal));
        if is_lost {
            action
                .sink()
                .warn("the compiler closed the sampler's descriptor, so samples are missing");
        } else if is_shut_out {
            action.sink().warn(
                "the compiler kept the sampler's signal from it, so samples are missing: use --perf instead",
            );
        }
        if count.partial || is_lost || is_shut_out {
            action.mark_partial(SAMPLES);
            signals::stay_first(signal);
        }
    }
}

/// What a thread shares with its signal handler.
#[derive(Default)]
pub struct Thread {
    ticker: SignalCell<Option<Ticker>>,
    recorder: SignalCell<Option<Recorder>>,
    stack: SignalCell<Option<AlternateStack>>,
}

impl Thread {
    /// Sees to it that the thread's alternate stack has room for a sample. Async-signal-safe.
    pub fn ensure_room(&self) {
        self.stack.with(|stack| stack.as_mut().map(AlternateStack::ensure_room));
    }

    /// Runs in the signal handler: no allocation, no lock and no thread-local from here on.
    pub fn interrupt(&self, at: Registers, bookkeeping: bool) {
        self.ticker.with(|ticker| {
            let ticker = ticker.as_mut()?;
            let tick = ticker.tick()?;
            let in_action = self.recorder.with(|recorder| {
                let recorder = recorder.as_mut()?;
                recorder.tick(tick, ticker.is_timer(), (!bookkeeping).then_some(at));
                Some(recorder.in_action())
            });
            ticker.rest(in_action.flatten().unwrap_or(true));
            Some(())
        });
    }
}
