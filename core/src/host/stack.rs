use super::handout::Following;
use crate::{Abilities, Action, Bookkeeping, Error, Handler, Hook, Scope, Sink, Site};
use crate::{UnitKind, Wishes};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// How many handlers a stack holds: one for each bit of a hook's mask.
pub const MAX_HANDLERS: usize = u64::BITS as usize;

/// Handlers in order, the first outermost. Clones share them.
#[derive(Clone)]
pub struct Stack(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub handlers: Vec<Box<dyn Handler>>,
    pub sink: Arc<dyn Sink>,
    pub vetoers: u64,
    pub repeaters: u64,
    pub listeners: u64,
    pub followers: u64,
    pub following: Following,
    wishes: Wishes,
    pub top: Scope,
    finished: AtomicBool,
}

impl Shared {
    /// The handlers whose bits are set, outermost first, each with its bit.
    #[inline]
    pub fn each(&self, mut mask: u64) -> impl Iterator<Item = (u64, &dyn Handler)> {
        std::iter::from_fn(move || {
            let handler = self.handlers.get(mask.trailing_zeros() as usize)?;
            let bit = mask & mask.wrapping_neg();
            mask ^= bit;
            Some((bit, &**handler))
        })
    }
}

/// Collects the parts of a [`Stack`].
#[derive(Default)]
#[must_use]
pub struct StackBuilder {
    handlers: Vec<Box<dyn Handler>>,
    sink: Option<Arc<dyn Sink>>,
}

/// The sink where the host gave none. It drops numbers and prints warnings.
struct WarningsOnly;

impl Sink for WarningsOnly {
    fn warn(&self, message: &str) {
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), "actprof: warning: {message}");
    }
}

impl StackBuilder {
    /// Adds a handler inside those added so far.
    pub fn with(self, handler: impl Handler + 'static) -> Self {
        self.with_boxed(Box::new(handler))
    }

    /// As [`Self::with`], for a handler that is chosen at run time.
    pub fn with_boxed(mut self, handler: Box<dyn Handler>) -> Self {
        self.handlers.push(handler);
        self
    }

    /// Sets where numbers and warnings go. Without one, warnings go to stderr.
    pub fn sink(self, sink: Arc<dyn Sink>) -> Self {
        Self { sink: Some(sink), ..self }
    }

    /// Makes the stack. Handlers past [`MAX_HANDLERS`] are left out with a warning.
    pub fn build(self) -> Stack {
        let Self { mut handlers, sink } = self;
        let sink = sink.unwrap_or_else(|| Arc::new(WarningsOnly));
        if handlers.len() > MAX_HANDLERS {
            sink.warn(&format!("a stack holds {MAX_HANDLERS} handlers; the rest are left out"));
            handlers.truncate(MAX_HANDLERS);
        }
        let mask = |holds: fn(&dyn Handler) -> bool| {
            handlers.iter().enumerate().map(|(i, h)| u64::from(holds(&**h)) << i).sum()
        };
        let (vetoers, repeaters) = (mask(|h| h.needs().skip), mask(|h| h.needs().repeat));
        let followers = mask(|handler| handler.follows_handouts());
        let (top, finished) = (Scope::compilation(), AtomicBool::new(false));
        let (mut wishes, mut listeners) = (Wishes::default(), 0);
        for (index, own) in handlers.iter().map(|handler| handler.wishes()).enumerate() {
            listeners |= u64::from(own.records) << index;
            wishes.records |= own.records;
            wishes.ir |= own.ir;
            wishes.text |= own.text;
            if own.unit != UnitKind::Function {
                wishes.unit = own.unit;
            }
        }
        Stack(Arc::new(Shared {
            handlers,
            sink,
            vetoers,
            repeaters,
            listeners,
            followers,
            following: Following::default(),
            wishes,
            top,
            finished,
        }))
    }
}

/// While this guard lives, the handlers do not measure its thread. [`Stack::pause`] makes one.
#[must_use]
pub struct Pause<'a> {
    handlers: &'a [Box<dyn Handler>],
    _bookkeeping: Bookkeeping,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.handlers.iter().for_each(|handler| handler.resume());
    }
}

impl Stack {
    /// Starts an empty stack.
    pub fn builder() -> StackBuilder {
        StackBuilder::default()
    }

    /// Asks every handler about `site`, and returns the answers for the host to keep.
    pub fn hook(&self, site: Site) -> Hook {
        let _pause = self.pause();
        Hook::new(self.clone(), site)
    }

    /// Asks the handlers not to measure this thread until the guard is dropped.
    pub fn pause(&self) -> Pause<'_> {
        let _bookkeeping = Bookkeeping::start();
        self.0.handlers.iter().rev().for_each(|handler| handler.pause());
        Pause { handlers: &self.0.handlers, _bookkeeping }
    }

    /// Whether there are no handlers.
    pub fn is_empty(&self) -> bool {
        self.0.handlers.is_empty()
    }

    /// What the handlers need from the host.
    pub fn needs(&self) -> Abilities {
        Abilities { skip: self.0.vetoers != 0, repeat: self.0.repeaters != 0 }
    }

    /// What any of the handlers would like.
    #[inline]
    pub fn wishes(&self) -> Wishes {
        self.0.wishes
    }

    #[cold]
    pub(crate) fn tell_listeners(&self, action: &Action, metric: &'static str, value: i64) {
        self.0
            .each(self.0.listeners)
            .for_each(|(_, handler)| handler.recorded(action, metric, value));
    }

    /// Refuses a stack that needs more than the host, named `host` in the message, can do. The
    /// refusal is also noted under `loss`, so that the empty report cannot pass for a result.
    pub fn check(&self, host: &str, can: Abilities) -> Result<(), Error> {
        let needs = self.needs();
        for (verb, missing) in
            [("skip", needs.skip && !can.skip), ("repeat", needs.repeat && !can.repeat)]
        {
            if missing {
                let refusal = format!("{host} cannot {verb} actions: leave out --{verb}");
                self.sink().note("loss", &refusal);
                return Err(refusal.into());
            }
        }
        Ok(())
    }

    /// Where numbers and warnings go.
    pub fn sink(&self) -> &dyn Sink {
        &*self.0.sink
    }

    /// Finishes every handler, innermost first, and returns all their errors as one. Later calls
    /// do nothing.
    pub fn finish(&self) -> Result<(), Error> {
        if self.0.finished.swap(true, Ordering::AcqRel) {
            return Ok(());
        }
        let _bookkeeping = Bookkeeping::start();
        let failures = self.0.handlers.iter().rev().filter_map(|h| h.finish(self.sink()).err());
        let messages: Vec<String> = failures.map(|error| error.to_string()).collect();
        if messages.is_empty() { Ok(()) } else { Err(messages.join("; ").into()) }
    }
}
