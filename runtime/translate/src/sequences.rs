//! Restartable sequences, which per-CPU allocators use in place of locks.
//!
//! A thread stores the address of a descriptor, and the kernel then aborts the instructions that it
//! describes if it interrupts them. The kernel knows them by their addresses, so a translation needs
//! a descriptor of its own.

use crate::memory::List;
use crate::sys::File;

/// The kernel's `struct rseq_cs`.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Descriptor {
    version: u32,
    flags: u32,
    pub start: u64,
    pub length: u64,
    pub abort: u64,
}

/// A sequence of the program's.
#[derive(Clone, Copy)]
pub struct Sequence {
    pub descriptor: Descriptor,
    /// The four bytes before the abort handler, which the kernel checks.
    pub signature: [u8; 4],
}

/// No sequence is nearly this long, and no code takes a descriptor's address this far before it.
const LONGEST: u64 = 1 << 12;
const FARTHEST: u64 = 1 << 20;

pub struct Sequences {
    /// Those that translated code has taken the address of.
    pub known: List<Sequence>,
    /// The kernel may read one of these long after its sequence, so they stay valid for good.
    pub own: List<Descriptor>,
}

impl Sequences {
    /// Notes the sequence that `address` describes, if it is a descriptor for code near `code`.
    #[cold]
    pub fn discover(&mut self, address: u64, code: u64) -> Option<()> {
        let (memory, mut bytes, mut signature) = (File::memory()?, [0; 32], [0; 4]);
        let words = memory.read_at(address, &mut bytes).as_chunks::<8>().0.first_chunk::<4>()?;
        let [head, start, length, abort] = words.map(u64::from_le_bytes);
        let (version, flags) = (head as u32, (head >> 32) as u32);
        let is_descriptor = version == 0
            && flags < 8
            && start.abs_diff(code) < FARTHEST
            && (1..LONGEST).contains(&length)
            && abort.wrapping_sub(start) >= length
            && memory.read_at(abort.wrapping_sub(4), &mut signature).len() == 4;
        if is_descriptor && self.around(start).is_none() && self.known.room() > 0 {
            let descriptor = Descriptor { version, flags, start, length, abort };
            self.known.push(Sequence { descriptor, signature });
        }
        Some(())
    }

    /// The sequence that holds `address`.
    #[inline]
    pub fn around(&self, address: u64) -> Option<Sequence> {
        let holds =
            |at: &&Sequence| address.wrapping_sub(at.descriptor.start) < at.descriptor.length;
        self.known.iter().find(holds).copied()
    }

    /// Other code will take the place of the translations, and must not be aborted.
    pub fn clear(&mut self) {
        self.own.iter_mut().for_each(|descriptor| descriptor.length = 0);
        self.own.truncate(0);
    }
}
