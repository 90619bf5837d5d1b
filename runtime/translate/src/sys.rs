//! System calls that go round the C library, so that they leave `errno` alone and take no lock.

use std::arch::asm;
use std::ffi::{CStr, c_long};

/// # Safety
/// The call must be sound with these arguments.
pub unsafe fn syscall(number: c_long, arguments: [u64; 6]) -> i64 {
    let result;
    // SAFETY: as required above.
    unsafe {
        asm!("syscall", inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// A file that is open for reading.
pub struct File(u64);

impl File {
    pub fn open(path: &CStr) -> Option<Self> {
        let flags = (libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK) as u64;
        let arguments = [libc::AT_FDCWD as u64, path.as_ptr() as u64, flags, 0, 0, 0];
        // SAFETY: the path is terminated.
        u64::try_from(unsafe { syscall(libc::SYS_openat, arguments) }).ok().map(Self)
    }

    /// This process's memory. Reading it this way reports an unmapped address and raises no signal.
    pub fn memory() -> Option<Self> {
        Self::open(c"/proc/thread-self/mem")
    }

    /// The part of `buffer` that was filled, which is empty after an error.
    pub fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let arguments = [self.0, buffer.as_mut_ptr() as u64, buffer.len() as u64, offset, 0, 0];
        // SAFETY: the kernel writes within the buffer.
        let length = unsafe { syscall(libc::SYS_pread64, arguments) };
        &buffer[..length.max(0) as usize]
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { syscall(libc::SYS_close, [self.0, 0, 0, 0, 0, 0]) };
    }
}

/// Whether the processor checks this thread's return addresses against a second stack.
pub fn has_shadow_stack() -> bool {
    let mut pointer = 0_u64;
    // SAFETY: the instruction only reads a register, and does nothing without a shadow stack.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
    pointer != 0
}
