//! The addresses that watched functions return to.
//!
//! Each stands for one of the program's own return addresses, alone and for good. So the way back from
//! a call needs no memory of that call, no room on the stack and no register. It holds when a function
//! returns twice or on another thread, and when its stack is copied. Unwinders read the same table.

use crate::around::{on_unwind, returning};
use std::sync::atomic::{AtomicUsize, Ordering::*};

/// How many places in a process can call watched functions.
pub const MAX_CALL_SITES: usize = 1 << 15;
/// A stub is as long as an entry of the table, so one distance leads from any stub to its entry.
const STUB_BYTES: usize = size_of::<usize>();
const MOST_PROBES: usize = 256;

/// A hash table of return addresses, with 0 for a free place.
static RETURN_ADDRESSES: [AtomicUsize; MAX_CALL_SITES] = [const { AtomicUsize::new(0) }; _];

/// An unwinder sees two frames between a watched function and its caller. Both have made-up stack
/// pointers just above the true one, because unwinders tell frames apart by those. The first frame
/// cannot have the personality routine: LLVM's unwinder would take it for the caller's frame.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    std::arch::naked_asm!(
        ".balign {stub_bytes}",
        ".Lactprof_ways_back:",
        ".cfi_startproc",
        // The frame's address is rsp + 1, and the second frame's stack pointer is rsp + 3.
        ".cfi_def_cfa rsp, 1",
        ".cfi_escape 0x16, 7, 2, 0x77, 3",
        // Both rules start alike. They take the stub's address from the stack ([rsp - 8] & -8), and add
        // the distance in its call (dup, + 2, load four bytes, +), which leads to 6 bytes before 3f.
        // r11 is the true return address: the stub's address plus the word before 3f, loaded.
        ".cfi_escape 0x16, 11, 18, 0x77, 0x78, 0x06, 0x09, 0xf8, 0x1a, 0x12",
        ".cfi_escape 0x12, 0x23, 2, 0x94, 4, 0x22, 0x32, 0x1c, 0x06, 0x22, 0x06",
        // The return address is 9 bytes before 3f, in the second frame's code.
        ".cfi_escape 0x16, 16, 14, 0x77, 0x78, 0x06, 0x09, 0xf8, 0x1a",
        ".cfi_escape 0x12, 0x23, 2, 0x94, 4, 0x22, 0x33, 0x1c",
        ".rept {count}",
        // Unwinders look at the byte before a return address.
        "int3",
        "call 3f",
        "int3",
        "int3",
        ".endr",
        ".cfi_endproc",
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        // The frame's address is rsp - 1, the caller's stack pointer rsp - 3, and the return address r11.
        // The libunwind project's unwinder ignores the rules for the stack pointer and takes each frame's
        // address instead. The numbers are such that it arrives at the true stack pointer too.
        ".cfi_escape 0x0f, 2, 0x77, 0x7f",
        ".cfi_escape 0x16, 7, 2, 0x77, 0x7d",
        ".cfi_escape 0x16, 16, 2, 0x7b, 0",
        "int3",
        "int3",
        ".cfi_endproc",
        ".quad {table} - .Lactprof_ways_back",
        "3:",
        "push rax",
        "jmp {returning}",
        count = const MAX_CALL_SITES,
        stub_bytes = const STUB_BYTES,
        table = sym RETURN_ADDRESSES,
        personality = sym on_unwind,
        returning = sym returning,
    )
}

fn first_stub() -> usize {
    (stubs as *const () as usize).next_multiple_of(STUB_BYTES)
}

/// The address that stands for `return_address`. `None` if the table is too full.
pub(crate) fn way_back_to(return_address: usize) -> Option<usize> {
    let start = return_address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let takes = |index: &usize| {
        let entry = &RETURN_ADDRESSES[*index];
        if entry.load(Acquire) == 0 {
            let _ = entry.compare_exchange(0, return_address, AcqRel, Acquire);
        }
        entry.load(Acquire) == return_address
    };
    let index = (start..start + MOST_PROBES).map(|place| place % MAX_CALL_SITES).find(takes)?;
    Some(first_stub() + index * STUB_BYTES + 1)
}

/// The program's own return address, if `address` is one that a watched function was given instead.
/// Async-signal-safe.
#[inline]
pub fn true_return_address(address: usize) -> Option<usize> {
    let entry = RETURN_ADDRESSES.get(address.wrapping_sub(first_stub()) / STUB_BYTES)?;
    Some(entry.load(Acquire))
}
