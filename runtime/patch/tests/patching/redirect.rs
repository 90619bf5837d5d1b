//! Functions whose calls are sent elsewhere.

use crate::{code, functions};
use actprof_patch::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

functions! {
    sums_six: "lea rax, [rdi + rsi]", "add rax, rdx", "add rax, rcx", "add rax, r8", "add rax, r9", "ret";
    reads_nearby: "cmp dword ptr [rip + 3f], 7", "sete al", "movzx eax, al", "add rax, rdi", "ret", "3:", ".long 7";
    branches: "test edi, edi", "jz 3f", "mov eax, 1", "ret", "3:", "mov eax, 2", "ret";
    jumps: "xor eax, eax", "jmp 3f", "ud2", "3:", "lea eax, [rdi + 9]", "ret";
    calls: "push rdi", "call 3f", "pop rdi", "add rax, rdi", "ret", "3:", "mov rax, [rsp]", "ret";
    recurses: "3:", "xor eax, eax", "sub edi, 1", "jc 4f", "push rax", "call 3b", "pop rcx", "inc eax", "4:", "ret";
    too_short: "xor eax, eax", "ret";
    loops_at_once: "xor eax, eax", "3:", "inc eax", "dec edi", "jg 3b", "ret";
    counts_down: "jrcxz 3f", "mov eax, 1", "3:", "ret";
    changes: "mov eax, 1", "ret";
}

#[derive(Default)]
struct Counter(AtomicUsize);

impl Intercept for Counter {
    unsafe fn call(&'static self, original: Function, arguments: Arguments) -> usize {
        self.0.fetch_add(1, Relaxed);
        unsafe { original.call(arguments) }
    }
}

fn counter() -> &'static Counter {
    Box::leak(Box::default())
}

#[test]
fn a_redirected_function_gives_what_it_gave_and_every_call_is_seen() {
    let inputs = [0, 1, 2].map(|first| [first, 10, 200, 3000, 40000, 500000]);
    let cases = [(sums_six as _, 3), (reads_nearby as _, 3), (branches as _, 3), (jumps as _, 3)];
    for (function, count) in cases.into_iter().chain([(calls as _, 3), (recurses as _, 6)]) {
        let ((entry, code), counter) = (code(function), counter());
        let results = || inputs.map(|arguments| unsafe { Function(entry).call(arguments) });
        let before = results();
        assert!(!is_redirected(entry));
        unsafe { redirect(&Segments::now(), entry, &Prologue::plan(&code).unwrap(), counter) }
            .unwrap();
        assert_eq!((results(), counter.0.load(Relaxed)), (before, count), "{code:x?}");
        assert!(is_redirected(entry));
    }
}

#[test]
fn what_cannot_be_moved_is_refused_with_the_reason() {
    for (function, reason) in [
        (too_short as _, "shorter"),
        (loops_at_once as _, "jumps back"),
        (counts_down as _, "cannot be moved"),
    ] {
        let error = Prologue::plan(&code(function).1).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_plan_for_other_code_changes_nothing() {
    let (entry, before) = code(changes);
    let plan = Prologue::plan(&[0xb8, 2, 0, 0, 0, 0xc3]).unwrap();
    let result = unsafe { redirect(&Segments::now(), entry, &plan, counter()) };
    assert!(matches!(result, Err(Error::Changed)));
    assert_eq!(code(changes).1, before);
}

#[test]
fn a_read_only_table_takes_a_stub_and_a_panic_unwinds_through_it() {
    extern "C-unwind" fn halve(number: usize) -> usize {
        assert!(number.is_multiple_of(2));
        number / 2
    }
    static TABLE: [extern "C-unwind" fn(usize) -> usize; 1] = [halve];
    let (slot, counter) = (TABLE.as_ptr() as usize, counter());
    let stub = Stub::new(counter, Function(halve as *const () as usize)).unwrap();
    unsafe { overwrite(&Segments::now(), &mut [(slot, stub.address())]) }.unwrap();

    let [stored] = Memory::copy_words(slot);
    assert_eq!(Stub::at(stored), Some(stub));
    assert_eq!(unsafe { Function(stored).call([8; 6]) }, 4);
    assert!(std::panic::catch_unwind(|| unsafe { Function(stored).call([7; 6]) }).is_err());
    assert_eq!(counter.0.load(Relaxed), 2);

    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let end =
        |line: &&str| usize::from_str_radix(line.split(['-', ' ']).nth(1).unwrap(), 16).unwrap();
    let mapping = maps.lines().find(|line| end(line) > slot).unwrap();
    assert!(mapping.contains(" r--p "), "{mapping}");
}

#[test]
fn reading_stops_where_memory_ends() {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let pages =
        unsafe { libc::mmap(std::ptr::null_mut(), 8192, libc::PROT_READ, flags, -1, 0) } as usize;
    unsafe { libc::mprotect((pages + 4096) as _, 4096, libc::PROT_NONE) };
    let mut memory = unsafe { Memory::new() };
    assert_eq!(memory.word(pages + 4088), Some(0));
    assert_eq!(memory.to_vec(pages + 4088, 9), None);
    assert_eq!(Memory::copy(pages + 4088, &mut [0; 16]), 8);
    for wild in [0, 8, pages + 4096, 1 << 63, usize::MAX - 7] {
        assert_eq!(memory.word(wild), None);
    }
}
