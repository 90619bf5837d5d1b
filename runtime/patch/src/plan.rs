//! Decides whether a function's first instructions can be moved, and how.

use crate::prologue::{JUMP, JUMP_BYTES, Reference};
use crate::{Error, Prologue};
use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, FlowControl, Instruction, OpKind};

impl Prologue {
    /// Plans for the function whose whole code is `function`.
    pub fn plan(function: &[u8]) -> Result<Self, Error> {
        let mut decoder = Decoder::new(64, function, DecoderOptions::NONE);
        let mut plan = Self { original: vec![], moved: vec![], references: vec![] };
        while decoder.position() < JUMP_BYTES {
            let instruction = decoder.decode();
            if instruction.is_invalid() {
                return Err(Error::Immovable("it is shorter than a jump, or is no code"));
            }
            let bytes = &function[plan.original.len()..decoder.position()];
            plan.original.extend(bytes);
            plan.add(&instruction, bytes, decoder.get_constant_offsets(&instruction))?;
        }
        let length = plan.original.len() as u64;
        plan.push_relative(&[JUMP], length);

        // A call of the entry is recursion. A jump there is a loop, and would pass for a new call.
        let enters = |instruction: Instruction| {
            let first = u64::from(instruction.is_call_near());
            instruction.op0_kind() == OpKind::NearBranch64
                && (first..length).contains(&instruction.near_branch64())
        };
        if Decoder::new(64, function, DecoderOptions::NONE).into_iter().any(enters) {
            return Err(Error::Immovable("it jumps back to its first instructions"));
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        what: &Instruction,
        bytes: &[u8],
        offsets: ConstantOffsets,
    ) -> Result<(), Error> {
        let target = what.near_branch_target();
        if what.is_jmp_short_or_near() {
            self.push_relative(&[JUMP], target);
        } else if what.is_jcc_short_or_near() {
            let opcode = bytes[offsets.immediate_offset() - 1];
            self.push_relative(&[0x0f, 0x80 | opcode & 0x0f], target);
        } else if what.is_call_near() {
            // The callee returns into the function itself, where unwinders have tables.
            // push rax; push rax; lea rax, [return address]; mov [rsp + 8], rax; pop rax; jmp callee
            self.push_relative(&[0x50, 0x50, 0x48, 0x8d, 0x05], what.next_ip());
            self.push_relative(&[0x48, 0x89, 0x44, 0x24, 0x08, 0x58, JUMP], target);
        } else if what.op0_kind() == OpKind::NearBranch64
            || matches!(what.flow_control(), FlowControl::IndirectCall | FlowControl::Interrupt)
        {
            return Err(Error::Immovable("it starts with an instruction that cannot be moved"));
        } else {
            let start = self.moved.len();
            self.moved.extend(bytes);
            if what.is_ip_rel_memory_operand() {
                let (at, from) = (start + offsets.displacement_offset(), self.moved.len());
                self.references.push(Reference {
                    at,
                    from,
                    target: what.ip_rel_memory_address() as i64,
                });
            }
        }
        Ok(())
    }

    /// Adds code that ends in the distance to `target`.
    fn push_relative(&mut self, code: &[u8], target: u64) {
        self.moved.extend(code);
        let at = self.moved.len();
        self.moved.extend([0; 4]);
        self.references.push(Reference { at, from: at + 4, target: target as i64 });
    }
}
