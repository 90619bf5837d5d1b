//! The translated code, and what leads into and out of it.

use crate::assembler::{self, Assembler, JUMP, RAX, RCX};
use crate::memory::{List, PAGE};
use crate::routines::{self, at};
use crate::sequences::Sequences;
use crate::table::Table;
use std::ops::Range;

/// How the thread comes to an address, or why it leaves the cache there.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Kind {
    /// A branch within a unit.
    Inner = 0,
    /// `rcx` holds the address, and its own value is spilled.
    Return = 1,
    /// `rcx` holds the return address, which is not yet on the stack. Its own value is spilled.
    Call = 2,
    /// A branch to another unit of the same function.
    Jump = 3,
    /// Any other jump, whose routine has touched the unit.
    Indirect = 4,
    /// Volatile code differs from its translation.
    Stale = 5,
    /// The address is that after a `syscall`.
    Syscall = 6,
    /// The thread is about to look up a symbol, perhaps in a library that replaced another.
    Lookup = 7,
    /// The instruction cannot be translated.
    Unknown = 8,
}

const KIND_SHIFT: u32 = 56;

impl Kind {
    pub const fn key(self, address: u64) -> u64 {
        (self as u64) << KIND_SHIFT | address
    }

    /// Splits a key. An address that no code can have has bits where the kind is, and gives `None`.
    pub fn of(key: u64) -> Option<(Self, u64)> {
        use Kind::*;
        let kinds = [Inner, Return, Call, Jump, Indirect, Stale, Syscall, Lookup, Unknown];
        Some((*kinds.get((key >> KIND_SHIFT) as usize)?, key & ((1 << KIND_SHIFT) - 1)))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Exit {
    pub key: u64,
    /// The branch to redirect once the target is translated, or 0.
    pub site: u32,
    /// The unit that it leaves.
    pub unit: u32,
    /// The instructions that have run but are not in the slot `elapsed`.
    pub debt: u8,
}

/// Says that from here on the cache holds a copy of the code at an address, for faults.
#[derive(Clone, Copy)]
pub struct Mark {
    /// The place in the cache, shifted to make room for what is borrowed there.
    code: u32,
    /// The unit, shifted to make room for the offset in it.
    source: u32,
}

/// What must be given back to the program if an instruction faults.
#[derive(Clone, Copy, PartialEq)]
pub enum Borrowed {
    Nothing,
    Register(u8),
    /// `rcx`, and the stack pointer is below the red zone.
    RcxAndStack,
}

const BORROWED_BITS: u32 = 5;
const OFFSET_BITS: u32 = 11;
pub const MOST_HOT_BYTES: usize = 1 << (u32::BITS - BORROWED_BITS);

impl Mark {
    #[inline]
    pub fn new(code: u32, borrowed: Borrowed, unit: u32, offset: u32) -> Self {
        let borrowed = match borrowed {
            Borrowed::Register(register) => register.into(),
            Borrowed::Nothing => 16,
            Borrowed::RcxAndStack => 17,
        };
        Self { code: code << BORROWED_BITS | borrowed, source: unit << OFFSET_BITS | offset }
    }
}

/// The first pages hold the routines, and stubs that outlive the translations.
pub struct Cache {
    /// Code that is expected to run.
    pub hot: List<u8>,
    /// Exits and first touches. It lies after `hot`.
    pub cold: List<u8>,
    pub exits: List<Exit>,
    pub marks: List<Mark>,
    /// The entries of kinds `Return`, `Call`, `Jump` and `Indirect`.
    pub entries: Table,
    /// What is being added to `hot` and `cold`.
    pub out: Assembler,
    pub aside: Assembler,
    /// The descriptors of the restartable sequences that have been translated.
    pub sequences: Sequences,
    /// The return address of each stub from [`Self::spawning_stub`].
    pub spawns: [u64; MOST_SPAWNS],
}

const SPAWN_BYTES: usize = 64;
pub const MOST_SPAWNS: usize = (PAGE - at::END as usize) / SPAWN_BYTES;
const ABORT_BYTES: usize = 64;
pub const MOST_SEQUENCES: usize = 256;
const LASTING_BYTES: usize = PAGE + MOST_SEQUENCES * ABORT_BYTES;

impl Cache {
    pub fn install_routines(&mut self) {
        let start = routines::template as *const u8;
        // SAFETY: the function is that long, and a program can read its own code.
        let template = unsafe { std::slice::from_raw_parts(start, at::END as usize) };
        self.hot.grow(LASTING_BYTES)[..template.len()].copy_from_slice(template);
        self.clear();
    }

    pub fn clear(&mut self) {
        self.hot.truncate(LASTING_BYTES);
        self.cold.truncate(0);
        self.exits.truncate(0);
        self.marks.truncate(0);
        self.entries.clear();
        self.sequences.clear();
        self.out.bytes.truncate(0);
        self.aside.bytes.truncate(0);
        self.commit();
    }

    pub fn address(&self, code: u32) -> u64 {
        self.hot.address(code as usize)
    }

    pub fn place(&self, address: u64) -> u32 {
        (address - self.hot.address(0)) as u32
    }

    /// The addresses that translations may have.
    pub fn extent(&self) -> Range<u64> {
        self.hot.address(LASTING_BYTES)..self.cold.address(0)
    }

    /// Moves what has been assembled into the cache.
    pub fn commit(&mut self) {
        self.hot.extend(&self.out.bytes);
        self.cold.extend(&self.aside.bytes);
        self.out.bytes.truncate(0);
        self.aside.bytes.truncate(0);
        self.out.origin = self.hot.len() as u32;
        self.aside.origin = (self.cold.address(self.cold.len()) - self.hot.address(0)) as u32;
    }

    /// Makes the committed branch whose distance is at `site` lead to `target`.
    pub fn link(&mut self, site: u32, target: u32) {
        self.hot[site as usize..][..4]
            .copy_from_slice(&target.wrapping_sub(site + 4).to_le_bytes());
    }

    /// Adds the code for an exit, and returns where it is.
    #[inline]
    pub fn exit(&mut self, exit: Exit) -> u32 {
        let (start, index) = (self.aside.here(), self.exits.push(exit) as u32);
        let slot = self.aside.slot(assembler::EXIT);
        self.aside.relative(&[0xc7, 0x05], slot, &index.to_le_bytes());
        self.aside.branch(&[JUMP], at::EXIT);
        start
    }

    /// The unit and the offset in it of the instruction at `address`, which has faulted.
    pub fn source_of(&self, address: u64) -> Option<(u32, u32, Borrowed)> {
        let code = self.place(address);
        let after = self.marks.partition_point(|mark| mark.code >> BORROWED_BITS <= code);
        let mark = self.marks.get(after.checked_sub(1)?)?;
        let borrowed = match mark.code % (1 << BORROWED_BITS) {
            16 => Borrowed::Nothing,
            17 => Borrowed::RcxAndStack,
            register => Borrowed::Register(register as u8),
        };
        let offset = mark.source % (1 << OFFSET_BITS) + code - (mark.code >> BORROWED_BITS);
        Some((mark.source >> OFFSET_BITS, offset, borrowed))
    }

    /// Writes the abort handler of the `index`th restartable sequence, and returns where it is. It
    /// gives back the spilled `register`, and goes on at the program's own handler `target`.
    pub fn abort_stub(
        &mut self,
        index: usize,
        signature: [u8; 4],
        register: u8,
        target: u64,
    ) -> u32 {
        let (start, aside) = (PAGE + index * ABORT_BYTES, &mut self.aside);
        let (origin, length) = (aside.origin, aside.bytes.len());
        aside.origin = (start as u32).wrapping_sub(length as u32);
        aside.put(&signature);
        aside.constant(register, Kind::Indirect.key(target));
        aside.store(register, aside.slot(assembler::KEY));
        aside.unspill(register);
        aside.branch(&[JUMP], at::MISSED);
        let stub = &aside.bytes[length..];
        self.hot[start..][..stub.len()].copy_from_slice(stub);
        aside.bytes.truncate(length);
        aside.origin = origin;
        (start + signature.len()) as u32
    }

    /// Code for a system call that starts a thread, or a process that shares this memory. The child
    /// goes on natively at `next` and the caller in the cache. A child may start late, so the stub
    /// is never overwritten.
    pub fn spawning_stub(&mut self, next: u64) -> Option<u32> {
        let index = self.spawns.iter().position(|&known| known == next || known == 0)?;
        let start = at::END + (index * SPAWN_BYTES) as u32;
        if std::mem::replace(&mut self.spawns[index], next) == 0 {
            let out = &mut self.out;
            out.origin = start;
            out.put(&[0x0f, 0x05, 0x48, 0x89, 0xc1 | RAX << 3]); // syscall; mov rcx, rax
            out.unless_rcx_is_zero(|out| {
                out.constant(RCX, Kind::Indirect.key(next));
                out.store(RCX, out.slot(assembler::KEY));
                out.constant(RCX, next);
                out.branch(&[JUMP], at::MISSED);
            });
            out.constant(RCX, next);
            out.put(&[0xff, 0xe1]); // jmp rcx
            self.hot[start as usize..][..out.bytes.len()].copy_from_slice(&out.bytes);
            out.bytes.truncate(0);
            self.commit();
        }
        Some(start)
    }
}
