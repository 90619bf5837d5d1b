//! Reads the machine code of a function of the running compiler.

use crate::cxx::StringRef;
use actprof_patch::{Function, Memory};

const LONGEST_FUNCTION: usize = 1 << 20;

unsafe extern "C" {
    fn _Unwind_FindEnclosingFunction(return_address: usize) -> usize;
}

/// The function's code, or its first `limit` bytes. Empty if no unwind table starts a function there.
pub fn of(function: Function, limit: usize) -> Vec<u8> {
    // SAFETY: the unwinder only looks the address up.
    let holds = |offset| unsafe { _Unwind_FindEnclosingFunction(function.0 + offset + 1) };
    let (mut size, mut too_much) = (0, limit.min(LONGEST_FUNCTION) + 1);
    while size + 1 < too_much {
        let middle = size.midpoint(too_much);
        *(if holds(middle - 1) == function.0 { &mut size } else { &mut too_much }) = middle;
    }
    let mut code = vec![0; size];
    Memory::copy_constant(function.0, &mut code);
    code
}

fn target(end: usize, distance: [u8; 4]) -> usize {
    end.wrapping_add_signed(i32::from_le_bytes(distance) as isize)
}

/// The functions that indirect calls and jumps in this code read from memory.
fn through_memory(start: usize, code: &[u8]) -> impl Iterator<Item = usize> {
    let indirect = (start..).zip(code.array_windows::<6>());
    indirect.filter(|(_, bytes)| matches!(bytes, [0xff, 0x15 | 0x25, ..])).flat_map(
        |(at, &[_, _, a, b, c, d])| Memory::constant_words::<1>(target(at + 6, [a, b, c, d])),
    )
}

/// Every address that the function's first `limit` bytes may call or jump to. Bytes that only look
/// like such an instruction add addresses that are no function's, which does no harm.
pub fn callees(function: Function, limit: usize) -> Vec<usize> {
    let code = of(function, limit);
    let mut found = Vec::from_iter(through_memory(function.0, &code));
    for (at, &[opcode, distance @ ..]) in (function.0..).zip(code.array_windows::<5>()) {
        if matches!(opcode, 0xe8 | 0xe9) {
            // It may be an entry of the procedure linkage table, with a landing pad before its jump.
            let (callee, mut entry) = (target(at + 5, distance), [0; 11]);
            Memory::copy_constant(callee, &mut entry);
            found.extend(through_memory(callee, &entry).chain([callee]));
        }
    }
    found
}

/// The text that a function returns, if it does nothing else. That shows what a slot of a virtual
/// table is for without calling it.
pub fn constant_text(function: Function) -> Option<StringRef> {
    let (data, size) = constants(function)?;
    Some(StringRef { data: data?, size: size? })
}

/// As [`constant_text`], for a number.
pub fn constant_number(function: Function) -> Option<usize> {
    constants(function)?.0
}

/// What a function leaves in `rax` and `rdx`, if it only puts constants there.
fn constants(function: Function) -> Option<(Option<usize>, Option<usize>)> {
    let mut code = [0; 48];
    Memory::copy_constant(function.0, &mut code);
    let (mut at, mut data, mut size) = (0, None, None);
    loop {
        let number = |bytes| Some(u32::from_le_bytes(bytes) as usize);
        let length;
        (length, data, size) = match *code.get(at..)? {
            [0xc3, ..] => return Some((data, size)),
            // `endbr64`, and what keeps a frame pointer.
            [0xf3, 0x0f, 0x1e, 0xfa, ..] => (4, data, size),
            [0x48, 0x89, 0xe5, ..] => (3, data, size),
            [0x55 | 0x5d, ..] => (1, data, size),
            // The ways to put a constant in `rax`, and one in `edx`.
            [0x48, 0x8d, 0x05, a, b, c, d, ..] => {
                (7, Some(target(function.0 + at + 7, [a, b, c, d])), size)
            }
            [0xb8, a, b, c, d, ..] => (5, number([a, b, c, d]), size),
            [0x6a, small, 0x58, ..] => (3, Some(small.into()), size),
            [0x31, 0xc0, ..] => (2, Some(0), size),
            [0xba, a, b, c, d, ..] => (5, data, number([a, b, c, d])),
            [0x6a, small, 0x5a, ..] => (3, data, Some(small.into())),
            [0x31, 0xd2, ..] => (2, data, Some(0)),
            _ => return None,
        };
        at += length;
    }
}

#[test]
fn only_a_function_that_returns_a_constant_has_a_text() {
    let text = |code: &[u8]| {
        let found = constant_text(Function(code.as_ptr().addr()))?;
        Some((found.data.wrapping_sub(code.as_ptr().addr()), found.size))
    };
    let framed = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x8d, 5, 9, 0, 0, 0, 0xba, 3, 0, 0, 0, 0x5d, 0xc3];
    assert_eq!(text(&framed), Some((20, 3)));
    assert_eq!(text(&[0x31, 0xc0, 0xc3]), None, "it returns a number");
    assert_eq!(text(&[0x48, 0x8b, 0x07, 0x31, 0xd2, 0xc3]), None, "it reads its object");
}
