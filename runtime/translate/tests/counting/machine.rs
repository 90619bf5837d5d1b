//! Runs machine code from a known state: natively, single-stepped or translated.

use crate::calls::Library;
use actprof_translate::{Counter, pause};
use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::CStr;
use std::io::Write;
use std::os::fd::AsRawFd;

pub const STATUS_FLAGS: u64 = 0x8d5;

#[derive(Clone, PartialEq, Debug)]
#[repr(C)]
pub struct State {
    /// The general registers by number. The entry for `rsp` is not used.
    pub registers: [u64; 16],
    pub flags: u64,
    pub vectors: [[u64; 2]; 4],
}

/// Calls `before`, then `code` with the registers of `state`, then `after`, whose result it returns.
#[unsafe(naked)]
unsafe extern "C" fn drive(state: *mut State, code: u64, before: u64, after: u64) -> bool {
    naked_asm!(
        ".irp r, rbx, rbp, r12, r13, r14, r15, rcx, rdi, rsi",
        "push \\r",
        ".endr",
        "call rdx",
        "mov rdi, [rsp + 8]",
        ".irp n, 0, 1, 2, 3",
        "movups xmm\\n, [rdi + 136 + 16 * \\n]",
        ".endr",
        "push [rdi + 128]",
        "mov rax, [rdi]",
        "mov rcx, [rdi + 8]",
        "mov rdx, [rdi + 16]",
        "mov rbx, [rdi + 24]",
        "mov rbp, [rdi + 40]",
        "mov rsi, [rdi + 48]",
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
        "mov r\\n, [rdi + 8 * \\n]",
        ".endr",
        "mov rdi, [rdi + 56]",
        "popfq",
        "call [rsp]",
        "pushfq",
        "push rdi",
        "mov rdi, [rsp + 24]",
        "pop [rdi + 56]",
        "pop [rdi + 128]",
        "mov [rdi], rax",
        "mov [rdi + 8], rcx",
        "mov [rdi + 16], rdx",
        "mov [rdi + 24], rbx",
        "mov [rdi + 40], rbp",
        "mov [rdi + 48], rsi",
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
        "mov [rdi + 8 * \\n], r\\n",
        ".endr",
        ".irp n, 0, 1, 2, 3",
        "movups [rdi + 136 + 16 * \\n], xmm\\n",
        ".endr",
        "push 0x202",
        "popfq",
        "call [rsp + 16]",
        "add rsp, 24",
        ".irp r, r15, r14, r13, r12, rbp, rbx",
        "pop \\r",
        ".endr",
        "ret",
    )
}

extern "C" fn nothing() {}

pub fn natively(state: &mut State, code: u64) {
    let nothing = nothing as *const () as u64;
    unsafe { drive(state, code, nothing, nothing) };
}

/// The count includes a constant for the driver.
pub fn translated(counter: &mut Counter, state: &mut State, code: u64) -> u64 {
    counter.prepare();
    let was_translated =
        unsafe { drive(state, code, counter.resumer() as usize as u64, pause as *const () as u64) };
    counter.paused(was_translated);
    counter.take(|_, _| {})
}

thread_local!(static STEPS: Cell<u64> = const { Cell::new(0) });

/// The processor's own count, by its trap flag. It includes a constant for the driver.
pub fn stepped(state: &mut State, code: u64) -> u64 {
    const TRAP_FLAG: u64 = 0x100;
    extern "C" fn step(_: i32) {
        STEPS.set(STEPS.get() + 1);
    }
    unsafe { libc::signal(libc::SIGTRAP, step as *const () as usize) };
    state.flags |= TRAP_FLAG;
    natively(state, code);
    state.flags &= !TRAP_FLAG;
    STEPS.take()
}

/// Executable memory.
pub struct Code {
    pub address: u64,
    length: usize,
    /// What it is a part of.
    library: Option<Library>,
}

pub const READ_RUN: i32 = libc::PROT_READ | libc::PROT_EXEC;
pub const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

impl Code {
    /// As a library's code is mapped. `hint` is 0, or where it should be.
    pub fn from_file(bytes: &[u8], hint: u64) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        Self::map(bytes.len(), hint, READ_RUN, 0, file.as_raw_fd())
    }

    /// Puts the code in memory that stays writable, as a JIT's generated code does.
    pub fn writable(bytes: &[u8], hint: u64) -> Self {
        let code = Self::map(bytes.len(), hint, READ_RUN | READ_WRITE, libc::MAP_ANONYMOUS, -1);
        code.write(0, bytes);
        code
    }

    fn map(length: usize, hint: u64, access: i32, flags: i32, file: i32) -> Self {
        let address =
            unsafe { libc::mmap(hint as _, length, access, libc::MAP_PRIVATE | flags, file, 0) };
        assert_ne!(address, libc::MAP_FAILED);
        Self { address: address as u64, length, library: None }
    }

    pub fn in_library(library: Library, name: &CStr, length: usize) -> Self {
        Self { address: library.find(name) as usize as u64, length, library: Some(library) }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        unsafe { (self.address as *mut u8).add(offset).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    pub fn read(&self, offset: usize, length: usize) -> Vec<u8> {
        unsafe { std::slice::from_raw_parts((self.address as *const u8).add(offset), length) }
            .into()
    }

    /// Changes the access to the code's pages from `offset` on.
    pub fn protect(&self, offset: usize, access: i32) {
        let start = (self.address as usize + offset) as *mut _;
        assert_eq!(unsafe { libc::mprotect(start, self.length - offset, access) }, 0);
    }

    pub fn call(&self) -> u32 {
        unsafe { std::mem::transmute::<u64, extern "C" fn() -> u32>(self.address)() }
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if self.library.is_none() {
            unsafe { libc::munmap(self.address as _, self.length) };
        }
    }
}
