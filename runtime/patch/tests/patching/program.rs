//! Which functions a look at the code around them leaves alone. The program is this test's own.

use crate::{code, functions};
use actprof_patch::*;

functions! {
    ordinary: "push rbp", "mov rbp, rsp", "sub rsp, 16", "mov rax, [rbp + 16]", "mov [rsp], rax", "call leaf",
        "leave", "jmp leaf";
    leaf: "mov eax, 1", "ret";
    fences: "lock or qword ptr [rsp], 0", "ret";
    never_returns: "push rax", "test edi, edi", "jz 3f", "push rax", "call leaf", "3:", "mov rax, [rsp]",
        "pop rcx", "ret";
    is_traced: "push rbx", "mov rdi, [rsp + 8]", "call tracer", "pop rbx", "ret";
    tracer: "mov eax, 2", "ret";
    has_cold_part: "push rbx", "5:", "test edi, edi", "jnz cold_part", "pop rbx", "ret";
    cold_part: "dec edi", ".fill 200, 1, 0x90", "jmp 5b";
    is_shared: "xor eax, eax", "6:", "inc eax", "inc eax", "ret";
    shares_nearby: "mov eax, 7", "jmp 6b";
    is_shared_far: "xor eax, eax", "6:", "inc eax", "inc eax", "ret";
    shares_from_afar: ".fill 400, 1, 0x90", "jmp 6b";
    switches: "xor eax, eax", "3:", "lea rdx, [rip + 4f]", "movsxd rcx, dword ptr [rdx + 4 * rdi]",
        "add rcx, rdx", "jmp rcx", "5:", "ret", "4:", ".long 5b - 4b, 3b - 4b";
    reads_at_once: "mov rax, [rsp]", "nop", "ret";
    reads_in_frame: "push rbp", "mov rbp, rsp", "and rsp, -32", "mov rax, [rbp + 8]", "leave", "ret";
    reads_later: "push rbx", "sub rsp, 32", "call leaf", "mov rax, [rsp + 40]", "add rsp, 32", "pop rbx", "ret";
    reads_after_jump: "mov eax, 0", "jmp reads_at_once";
    pops_it: "mov eax, 0", "pop rcx", "jmp rcx";
    opens: "mov esi, 2", "jmp opener_stub";
    opener_stub: "endbr64", "jmp [rip + opener]";
    opener: ".quad 0";
    calls_walker: "push rax", "call walks", "pop rcx", "ret";
    walks: "push rbp", "mov rbp, rsp", "mov rax, [rbp]", "mov rax, [rax + 8]", "pop rbp", "ret";
    allocates: "push rax", "call refills", "pop rcx", "ret";
    refills: "mov eax, 0", "jmp maps";
    maps: "mov eax, 9", "ret";
    pops_arguments: "mov eax, 0", "ret 8";
}

#[test]
fn a_function_is_refused_exactly_if_it_would_notice() {
    let (jumps, reads) = (Some("jumps into"), Some("reads its return address"));
    let (walks_stack, serves) = (Some("walks its own stack"), Some("allocator"));
    let cases: &[(unsafe extern "C" fn(), _)] = &[
        (ordinary, None),
        (leaf, None),
        (fences, None),
        (never_returns, None),
        (is_traced, None),
        (tracer, None),
        (has_cold_part, jumps),
        (is_shared, jumps),
        (shares_nearby, None),
        (is_shared_far, jumps),
        (shares_from_afar, None),
        (switches, jumps),
        (reads_at_once, reads),
        (reads_in_frame, reads),
        (reads_later, reads),
        (reads_after_jump, reads),
        (pops_it, reads),
        (opens, reads),
        (calls_walker, walks_stack),
        (walks, walks_stack),
        (allocates, serves),
        (refills, serves),
        (maps, serves),
        (pops_arguments, Some("off the stack")),
    ];
    let range = |(entry, code): (usize, Vec<u8>)| entry as u64..(entry + code.len()) as u64;
    let ranges: Vec<_> = cases.iter().map(|case| range(code(case.0))).collect();
    let (address, end) = (ranges[0].start, ranges[ranges.len() - 1].end);
    let bytes =
        unsafe { std::slice::from_raw_parts(address as *const u8, (end - address) as usize) };
    let roles = [
        (tracer as _, Role::Traces),
        (opener as _, Role::AsksForCaller),
        (allocates as _, Role::ServesWatchers),
    ];
    let program = Program {
        parts: vec![Part { address, bytes, is_code: true }],
        functions: ranges.iter().map(|range| (range.start, range.end)).collect(),
        roles: roles.map(|(function, role)| (code(function).0 as u64, role)).into(),
    };
    for (index, (plan, (_, expected))) in program.plan(&ranges).iter().zip(cases).enumerate() {
        let reason = plan.as_ref().err().map(Error::to_string);
        let is_right = match (&reason, expected) {
            (Some(reason), Some(expected)) => reason.contains(expected),
            (reason, expected) => reason.is_none() && expected.is_none(),
        };
        assert!(is_right, "case {index}: {reason:?}, and not {expected:?}");
    }
}

#[test]
fn any_bytes_get_an_answer() {
    let mut random = oorandom::Rand32::new(1);
    let bytes: Vec<u8> = (0..1 << 14).map(|_| random.rand_u32() as u8).collect();
    let ranges: Vec<_> = (0..600).map(|index| 29 * index..29 * index + 40).collect();
    let program = Program {
        parts: vec![Part { address: 0, bytes: &bytes, is_code: true }],
        ..Program::default()
    };
    let plans = program.plan(&ranges);
    assert!(plans.iter().any(Result::is_ok) && plans[599].is_err());
}
