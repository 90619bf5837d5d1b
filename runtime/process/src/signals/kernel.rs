//! Signal actions as the kernel has them on x86-64. Going round the C library also goes round the
//! sanitizers, which keep a table of their own and put signals off until a moment that suits them.

use libc::c_int;
use std::arch::{asm, naked_asm};

const SA_RESTORER: u64 = 0x0400_0000;

#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

impl Action {
    pub fn from_libc(action: &libc::sigaction) -> Self {
        // SAFETY: the C library's set of signals starts with the kernel's.
        let mask = unsafe { std::ptr::from_ref(&action.sa_mask).cast::<u64>().read() };
        Self {
            handler: action.sa_sigaction,
            flags: u64::from(action.sa_flags as u32),
            restorer: 0,
            mask,
        }
    }

    pub fn to_libc(self) -> libc::sigaction {
        // SAFETY: all zeros are a valid action, and its set of signals starts with the kernel's.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (self.handler, self.flags());
            std::ptr::from_mut(&mut action.sa_mask).cast::<u64>().write(self.mask);
            action
        }
    }

    pub fn blocking_all_but(self, signals: &[c_int]) -> Self {
        // The kernel drops these two from a mask, and an action must read back as it was set.
        let open = signals.iter().chain(&[libc::SIGKILL, libc::SIGSTOP]);
        Self { mask: open.fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1))), ..self }
    }

    pub fn handler(&self) -> usize {
        self.handler
    }

    pub fn flags(&self) -> c_int {
        self.flags as c_int
    }

    pub fn with(self, handler: usize, flags: c_int) -> Self {
        let has_restorer = self.flags & SA_RESTORER != 0;
        let restorer = if has_restorer { self.restorer } else { restore as *const () as usize + 1 };
        Self { handler, flags: u64::from(flags as u32) | SA_RESTORER, restorer, ..self }
    }
}

/// Handlers return to its second instruction. Unwinders know a signal frame by these exact bytes, if
/// the byte before them has no unwinding table.
#[unsafe(naked)]
unsafe extern "C" fn restore() {
    naked_asm!("nop", "mov rax, {}", "syscall", const libc::SYS_rt_sigreturn)
}

/// Sets the action if there is a new one, and returns the one before. It leaves `errno` alone.
pub fn exchange(signal: c_int, new: Option<Action>) -> Action {
    let (mut old, new) = (Action::default(), new.as_ref().map_or(std::ptr::null(), |new| new));
    // SAFETY: both structures have the kernel's layout, and a new handler suits its flags.
    unsafe {
        asm!("syscall", inlateout("rax") libc::SYS_rt_sigaction => _, in("rdi") i64::from(signal),
            in("rsi") new, in("rdx") &raw mut old, in("r10") size_of::<u64>(),
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    old
}
