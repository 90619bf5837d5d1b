//! Shows a fault's handler the program's own address and registers, not those of the cache.
//!
//! Each handler is replaced by a stub that stands for it alone and for good, so a program that saves
//! a handler, and later restores or calls it, still reaches the right one.

use crate::cache::Borrowed;
use crate::engine::Engine;
use crate::routines::RED_ZONE;
use crate::{Gap, sys};
use libc::{
    REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP,
};
use std::arch::naked_asm;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::*};

const SIGNALS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
const MOST_HANDLERS: usize = 32;
const STUB_BYTES: usize = 16;
pub const MOST_ENGINES: usize = 1024;

static HANDLERS: [AtomicU64; MOST_HANDLERS] = [const { AtomicU64::new(0) }; _];
/// Each engine's address, and the start and end of its translations.
static ENGINES: [[AtomicU64; 3]; MOST_ENGINES] = [const { [const { AtomicU64::new(0) }; 3] }; _];

/// The kernel's form of `sigaction`.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
struct Action {
    handler: u64,
    flags: u64,
    restorer: u64,
    mask: u64,
}

/// Keeps an engine known to the stubs.
pub struct Registration(&'static [AtomicU64; 3]);

impl Registration {
    pub fn new(engine: *mut Engine, extent: Range<u64>) -> Option<Self> {
        let claim = |[slot, ..]: &&[AtomicU64; 3]| {
            slot.compare_exchange(0, engine as u64, AcqRel, Relaxed).is_ok()
        };
        let entry = ENGINES.iter().find(claim)?;
        entry[1].store(extent.start, SeqCst);
        entry[2].store(extent.end, SeqCst);
        Some(Self(entry))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|word| word.store(0, SeqCst));
    }
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        ".cfi_startproc",
        ".Lstubs:", ".set .Lstub, 0",
        ".rept {count}",
        "mov ecx, offset .Lstub", "jmp 2f",
        ".set .Lstub, .Lstub + 1", ".org .Lstubs + .Lstub * {bytes}, 0xcc",
        ".endr",
        "2: lea r8, [rsp + 8]",
        ".irp register, rdi, rsi, rdx", "push \\register", ".cfi_adjust_cfa_offset 8", ".endr",
        "call {on_signal}",
        ".irp register, rdx, rsi, rdi", "pop \\register", ".cfi_adjust_cfa_offset -8", ".endr",
        "mov r11, rax", "xor eax, eax", "jmp r11",
        ".cfi_endproc",
        count = const MOST_HANDLERS,
        bytes = const STUB_BYTES,
        on_signal = sym on_signal,
    )
}

/// Returns the handler that the stub stands for.
unsafe extern "C" fn on_signal(
    _signal: i32,
    info: *mut libc::siginfo_t,
    context: *mut libc::ucontext_t,
    stub: usize,
    above_return_address: *mut libc::ucontext_t,
) -> u64 {
    // Otherwise it is not the kernel that calls, and the arguments may be anything.
    if context == above_return_address {
        // SAFETY: the kernel made both. A positive code means that an instruction faulted.
        unsafe {
            if (*info).si_code > 0 {
                leave_cache(info, &mut (*context).uc_mcontext.gregs);
            }
        }
    }
    HANDLERS[stub].load(Acquire)
}

/// # Safety
/// The arguments must describe a fault of this thread.
unsafe fn leave_cache(info: *mut libc::siginfo_t, registers: &mut [i64; 23]) -> Option<()> {
    let rip = registers[REG_RIP as usize] as u64;
    let holds =
        |[_, start, end]: &&[AtomicU64; 3]| (start.load(SeqCst)..end.load(SeqCst)).contains(&rip);
    // SAFETY: this thread was running the engine's code, so no other code is using the engine.
    let engine = unsafe { &mut *(ENGINES.iter().find(holds)?[0].load(SeqCst) as *mut Engine) };
    let (unit, offset, borrowed) = engine.cache.source_of(rip)?;
    let address = engine.units.units.get(unit as usize)?.start + u64::from(offset);
    registers[REG_RIP as usize] = engine.leave(address, Gap::Signal) as i64;
    let spilled = match borrowed {
        Borrowed::Nothing => None,
        Borrowed::Register(number @ 8..) => Some(REG_R8 + i32::from(number) - 8),
        Borrowed::Register(number) => Some(
            [REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI]
                [number as usize],
        ),
        Borrowed::RcxAndStack => {
            registers[REG_RSP as usize] += i64::from(RED_ZONE);
            Some(REG_RCX)
        }
    };
    if let Some(register) = spilled {
        registers[register as usize] = engine.slots[0].spill as i64;
    }
    // SAFETY: the third word of a fault's information is `si_addr`.
    let faulting = unsafe { &mut *info.cast::<u64>().add(2) };
    if *faulting == rip {
        *faulting = address;
    }
    Some(())
}

fn exchange(signal: i32, new: Option<&Action>) -> Action {
    let mut old = Action::default();
    let new = new.map_or(0, |new| (&raw const *new) as u64);
    let arguments = [signal as u64, new, (&raw mut old) as u64, size_of::<u64>() as u64, 0, 0];
    // SAFETY: a new action is one that the program set, or its stub.
    unsafe { sys::syscall(libc::SYS_rt_sigaction, arguments) };
    old
}

fn handler_of(stub: u64) -> Option<u64> {
    let index = stub.checked_sub(stubs as *const () as u64)? / STUB_BYTES as u64;
    Some(HANDLERS.get(index as usize)?.load(Acquire))
}

fn wrapped(action: Action) -> Action {
    let handler = handler_of(action.handler).unwrap_or(action.handler);
    if handler <= libc::SIG_IGN as u64 {
        return action;
    }
    let claim = |slot: &AtomicU64| {
        slot.load(Acquire) == handler || slot.compare_exchange(0, handler, AcqRel, Acquire).is_ok()
    };
    HANDLERS.iter().position(claim).map_or(action, |index| Action {
        handler: stubs as *const () as u64 + (index * STUB_BYTES) as u64,
        flags: action.flags | libc::SA_SIGINFO as u64,
        ..action
    })
}

fn wrap(signal: i32) {
    let mut expected = exchange(signal, None);
    let mut new = wrapped(expected);
    while new != expected {
        let found = exchange(signal, Some(&new));
        if found == expected {
            break;
        }
        // Another thread set an action in between, which must not be lost.
        (expected, new) = (new, wrapped(found));
    }
}

pub fn wrap_handlers() {
    SIGNALS.into_iter().for_each(wrap);
}

/// Wraps the handler that translated code has set, and shows it the one that it set before.
///
/// # Safety
/// `old` must be 0 or the address of the action that the kernel has just written.
pub unsafe fn after_sigaction(signal: i32, old: u64) {
    if !SIGNALS.contains(&signal) {
        return;
    }
    wrap(signal);
    let old = old as *mut u64;
    // SAFETY: as required above. An action starts with its handler.
    unsafe {
        if let Some(handler) = (!old.is_null()).then(|| old.read_unaligned()).and_then(handler_of) {
            old.write_unaligned(handler);
        }
    }
}
