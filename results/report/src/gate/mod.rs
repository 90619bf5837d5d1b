//! Comparing two reports, and judging the changes against limits.

mod amount;
mod change;
mod coverage;
mod diff;
mod file;
mod limits;
mod pairs;
mod symbols;
mod trust;

pub use change::{Amounts, Change, Finding, UnitChange};
pub use diff::{Diff, Verdict};
pub use limits::{Flags, Limits};
pub use pairs::Side;
pub use symbols::Symbol;
