//! One thread's open actions, and the taking of a sample.

use super::modules::{self, Snapshot};
use super::random;
use super::record::{self, HEADER_WORDS, Header, MAX_WORDS};
use super::sampler::Shared;
use super::stack::{Registers, ThreadStack};
use super::ticker::Tick;
use super::unwind::{Boundary, Cache, End, Walk};
use actprof_arena::{Writer, fork_generation};
use actprof_core::Action;
use actprof_process::files;
use std::sync::Arc;

struct Open {
    /// Where its parts of [`Recorder::names`] and [`Recorder::callers`] start.
    names: usize,
    callers: usize,
    hint: Option<usize>,
    generation: u32,
    count: Count,
}

/// What an action gathered.
#[derive(Default)]
pub struct Count {
    pub samples: i64,
    /// Whether some did not fit in the log.
    pub partial: bool,
}

pub struct Recorder {
    pub shared: Arc<Shared>,
    open: Vec<Open>,
    names: Vec<u8>,
    callers: Vec<[u64; 2]>,
    stack: ThreadStack,
    snapshot: Arc<Snapshot>,
    cache: Cache,
    writer: Writer,
    /// Has room for any sample, so that the signal handler never allocates.
    words: Vec<u64>,
    span: u64,
    /// Whether the clock has ticked since the last look at the loader.
    ticked: bool,
    /// Whether that look found a change. A library that came for one action often leaves after it.
    unsettled: bool,
    dropped: u64,
}

impl Recorder {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            snapshot: shared.snapshot(None),
            shared,
            open: vec![],
            names: vec![],
            callers: vec![],
            stack: ThreadStack::current(),
            cache: Cache::new_in(),
            writer: Writer::default(),
            words: Vec::with_capacity(MAX_WORDS),
            span: random(),
            ticked: false,
            unsettled: false,
            dropped: 0,
        }
    }

    pub fn in_action(&self) -> bool {
        !self.open.is_empty()
    }

    /// `here` is in a frame that is still running. `resumed` says that the clock was standing.
    #[inline]
    pub fn begin(&mut self, action: &Action, here: Registers, resumed: bool) {
        if self.ticked || self.unsettled || resumed {
            self.follow_loader();
        }
        let hint = action.hints().frame;
        let (names, callers, generation) =
            (self.names.len(), self.callers.len(), fork_generation());
        self.open.push(Open { names, callers, hint, generation, count: Count::default() });
        for name in [&*action.site().kind, &action.site().name, &action.unit().name] {
            record::push_name(&mut self.names, name);
        }
        if hint.is_none()
            && let Some(read) = self.stack.above(here.sp)
        {
            let (unwinder, cache) = (&self.snapshot.unwinder, &mut self.cache);
            let walk = Walk { unwinder, cache, read, at: here, returned: false };
            self.callers
                .extend(walk.callers(|ip| modules::find(&self.snapshot.modules, ip).is_some()));
        }
    }

    /// `None` in a child that was forked during the action, where the count is the parent's.
    #[inline]
    pub fn end(&mut self) -> Option<Count> {
        let open = self.open.pop()?;
        self.names.truncate(open.names);
        self.callers.truncate(open.callers);
        if open.generation != fork_generation() {
            return None;
        }
        if self.ticked {
            self.follow_loader();
        }
        Some(open.count)
    }

    /// Takes the loader's lock, which is why it is done once a tick and not once an action.
    #[cold]
    fn follow_loader(&mut self) {
        self.unsettled = self.snapshot.changes != files::changes();
        if self.unsettled {
            self.snapshot = self.shared.snapshot(Some(&self.snapshot));
            if self.ticked {
                let (log, snapshot) = (&self.shared.log, self.snapshot.id);
                record::push_reloaded(log, &mut self.writer, self.span, snapshot);
            }
        }
        (self.span, self.ticked) = (random(), false);
    }

    /// Runs in the signal handler. `at` is `None` if the thread was doing actprof's own work.
    pub fn tick(&mut self, tick: Tick, from_timer: bool, at: Option<Registers>) {
        self.ticked = true;
        let (Some(open), Some(at)) = (self.open.last_mut(), at) else { return };
        let Tick::Due(nanoseconds) = tick else {
            self.dropped += 1;
            return;
        };
        let boundary = match open.hint {
            Some(hint) => Boundary::Hint(hint as u64),
            None => Boundary::Callers(&self.callers[open.callers..]),
        };
        let (words, Snapshot { id, modules, unwinder, .. }) = (&mut self.words, &*self.snapshot);
        let (snapshot, span, dropped) = (*id, self.span, std::mem::take(&mut self.dropped));
        let header = Header { snapshot, span, nanoseconds, dropped, from_timer, complete: false };
        words.clear();
        words.resize(HEADER_WORDS, 0);
        if let Some(read) = self.stack.above(at.sp) {
            let mut walk = Walk { unwinder, cache: &mut self.cache, read, at, returned: false };
            let end = walk.trace(boundary, |ip| modules::find(modules, ip).is_some(), words);
            Header { complete: end == End::Complete, ..header }.write(words);
            if end == End::Lost {
                record::append_retry(words, at, boundary, walk.read);
            }
        } else {
            words.push(at.ip);
            header.write(words);
        }
        let kept = self.shared.log.push(&mut self.writer, words, &self.names);
        open.count.samples += i64::from(kept);
        open.count.partial |= !kept;
    }
}
