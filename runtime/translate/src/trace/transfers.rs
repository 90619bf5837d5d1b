//! Translates branches, calls and returns.

use super::{Then, Trace};
use crate::assembler::{self, CALL, JUMP, JUMP_BYTES, RCX};
use crate::cache::{Borrowed, Kind};
use crate::operands::{self, Decoded};
use crate::routines::at;
use iced_x86::Code;

/// The bytes of a translated call before its landing, and where among them it loads the return
/// address.
const DIRECT_CALL: (usize, usize) = (15, 0);
const INDIRECT_CALL: (usize, usize) = (21, 5);

impl Trace<'_> {
    /// An instruction that ends a block. `None` if it cannot be translated.
    pub(super) fn transfer(&mut self, decoded: &Decoded) -> Option<Then> {
        let instruction = &decoded.instruction;
        let (address, next) = (instruction.ip(), instruction.next_ip());
        let target = instruction.near_branch_target();
        match instruction.code() {
            Code::Call_rel32_64 => {
                self.cache.out.spill(RCX);
                self.count_block(true);
                if self.join_call(next, DIRECT_CALL) {
                    return Some(Then::Nothing);
                }
                self.cache.out.constant(RCX, next);
                self.mark(self.cache.out.here(), address, Borrowed::Register(RCX));
                self.branch_as(Kind::Call, &[CALL], target);
                self.landing(next);
                return Some(Then::NewBlock);
            }
            Code::Call_rm64 | Code::Jmp_rm64 => return self.indirect(decoded),
            Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => {
                self.count_block(false);
                self.branch(&[JUMP], target);
            }
            Code::Retnq => {
                self.count_block(false);
                self.cache.out.branch(&[JUMP], at::RETURN);
            }
            Code::Retnq_imm16 => {
                self.cache.out.spill(RCX);
                self.count_block(true);
                self.mark(self.cache.out.here(), address, Borrowed::Register(RCX));
                self.cache.out.put(&[0x59]); // pop rcx
                self.cache.out.move_stack(instruction.immediate16().into());
                self.jump_to_rcx(address);
            }
            Code::Syscall => {
                self.count_block(false);
                self.leave(Kind::Syscall, next);
            }
            _ => return self.conditional(decoded).map(|()| Then::NewBlock),
        }
        Some(Then::Nothing)
    }

    fn conditional(&mut self, decoded: &Decoded) -> Option<()> {
        let instruction = &decoded.instruction;
        let target = instruction.near_branch_target();
        if instruction.is_jcc_short_or_near() {
            self.count_block(false);
            self.branch(&[0x0f, 0x7f + instruction.condition_code() as u8], target);
        } else if instruction.is_jcx_short() || instruction.is_loop() || instruction.is_loopcc() {
            // These have no long form. Taken, they skip a jump over the jump to the target.
            self.count_block(false);
            self.cache.out.put(&decoded.bytes[..decoded.bytes.len() - 1]);
            self.cache.out.put(&[2, 0xeb, JUMP_BYTES as u8]);
            self.branch(&[JUMP], target);
        } else if instruction.code() == Code::Xbegin_rel32 {
            self.count_block(false);
            self.mark(self.cache.out.here(), instruction.ip(), Borrowed::Nothing);
            self.branch(&[0xc7, 0xf8], target);
        } else if matches!(instruction.code(), Code::Xend | Code::Xabort_imm8) {
            self.count_block(false);
            self.copy(decoded);
        } else {
            return None;
        }
        Some(())
    }

    fn indirect(&mut self, decoded: &Decoded) -> Option<Then> {
        let instruction = &decoded.instruction;
        let (address, is_call) = (instruction.ip(), instruction.code() == Code::Call_rm64);
        if !self.unit.is_counted && instruction.is_ip_rel_memory_operand() {
            let target = (self.landmarks.read_import)(instruction.ip_rel_memory_address());
            if self.landmarks.helpers.contains(&target) {
                return Some(self.call_natively(target, is_call));
            }
        }
        self.count_block(false);
        let load = operands::load_target(&mut self.cache.out, decoded)?;
        self.mark(load, address, Borrowed::Register(RCX));
        if !is_call {
            self.jump_to_rcx(address);
            return Some(Then::Nothing);
        }
        if self.join_call(instruction.next_ip(), INDIRECT_CALL) {
            return Some(Then::Nothing);
        }
        self.mark(self.cache.out.here(), address, Borrowed::Register(RCX));
        let out = &mut self.cache.out;
        out.branch(&[CALL], at::FIND_CALL);
        out.constant(RCX, instruction.next_ip());
        out.relative(&[0xff, 0x15], out.slot(assembler::NEXT), &[]);
        self.landing(instruction.next_ip());
        Some(Then::NewBlock)
    }

    /// Jumps to an earlier translation of the call that returns to `next`, if there is one. Returns
    /// land after only one of them, so those of another would always be mispredicted.
    fn join_call(&mut self, next: u64, (length, constant): (usize, usize)) -> bool {
        let known = self.cache.entries.get(Kind::Return.key(next));
        let Some(known) = known.filter(|known| known.unit == self.id && !self.unit.is_volatile)
        else {
            return false;
        };
        let start = known.value as usize - length;
        let is_call = self.cache.hot.get(start + constant..).is_some_and(|code| {
            code.starts_with(&[0x48, 0xb9]) && code[2..].starts_with(&next.to_le_bytes())
        });
        if is_call {
            self.cache.out.branch(&[JUMP], start as u32);
        }
        is_call
    }

    fn jump_to_rcx(&mut self, address: u64) {
        let call = self.cache.out.call_below_red_zone(at::FIND_JUMP);
        self.mark(call, address, Borrowed::RcxAndStack);
        let out = &mut self.cache.out;
        out.relative(&[0xff, 0x25], out.slot(assembler::NEXT), &[]);
    }

    /// Calls or tail-calls a helper. Its callers expect `r11` to change.
    fn call_natively(&mut self, helper: u64, is_call: bool) -> Then {
        self.count_block(false);
        let out = &mut self.cache.out;
        out.constant(11, helper);
        if is_call {
            out.put(&[0x41, 0xff, 0xd3]); // call r11
            return Then::NewBlock;
        }
        out.move_stack(-8);
        out.put(&[0x41, 0xff, 0xd3]);
        out.move_stack(8);
        out.branch(&[JUMP], at::RETURN);
        Then::Nothing
    }
}
