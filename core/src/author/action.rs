use crate::{Ir, Pause, Scope, Sink, Site, Stack};
use std::borrow::Cow;

/// What an action works on: the nearest enclosing thing that has a name.
#[derive(Clone, Debug, Default)]
pub struct Unit<'a> {
    /// The spelling that reports use.
    pub name: Cow<'a, str>,
    /// Another spelling that selectors accept: the mangled symbol, or the function that goes with it.
    pub symbol: Option<Cow<'a, str>>,
}

impl Unit<'_> {
    /// A copy that outlives the IR, which the action may delete.
    pub fn to_static(&self) -> Unit<'static> {
        let symbol = self.symbol.as_deref().map(|symbol| symbol.to_owned().into());
        Unit { name: self.name.as_ref().to_owned().into(), symbol }
    }
}

/// How an action ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It ran to its end. A pattern that did not match is `Done` too.
    Done,
    /// It reported an error, panicked or threw.
    Failed,
}

/// What a host may know about one action beyond its site and unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// The compilation runs nothing beside this action, so any other busy thread is its helper.
    pub exclusive: bool,
    /// Actions nested in this one ran on other threads. The host sets it before the end.
    pub handed_off: bool,
    /// An address in the stack frame that calls the action's body. The body's frames lie below it.
    pub frame: Option<usize>,
}

/// One run of a site on a unit, as handlers see it.
#[derive(Clone, Copy)]
pub struct Action<'a> {
    pub(crate) site: &'a Site,
    pub(crate) unit: &'a Unit<'a>,
    pub(crate) scope: Option<&'a Scope>,
    pub(crate) hints: &'a Hints,
    pub(crate) sink: &'a dyn Sink,
    pub(crate) ticket: u64,
    pub(crate) stack: Option<&'a Stack>,
    pub(crate) ir: Option<&'a dyn Ir>,
    pub(crate) is_piece: bool,
    pub(crate) applied: Option<bool>,
}

impl<'a> Action<'a> {
    /// The metric that counts the attempts that [succeeded](Self::applied). The stack records it.
    pub const APPLIED: &'static str = "applied";
    /// The metric that counts the others.
    pub const UNAPPLIED: &'static str = "unapplied";

    /// An action outside any stack, for an adapter that calls a handler by itself. Nothing encloses
    /// it, and it has no run number.
    pub fn detached(
        site: &'a Site,
        unit: &'a Unit<'a>,
        hints: &'a Hints,
        sink: &'a dyn Sink,
        is_extra: bool,
    ) -> Self {
        let scope = is_extra.then(Scope::extra);
        Self {
            site,
            unit,
            scope,
            hints,
            sink,
            ticket: 0,
            stack: None,
            ir: None,
            is_piece: false,
            applied: None,
        }
    }

    /// Its kind and name.
    #[inline]
    pub fn site(&self) -> &'a Site {
        self.site
    }

    /// What it works on.
    #[inline]
    pub fn unit(&self) -> &'a Unit<'a> {
        self.unit
    }

    /// What else the host knows.
    #[inline]
    pub fn hints(&self) -> Hints {
        *self.hints
    }

    /// Its run number and enclosing actions, if a handler answered
    /// [`Interest::AskInScope`](crate::Interest::AskInScope) or the stack can repeat.
    #[inline]
    pub fn scope(&self) -> Option<&'a Scope> {
        self.scope
    }

    /// Whether this is a repetition, or part of one, whose result the compiler throws away.
    #[inline]
    pub fn is_extra(&self) -> bool {
        self.scope.is_some_and(Scope::is_extra)
    }

    /// Whether this is no run of its own, but a piece of a run's work that another thread does. Only
    /// sinks, and handlers that [follow handouts](crate::Handler::follows_handouts), see those.
    #[inline]
    pub fn is_piece(&self) -> bool {
        self.is_piece
    }

    /// In `end`, whether this attempt of a pattern or the like succeeded. `None` for other actions.
    #[inline]
    pub fn applied(&self) -> Option<bool> {
        self.applied
    }

    /// Adds to a metric of this action's row. Call it from `begin` or `end`.
    #[inline]
    pub fn record(&self, metric: &'static str, value: i64) {
        self.sink.record(self, metric, value);
        if let Some(stack) = self.stack.filter(|stack| stack.0.listeners != 0) {
            stack.tell_listeners(self, metric, value);
        }
    }

    /// Keeps the actions around this one from being charged for slow work, until the guard is
    /// dropped. It is for a handler that is outside all those that measure.
    pub fn pause(&self) -> Option<Pause<'a>> {
        self.stack.map(Stack::pause)
    }

    /// Lets `look` see the IR, in a [pause](Self::pause). Call it from `begin` or `end`. `None` if
    /// the host shows none, as for an extra attempt or after an exception.
    pub fn with_ir<R>(&self, look: impl FnOnce(&dyn Ir) -> Option<R>) -> Option<R> {
        let (ir, _pause) = (self.ir?, self.pause());
        look(ir)
    }

    /// As [`Self::record`], for several metrics. It is quicker than a call for each.
    #[inline]
    pub fn record_all(&self, values: &[(&'static str, i64)]) {
        self.sink.record_all(self, values);
        if let Some(stack) = self.stack.filter(|stack| stack.0.listeners != 0) {
            values.iter().for_each(|&(metric, value)| stack.tell_listeners(self, metric, value));
        }
    }

    /// Says that `metric` misses some of this action's work or is an estimate.
    pub fn mark_partial(&self, metric: &'static str) {
        self.sink.mark_partial(self, metric);
    }

    /// What [`Sink::started`] returned, which saves a sink from finding the row again. 0 outside an
    /// attempt.
    #[inline]
    pub fn ticket(&self) -> u64 {
        self.ticket
    }

    /// Where numbers and warnings go.
    #[inline]
    pub fn sink(&self) -> &'a dyn Sink {
        self.sink
    }
}
