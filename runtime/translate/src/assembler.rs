//! Writes the few instructions that translation adds.

use crate::memory::{List, PAGE};
use crate::routines::RED_ZONE;
use crate::slots::Slots;
use std::mem::offset_of;

pub const RAX: u8 = 0;
pub const RCX: u8 = 1;

pub const SPILL: usize = offset_of!(Slots, spill);
pub const SAVED_RAX: usize = offset_of!(Slots, rax);
pub const REPEATS: usize = offset_of!(Slots, repeats);
pub const NEXT: usize = offset_of!(Slots, next);
pub const KEY: usize = offset_of!(Slots, key);
pub const ELAPSED: usize = offset_of!(Slots, elapsed);
pub const RETURNING: usize = offset_of!(Slots, returning);
pub const EXIT: usize = offset_of!(Slots, exit);

pub const CALL: u8 = 0xe8;
pub const JUMP: u8 = 0xe9;
pub const JRCXZ: u8 = 0xe3;
pub const JUMP_BYTES: u32 = 5;

/// Code for one place in the cache. It is gathered here and copied at once, because every store
/// near running code makes the processor start over.
pub struct Assembler {
    pub bytes: List<u8>,
    /// The address of the cache.
    pub base: u64,
    /// Where in the cache the bytes will be.
    pub origin: u32,
}

impl Assembler {
    #[inline]
    pub fn here(&self) -> u32 {
        self.origin.wrapping_add(self.bytes.len() as u32)
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    #[inline]
    pub fn set(&mut self, at: u32, bytes: &[u8]) {
        self.bytes[(at - self.origin) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// The distance to `address` from `ahead` bytes after here, if an instruction can hold it.
    #[inline]
    pub fn distance(&self, address: u64, ahead: usize) -> Option<i32> {
        let from = self.base + u64::from(self.here()) + ahead as u64;
        i32::try_from(address.wrapping_sub(from) as i64).ok()
    }

    /// An instruction whose operand is at `address`, which is the translator's own and so in reach.
    #[inline]
    pub fn relative(&mut self, opcode: &[u8], address: u64, immediate: &[u8]) {
        let end = self.base + u64::from(self.here()) + (opcode.len() + 4 + immediate.len()) as u64;
        self.put(opcode);
        self.put(&(address.wrapping_sub(end) as u32).to_le_bytes());
        self.put(immediate);
    }

    #[inline]
    pub fn slot(&self, offset: usize) -> u64 {
        self.base - PAGE as u64 + offset as u64
    }

    #[inline]
    pub fn store(&mut self, register: u8, address: u64) {
        self.relative(&[0x48 | (register >> 3) << 2, 0x89, (register & 7) << 3 | 5], address, &[]);
    }

    #[inline]
    pub fn load(&mut self, register: u8, address: u64) {
        self.relative(&[0x48 | (register >> 3) << 2, 0x8b, (register & 7) << 3 | 5], address, &[]);
    }

    #[inline]
    pub fn spill(&mut self, register: u8) {
        self.store(register, self.slot(SPILL));
    }

    #[inline]
    pub fn unspill(&mut self, register: u8) {
        self.load(register, self.slot(SPILL));
    }

    #[inline]
    pub fn constant(&mut self, register: u8, value: u64) {
        self.put(&[0x48 | register >> 3, 0xb8 | register & 7]);
        self.put(&value.to_le_bytes());
    }

    #[inline]
    pub fn add(&mut self, counter: u64, count: i8) {
        self.relative(&[0x48, 0x83, 0x05], counter, &[count as u8]);
    }

    /// Adds to the word at `counter` without changing the flags.
    #[inline]
    pub fn add_quietly(&mut self, counter: u64, count: i8) {
        self.spill(RCX);
        self.load(RCX, counter);
        self.put(&[0x48, 0x8d, 0x49, count as u8]); // lea rcx, [rcx + count]
        self.store(RCX, counter);
        self.unspill(RCX);
    }

    #[inline]
    pub fn address_of(&mut self, register: u8, address: u64) {
        self.relative(&[0x48 | (register >> 3) << 2, 0x8d, (register & 7) << 3 | 5], address, &[]);
    }

    /// Loads `rcx` from the program's word at `address`. Returns where the load is.
    pub fn load_anywhere(&mut self, address: u64) -> u32 {
        let start = self.here();
        if self.distance(address, 7).is_some() {
            self.load(RCX, address);
            return start;
        }
        self.constant(RCX, address);
        self.put(&[0x48, 0x8b, 0x09]); // mov rcx, [rcx]
        self.here() - 3
    }

    /// Has a routine find the target of a jump, and goes there. Returns where the routine is called.
    pub fn jump_through(&mut self, routine: u32) -> u32 {
        let call = self.call_below_red_zone(routine);
        self.relative(&[0xff, 0x25], self.slot(NEXT), &[]);
        call
    }

    /// Adds to `rsp` without changing the flags.
    pub fn move_stack(&mut self, bytes: i32) {
        if let Ok(bytes) = i8::try_from(bytes) {
            return self.put(&[0x48, 0x8d, 0x64, 0x24, bytes as u8]);
        }
        self.put(&[0x48, 0x8d, 0xa4, 0x24]);
        self.put(&bytes.to_le_bytes());
    }

    /// A branch to a place in the cache. Returns where its 32-bit distance is.
    #[inline]
    pub fn branch(&mut self, opcode: &[u8], target: u32) -> u32 {
        self.relative(opcode, self.base + u64::from(target), &[]);
        self.here() - 4
    }

    /// Makes the branch whose distance is at `site` lead to `target`.
    #[inline]
    pub fn link(&mut self, site: u32, target: u32) {
        self.set(site, &target.wrapping_sub(site + 4).to_le_bytes());
    }

    /// Calls a routine without writing to the red zone. Returns where the call is.
    pub fn call_below_red_zone(&mut self, routine: u32) -> u32 {
        self.move_stack(-RED_ZONE);
        let call = self.branch(&[CALL], routine) - 1;
        self.move_stack(RED_ZONE);
        call
    }

    /// Adds what `body` writes, to be jumped over if `rcx` is 0.
    pub fn unless_rcx_is_zero(&mut self, body: impl FnOnce(&mut Self)) {
        self.put(&[JRCXZ, 0]);
        let start = self.here();
        body(self);
        self.set(start - 1, &[(self.here() - start) as u8]);
    }
}
