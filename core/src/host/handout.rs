//! Work that an action hands to other threads, such as those of a pool.

use super::stack::Shared;
use crate::{Action, Bookkeeping, Hints, Outcome, PerAction, Scope, Site, Stack, Unit};
use std::sync::Arc;

/// An open action that a handler [follows](crate::Handler::follows_handouts) to other threads.
struct Followed {
    site: Arc<Site>,
    unit: Unit<'static>,
    scope: Option<Scope>,
    handlers: u64,
    /// The address of the action's own unit, which no other open action shares.
    identity: usize,
}

/// The followed actions that are open on each thread.
#[derive(Default)]
pub(crate) struct Following {
    open: PerAction<Arc<Followed>>,
}

fn identity(action: &Action) -> usize {
    std::ptr::from_ref(action.unit).addr()
}

impl Following {
    #[inline(never)]
    pub fn begin(&self, action: &Action, site: Arc<Site>, handlers: u64) {
        let (unit, scope) = (action.unit.to_static(), action.scope.cloned());
        let identity = identity(action);
        self.open.push(Arc::new(Followed { site, unit, scope, handlers, identity }));
    }

    #[inline(never)]
    pub fn end(&self, action: &Action) {
        self.open.with_open(|open| open.pop_if(|last| last.identity == identity(action)));
    }
}

/// The actions that were open on a thread when it handed out work. See [`Stack::hand_out`].
pub struct Handout {
    stack: Stack,
    actions: Vec<Arc<Followed>>,
    of_guests: Vec<Handout>,
}

/// Keeps a [`Handout`]'s actions open on the thread that does a piece of its work.
#[must_use]
pub struct Piece {
    stack: Stack,
    /// Each action with its ticket, outermost first.
    opened: Vec<(Arc<Followed>, u64)>,
    of_guests: Vec<Piece>,
}

impl Stack {
    /// For a host whose thread is about to give pieces of its work to others and to wait for them.
    /// Returns `None` if no handler would follow the work.
    pub fn hand_out(&self) -> Option<Handout> {
        let _bookkeeping = Bookkeeping::start();
        let actions = self.0.following.open.with_open(|open| open.clone());
        let guests = self.0.guests.now();
        let guests = guests.iter().flat_map(|all| all.iter());
        let of_guests = Vec::from_iter(guests.filter_map(|guest| guest.stack.hand_out()));
        (!actions.is_empty() || !of_guests.is_empty()).then(|| Handout {
            stack: self.clone(),
            actions,
            of_guests,
        })
    }
}

impl Handout {
    /// Counts what this thread does for the handout's actions, until the guard is dropped. The
    /// actions that are open on this thread already are not opened again.
    pub fn begin_piece(&self) -> Piece {
        let _bookkeeping = Bookkeeping::start();
        let of_guests = self.of_guests.iter().map(Self::begin_piece).collect();
        let (shared, mut opened) = (&*self.stack.0, vec![]);
        for followed in &self.actions {
            let is_listed = |open: &mut Vec<_>| open.iter().any(|at| Arc::ptr_eq(at, followed));
            if !shared.following.open.with_open(is_listed) {
                shared.following.open.push(followed.clone());
                let ticket = shared.sink.started(&followed.view(shared, 0));
                let action = followed.view(shared, ticket);
                shared.each(followed.handlers).for_each(|(_, handler)| handler.begin(&action));
                opened.push((followed.clone(), ticket));
            }
        }
        Piece { stack: self.stack.clone(), opened, of_guests }
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        let _bookkeeping = Bookkeeping::start();
        let shared = &*self.stack.0;
        for (followed, ticket) in std::mem::take(&mut self.opened).into_iter().rev() {
            let action = followed.view(shared, ticket);
            super::attempt::tell_end(
                shared,
                &action,
                &mut followed.handlers.clone(),
                Outcome::Done,
            );
            shared.sink.ended(&action);
            shared.following.open.pop();
        }
        std::mem::take(&mut self.of_guests).into_iter().rev().for_each(drop);
    }
}

impl Followed {
    fn view<'a>(&'a self, shared: &'a Shared, ticket: u64) -> Action<'a> {
        const HINTS: &Hints = &Hints { exclusive: false, handed_off: false, frame: None };
        let action = Action::detached(&self.site, &self.unit, HINTS, &*shared.sink, false);
        Action { scope: self.scope.as_ref(), ticket, is_piece: true, ..action }
    }
}
