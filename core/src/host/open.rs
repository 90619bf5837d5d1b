use super::attempt;
use crate::{Action, Bookkeeping, Entered, Exit, Hints, Hook, IntoUnit, MAX_NUMBERED, Outcome};
use crate::{Ir, Scope, Skippable, Unit, Work};
use std::borrow::Cow;
use std::ops::Deref;

/// Whether an action that is about to run is selected, left alone or skipped.
pub enum Admission<T> {
    /// Run it; no handler cares.
    Unselected,
    /// Do not run it.
    Skipped,
    /// Run it between [`Open::begin`] and [`Open::end`].
    Selected(T),
}

/// An admitted action, for hosts that have callbacks and no closure.
///
/// `H` is `&Hook` or `Arc<Hook>`. On each thread, actions must end in the reverse of the order in
/// which they began. Dropping one that has begun ends it as failed.
pub struct Open<'a, H: Deref<Target = Hook>> {
    /// The host may fill these in before [`Self::begin`].
    pub hints: Hints,
    hook: H,
    unit: Unit<'a>,
    scope: Option<Scope>,
    selected: u64,
    /// The handlers whose `begin` has run and whose `end` has not; `None` outside an attempt.
    begun: Option<u64>,
    ticket: u64,
    entered: Option<Entered>,
    saved: bool,
    succeeded: bool,
    exit: Option<Exit>,
    applied: Option<bool>,
}

impl<'a, H: Deref<Target = Hook>> Open<'a, H> {
    /// Asks the handlers whether they select the action, and whether they veto it.
    /// `scope` says which compilation the action belongs
    /// to, and what encloses it if this thread is inside no other action.
    #[inline]
    pub fn admit(hook: H, unit: impl IntoUnit<'a>, scope: Option<&Scope>) -> Admission<Self> {
        if !hook.is_watched() {
            return Admission::Unselected;
        }
        let _bookkeeping = Bookkeeping::start();
        if hook.is_plain {
            let selected = hook.watchers;
            return Admission::Selected(Self::new(hook, unit.into_unit(), None, selected));
        }
        Self::decide(hook, unit.into_unit(), scope)
    }

    #[inline(never)]
    fn decide(hook: H, unit: Unit<'a>, scope: Option<&Scope>) -> Admission<Self> {
        let (stack, hints) = (&*hook.stack.0, Hints::default());
        let scope = hook.scoped.then(|| Scope::for_action(&hook.site, &unit, scope, &stack.top));
        let action = view(&hook, &unit, scope.as_ref(), &hints);
        let selected = select(&hook, &action);
        if selected & stack.vetoers != 0 && is_vetoed(&hook, &action, selected) {
            return Admission::Skipped;
        }
        // An action that no handler took may still be the outer part of a selector.
        if selected == 0 && scope.is_none() {
            return Admission::Unselected;
        }
        Admission::Selected(Self::new(hook, unit, scope, selected))
    }

    #[inline]
    fn new(hook: H, unit: Unit<'a>, scope: Option<Scope>, selected: u64) -> Self {
        let (hints, begun, ticket, entered, exit) = (Hints::default(), None, 0, None, None);
        let (saved, succeeded, applied) = (false, false, None);
        Self {
            hints,
            hook,
            unit,
            scope,
            selected,
            begun,
            ticket,
            entered,
            saved,
            succeeded,
            exit,
            applied,
        }
    }

    /// The scope of the actions nested in this one, if any handler needs it.
    pub fn scope(&self) -> Option<&Scope> {
        self.scope.as_ref()
    }

    /// Calls the handlers' `begin`. With `work`, call [`Self::repeat`] after [`Self::end`].
    #[inline]
    pub fn begin(&mut self, work: Option<&mut dyn Work>) {
        self.prepare(work);
        self.start();
    }

    /// The first half of [`Self::begin`], after which [`Self::scope`] is final.
    #[inline]
    pub fn prepare(&mut self, work: Option<&mut dyn Work>) {
        if self.selected & self.hook.stack.0.repeaters != 0 {
            self.prepare_repeat(work);
        }
    }

    #[cold]
    fn prepare_repeat(&mut self, work: Option<&mut dyn Work>) {
        let _bookkeeping = Bookkeeping::start();
        let stack = &self.hook.stack.0;
        // Repeating inside an extra attempt would multiply the counts.
        let Some(scope) = self.scope.clone().filter(|scope| !scope.is_extra()) else { return };
        scope.inflate_enclosing();
        self.saved = work.is_some_and(|work| work.save());
        if self.saved {
            self.scope = Some(scope.for_original());
        } else if let Some((_, repeater)) = stack.each(self.selected & stack.repeaters).next() {
            self.exit = repeater.fork(&view(&self.hook, &self.unit, Some(&scope), &self.hints));
            if self.exit.is_some() {
                self.scope = Some(scope.for_fork());
            }
        }
    }

    /// The second half of [`Self::begin`]. What the host does from here to [`Self::end`] is measured.
    #[inline]
    pub fn start(&mut self) {
        self.start_showing(None);
    }

    /// As [`Self::start`], and lets the handlers see the IR.
    #[inline]
    pub fn start_showing(&mut self, ir: Option<&dyn Ir>) {
        let _bookkeeping = Bookkeeping::start();
        self.entered = self.scope.as_ref().map(Scope::enter);
        if self.selected == 0 {
            return;
        }
        let mut action = view(&self.hook, &self.unit, self.scope.as_ref(), &self.hints);
        let begun = self.begun.insert(0);
        action.ir = ir;
        self.ticket = action.sink.started(&action);
        action.ticket = self.ticket;
        attempt::begin(&self.hook, &action, self.selected, begun);
    }

    /// Says, before [`Self::end`], whether an attempt of a pattern or the like succeeded.
    #[inline(always)]
    pub fn set_applied(&mut self, applied: Option<bool>) {
        self.applied = applied;
    }

    /// Calls the handlers' `end`, innermost first.
    #[inline(always)]
    pub fn end(&mut self, outcome: Outcome) {
        self.end_showing(outcome, None);
    }

    /// As [`Self::end`], and lets the handlers see the IR.
    #[inline(always)]
    pub fn end_showing(&mut self, outcome: Outcome, ir: Option<&dyn Ir>) {
        let _bookkeeping = Bookkeeping::start();
        if let Some(begun) = &mut self.begun {
            let mut action = view(&self.hook, &self.unit, self.scope.as_ref(), &self.hints);
            (action.ticket, action.ir, action.applied) = (self.ticket, ir, self.applied.take());
            attempt::end(&self.hook.stack.0, &action, begun, outcome);
            if let Some(applied) = action.applied.filter(|_| !action.is_extra()).map(i64::from) {
                action.record_all(&[(Action::APPLIED, applied), (Action::UNAPPLIED, 1 - applied)]);
            }
            self.begun = None;
            self.succeeded = outcome == Outcome::Done;
            action.sink.ended(&action);
        }
        self.entered = None;
        if let Some(exit) = self.exit {
            exit(outcome);
        }
    }

    /// Runs the extra attempts, if any are wanted. `entering` learns the scope of each.
    pub fn repeat(&mut self, work: &mut dyn Work, mut entering: impl FnMut(&Scope)) {
        let saved = std::mem::take(&mut self.saved);
        let Some(original) = self.scope.clone().filter(|_| saved) else { return };
        let _bookkeeping = Bookkeeping::start();
        let (hook, unit, hints) = (self.hook.clone(), self.unit.clone(), self.hints);
        let repeater = hook.stack.0.each(self.selected & hook.stack.0.repeaters).next();
        if let Some((_, repeater)) = repeater.filter(|_| self.succeeded) {
            repeater.repeat(&view(&hook, &unit, Some(&original), &hints), &mut || {
                work.rewind();
                entering(self.scope.insert(original.for_attempt()));
                let _compiler = Bookkeeping::suspend();
                // Handlers that trim stacks must not see the repeater's frames as the body's.
                self.hints.frame = Some(std::ptr::from_ref(&_compiler).addr());
                self.start();
                let outcome = work.run();
                self.end(outcome);
                outcome
            });
        }
        work.restore();
    }
}

impl<H: Deref<Target = Hook>> Drop for Open<'_, H> {
    #[inline]
    fn drop(&mut self) {
        if self.begun.is_some() {
            self.end(Outcome::Failed);
        }
        // The scope and the unit are freed as bookkeeping, or --heap would credit that to the
        // enclosing action.
        if self.scope.is_some() || matches!(self.unit.name, Cow::Owned(_)) {
            let _bookkeeping = Bookkeeping::start();
            (self.scope, self.unit) = (None, Unit::default());
        }
    }
}

#[inline]
pub(super) fn view<'a>(
    hook: &'a Hook,
    unit: &'a Unit,
    scope: Option<&'a Scope>,
    hints: &'a Hints,
) -> Action<'a> {
    Action {
        site: &hook.site,
        unit,
        scope,
        hints,
        sink: hook.stack.sink(),
        ticket: 0,
        stack: Some(&hook.stack),
        ir: None,
        is_piece: false,
        applied: None,
    }
}

#[inline]
fn select(hook: &Hook, action: &Action) -> u64 {
    if action.scope.is_some_and(|scope| scope.run().is_none()) {
        warn_unnumbered(action);
    }
    let declined = hook.stack.0.each(hook.askers).filter(|(_, handler)| !handler.selects(action));
    declined.fold(hook.watchers, |mask, (bit, _)| mask ^ bit)
}

#[cold]
fn warn_unnumbered(action: &Action) {
    action.sink.warn(&format!(
        "runs are numbered for {MAX_NUMBERED} pairs of name and unit per compilation, and #runs \
         matches none of the later ones: select fewer names"
    ));
}

fn is_vetoed(hook: &Hook, action: &Action, selected: u64) -> bool {
    let stack = &hook.stack.0;
    let allowed = stack.each(selected & stack.vetoers).all(|(_, handler)| handler.allows(action));
    if allowed || hook.site.skippable == Skippable::No {
        return false;
    }
    action.sink.skipped(action);
    stack.each(selected).for_each(|(_, handler)| handler.skipped(action));
    true
}
