//! Decides whether a function's first instructions can be moved, and how.

use crate::prologue::{JUMP, JUMP_BYTES, Reference, is_skippable};
use crate::{Error, Prologue};
use iced_x86::{
    ConstantOffsets, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind,
};

const NOP: u8 = 0x90;

impl Prologue {
    /// Plans for the function whose whole code is `function`. [`Program`](crate::Program) also looks
    /// at the code around it.
    pub fn plan(function: &[u8]) -> Result<Self, Error> {
        let mut plan = Self::plan_at(function, 0)?;
        let site = function.iter().take_while(|&&byte| is_skippable(byte)).count();
        if (1..JUMP_BYTES).contains(&site) {
            let later = Self::plan_at(function, site).ok();
            plan.later = later.filter(|later| later.first_bytes >= 2).map(Box::new);
        }
        // A call of the entry is recursion. A jump there is a loop, and would pass for a new call.
        for instruction in Decoder::new(64, function, DecoderOptions::NONE) {
            let target = instruction.near_branch64();
            if instruction.op0_kind() == OpKind::NearBranch64
                && (target != 0 || !instruction.is_call_near())
                && !plan.allow_jump_to(target)
            {
                return Err(Error::Immovable("it jumps back to its first instructions"));
            }
        }
        Ok(plan)
    }

    /// Whether code may jump to that distance from the entry. If only the later plan is in the way of
    /// that, it is given up.
    pub(crate) fn allow_jump_to(&mut self, distance: u64) -> bool {
        self.later.take_if(|later| distance < later.original.len() as u64);
        distance >= self.original.len() as u64
    }

    fn plan_at(function: &[u8], site: usize) -> Result<Self, Error> {
        let mut decoder = Decoder::new(64, function, DecoderOptions::NONE);
        let pushes = function[..site].iter().filter(|&&byte| byte != NOP).count() as u8;
        let mut plan = Self { site: site as u8, pushes, ..Self::default() };
        while decoder.position() < site + JUMP_BYTES {
            let instruction = decoder.decode();
            if instruction.is_invalid() {
                return Err(Error::Immovable("it is shorter than a jump, or is no code"));
            }
            let bytes = &function[plan.original.len()..decoder.position()];
            if plan.original.len() == site {
                plan.first_bytes = bytes.len() as u8;
            }
            plan.original.extend(bytes);
            plan.own.push(plan.moved.len());
            plan.add(&instruction, bytes, decoder.get_constant_offsets(&instruction))?;
        }
        plan.push_relative(&[JUMP], plan.original.len() as u64);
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
            self.has_call = true;
            self.push_relative(&[0x50, 0x50, 0x48, 0x8d, 0x05], what.next_ip());
            self.push_relative(&[0x48, 0x89, 0x44, 0x24, 0x08, 0x58, JUMP], target);
        } else if what.op0_kind() == OpKind::NearBranch64
            || what.mnemonic() == Mnemonic::Syscall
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
