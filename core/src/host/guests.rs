//! Stacks that join a process's own for a while.
//!
//! Hosts keep their hooks for good, so the stack that they were made from cannot be replaced. A guest
//! sees the actions that go through those hooks, with handlers and a sink of its own.

use super::attempt;
use crate::{Action, Bookkeeping, Hook, Outcome, PerSite, Stack};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

pub(crate) struct Guest {
    pub stack: Stack,
    /// No other guest of this process has the same, and none has 0.
    pub number: u64,
    hooks: PerSite<Arc<Hook>>,
}

/// The guests of one stack, newest first. The newest is outermost.
#[derive(Default)]
pub(crate) struct Guests {
    pub are_welcome: bool,
    are_present: AtomicBool,
    list: RwLock<Arc<[Arc<Guest>]>>,
}

/// Keeps a guest on a stack. Actions that are open when it is dropped still end for the guest.
#[must_use]
pub struct Visit {
    host: Stack,
    number: u64,
}

impl Guest {
    /// The guest's own hook for the site of `hook`.
    pub fn hook(&self, hook: &Hook) -> &Arc<Hook> {
        self.hooks.get_or_init(&hook.site, || {
            let _pause = hook.stack.pause();
            Arc::new(Hook::new(self.stack.clone(), hook.site.clone()))
        })
    }
}

/// A guest's part in one action.
pub(super) struct Party {
    pub hook: Arc<Hook>,
    pub selected: u64,
    /// The handlers whose `begin` has run and whose `end` has not; `None` outside an attempt.
    pub begun: Option<u64>,
    ticket: u64,
}

impl Party {
    pub fn new(hook: Arc<Hook>, selected: u64) -> Self {
        Self { hook, selected, begun: None, ticket: 0 }
    }

    pub fn begin(&mut self, action: &Action) {
        let mut action = action.for_hook(&self.hook);
        self.ticket = action.sink.started(&action);
        action.ticket = self.ticket;
        attempt::begin(&self.hook, &action, self.selected, self.begun.insert(0));
    }

    pub fn end(&mut self, action: &Action, outcome: Outcome) {
        let action = Action { ticket: self.ticket, ..action.for_hook(&self.hook) };
        attempt::finish(&self.hook, &action, &mut self.begun, outcome);
    }
}

impl<'a> Action<'a> {
    /// The same action, as the handlers of another stack see it.
    pub(super) fn for_hook(&self, hook: &'a Hook) -> Self {
        Self { sink: hook.stack.sink(), stack: Some(&hook.stack), ..*self }
    }
}

impl Guests {
    pub fn new(are_welcome: bool) -> Self {
        Self { are_welcome, ..Self::default() }
    }

    /// `None` if there are no guests. The lock is not held while their handlers run.
    #[inline]
    pub fn now(&self) -> Option<Arc<[Arc<Guest>]>> {
        self.are_present.load(Relaxed).then(|| self.copy())
    }

    #[cold]
    fn copy(&self) -> Arc<[Arc<Guest>]> {
        self.list.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    #[inline(never)]
    pub fn watch(&self, hook: &Hook) -> bool {
        self.now().is_some_and(|all| all.iter().any(|guest| guest.hook(hook).is_watched()))
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Guest>>)) {
        let _bookkeeping = Bookkeeping::start();
        let mut list = self.list.write().unwrap_or_else(PoisonError::into_inner);
        let mut changed = list.to_vec();
        change(&mut changed);
        self.are_present.store(!changed.is_empty(), Relaxed);
        *list = changed.into();
    }
}

impl Stack {
    /// Lets the handlers of `guest` see this stack's actions on all threads, until the result is
    /// dropped. `None` unless this stack was built to [welcome guests](crate::StackBuilder::welcome_guests).
    pub fn receive(&self, guest: &Stack) -> Option<Visit> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
        self.0.guests.are_welcome.then(|| {
            let number = NEXT_NUMBER.fetch_add(1, Relaxed);
            let guest = Guest { stack: guest.clone(), number, hooks: PerSite::default() };
            self.0.guests.change(|list| list.insert(0, Arc::new(guest)));
            Visit { host: self.clone(), number }
        })
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.host.0.guests.change(|list| list.retain(|guest| guest.number != self.number));
    }
}
