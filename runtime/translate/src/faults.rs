//! Shows a fault's handler the program's own address and registers, not those of the cache.

use crate::Gap;
use crate::cache::Borrowed;
use crate::engine::Engine;
use crate::routines::RED_ZONE;
use actprof_process::signals;
use libc::{
    REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP,
};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::*};

const SIGNALS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
pub const MOST_ENGINES: usize = 1024;

/// Each engine's address, and the start and end of its translations.
static ENGINES: [[AtomicU64; 3]; MOST_ENGINES] = [const { [const { AtomicU64::new(0) }; 3] }; _];

/// Keeps an engine known to the signal filter.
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

unsafe fn on_signal(info: *mut libc::siginfo_t, context: *mut libc::c_void) -> bool {
    // SAFETY: the kernel made both. A positive code means that an instruction faulted.
    unsafe {
        if (*info).si_code > 0 {
            leave_cache(info, &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs);
        }
    }
    false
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
    engine.charge(unit);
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

pub fn wrap_handlers() {
    SIGNALS.into_iter().for_each(|signal| signals::amend(signal, on_signal));
}

/// Wraps the handler that translated code has set, and shows it the one that it set before.
///
/// # Safety
/// `old` must be 0 or the address of the action that the kernel has just written.
pub unsafe fn after_sigaction(signal: i32, old: u64) {
    if !SIGNALS.contains(&signal) {
        return;
    }
    signals::stay_first(signal);
    let old = old as *mut usize;
    if !old.is_null() {
        // SAFETY: as required above. An action starts with its handler.
        unsafe { old.write_unaligned(signals::unwrapped(old.read_unaligned())) };
    }
}
