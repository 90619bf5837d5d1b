use super::Selection;
use crate::{Abilities, Action, Error, Exit, Handler, Interest, Outcome, PerSite, Sink, Site};

/// Shows a handler only the selected actions.
pub struct Only<H: ?Sized> {
    selection: Selection,
    inner_interest: PerSite<Interest>,
    inner: Box<H>,
}

impl<H: Handler> Only<H> {
    /// Wraps `handler`.
    pub fn new(selection: Selection, handler: H) -> Self {
        Self::boxed(selection, Box::new(handler))
    }
}

impl<H: Handler + ?Sized> Only<H> {
    /// Wraps a handler that is chosen at run time.
    pub fn boxed(selection: Selection, inner: Box<H>) -> Self {
        Self { selection, inner_interest: PerSite::default(), inner }
    }

    fn inner_interest(&self, site: &Site) -> Interest {
        *self.inner_interest.get_or_init(site, || self.inner.interest(site))
    }
}

impl<H: Handler + ?Sized> Handler for Only<H> {
    fn needs(&self) -> Abilities {
        self.inner.needs()
    }

    fn follows_handouts(&self) -> bool {
        self.inner.follows_handouts()
    }

    fn interest(&self, site: &Site) -> Interest {
        match self.selection.interest(site) {
            _ if self.selection.encloses(site) => Interest::AskInScope,
            Interest::Never => Interest::Never,
            _ if self.inner_interest(site) == Interest::Never => Interest::Never,
            interest => interest.max(self.inner_interest(site)),
        }
    }

    fn selects(&self, action: &Action) -> bool {
        self.selection.matches(action)
            && match self.inner_interest(action.site()) {
                Interest::Never => false,
                Interest::Always => true,
                Interest::Ask | Interest::AskInScope => self.inner.selects(action),
            }
    }

    fn allows(&self, action: &Action) -> bool {
        self.inner.allows(action)
    }

    fn repeat(&self, action: &Action, attempt: &mut dyn FnMut() -> Outcome) {
        self.inner.repeat(action, attempt);
    }

    fn fork(&self, action: &Action) -> Option<Exit> {
        self.inner.fork(action)
    }

    #[inline]
    fn begin(&self, action: &Action) {
        self.selection.note_matches(action);
        self.inner.begin(action);
    }

    #[inline]
    fn end(&self, action: &Action, outcome: Outcome) {
        self.inner.end(action, outcome);
    }

    fn skipped(&self, action: &Action) {
        self.selection.note_matches(action);
        self.inner.skipped(action);
    }

    fn pause(&self) {
        self.inner.pause();
    }

    fn resume(&self) {
        self.inner.resume();
    }

    fn finish(&self, sink: &dyn Sink) -> Result<(), Error> {
        self.inner.finish(sink)
    }
}
