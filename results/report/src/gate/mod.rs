//! Comparing two reports, and judging the changes against limits.

mod align;
mod amount;
mod analyses;
mod blame;
mod budget;
mod change;
mod coverage;
mod diff;
mod doubts;
mod file;
mod limits;
pub mod noise;
mod pairs;
mod symbols;
mod total;
mod trust;

pub use align::Alignment;
pub use budget::{Budgets, total};
pub use change::{Amounts, Change, Finding, UnitChange, misses_work};
pub use coverage::some_of;
pub use diff::{Diff, ONE_RUN_FLOOR_PART, Verdict};
pub use limits::{Flags, Limits};
pub use pairs::Side;
pub use symbols::Symbol;
pub use total::{Total, whole};
