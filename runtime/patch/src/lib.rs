//! Intercepts calls in the running process: at a function's entry, or in a table of functions.
//!
//! This crate must never know what the functions are for. It works on x86-64 Linux, and is empty
//! elsewhere.
//!
//! - [`Memory`] reads addresses that may be wrong, without faulting.
//! - A [`Stub`] is an address that leads to an [`Intercept`].
//! - [`overwrite`] puts stubs in read-only tables, and [`redirect`] at the entries of functions.
//! - [`surround`] sees a function of any signature begin and end.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![allow(unsafe_code)]

mod around;
mod entry;
mod memory;
#[cfg(feature = "plan")]
mod plan;
mod prologue;
mod segments;
mod stub;

pub use around::{Around, Call, Link, surround};
pub use entry::{is_redirected, redirect};
pub use memory::Memory;
pub use prologue::Prologue;
pub use segments::{Segments, overwrite};
pub use stub::{Arguments, Function, Intercept, MAX_STUBS, Stub};

/// Why a call cannot be intercepted. The process is then as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The function's first instructions cannot run elsewhere.
    #[error("{0}")]
    Immovable(&'static str),
    /// The code in memory is not the code that was planned for.
    #[error("its code differs from that in its file")]
    Changed,
    /// All [`MAX_STUBS`] are in use.
    #[error("more than {MAX_STUBS} functions are intercepted")]
    OutOfStubs,
    /// There is no free page within a jump's reach.
    #[error("no memory is free near it")]
    OutOfReach,
    /// The address is in no loaded file.
    #[error("it lies in no loaded file")]
    Unknown,
    /// The system does not let the memory be changed.
    #[error("its memory cannot be changed: {0}")]
    Denied(#[from] std::io::Error),
}

const PAGE: usize = 4096;
