//! What the author of a handler reads. The crate's root exports all of it.

mod action;
mod handler;
mod ir;
mod metric;
mod site;
mod storage;

pub use action::{Action, Hints, Outcome, Unit};
pub use handler::{Abilities, Error, Exit, Handler, Interest};
pub use ir::{Ir, IrText, Moment, UnitKind, Wishes};
pub use metric::{Meaning, Measure, Merge, Metric, fold};
pub use site::{Site, Skippable};
pub use storage::{PerAction, PerSite};
