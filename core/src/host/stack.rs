use super::guests::{Guest, Guests};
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
    pub guests: Guests,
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
    welcomes_guests: bool,
}

/// The sink where the host gave none. It drops numbers and prints warnings.
struct WarningsOnly;

impl Sink for WarningsOnly {
    fn warn(&self, message: &str) {
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), "actprof: warning: {message}");
    }
}

fn both(mut wishes: Wishes, more: Wishes) -> Wishes {
    wishes.records |= more.records;
    wishes.ir |= more.ir;
    wishes.text |= more.text;
    if more.unit != UnitKind::Function {
        wishes.unit = more.unit;
    }
    wishes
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

    /// Lets other stacks [join](Stack::receive) this one for a while. Each action then costs a few
    /// more instructions.
    pub fn welcome_guests(self) -> Self {
        Self { welcomes_guests: true, ..self }
    }

    /// Makes the stack. Handlers past [`MAX_HANDLERS`] are left out with a warning.
    pub fn build(self) -> Stack {
        let Self { mut handlers, sink, welcomes_guests } = self;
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
            wishes = both(wishes, own);
        }
        Stack(Arc::new(Shared {
            handlers,
            sink,
            vetoers,
            repeaters,
            listeners,
            followers,
            following: Following::default(),
            guests: Guests::new(welcomes_guests),
            wishes,
            top,
            finished,
        }))
    }
}

/// While this guard lives, the handlers do not measure its thread. [`Stack::pause`] makes one.
#[must_use]
pub struct Pause<'a> {
    stack: &'a Shared,
    guests: Option<Arc<[Arc<Guest>]>>,
    _bookkeeping: Bookkeeping,
}

/// Outermost first.
fn handlers_of<'a>(
    stack: &'a Shared,
    guests: Option<&'a [Arc<Guest>]>,
) -> impl DoubleEndedIterator<Item = &'a Box<dyn Handler>> {
    let of_guests = guests.into_iter().flatten().flat_map(|guest| &guest.stack.0.handlers);
    of_guests.chain(&stack.handlers)
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        handlers_of(self.stack, self.guests.as_deref()).for_each(|handler| handler.resume());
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
        Hook::new(self.clone(), Arc::new(site))
    }

    /// Asks the handlers not to measure this thread until the guard is dropped.
    pub fn pause(&self) -> Pause<'_> {
        let _bookkeeping = Bookkeeping::start();
        let guests = self.0.guests.now();
        handlers_of(&self.0, guests.as_deref()).rev().for_each(|handler| handler.pause());
        Pause { stack: &self.0, guests, _bookkeeping }
    }

    /// Whether there are no handlers, and no guest can bring any.
    pub fn is_empty(&self) -> bool {
        self.0.handlers.is_empty() && !self.0.guests.are_welcome
    }

    /// What the handlers need from the host.
    pub fn needs(&self) -> Abilities {
        let guests = self.0.guests.now();
        let all =
            || guests.iter().flat_map(|all| all.iter()).map(|guest| &guest.stack).chain([self]);
        let (skip, repeat) =
            (all().any(|at| at.0.vetoers != 0), all().any(|at| at.0.repeaters != 0));
        Abilities { skip, repeat }
    }

    /// Whether a handler would like to see IR, or a guest that is yet to come might.
    pub fn may_wish_ir(&self) -> bool {
        self.0.wishes.ir || self.0.guests.are_welcome
    }

    /// What any of the handlers would like.
    #[inline]
    pub fn wishes(&self) -> Wishes {
        let with = |wishes, guest: &Arc<Guest>| both(wishes, guest.stack.0.wishes);
        self.0.guests.now().map_or(self.0.wishes, |all| all.iter().fold(self.0.wishes, with))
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
