//! Makes translated code count its instructions, with as few additions as will do.
//!
//! Each place in the code has a *debt*: the instructions that have run but are not in the slot
//! `elapsed`. A call, a return or a jump to another function has its routine pay. A block takes the debt
//! of the first way that leads to it, so only the other ways need an addition.

use super::Trace;
use crate::assembler::{self, RAX, RCX};
use crate::cache::Kind;
use crate::operands::Decoded;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};

/// A debt, a block and a stub together must fit a signed byte.
const MOST_DEBT: u8 = 60;
pub const LONGEST_BLOCK: u8 = 64;
/// How many instructions are searched for one that sets the flags.
const FORESIGHT: usize = 10;

/// Whether the instruction sets every flag and reads none, so that a plain `add` may go before it.
#[inline]
pub fn sets_flags(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Add | Sub | Cmp | And | Or | Xor | Test | Neg)
}

/// The target of the conditional branch that `code`, at `address`, starts with.
#[inline]
fn branch_target(code: &[u8], address: u64) -> Option<u64> {
    let distance = match *code {
        [0x70..=0x7f, distance, ..] => i64::from(distance as i8) + 2,
        [0x0f, 0x80..=0x8f, a, b, c, d, ..] => i64::from(i32::from_le_bytes([a, b, c, d])) + 6,
        _ => return None,
    };
    Some(address.wrapping_add_signed(distance))
}

impl Trace<'_> {
    /// Counts what is best counted just before an instruction that [`sets_flags`].
    #[inline]
    pub(super) fn count_before(&mut self, instruction: &Instruction) {
        if self.unit.counts_blocks && self.own_site.is_none() {
            let own = self.units.add_counter(self.id);
            self.cache.out.add(self.units.counters.address(own), 0);
            self.own_site = Some((own, self.cache.out.here() - 1));
        }
        // A loop's branch can then lead straight to its start.
        let next = instruction.next_ip();
        if let Some(target) = branch_target(self.units.code(self.id, next), next)
            && (self.unit.start..next).contains(&target)
            && let Some(start) = self.units.block(self.id, target)
        {
            let (at_branch, out) = (self.debt + i16::from(self.count) + 1, &mut self.cache.out);
            let excess = at_branch - i16::from(start.debt);
            out.add(out.slot(assembler::ELAPSED), excess as i8);
            self.debt -= excess;
        }
    }

    /// Ends a block, and returns the debt after it.
    #[inline]
    pub(super) fn end_block(&mut self) -> u8 {
        let count = std::mem::take(&mut self.count);
        let offset = self.block_start - self.unit.function.0;
        if let Some((own, site)) = self.own_site.take() {
            self.units.describe_counter(own, offset, count);
            self.cache.out.set(site, &[count]);
        } else if self.unit.counts_blocks && count > 0 {
            let own = self.units.add_counter(self.id);
            self.units.describe_counter(own, offset, count);
            self.cache.out.add_quietly(self.units.counters.address(own), count as i8);
        }
        self.debt += if self.unit.is_counted { count.into() } else { 0 };
        if self.debt < 0 {
            // The block has ended between a loop's comparison and its branch.
            let out = &mut self.cache.out;
            out.add_quietly(out.slot(assembler::ELAPSED), std::mem::take(&mut self.debt) as i8);
        }
        self.debt as u8
    }

    /// Ends a block, and leaves no debt.
    pub(super) fn count_block(&mut self) {
        if let debt @ 1.. = self.end_block() {
            let out = &mut self.cache.out;
            out.add_quietly(out.slot(assembler::ELAPSED), debt as i8);
        }
        self.debt = 0;
    }

    /// The debt for a new block at `address`: that of a branch that waits for it, or what is at hand.
    #[inline]
    pub(super) fn debt_for(&self, address: u64) -> u8 {
        let key = Kind::Inner.key(address);
        let waiting = self.is_target(address).then(|| self.pending.iter().find(|at| at.key == key));
        let debt = waiting.flatten().map_or(self.debt as u8, |exit| exit.debt);
        if debt > MOST_DEBT { 0 } else { debt }
    }

    /// Makes the debt `wanted`, between two blocks, on the way to `address` in this unit.
    #[inline]
    pub(super) fn pay_down_to(&mut self, wanted: u8, address: u64) {
        let excess = (std::mem::replace(&mut self.debt, wanted.into()) - i16::from(wanted)) as i8;
        let elapsed = self.cache.out.slot(assembler::ELAPSED);
        match excess {
            0 => {}
            _ if self.are_flags_dead(address) => self.cache.out.add(elapsed, excess),
            _ => self.cache.out.add_quietly(elapsed, excess),
        }
    }

    fn are_flags_dead(&self, address: u64) -> bool {
        let ahead = Decoder::new(64, self.units.code(self.id, address), DecoderOptions::NONE);
        let matters = |at: &Instruction| {
            sets_flags(at) || at.rflags_read() != 0 || at.flow_control() != FlowControl::Next
        };
        ahead.into_iter().take(FORESIGHT).find(matters).is_some_and(|at| sets_flags(&at))
    }

    /// Counts the repetitions after the first, by how far `rcx` has gone down.
    pub(super) fn repeated(&mut self, decoded: &Decoded) {
        let own = self.unit.counts_blocks.then(|| {
            let own = self.units.add_counter(self.id);
            self.units.describe_counter(own, self.address - self.unit.function.0, 1);
            self.units.counters.address(own)
        });
        let out = &mut self.cache.out;
        let (repeats, rax) = (out.slot(assembler::REPEATS), out.slot(assembler::SAVED_RAX));
        out.store(RCX, repeats);
        self.copy(decoded);
        let out = &mut self.cache.out;
        out.store(RAX, rax);
        out.put(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
        out.spill(RCX);
        out.relative(&[0x48, 0x2b, 0x0d], repeats, &[]); // sub rcx, [repeats]
        out.put(&[0x48, 0xf7, 0xd9]); // neg rcx
        if decoded.bytes.contains(&0x67) {
            out.put(&[0x89, 0xc9]); // mov ecx, ecx
        }
        out.put(&[0x48, 0x83, 0xe9, 1, 0x48, 0x83, 0xd1, 0]); // sub rcx, 1; adc rcx, 0
        for counter in own.into_iter().chain([out.slot(assembler::ELAPSED)]) {
            out.relative(&[0x48, 0x01, 0x0d], counter, &[]); // add [counter], rcx
        }
        out.unspill(RCX);
        out.put(&[0x04, 0x7f, 0x9e]); // add al, 0x7f; sahf
        out.load(RAX, rax);
    }
}
