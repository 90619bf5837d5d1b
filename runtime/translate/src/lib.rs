//! Counts the instructions that one thread runs, exactly and by function, on x86-64 Linux.
//!
//! It must never know an action or a compiler: it counts machine code.
//!
//! The thread runs natively until [`Counter::resume`]. From there its code is copied to a cache,
//! with additions to counters, and runs from that cache until [`pause`]. The stack holds the
//! original return addresses, so exceptions, `longjmp` and backtraces work as ever.
//!
//! ```
//! use actprof_translate::{Counter, Options};
//! use std::hint::black_box;
//!
//! let mut counter = Counter::new(Options::default())?;
//! let sum = counter.count(|| (0..1000_u64).map(black_box).sum::<u64>());
//! let instructions = counter.take(|_function, _count| {});
//! assert!(sum == 499_500 && instructions > 1000 && counter.take_gap().is_none());
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # What counts
//!
//! As under a debugger's single step, a `rep` instruction counts once for each repetition and at
//! least once, and a system call counts once. The kernel's code, the vDSO, signal handlers and
//! new threads run natively and are not counted. Where the thread cannot go on in the cache, it
//! goes on natively, and [`Counter::take_gap`] says why.
//!
//! # Calls
//!
//! Each call, each return and each jump to another function goes through a short routine. It gives
//! the instructions since the last such *crossing* to the function that ran them, counts the call,
//! and keeps a second stack of the open calls. [`Counter::take_all`] hands over the exact numbers of
//! calls, and copies of that stack taken every so many instructions.
//!
//! # Code that changes
//!
//! Code in writable, shared or anonymous memory is compared with its translation before every
//! instruction. A file's read-only code is compared at its first use after each
//! [`Counter::prepare`], [`Counter::recheck`], system call or `dlsym`. So a change to it is missed
//! only if it is made between two uses with none of those in between.
//!
//! # Signals
//!
//! The handlers of `SIGSEGV`, `SIGBUS`, `SIGFPE` and `SIGILL` are wrapped, so that they see the
//! original address of a fault. Any other handler that interrupts translated code, outside a system
//! call, sees an address in the cache and cannot unwind past it.
//!
//! # Words
//!
//! A *region* is an executable mapping. A *unit* is a function's code in one region, or a part of
//! it; it has one counter and one copy of its bytes. A *trace* is what is translated in one go. An
//! *exit* leads from the cache to the translator.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod assembler;
#[allow(unsafe_code)]
mod cache;
#[allow(unsafe_code)]
mod counter;
#[allow(unsafe_code)]
mod crossing;
mod edges;
#[allow(unsafe_code)]
mod engine;
#[allow(unsafe_code)]
mod faults;
mod frames;
mod image;
mod maps;
#[allow(unsafe_code)]
mod memory;
mod operands;
mod receiver;
mod regions;
#[allow(unsafe_code)]
mod routines;
mod samples;
mod sequences;
mod slots;
mod stubs;
#[allow(unsafe_code)]
mod sys;
#[allow(unsafe_code)]
mod syscalls;
mod table;
mod tallies;
mod trace;
#[allow(unsafe_code)]
mod units;

pub use counter::{Counter, Function, Gap, Options};
pub use receiver::{Call, Code, Pace, Receiver, Sample, instruction_starts};
pub use regions::{Detours, WantsLines};
pub use routines::pause;
