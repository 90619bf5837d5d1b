//! Intercepts calls in the running process: at a function's entry, or in a table of functions.
//!
//! This crate must never know what the functions are for. It works on x86-64 Linux, and is empty
//! elsewhere.
//!
//! - [`Memory`] reads addresses that may be wrong, without faulting.
//! - A [`Stub`] is an address that leads to an [`Intercept`].
//! - [`overwrite`] puts stubs in read-only tables, and [`redirect`] at the entries of functions.
//! - [`surround`] sees a function of any signature begin and end.
//! - A [`Program`] says, from a file alone, whether that is safe for one of its functions.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![allow(unsafe_code)]

mod around;
mod detour;
mod entry;
mod memory;
#[cfg(feature = "plan")]
mod plan;
#[cfg(feature = "plan")]
mod program;
mod prologue;
mod segments;
mod stub;
mod threads;
mod way_back;

pub use around::{Around, Call, Exit, Link, is_surrounded, surround};
pub use detour::{is_added, moved_from};
pub use entry::{is_redirected, redirect};
pub use memory::Memory;
#[cfg(feature = "plan")]
pub use program::{Part, Program, Role};
pub use prologue::Prologue;
pub use segments::{Segments, overwrite};
pub use stub::{Arguments, Function, Intercept, MAX_STUBS, Stub};
pub use way_back::{MAX_CALL_SITES, true_return_address};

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
    /// Another thread may be within the instructions that would be replaced.
    #[error("another thread may be running its first instructions")]
    InUse,
    /// The processor would end the process for a return address that it has not seen pushed.
    #[error("the program runs with a shadow stack")]
    ShadowStack,
    /// An exception could not pass the function.
    #[error("the program's exceptions use libunwind.so.8, which cannot pass a watched function")]
    Unwinder,
    /// The address is in no loaded file.
    #[error("it lies in no loaded file")]
    Unknown,
    /// The system does not let the memory be changed.
    #[error("its memory cannot be changed: {0}")]
    Denied(#[from] std::io::Error),
}

const PAGE: usize = 4096;

/// Whether the processor checks this thread's return addresses against a second stack.
pub fn has_shadow_stack() -> bool {
    let mut pointer = 0_u64;
    // SAFETY: the instruction only reads a register, and does nothing without a shadow stack.
    unsafe { std::arch::asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
    pointer != 0
}

fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the C library gives the address of this thread's `errno`.
    unsafe {
        let errno = libc::__errno_location();
        let (before, result) = (*errno, work());
        *errno = before;
        result
    }
}
