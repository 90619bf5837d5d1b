//! The calls to the operating system.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "other.rs")]
mod system;

pub use system::*;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A number that is larger in a forked child than in its parent, once any arena has been created.
/// State that remembers it can tell, without a system call, that it was inherited.
#[inline]
pub fn fork_generation() -> u32 {
    GENERATION.load(Relaxed)
}
