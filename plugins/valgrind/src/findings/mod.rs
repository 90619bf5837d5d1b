//! What Memcheck, Helgrind and LeakSanitizer report, tied to actions.
//!
//! Valgrind has no request that reads its reports. So the handlers print a mark at each edge of an
//! action into its XML output, where both marks and reports carry their thread, and [`read_xml`]
//! pairs them afterwards.

pub(crate) mod marks;
mod xml;

pub use crate::callgrind::Zone;
pub use xml::read_xml;

/// The metric that counts ended actions, so that a reader can tell whether marks are missing.
pub const MARKED: &str = "marked_runs";

/// What a tool found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Blocks with one allocation stack that became lost.
    Leak,
    /// Any other error of Memcheck's.
    MemoryError,
    /// A data race.
    Race,
}

/// What happened in an action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// One run of the action ended.
    Ended,
    /// A tool found something, and described it with stacks.
    Found(Fault, String),
}
