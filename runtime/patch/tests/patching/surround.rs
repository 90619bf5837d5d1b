//! Functions that are seen to begin and end in this process, however they are entered and left.

use crate::{code, functions};
use actprof_patch::*;
use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

thread_local!(static EVENTS: RefCell<Vec<String>> = const { RefCell::new(vec![]) });

/// Writes down what it is told, and overwrites every register that a callee may.
struct Recorder(&'static str);

impl Around for Recorder {
    fn enter(&self, _: Call) -> Option<*mut Link> {
        EVENTS.with_borrow_mut(|events| events.push(self.0.into()));
        trample();
        Some(Box::into_raw(Box::default()))
    }

    fn leave(&self, _: *mut Link, _: bool) {
        unreachable!("`end` is overridden");
    }

    fn end(&self, link: *mut Link, exit: Exit) {
        EVENTS.with_borrow_mut(|events| events.push(format!("{} {exit:?}", self.0)));
        trample();
        drop(unsafe { Box::from_raw(link) });
    }
}

fn trample() {
    unsafe {
        std::arch::asm!(
            ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
            "mov \\register, -1",
            ".endr",
            "pcmpeqd xmm0, xmm0",
            "pcmpeqd xmm9, xmm9",
            clobber_abi("C"),
        );
        *libc::__errno_location() = libc::EILSEQ;
    }
}

fn watch(function: unsafe extern "C" fn(), around: impl Around) -> Function {
    let (entry, code) = code(function);
    let plan = Prologue::plan(&code).unwrap();
    unsafe { surround(&Segments::now(), entry, &plan, Box::leak(Box::new(around))) }.unwrap();
    assert!(is_surrounded(entry));
    Function(entry)
}

fn call(function: Function, first: usize, second: usize) -> usize {
    unsafe { function.call([first, second, 0, 0, 0, 0]) }
}

functions! {
    // It relies on its callee to spare r11 and xmm9, and passes an argument on the stack.
    private_caller: "mov r11d, 300", "movq xmm9, rdi", "push rsi", "call private_callee", "pop rcx",
        "movq rcx, xmm9", "add rax, rcx", "add rax, r11", "ret";
    private_callee: "mov rax, [rsp + 8]", "ret";
    calls_back: "sub rsp, 8", ".cfi_adjust_cfa_offset 8", "xchg rdi, rsi", "call rsi", "add rsp, 8",
        ".cfi_adjust_cfa_offset -8", "ret";
    jumps_on: "mov eax, 0", "jmp calls_back";
    traced: "sub rsp, 8", ".cfi_adjust_cfa_offset 8", "xchg rdi, rsi", "call rsi", "add rsp, 8",
        ".cfi_adjust_cfa_offset -8", "ret";
    // The first leaves the second's frame as `longjmp` would.
    catches: "push rbx", "mov rbx, rsp", "mov eax, 0", "call escapes", "9:", "pop rbx", "ret";
    escapes: "mov eax, 5", "mov rsp, rbx", "jmp 9b";
    // The second returns once, and then the first returns to the same address again.
    returns_again: "xor ecx, ecx", "call returns_twice", "inc ecx", "cmp ecx, 2", "je 3f", "push rdx",
        "ret", "3:", "mov eax, ecx", "ret";
    returns_twice: "mov rdx, [rsp]", "nop", "ret";
    hammered_0: "push rbp", "push rbx", "mov ebp, edi", "lea eax, [rbp + 1]", "pop rbx", "pop rbp", "ret";
    hammered_1: "xor eax, eax", "inc eax", "add eax, edi", "ret";
    hammered_2: "push rbp", "mov rbp, rsp", "lea eax, [rdi + 1]", "pop rbp", "ret";
    hammered_3: "mov eax, 1", "add eax, edi", "ret";
}

#[test]
fn registers_stack_arguments_and_errno_are_as_they_were() {
    watch(private_callee, Recorder("callee"));
    unsafe { *libc::__errno_location() = libc::EDOM };
    assert_eq!(call(Function(private_caller as *const () as usize), 1, 20), 321);
    assert_eq!(unsafe { *libc::__errno_location() }, libc::EDOM);
    assert_eq!(EVENTS.take(), ["callee", "callee Returned"]);
}

#[test]
fn a_tail_call_nests_and_a_panic_ends_both_functions() {
    extern "C-unwind" fn halve(number: usize) -> usize {
        assert!(number.is_multiple_of(2));
        number / 2
    }
    watch(calls_back, Recorder("inner"));
    let (outer, halve) = (watch(jumps_on, Recorder("outer")), halve as *const () as usize);
    assert_eq!(call(outer, halve, 8), 4);
    assert_eq!(EVENTS.take(), ["outer", "inner", "inner Returned", "outer Returned"]);
    assert!(std::panic::catch_unwind(|| call(outer, halve, 7)).is_err());
    assert_eq!(EVENTS.take(), ["outer", "inner", "inner Unwound", "outer Unwound"]);
}

#[test]
fn the_c_librarys_backtrace_still_finds_every_caller() {
    extern "C" fn trace(frames: &mut Vec<usize>) {
        let mut found = [std::ptr::null_mut::<c_void>(); 100];
        let count = unsafe { libc::backtrace(found.as_mut_ptr(), found.len() as c_int) };
        frames.extend(found[..count as usize].iter().map(|frame| frame.addr()));
    }
    let [plain, watched] = [false, true].map(|is_watched| {
        let mut frames = Vec::<usize>::new();
        let entry = if is_watched { watch(traced, Recorder("")).0 } else { code(traced).0 };
        call(Function(entry), trace as *const () as usize, &raw mut frames as usize);
        frames
    });
    // After the callback and the function come the two frames of the way back.
    assert_eq!(true_return_address(watched[2]), Some(plain[2]));
    assert_eq!(
        (&watched[..2], watched[4], watched.len()),
        (&plain[..2], plain[2], plain.len() + 2)
    );
}

#[test]
fn a_call_that_is_left_by_a_jump_is_abandoned_when_its_caller_returns() {
    watch(escapes, Recorder("inner"));
    assert_eq!(call(watch(catches, Recorder("outer")), 0, 0), 5);
    assert_eq!(EVENTS.take(), ["outer", "inner", "inner Abandoned", "outer ReturnedPastOthers"]);
}

#[test]
fn a_call_that_returns_twice_ends_once() {
    watch(returns_twice, Recorder("twice"));
    assert_eq!(call(Function(returns_again as *const () as usize), 0, 0), 2);
    assert_eq!(EVENTS.take(), ["twice", "twice Returned"]);
}

#[test]
fn functions_are_patched_while_other_threads_run_them() {
    struct Counter(&'static AtomicUsize);
    impl Around for Counter {
        fn enter(&self, _: Call) -> Option<*mut Link> {
            self.0.fetch_add(1, Relaxed);
            None
        }
        fn leave(&self, _: *mut Link, _: bool) {}
    }
    for function in [hammered_0, hammered_1, hammered_2, hammered_3] {
        let (is_done, calls) = (AtomicBool::new(false), AtomicUsize::new(0));
        let seen = &*Box::leak(Box::new(AtomicUsize::new(0)));
        let hammer = || {
            while !is_done.load(Relaxed) {
                (0..100).for_each(|n| assert_eq!(call(Function(function as usize), n, 0), n + 1));
                calls.fetch_add(1, Relaxed);
            }
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(hammer));
            while calls.load(Relaxed) == 0 {
                std::thread::yield_now();
            }
            let watched = std::panic::catch_unwind(|| watch(function, Counter(seen)));
            is_done.store(true, Relaxed);
            assert!(watched.is_ok());
        });
        let before = seen.load(Relaxed);
        assert_eq!(
            (call(Function(function as usize), 41, 0), seen.load(Relaxed)),
            (42, before + 1)
        );
    }
}
