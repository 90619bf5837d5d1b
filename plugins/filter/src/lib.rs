//! The filter that disables passes. It re-exports [`actprof_core::select`], which says which ones.
//!
//! It must never know a particular compiler.
//!
//! ```
//! use actprof_core::{Site, Stack};
//! use actprof_filter::Skip;
//!
//! let stack = Stack::builder().with(Skip::new("cse@main#2".parse()?)).build();
//! let cse = stack.hook(Site::pass("cse"));
//! let ran = ["main", "helper", "main", "main"].map(|unit| cse.run(unit, || ()).is_some());
//! assert_eq!(ran, [true, true, false, true]);
//! # Ok::<(), actprof_core::Error>(())
//! ```

mod skip;

pub use actprof_core::select::*;
pub use skip::Skip;
