//! Valgrind client requests around actions.
//!
//! [`Callgrind`] counts the instructions of selected actions and nothing else, and dumps a labelled
//! profile for each. Scope: the thread. Cost: Valgrind's, which is about 4 times until the first
//! zone and some 50 times within one, and a dump at each end.
//!
//! ```
//! use actprof_core::{Site, Stack};
//! use actprof_valgrind::Callgrind;
//!
//! // Under `valgrind`, with the words of `Callgrind::OPTIONS`, this dumps one profile.
//! let stack = match Callgrind::new() {
//!     Ok(callgrind) => Stack::builder().with(callgrind).build(),
//!     Err(_not_under_valgrind) => Stack::builder().build(),
//! };
//! assert_eq!(stack.hook(Site::pass("cse")).run("main", || 42), Some(42));
//! ```

pub mod callgrind;
mod requests;

pub use callgrind::Callgrind;
