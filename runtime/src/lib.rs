//! From flags to a [`Stack`], and from its numbers to a result folder.
//!
//! A compiler calls [`stack`] once. With `ACTPROF` unset, the stack is empty. With
//! `ACTPROF="--time cse -o out"`, or under `actprof run`, it holds those handlers, and the results
//! are written when the program exits. Each profiler is a cargo feature.
//!
//! ```
//! use actprof_runtime::Site;
//!
//! let cse = actprof_runtime::stack().hook(Site::pass("cse"));
//! assert_eq!(cse.run("main", || 6 * 7), Some(42));
//! ```

#[cfg(feature = "capi")]
#[allow(unsafe_code)]
pub mod capi;
mod environment;
mod handoff;
mod notes;
mod options;
mod plugins;
mod run;
mod session;
#[allow(unsafe_code)]
mod sys;

pub use actprof_core::{Hook, Site, Stack};
pub use options::{DEFAULT_DIR, Options};
pub use run::{Ending, Launch, Run};
pub use session::{FLAGS_VARIABLE, WORK_VARIABLE, finish, say, stack, start};
