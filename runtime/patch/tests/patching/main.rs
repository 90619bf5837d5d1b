//! Real functions with awkward code, planned for and intercepted in this process.
#![cfg(all(target_os = "linux", target_arch = "x86_64", feature = "plan"))]
#![allow(unsafe_code, clippy::unwrap_used, clippy::undocumented_unsafe_blocks)]

mod program;
mod redirect;
mod surround;

/// Defines functions in assembly, in order, each after its own length.
macro_rules! functions {
    ($($name:ident: $($line:literal),*;)*) => {
        std::arch::global_asm!(".text", $(
            ".balign 16", ".quad 0, 8f - 7f",
            concat!(".globl ", stringify!($name)), concat!(stringify!($name), ":"),
            "7:", ".cfi_startproc", $($line,)* ".cfi_endproc", "8:",
        )*);
        #[allow(dead_code)]
        unsafe extern "C" { $(fn $name();)* }
    };
}
use functions;

fn code(function: unsafe extern "C" fn()) -> (usize, Vec<u8>) {
    let entry = function as usize;
    let mut memory = unsafe { actprof_patch::Memory::new() };
    let size = memory.word(entry - 8).unwrap();
    (entry, memory.to_vec(entry, size).unwrap())
}
