//! Translates branches, calls and returns.

use super::{Then, Trace};
use crate::assembler::{self, CALL, JUMP, JUMP_BYTES, RCX};
use crate::cache::{Borrowed, Kind};
use crate::edges::{self, Edge, Site, Target, Way};
use crate::operands::{self, Decoded};
use crate::routines::at;
use crate::{stubs, units};
use iced_x86::Code;

impl Trace<'_> {
    /// An instruction that ends a block. `None` if it cannot be translated.
    pub(super) fn transfer(&mut self, decoded: &Decoded) -> Option<Then> {
        let instruction = &decoded.instruction;
        let (address, next) = (instruction.ip(), instruction.next_ip());
        let target = instruction.near_branch_target();
        match instruction.code() {
            Code::Call_rel32_64 => {
                let (count, target) = self.past_stub(target);
                self.call(count, target, next);
                return Some(Then::NewBlock);
            }
            Code::Call_rm64 | Code::Jmp_rm64 => return self.indirect(decoded),
            Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => {
                if (self.unit.function.0..self.unit.function.1).contains(&target) {
                    self.count_block();
                    self.branch(&[JUMP], target);
                } else {
                    let (count, target) = self.past_stub(target);
                    self.jump(count, target);
                }
            }
            Code::Retnq => {
                let (count, out) = (self.end_block(), &mut self.cache.out);
                if count > 0 {
                    out.relative(&[0xc6, 0x05], out.slot(assembler::SITE), &[count]);
                }
                out.branch(&[JUMP], if count > 0 { at::COUNTED_RETURN } else { at::RETURN });
            }
            Code::Retnq_imm16 => {
                let count = self.end_block();
                self.cache.out.spill(RCX);
                self.mark(self.cache.out.here(), address, Borrowed::Register(RCX));
                self.cache.out.put(&[0x59]); // pop rcx
                self.cache.out.move_stack(instruction.immediate16().into());
                self.jump(count, Target::Computed);
            }
            Code::Syscall => {
                self.count_block();
                self.leave(Kind::Syscall, next);
            }
            _ => return self.conditional(decoded).map(|()| Then::NewBlock),
        }
        Some(Then::Nothing)
    }

    /// Ends a block that goes to `target`. If that is a stub of a linkage table, the block does the
    /// stub's work and gets its instructions, as under Callgrind. That spares a crossing.
    fn past_stub(&mut self, target: u64) -> (u8, Target) {
        let (count, mut buffer) = (self.end_block(), [0; _]);
        let may_look = self.unit.is_counted && self.regions.regions.room() > 1;
        let is_file = may_look
            && self.regions.find(target).is_some_and(|at| !at.is_volatile && !at.is_kernel);
        let code = is_file.then(|| units::peek(target, &mut buffer));
        let Some((slot, instructions)) = code.and_then(|code| stubs::slot_of(code, target)) else {
            return (count, Target::Fixed(target));
        };
        if self.unit.counts_blocks {
            let own = self.units.add_counter(self.id);
            self.units.describe_counter(own, self.address - self.unit.function.0, 1);
            self.cache.out.add_quietly(self.units.counters.address(own), instructions);
        }
        self.cache.out.spill(RCX);
        self.cache.out.constant(RCX, slot);
        self.mark(self.cache.out.here(), self.address, Borrowed::Register(RCX));
        self.cache.out.put(&[0x48, 0x8b, 0x09]); // mov rcx, [rcx]
        (count + instructions, Target::Computed)
    }

    fn conditional(&mut self, decoded: &Decoded) -> Option<()> {
        let instruction = &decoded.instruction;
        let target = instruction.near_branch_target();
        if instruction.is_jcc_short_or_near() {
            self.count_block();
            self.branch(&[0x0f, 0x7f + instruction.condition_code() as u8], target);
        } else if instruction.is_jcx_short() || instruction.is_loop() || instruction.is_loopcc() {
            // These have no long form. Taken, they skip a jump over the jump to the target.
            self.count_block();
            self.cache.out.put(&decoded.bytes[..decoded.bytes.len() - 1]);
            self.cache.out.put(&[2, 0xeb, JUMP_BYTES as u8]);
            self.branch(&[JUMP], target);
        } else if instruction.code() == Code::Xbegin_rel32 {
            self.count_block();
            self.mark(self.cache.out.here(), instruction.ip(), Borrowed::Nothing);
            self.branch(&[0xc7, 0xf8], target);
        } else if matches!(instruction.code(), Code::Xend | Code::Xabort_imm8) {
            self.count_block();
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
        let count = self.end_block();
        let load = operands::load_target(&mut self.cache.out, decoded)?;
        self.mark(load, address, Borrowed::Register(RCX));
        if is_call {
            self.call(count, Target::Computed, instruction.next_ip());
            return Some(Then::NewBlock);
        }
        let length = (instruction.next_ip() - self.block_start) as usize;
        let block = self.units.code(self.id, self.block_start).get(..length);
        let passes_on = edges::is_stub(self.units, self.id, self.block_start)
            || block.is_some_and(stubs::is_resolvers_end);
        self.jump(count, if passes_on { Target::Forwarded } else { Target::Computed });
        Some(Then::Nothing)
    }

    fn add_edge(&mut self, way: Way, target: Target) -> u32 {
        let site = Site::new(self.units, self.id, self.address, way != Way::Call);
        let mut edge = Edge::orphan(0);
        (edge.caller, edge.way) = (self.id, way);
        edge.returns_to -= self.edges.all.len() as u64;
        self.edges.add(edge, site, target)
    }

    /// A computed target is in `rcx`, whose own value is spilled.
    fn call(&mut self, count: u8, target: Target, returns_to: u64) {
        let (edge, is_fixed) = (self.add_edge(Way::Call, target), target != Target::Computed);
        self.cache.out.set_site(edge, count);
        let borrowed = if is_fixed { Borrowed::Nothing } else { Borrowed::Register(RCX) };
        self.mark(self.cache.out.here(), self.address, borrowed);
        let out = &mut self.cache.out;
        if is_fixed {
            out.branch(&[CALL], at::CALL);
            // The routine does not come back here until the edge is linked, which sets this target.
            out.branch(&[CALL], 0);
        } else {
            out.branch(&[CALL], at::COMPUTED_CALL);
            out.relative(&[0xff, 0x15], out.slot(assembler::NEXT), &[]);
        }
        let (landing, edge) = (self.landing(), &mut self.edges.all[edge as usize]);
        (edge.landing, edge.returns_to) = (landing, returns_to);
    }

    /// A jump that may leave the function. A target that is not fixed is in `rcx`, as for a call.
    fn jump(&mut self, count: u8, target: Target) {
        let edge = self.add_edge(Way::Switch, target);
        self.cache.out.set_site(edge, count);
        let (routine, borrowed) = match target {
            Target::Fixed(_) => (at::JUMP, Borrowed::Stack),
            Target::Computed => (at::COMPUTED_JUMP, Borrowed::RcxAndStack),
            Target::Forwarded => (at::FORWARDED_JUMP, Borrowed::RcxAndStack),
        };
        let call = self.cache.out.jump_through(routine);
        self.mark(call, self.address, borrowed);
    }

    /// A branch to another function. Most lead to its cold part, so their code goes aside.
    pub(super) fn branch_out(&mut self, opcode: &[u8], target: u64) {
        let edge = self.add_edge(Way::Switch, Target::Fixed(target));
        self.cache.out.branch(opcode, self.cache.aside.here());
        self.cache.aside.set_site(edge, 0);
        self.cache.aside.jump_through(at::JUMP);
    }

    /// Calls or tail-calls a helper. Its callers expect `r11` to change.
    fn call_natively(&mut self, helper: u64, is_call: bool) -> Then {
        self.count_block();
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
