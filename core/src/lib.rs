//! Handlers around the work of a compiler.
//!
//! It must never know a particular compiler or profiler, a flag or a file.
//!
//! | To write a handler, read | Which is |
//! |---|---|
//! | [`Handler`] | The trait. Most handlers need only `begin` and `end` |
//! | [`Action`] | One piece of the compiler's work, such as a pass run on a function |
//! | [`Site`], [`Unit`] | Which pass or pattern it is, and what it works on |
//! | [`PerAction`], [`PerSite`] | Where a handler keeps its own values |
//! | [`Ir`] | The IR that an action works on, where the host shows it |
//! | [`Metric`] | The declaration of a number that it records |
//!
//! [`select`] has the selectors that choose which actions a handler sees.
//!
//! What runs the handlers is in [`host`]. A handler's author needs it only in tests:
//!
//! ```
//! use actprof_core::host::{Stack, Totals};
//! use actprof_core::{Action, Handler, Outcome, Site};
//! use std::sync::Arc;
//!
//! struct NameLength;
//! impl Handler for NameLength {
//!     fn end(&self, action: &Action, _: Outcome) {
//!         action.record("letters", action.unit().name.len() as i64);
//!     }
//! }
//!
//! let totals = Arc::new(Totals::default());
//! let stack = Stack::builder().with(NameLength).sink(totals.clone()).build();
//! let cse = stack.hook(Site::pass("cse"));
//!
//! assert_eq!(cse.run("main", || 1 + 1), Some(2));
//! stack.finish()?;
//! assert_eq!(totals.row("pass", "cse", "main").metrics["letters"], 4);
//! # Ok::<(), actprof_core::Error>(())
//! ```
#![forbid(unsafe_code)]

mod author;
mod bookkeeping;
pub mod host;
pub mod select;

pub use author::*;
// Everything in `host` can also be named from the root.
#[doc(hidden)]
pub use host::*;
