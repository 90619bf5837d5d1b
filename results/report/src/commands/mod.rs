//! One module for each subcommand.

pub mod diff;
pub mod report;
