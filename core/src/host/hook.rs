use super::attempt::Plain;
use super::open::view;
use crate::{Admission, Bookkeeping, Hints, Interest, IntoUnit, Open, Outcome, Site, Stack, Unit};
use std::borrow::Cow;
use std::sync::Arc;

/// A site bound to a stack, with the handlers' interest in it decided.
#[derive(Clone)]
pub struct Hook {
    pub(crate) watchers: u64,
    /// Whether it has watchers, or its stack may have guests.
    may_be_watched: bool,
    pub(crate) askers: u64,
    pub(crate) scoped: bool,
    /// Whether its watchers take every action, with no veto and no scope.
    pub(crate) is_plain: bool,
    pub(crate) site: Arc<Site>,
    pub(crate) stack: Stack,
}

/// An action's body, for a host that can put its input back.
///
/// The stack calls `save`, lets the compiler's own run happen, calls `rewind` and `run` for each
/// extra attempt, and ends with `restore`.
pub trait Work {
    /// Keeps a copy of the input, or declines.
    fn save(&mut self) -> bool;
    /// Sets up a fresh copy of the input, keeping the result of the compiler's own run aside.
    fn rewind(&mut self);
    /// Runs the body on the copy that `rewind` set up, without diagnostics.
    fn run(&mut self) -> Outcome;
    /// Brings back the result of the compiler's own run and frees the copies.
    fn restore(&mut self);
}

impl Hook {
    pub(crate) fn new(stack: Stack, site: Arc<Site>) -> Self {
        let (mut watchers, mut askers, mut scoped) = (0, 0, false);
        for (bit, handler) in stack.0.each(u64::MAX) {
            let interest = handler.interest(&site);
            watchers |= if interest > Interest::Never { bit } else { 0 };
            askers |= if interest > Interest::Always { bit } else { 0 };
            scoped |= interest == Interest::AskInScope;
        }
        // Scopes are how an action learns that it is part of an extra attempt, or encloses one.
        scoped |= stack.0.repeaters != 0;
        let has_guests = stack.0.guests.are_welcome;
        let is_plain = askers == 0 && !scoped && watchers & stack.0.vetoers == 0 && !has_guests;
        let may_be_watched = watchers != 0 || has_guests;
        Self { watchers, may_be_watched, askers, scoped, is_plain, site, stack }
    }

    /// The site that it was made for.
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// Whether any handler may want this site's actions.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.may_be_watched && (self.watchers != 0 || self.stack.0.guests.watch(self))
    }

    /// As [`Self::is_watched`], for a host that asks only once. The answer allows for
    /// [guests](Stack::receive) to come.
    pub fn may_be_watched(&self) -> bool {
        self.may_be_watched
    }

    /// Runs `body` as an action on `unit`. Returns `None` if it was skipped.
    #[inline]
    pub fn run<'a, R>(&self, unit: impl IntoUnit<'a>, body: impl FnOnce() -> R) -> Option<R> {
        if self.is_watched() { self.run_watched(unit, body) } else { Some(body()) }
    }

    #[inline(never)]
    fn run_watched<'a, R>(&self, unit: impl IntoUnit<'a>, body: impl FnOnce() -> R) -> Option<R> {
        if !self.is_plain {
            return self.run_admitted(unit, body);
        }
        let bookkeeping = Bookkeeping::start();
        let unit = FreedAsBookkeeping(unit.into_unit());
        let hints = Hints { frame: Some(std::ptr::from_ref(&unit).addr()), ..Hints::default() };
        let mut attempt = Plain::new(&self.stack.0, view(self, &unit.0, None, &hints));
        attempt.begin(self);
        drop(bookkeeping);
        let result = body();
        attempt.end(Outcome::Done);
        Some(result)
    }

    #[inline(never)]
    fn run_admitted<'a, R>(&self, unit: impl IntoUnit<'a>, body: impl FnOnce() -> R) -> Option<R> {
        match &mut Open::admit(self, unit, None) {
            Admission::Unselected => Some(body()),
            Admission::Skipped => None,
            Admission::Selected(open) => {
                open.hints.frame = Some(std::ptr::from_ref(open).addr());
                open.begin(None);
                let result = body();
                open.end(Outcome::Done);
                Some(result)
            }
        }
    }

    /// As [`Self::run`], for a pass that can fail and whose IR can be cloned to repeat it.
    pub fn run_on<'a, Ir: Clone, R, E>(
        &self,
        unit: impl IntoUnit<'a>,
        ir: &mut Ir,
        pass: impl FnMut(&mut Ir) -> Result<R, E>,
    ) -> Option<Result<R, E>> {
        self.run_showing(unit, ir, |_, look| look(None), pass)
    }

    /// As [`Self::run_on`], and lets the handlers see the IR. `show` must call its second argument
    /// once, with what they are to see.
    pub fn run_showing<'a, Ir: Clone, R, E>(
        &self,
        unit: impl IntoUnit<'a>,
        ir: &mut Ir,
        show: impl Fn(&Ir, &mut dyn FnMut(Option<&dyn crate::Ir>)),
        mut pass: impl FnMut(&mut Ir) -> Result<R, E>,
    ) -> Option<Result<R, E>> {
        match &mut Open::admit(self, unit, None) {
            Admission::Unselected => Some(pass(ir)),
            Admission::Skipped => None,
            Admission::Selected(open) => {
                let mut work = Cloned { ir, pass, input: None, copy: None, discarded: None };
                open.hints.frame = Some(std::ptr::from_ref(open).addr());
                open.prepare(Some(&mut work));
                show(work.ir, &mut |shown| open.start_showing(shown));
                let result = (work.pass)(work.ir);
                show(work.ir, &mut |shown| open.end_showing(outcome_of(&result), shown));
                open.repeat(&mut work, |_| {});
                let _bookkeeping = Bookkeeping::start();
                drop(work);
                Some(result)
            }
        }
    }
}

/// Keeps --heap from crediting the freeing of a unit's name to the enclosing action.
struct FreedAsBookkeeping<'a>(Unit<'a>);

impl Drop for FreedAsBookkeeping<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if matches!(self.0.name, Cow::Owned(_)) || self.0.symbol.is_some() {
            let _bookkeeping = Bookkeeping::start();
            self.0 = Unit::default();
        }
    }
}

fn outcome_of<R, E>(result: &Result<R, E>) -> Outcome {
    if result.is_ok() { Outcome::Done } else { Outcome::Failed }
}

struct Cloned<'a, Ir, Pass, T> {
    ir: &'a mut Ir,
    pass: Pass,
    input: Option<Ir>,
    copy: Option<Ir>,
    /// The last attempt's result. It is kept until the next rewind, so that dropping it is not
    /// measured.
    discarded: Option<T>,
}

impl<Ir: Clone, R, E, Pass> Work for Cloned<'_, Ir, Pass, Result<R, E>>
where
    Pass: FnMut(&mut Ir) -> Result<R, E>,
{
    fn save(&mut self) -> bool {
        self.input = Some(self.ir.clone());
        true
    }

    fn rewind(&mut self) {
        (self.copy, self.discarded) = (self.input.clone(), None);
    }

    fn run(&mut self) -> Outcome {
        self.discarded = self.copy.as_mut().map(&mut self.pass);
        self.discarded.as_ref().map_or(Outcome::Failed, outcome_of)
    }

    fn restore(&mut self) {
        (self.input, self.copy, self.discarded) = (None, None, None);
    }
}
