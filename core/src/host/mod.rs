//! The machinery that runs handlers, for the authors of hosts and sinks.
//!
//! A host builds a [`Stack`] of handlers, asks it once for a [`Hook`] per [`Site`](crate::Site), and
//! sends every run of that site through the hook: with [`Hook::run`] if it has a closure, or with
//! [`Open`] if it has only callbacks. The numbers go to a [`Sink`].
//!
//! The one trap: keep the hook. Making one asks every handler about the site, whereas using one that
//! no handler wants is a load and a branch.

mod attempt;
mod guests;
mod handout;
mod hook;
mod input;
mod into_unit;
mod open;
mod scope;
mod sink;
mod stack;

pub use crate::bookkeeping::Bookkeeping;
pub use guests::Visit;
pub use handout::{Handout, Piece};
pub use hook::{Hook, Work};
pub use input::Input;
pub use into_unit::IntoUnit;
pub use open::{Admission, Open, rehearse};
pub use scope::{Entered, MAX_NUMBERED, Scope};
pub use sink::{Sink, Total, Totals};
pub use stack::{MAX_HANDLERS, Pause, Stack, StackBuilder};
