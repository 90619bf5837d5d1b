//! Reads this thread's registers and stack.

use std::ops::Range;

/// The stack that unwinding may need for itself. Unoptimised, gimli's frames are very large.
pub const HEADROOM: u64 = if cfg!(debug_assertions) { 192 << 10 } else { 48 << 10 };

/// The registers that unwinding needs.
#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
}

impl Registers {
    /// Those of the calling function.
    #[inline(always)]
    pub fn here() -> Self {
        let (ip, sp, bp);
        // SAFETY: it only copies registers.
        unsafe {
            std::arch::asm!(
                "mov rax, rbp", "mov rcx, rsp", "lea rdx, [rip]",
                out("rax") bp, out("rcx") sp, out("rdx") ip,
                options(nomem, nostack, preserves_flags),
            );
        }
        Self { ip, sp, bp }
    }
}

/// Sets this thread's alternate signal stack if there is a new one, and returns the one before. It goes
/// round the C library, whose function is redirected.
pub fn alternate_stack(new: Option<&libc::stack_t>) -> libc::stack_t {
    let mut old = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    let new = new.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the call writes only to `old`. A new stack is one that stays mapped while it is in force.
    unsafe { libc::syscall(libc::SYS_sigaltstack, new, &raw mut old) };
    old
}

/// The bounds of the thread that made it. They are empty if the C library does not know them.
pub struct ThreadStack(Range<u64>);

impl ThreadStack {
    pub fn current() -> Self {
        let (mut start, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the attributes are used and destroyed only after they were filled in.
        unsafe {
            let mut attributes = std::mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
                libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
            }
        }
        Self(start as u64..start as u64 + size as u64)
    }

    /// A reader of the words from `sp` up. `None` if that is in some other stack, or if the stack that
    /// this call runs on is so near its end that unwinding could overflow it.
    pub fn above(&self, sp: u64) -> Option<impl Fn(u64) -> Option<u64> + use<>> {
        let (here, end) = (Registers::here().sp, self.0.end);
        let has_room = if self.0.contains(&here) && here <= sp {
            self.0.start + HEADROOM <= here
        } else {
            let alternate = alternate_stack(None);
            alternate.ss_flags & libc::SS_ONSTACK != 0 && alternate.ss_sp as u64 + HEADROOM <= here
        };
        (has_room && self.0.contains(&sp)).then_some(move |address| {
            let is_live = (sp..end).contains(&address) && address.is_multiple_of(8);
            // SAFETY: a stack is mapped from the running frame to its end.
            is_live.then(|| unsafe { (address as *const u64).read_volatile() })
        })
    }
}
