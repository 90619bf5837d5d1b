//! Translates a restartable sequence as one piece of code that the kernel can abort.

use super::{Then, Trace};
use crate::assembler::JUMP;
use crate::cache::Kind;
use crate::operands::{self, Decoded};
use crate::sequences::{Descriptor, Sequence};
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, OpKind};

/// A longer sequence, or one with more ways out, runs natively.
const MOST_INSTRUCTIONS: usize = 48;
const MOST_BRANCHES: usize = 8;
const ALIGNMENT: u64 = align_of::<Descriptor>() as u64;

impl Trace<'_> {
    /// Looks whether a constant that the instruction uses is the address of a descriptor.
    #[inline]
    pub(super) fn look_for_sequence(&mut self, instruction: &Instruction) {
        let constant = match instruction.code() {
            Code::Lea_r64_m if instruction.is_ip_rel_memory_operand() => {
                instruction.ip_rel_memory_address()
            }
            Code::Mov_r32_imm32 | Code::Mov_r64_imm64 | Code::Mov_rm64_imm32 => {
                instruction.immediate(1)
            }
            _ => return,
        };
        let (first, last) = self.unit.pointers;
        if constant % ALIGNMENT == 0 && (first.max(1 << 16)..last).contains(&constant) {
            self.cache.sequences.discover(constant, instruction.ip());
        }
    }

    /// Translates the sequence that `store` announces, if it is the last instruction before one. A
    /// sequence that cannot be translated is left to run natively, where the kernel knows it.
    #[cold]
    pub(super) fn sequence_after(&mut self, store: &Decoded) -> Option<Then> {
        let (address, next) = (store.instruction.ip(), store.instruction.next_ip());
        let sequences = &self.cache.sequences;
        let is_store =
            matches!(store.instruction.code(), Code::Mov_rm64_r64 | Code::Mov_rm64_imm32)
                && store.instruction.op0_kind() == OpKind::Memory;
        let inside = sequences.around(address);
        let sequence = inside.or(sequences.around(next).filter(|_| is_store))?;
        let register = operands::number(store.instruction.op1_register());
        match register.filter(|_| inside.is_none() && self.fits(store, &sequence.descriptor)) {
            Some(register) => self.sequence(store, register, sequence),
            None => {
                self.count -= 1;
                self.count_block();
                self.leave(Kind::Unknown, address);
            }
        }
        Some(Then::Nothing)
    }

    fn instructions(&self, descriptor: &Descriptor) -> Option<Decoder<'static>> {
        let code = self.units.code(self.id, descriptor.start).get(..descriptor.length as usize)?;
        Some(Decoder::with_ip(64, code, descriptor.start, DecoderOptions::NONE))
    }

    /// Whether the sequence runs straight through, but for branches that leave it, and needs no
    /// register that an abort would have to give back.
    fn fits(&self, store: &Decoded, descriptor: &Descriptor) -> bool {
        let Some(decoder) = self.instructions(descriptor) else { return false };
        let (mut count, mut branches) = (0, 0);
        let is_simple = decoder.into_iter().all(|instruction| {
            count += 1;
            if instruction.is_jcc_short_or_near() {
                branches += 1;
                return instruction.near_branch_target().wrapping_sub(descriptor.start)
                    >= descriptor.length;
            }
            instruction.flow_control() == FlowControl::Next
                && !instruction.is_string_instruction()
                && (!instruction.is_ip_rel_memory_operand()
                    || instruction.code() == Code::Lea_r64_m)
        });
        let (store, source) = (&store.instruction, store.instruction.op1_register());
        is_simple
            && count <= MOST_INSTRUCTIONS
            && branches <= MOST_BRANCHES
            && descriptor.start + descriptor.length <= self.unit.end
            && self.cache.sequences.own.room() > 0
            && !store.is_ip_rel_memory_operand()
            && ![store.memory_base(), store.memory_index()].contains(&source)
    }

    /// Nothing is counted inside the sequence. Each way out of it counts what ran before.
    fn sequence(&mut self, store: &Decoded, register: u8, sequence: Sequence) {
        let Sequence { descriptor, signature } = sequence;
        self.count_block();
        let own = self.cache.sequences.own.push(descriptor);
        let out = &mut self.cache.out;
        out.spill(register);
        out.constant(register, self.cache.sequences.own.address(own));
        out.put(store.bytes);
        let start = out.here();
        out.unspill(register);
        let (mut ways_out, mut branches, mut count) = ([(0, 0, 0); MOST_BRANCHES], 0, 0);
        let Some(mut decoder) = self.instructions(&descriptor) else { return };
        while decoder.can_decode() {
            let instruction = decoder.decode();
            let bytes = &self.units.code(self.id, instruction.ip())[..instruction.len()];
            count += 1;
            if instruction.is_jcc_short_or_near() {
                let site =
                    self.cache.out.branch(&[0x0f, 0x7f + instruction.condition_code() as u8], 0);
                ways_out[branches] = (site, count, instruction.near_branch_target());
                branches += 1;
            } else if instruction.is_ip_rel_memory_operand() {
                let offsets = decoder.get_constant_offsets(&instruction);
                operands::relocate(&mut self.cache.out, &Decoded { instruction, bytes }, offsets);
            } else {
                self.cache.out.put(bytes);
            }
        }
        let length = self.cache.out.here() - start;
        let leave = |trace: &mut Self, count, target| {
            (trace.block_start, trace.count) = (descriptor.start, count);
            trace.count_block();
            trace.branch(&[JUMP], target);
        };
        leave(self, count, descriptor.start + descriptor.length);
        for &(site, count, target) in &ways_out[..branches] {
            self.cache.out.link(site, self.cache.out.here());
            leave(self, count, target);
        }
        // The kernel checks the signature whenever it reads the descriptor, so the handler is in
        // the part of the cache that is never emptied.
        let abort = self.cache.abort_stub(own, signature, register, descriptor.abort);
        let (start, abort) = (self.cache.address(start), self.cache.address(abort));
        let own = &mut self.cache.sequences.own[own];
        (own.start, own.length, own.abort) = (start, length.into(), abort);
    }
}
