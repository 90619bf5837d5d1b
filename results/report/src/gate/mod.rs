//! Comparing two reports, and judging the changes against limits.

mod align;
mod amount;
mod blame;
mod budget;
mod change;
mod coverage;
mod diff;
mod doubts;
mod file;
mod limits;
mod noise;
mod pairs;
mod symbols;
mod total;
mod trust;

pub use align::Alignment;
pub use budget::Budgets;
pub use change::{Amounts, Change, Finding, UnitChange};
pub use diff::{Diff, Verdict};
pub use limits::{Flags, Limits};
pub use pairs::Side;
pub use symbols::Symbol;
pub use total::Total;
