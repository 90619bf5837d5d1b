//! Reads this thread's registers and stack.

use std::ops::Range;

/// The stack that unwinding may need for itself. Unoptimised, gimli's frames are very large.
const HEADROOM: u64 = if cfg!(debug_assertions) { 192 << 10 } else { 48 << 10 };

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

    /// A reader of the words from `sp` up. `None` if the thread is running on some other stack, or
    /// is so near the end of its own that unwinding could overflow it.
    pub fn above(&self, sp: u64) -> Option<impl Fn(u64) -> Option<u64> + use<>> {
        let (here, end) = (Registers::here().sp, self.0.end);
        (self.0.start + HEADROOM <= here && here <= sp && sp < end).then_some(move |address| {
            let is_live = (sp..end).contains(&address) && address.is_multiple_of(8);
            // SAFETY: a stack is mapped from the running frame to its end.
            is_live.then(|| unsafe { (address as *const u64).read_volatile() })
        })
    }
}
