//! System calls, which the translator makes for the program so that it learns of their effects.

use crate::engine::Engine;
use crate::memory::PAGE;
use crate::routines::Registers;
use crate::{Gap, faults, sys};

const SYSCALL_BYTES: u64 = 2;

impl Engine {
    /// Makes the call that ends at `next`, and returns the address to go on at.
    pub fn syscall(&mut self, next: u64, registers: &mut Registers) -> u64 {
        let Registers { rax, rdi, rsi, rdx, r10, r8, r9, .. } = *registers;
        let number = i64::from(rax as i32);
        // Another thread may change code and then wake this one.
        self.recheck();
        let is_fork = number == libc::SYS_clone && rdi & libc::CLONE_VM as u64 == 0 && rsi == 0;
        match number {
            libc::SYS_rt_sigreturn => return self.leave(next - SYSCALL_BYTES, Gap::Signal),
            libc::SYS_clone | libc::SYS_clone3 | libc::SYS_vfork if !is_fork => {
                self.space.keep = true;
                return match self.cache.spawning_stub(next) {
                    Some(stub) => self.cache.address(stub),
                    None => self.leave(next - SYSCALL_BYTES, Gap::Instruction),
                };
            }
            _ => {}
        }
        // SAFETY: the program asked for it, and it is none of those that depend on the stack.
        let result = unsafe { sys::syscall(rax as i64, [rdi, rsi, rdx, r10, r8, r9]) };
        (registers.rax, registers.rcx, registers.r11) = (result as u64, next, registers.flags);
        match number {
            libc::SYS_mmap if result > 0 => self.remapped(result as u64, rsi),
            libc::SYS_munmap | libc::SYS_mprotect | libc::SYS_pkey_mprotect => {
                self.remapped(rdi, rsi)
            }
            libc::SYS_mremap if result > 0 => {
                self.remapped(rdi, rsi);
                self.remapped(result as u64, rdx);
            }
            // SAFETY: the call succeeded, so its third argument is null or holds the old action.
            libc::SYS_rt_sigaction if result == 0 => unsafe {
                faults::after_sigaction(rdi as i32, rdx)
            },
            _ => {}
        }
        self.go_to(next)
    }

    fn remapped(&mut self, start: u64, length: u64) {
        let end = start.saturating_add(length).saturating_add(PAGE as u64 - 1) & !(PAGE as u64 - 1);
        if self.regions.remapped(start..end) {
            self.clear();
        }
    }
}
