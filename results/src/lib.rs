//! Results, from one process's [`Ledger`] to the [`Report`] in a result [`Folder`].
//!
//! It must never know a particular plugin or compiler, or how results are shown.
//!
//! ```
//! use actprof_core::{Handler, Site, Stack};
//! use actprof_results::{Ledger, read_ledgers};
//! use std::sync::Arc;
//!
//! struct Count;
//! impl Handler for Count {}
//!
//! let dir = tempfile::tempdir()?;
//! let ledger = Arc::new(Ledger::create(dir.path())?);
//! let stack = Stack::builder().with(Count).sink(ledger.clone()).build();
//! stack.hook(Site::pass("cse")).run("main", || ());
//! ledger.mark_finished();
//!
//! let report = read_ledgers(dir.path(), None)?.report;
//! assert!(report.complete);
//! assert_eq!((&*report.actions[0].name, report.actions[0].runs), ("cse", 1));
//! # Ok::<(), anyhow::Error>(())
//! ```

mod alarm;
mod coverage;
mod file;
mod folder;
mod labels;
mod ledger;
mod metric;
mod recomputed;
mod report;
mod row;
mod runs;
mod say;
mod stored;
mod threads;
mod unattached;

pub use alarm::is_run_alive;
pub use coverage::{Compiles, Coverage};
pub use file::{MAX_PLAIN_BYTES, MAX_REPORT_BYTES, PACKED_FORMAT, REPORT_FILE};
pub use folder::{DEFAULT_DIR, Folder, Outputs};
pub use ledger::{Gathered, Ledger, MAX_NAME_BYTES, MAX_NESTING, MAX_ROWS, OTHER_UNITS, Progress};
pub use ledger::{MAX_UNITS, inputs_among, read_ledgers, read_ledgers_by_input, read_progress};
pub use ledger::{Sources, read_sources};
pub use metric::{Rerun, lasting};
pub use recomputed::Recomputation;
pub use report::{FORMAT, Name, Report, Unfinished};
pub use row::{Bench, Metrics, Row, Text};
pub use runs::{Runs, Series};
pub use say::say;
pub use stored::{Actions, Part, Stored};
pub use threads::{map_side_by_side, side_by_side};
