//! Records `instructions` and `self_instructions` for each action, exactly, with no Valgrind and no
//! hardware counter. Given a folder, it also keeps counts by native function and source line for each
//! action and unit, the numbers of calls, and samples of the stack.
//!
//! It must never know a particular compiler or another plugin.
//!
//! Scope: the thread. Only the code inside selected actions is translated; the rest of the compile,
//! and all of actprof's own work, runs natively and is not counted. Cost: about twice the native
//! time inside an action, and some microseconds for each block of code when it first runs there.
//!
//! ```
//! use actprof_core::{Site, Stack, Totals};
//! use actprof_instructions::Instructions;
//! use std::{hint::black_box, sync::Arc};
//!
//! let totals = Arc::new(Totals::default());
//! let stack = Stack::builder().with(Instructions::new()?).sink(totals.clone()).build();
//! let sum = stack.hook(Site::pass("sum"));
//! for (unit, length) in [("short", 1000_u64), ("long", 2000), ("again", 1000)] {
//!     sum.run(unit, || (0..length).map(black_box).sum::<u64>());
//! }
//! let count = |unit| totals.row("pass", "sum", unit).metrics["instructions"];
//! assert!(count("long") > count("short") && count("short") == count("again"));
//! # Ok::<(), actprof_core::Error>(())
//! ```

#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "unsupported.rs")]
mod handler;
#[cfg(feature = "plugin")]
pub mod plugin;
#[cfg_attr(not(feature = "plugin"), allow(dead_code, reason = "only the plugin reads the file"))]
mod stored;

pub use actprof_callgrind::{INSTRUCTIONS, SELF_INSTRUCTIONS};
pub use handler::Instructions;
