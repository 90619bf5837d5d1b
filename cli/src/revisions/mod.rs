//! Building and measuring the commits of a repository, for `gate` and `history --fill`.

pub mod base;
mod checkout;
pub mod comment;
pub mod find;
mod git;
mod measure;
mod setting;

pub use git::Repository;
pub use measure::{Measurer, Outcome, Recipe, forget_result};
