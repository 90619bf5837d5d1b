use super::attempt;
use super::guests::Party;
use crate::{Action, Bookkeeping, Entered, Exit, Hints, Hook, IntoUnit, MAX_NUMBERED, Outcome};
use crate::{Ir, Scope, Skippable, Unit, Work};
use std::borrow::Cow;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_REHEARSAL: AtomicBool = AtomicBool::new(false);

/// For a handler's [`fork`](crate::Handler::fork), in the child: no handler sees the action that it
/// is about to run, or any other.
pub fn rehearse() {
    IS_REHEARSAL.store(true, Relaxed);
}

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
    /// The guests that have selected it, outermost first.
    guests: Vec<Party>,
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
        if IS_REHEARSAL.load(Relaxed) {
            return Admission::Unselected;
        }
        let (given, hints) = (scope, Hints::default());
        // Each stack numbers the runs for its own selectors. The first scope then serves them all.
        let ask = |hook: &Hook, series| {
            let top = &hook.stack.0.top;
            let scope =
                hook.scoped.then(|| Scope::for_action(&hook.site, &unit, given, top, series));
            (select(hook, &view(hook, &unit, scope.as_ref(), &hints)), scope)
        };
        let (selected, mut scope) = if hook.watchers != 0 { ask(&hook, 0) } else { (0, None) };
        let (present, mut guests) = (hook.stack.0.guests.now(), vec![]);
        for guest in present.iter().flat_map(|all| all.iter()) {
            let theirs = guest.hook(&hook);
            let (selected, own_scope) = ask(theirs, guest.number);
            scope = scope.or(own_scope);
            guests.extend((selected != 0).then(|| Party::new(theirs.clone(), selected)));
        }
        let action = view(&hook, &unit, scope.as_ref(), &hints);
        if is_vetoed(parties(&hook, selected, &guests), &action) {
            return Admission::Skipped;
        }
        // An action that no handler took may still be the outer part of a selector.
        if selected == 0 && scope.is_none() && guests.is_empty() {
            return Admission::Unselected;
        }
        let mut open = Self::new(hook, unit, scope, selected);
        open.guests = guests;
        Admission::Selected(open)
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
            guests: Vec::new(),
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
        if self.selected & self.hook.stack.0.repeaters != 0 || !self.guests.is_empty() {
            self.prepare_repeat(work);
        }
    }

    /// The outermost stack that wants the action repeated, and its handlers that do.
    fn repeaters(&self) -> Option<(Hook, u64)> {
        let mut all = parties(&self.hook, self.selected, &self.guests);
        all.find_map(|(hook, selected)| {
            let repeaters = selected & hook.stack.0.repeaters;
            (repeaters != 0).then(|| (hook.clone(), repeaters))
        })
    }

    #[cold]
    fn prepare_repeat(&mut self, work: Option<&mut dyn Work>) {
        let _bookkeeping = Bookkeeping::start();
        let Some((hook, repeaters)) = self.repeaters() else { return };
        // Repeating inside an extra attempt would multiply the counts.
        let Some(scope) = self.scope.clone().filter(|scope| !scope.is_extra()) else { return };
        scope.inflate_enclosing();
        self.saved = work.is_some_and(|work| work.save());
        if self.saved {
            self.scope = Some(scope.for_original());
        } else if let Some((_, repeater)) = hook.stack.0.each(repeaters).next() {
            self.exit = repeater.fork(&view(&hook, &self.unit, Some(&scope), &self.hints));
            if self.exit.is_some() {
                self.scope = Some(scope.for_fork());
            }
            if IS_REHEARSAL.load(Relaxed) {
                (self.selected, self.guests) = (0, vec![]);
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
        if !self.guests.is_empty() {
            self.start_for_guests(ir);
        }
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

    #[cold]
    fn start_for_guests(&mut self, ir: Option<&dyn Ir>) {
        let action =
            Action { ir, ..view(&self.hook, &self.unit, self.scope.as_ref(), &self.hints) };
        self.guests.iter_mut().for_each(|guest| guest.begin(&action));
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
        if self.is_under_way() {
            let mut action = view(&self.hook, &self.unit, self.scope.as_ref(), &self.hints);
            (action.ticket, action.ir, action.applied) = (self.ticket, ir, self.applied.take());
            attempt::finish(&self.hook, &action, &mut self.begun, outcome);
            self.guests.iter_mut().rev().for_each(|guest| guest.end(&action, outcome));
            self.succeeded = outcome == Outcome::Done;
        }
        self.entered = None;
        if let Some(exit) = self.exit {
            exit(outcome);
        }
    }

    #[inline(always)]
    fn is_under_way(&self) -> bool {
        self.begun.is_some() || self.guests.iter().any(|guest| guest.begun.is_some())
    }

    /// Runs the extra attempts, if any are wanted. `entering` learns the scope of each.
    pub fn repeat(&mut self, work: &mut dyn Work, mut entering: impl FnMut(&Scope)) {
        let saved = std::mem::take(&mut self.saved);
        let Some(original) = self.scope.clone().filter(|_| saved) else { return };
        let _bookkeeping = Bookkeeping::start();
        let Some((hook, repeaters)) = self.repeaters() else { return };
        let (unit, hints) = (self.unit.clone(), self.hints);
        let repeater = hook.stack.0.each(repeaters).next();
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
        if self.is_under_way() {
            self.end(Outcome::Failed);
        }
        // The scope and the unit are freed as bookkeeping, or --heap would credit that to the
        // enclosing action.
        if self.scope.is_some()
            || matches!(self.unit.name, Cow::Owned(_))
            || !self.guests.is_empty()
        {
            let _bookkeeping = Bookkeeping::start();
            (self.scope, self.unit, self.guests) = (None, Unit::default(), vec![]);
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

/// Each stack's hook and the handlers that it has selected, outermost first.
fn parties<'a>(
    hook: &'a Hook,
    selected: u64,
    guests: &'a [Party],
) -> impl Iterator<Item = (&'a Hook, u64)> + Clone {
    let own = Some((hook, selected)).filter(|_| selected != 0);
    guests.iter().map(|guest| (&*guest.hook, guest.selected)).chain(own)
}

#[inline]
fn is_vetoed<'a>(
    parties: impl Iterator<Item = (&'a Hook, u64)> + Clone,
    action: &Action<'a>,
) -> bool {
    let allowed = parties.clone().all(|(hook, selected)| {
        let mut vetoers = hook.stack.0.each(selected & hook.stack.0.vetoers);
        vetoers.all(|(_, handler)| handler.allows(&action.for_hook(hook)))
    });
    if allowed || action.site.skippable == Skippable::No {
        return false;
    }
    for (hook, selected) in parties {
        let action = action.for_hook(hook);
        action.sink.skipped(&action);
        hook.stack.0.each(selected).for_each(|(_, handler)| handler.skipped(&action));
    }
    true
}
