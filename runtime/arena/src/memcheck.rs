//! Tells Memcheck which words have a file behind them.
//!
//! Its leak check reads every mapping, and takes a fault for each word past the end of a file,
//! which for one arena adds up to hours. The requests are written out here, so that the crate
//! builds without Valgrind's headers.

use std::sync::atomic::AtomicU64;

const MAKE_MEM_NOACCESS: usize = 0x4d43_0000;
const MAKE_MEM_DEFINED: usize = 0x4d43_0002;

pub fn hide(start: *const AtomicU64, words: usize) {
    request(MAKE_MEM_NOACCESS, start, words);
}

pub fn show(start: *const AtomicU64, words: usize) {
    request(MAKE_MEM_DEFINED, start, words);
}

#[cfg(target_arch = "x86_64")]
fn request(code: usize, start: *const AtomicU64, words: usize) {
    let arguments = [code, start.addr(), words * size_of::<u64>(), 0, 0, 0];
    // SAFETY: the rotations add up to two whole turns and the exchange is with itself, so a
    // processor changes only its flags. Valgrind reads the arguments, and answers in rdx.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(),
            inout("rdx") 0_usize => _,
            options(nostack, readonly),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn request(_: usize, _: *const AtomicU64, _: usize) {}
