use crate::{Action, Outcome, Sink, Site, Wishes};

/// Any error of a handler.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Ends a copy of the process, given how the action went in it. See [`Handler::fork`].
pub type Exit = fn(Outcome) -> !;

/// How much a handler cares about a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// The handler never hears of the site's actions.
    Never,
    /// The handler takes every action of the site.
    Always,
    /// [`Handler::selects`] decides for each action.
    Ask,
    /// [`Handler::selects`] decides for each action, and the stack numbers the runs and shows them to
    /// nested actions. That costs a lock and an allocation.
    AskInScope,
}

/// What a handler needs from a host, or what a host offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// Leaving an action out.
    pub skip: bool,
    /// Running an action again, from a snapshot or in a copy of the process.
    pub repeat: bool,
}

/// Observes, skips or repeats actions. Every method has a default that does nothing.
///
/// An action passes three stages, and within each the handlers run in the order they were added:
/// the veto ([`allows`](Self::allows)), repetition ([`repeat`](Self::repeat) or
/// [`fork`](Self::fork), around every attempt), and measurement ([`begin`](Self::begin) and
/// [`end`](Self::end), once per attempt). So a skipped action is never measured, and no
/// measurement of an action includes the saving or restoring of its IR.
#[allow(unused_variables)]
pub trait Handler: Send + Sync {
    /// What the host must be able to do. The veto and repetition are offered only to handlers that
    /// ask for them here.
    fn needs(&self) -> Abilities {
        Abilities::default()
    }

    /// What else the handler would like of the stack and its hosts. The stack asks once.
    fn wishes(&self) -> Wishes {
        Wishes::default()
    }

    /// Whether to get a `begin` and an `end` also around each [piece](Action::is_piece) of an action's
    /// work that another thread does. That suits a count of one thread's work. Asked once.
    fn follows_handouts(&self) -> bool {
        false
    }

    /// How much the handler cares about a site's actions. The stack asks once for each site.
    fn interest(&self, site: &Site) -> Interest {
        Interest::Always
    }

    /// Whether to handle this action. Asked once, however often the action is attempted.
    fn selects(&self, action: &Action) -> bool {
        true
    }

    /// The veto: `false` skips the action.
    fn allows(&self, action: &Action) -> bool {
        true
    }

    /// Called after the compiler's own run succeeded, where the host has a snapshot. Each call of
    /// `attempt` runs the action again on its original input and throws the result away.
    fn repeat(&self, action: &Action, attempt: &mut dyn FnMut() -> Outcome) {}

    /// Called before the compiler's own run, where the host has no snapshot. A copy of the process
    /// returns `Some`: it runs the action as an extra attempt, and then calls the function.
    fn fork(&self, action: &Action) -> Option<Exit> {
        None
    }

    /// An attempt starts on this thread.
    fn begin(&self, action: &Action) {}

    /// The attempt that began last on this thread is over. Handlers end in reverse order.
    fn end(&self, action: &Action, outcome: Outcome) {}

    /// Some handler recorded a number, for any action. See [`Wishes::records`].
    fn recorded(&self, action: &Action, metric: &'static str, value: i64) {}

    /// Some handler vetoed an action that this one selected.
    fn skipped(&self, action: &Action) {}

    /// This thread turns to slow work of actprof's own, such as meeting a new site, which an open
    /// action should not be charged for. Pauses may nest, and no action begins or ends in one.
    fn pause(&self) {}

    /// The pause that began last on this thread is over.
    fn resume(&self) {}

    /// Called once, when the host has run its last action.
    fn finish(&self, sink: &dyn Sink) -> Result<(), Error> {
        Ok(())
    }
}
