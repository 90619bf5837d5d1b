//! The commands `report` and `diff`, for the `actprof` program and for `actprof-report`.
//!
//! It reads stored results, and must never know how they were measured or on what system. Its items
//! are public for those two programs, and are no stable interface.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod catalog;
pub mod commands;
mod comparison;
mod earlier;
mod gate;
pub mod history;
pub mod native;
pub mod output;
pub mod runs;
mod select;
pub mod view;

pub use catalog::Catalog;
pub use comparison::Comparison;
pub use gate::{Budgets, Flags as LimitFlags};

/// The label that names the folder in which a commit was built. Source paths are shown without it.
pub const CHECKOUT_LABEL: &str = "checkout";

/// Bad usage, a missing tool, or data that cannot be used.
pub const EXIT_REFUSED: u8 = 2;
/// `diff` found an action over its limit.
pub const EXIT_OVER_LIMIT: u8 = 3;
