//! The calls to the handlers at the two edges of an attempt.

use super::stack::Shared;
use crate::{Action, Bookkeeping, Hook, Outcome};

/// Tells the `selected` handlers, and sets each one's bit in `begun`.
#[inline(always)]
pub fn begin(hook: &Hook, action: &Action, selected: u64, begun: &mut u64) {
    let stack = &*hook.stack.0;
    if selected & stack.followers != 0 {
        stack.following.begin(action, hook.site.clone(), selected & stack.followers);
    }
    for (bit, handler) in stack.each(selected) {
        handler.begin(action);
        *begun |= bit;
    }
}

/// Tells the handlers in `begun`, innermost first.
#[inline(always)]
pub fn end(stack: &Shared, action: &Action, begun: &mut u64, outcome: Outcome) {
    tell_end(stack, action, begun, outcome);
    if stack.followers != 0 {
        stack.following.end(action);
    }
}

/// Ends an attempt that has `begun`, for the handlers and for the sink.
#[inline(always)]
pub fn finish(hook: &Hook, action: &Action, begun: &mut Option<u64>, outcome: Outcome) {
    let Some(handlers) = begun else { return };
    end(&hook.stack.0, action, handlers, outcome);
    if let Some(applied) = action.applied.filter(|_| !action.is_extra()).map(i64::from) {
        action.record_all(&[(Action::APPLIED, applied), (Action::UNAPPLIED, 1 - applied)]);
    }
    *begun = None;
    action.sink.ended(action);
}

/// The calls to the handlers in [`end`].
#[inline(always)]
pub fn tell_end(stack: &Shared, action: &Action, begun: &mut u64, outcome: Outcome) {
    // Each bit is cleared first: if a handler panics, the caller's `drop` goes on with the next one.
    while let Some(index) = begun.checked_ilog2() {
        *begun ^= 1 << index;
        stack.handlers[index as usize].end(action, outcome);
    }
}

/// An attempt that needs no selection, veto, scope or repetition, and so none of
/// [`Open`](crate::Open)'s state. Dropping it before its end ends it as failed.
pub struct Plain<'a> {
    stack: &'a Shared,
    action: Action<'a>,
    begun: u64,
    is_open: bool,
}

impl<'a> Plain<'a> {
    #[inline(always)]
    pub fn new(stack: &'a Shared, action: Action<'a>) -> Self {
        Self { stack, action, begun: 0, is_open: true }
    }

    #[inline(always)]
    pub fn begin(&mut self, hook: &Hook) {
        self.action.ticket = self.action.sink.started(&self.action);
        begin(hook, &self.action, hook.watchers, &mut self.begun);
    }

    #[inline(always)]
    pub fn end(&mut self, outcome: Outcome) {
        let _bookkeeping = Bookkeeping::start();
        end(self.stack, &self.action, &mut self.begun, outcome);
        self.is_open = false;
        self.action.sink.ended(&self.action);
    }

    #[cold]
    fn abandon(&mut self) {
        self.end(Outcome::Failed);
    }
}

impl Drop for Plain<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_open {
            self.abandon();
        }
    }
}
