//! File-backed memory for results that must outlive the compiler.
//!
//! A store to an [`Arena`] is in the kernel's page cache at once, so nothing needs flushing and
//! `_exit` or `SIGKILL` loses nothing. Allocating takes no lock and no heap memory, so a signal
//! handler may do it. A forked child shares the arena with its parent. A full disk, or a file
//! that another process shortens, costs contents and never the process. A [`Log`] is an append-only
//! list of records on top. This crate must never know what the words mean.
//!
//! ```
//! use actprof_arena::{Log, LogReader, Writer, files};
//!
//! let dir = tempfile::tempdir()?;
//! let log = Log::create(dir.path(), "events", 1 << 20)?;
//! log.push(&mut Writer::default(), &[7, 9], b"cse");
//!
//! let mut seen = vec![];
//! for path in files(dir.path(), "events")? {
//!     LogReader::open(&path)?.for_each(|record| seen.push((record.numbers[1], record.bytes.len())));
//! }
//! assert_eq!(seen, [(9, 3)]);
//! # Ok::<(), std::io::Error>(())
//! ```

mod arena;
#[allow(unsafe_code)]
mod descriptor;
mod log;
#[allow(unsafe_code)]
mod mapping;
#[allow(unsafe_code)]
mod memcheck;
#[allow(unsafe_code)]
mod origin;
#[allow(unsafe_code)]
mod shortened;
#[allow(unsafe_code)]
mod sys;

pub use arena::{Arena, explain, files, load_bytes, pack, starts_with_bytes, store_bytes};
pub use descriptor::Descriptor;
pub use log::{Log, LogReader, Record, Writer};
#[cfg(unix)]
pub use origin::cpu_time;
pub use origin::{ThreadName, first_thread_name, monotonic_ns, thread_id, thread_name};
pub use shortened::is_arena;
#[cfg(unix)]
pub use sys::{OPEN_MARK, open_marked};
pub use sys::{fork_generation, with_working_dir, without_write_signals};
