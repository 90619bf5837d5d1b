//! Attaches to a C++ compiler through its symbol table, with no headers.
//!
//! A [`Host`] says which symbols it wants and what to do with them. Outside the compiler, a
//! [`Survey`] of each file finds those symbols, or follows the [`Clue`]s of a [`Guide`] where the file
//! is stripped. Inside, [`attach`] makes a [`Library`] of each copy
//! of a host, and lets the host redirect its functions. This crate must never know what a host's
//! functions or objects mean. All but [`mod@unit`] needs x86-64 Linux.

pub mod unit;

#[allow(unsafe_code)]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod code;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod copy;
#[allow(unsafe_code)]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod cxx;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod dispatch;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod guide;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod host;
#[allow(unsafe_code)]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod library;
#[cfg(feature = "scan")]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod scan;
#[allow(unsafe_code)]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod sites;
#[allow(unsafe_code)]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod stream;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod survey;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod tool;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use actprof_patch as patch;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use copy::{HostCopy, Loaded};
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use dispatch::{contain, dispatch, dispatch_attempt, dispatch_showing};
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use guide::{Clue, Feature, Guide};
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use host::{Has, Host, Runtime, Use, Want};
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use library::{Library, Mismatch, attach};
#[cfg(feature = "scan")]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use scan::Search;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use sites::{SiteCache, SiteKey};
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use survey::{Found, Named, Survey, Symbol};
