//! The translator against native execution and single-stepping.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![allow(unsafe_code, clippy::unwrap_used, clippy::undocumented_unsafe_blocks)]

mod calls;
mod changing_code;
mod hosts;
mod machine;
mod mappings;
mod programs;
mod random;
mod restartable;
