//! Translates branches, calls and returns.

use super::{Then, Trace};
use crate::assembler::{self, CALL, JUMP, JUMP_BYTES, RCX};
use crate::cache::{Borrowed, Cache, Kind};
use crate::edges::{self, Edge, Form, NEVER, Site, Way};
use crate::operands::{self, Decoded};
use crate::routines::at;
use crate::stubs;
use crate::units::{self, Hot};
use iced_x86::Code;

/// Where a call or jump leads. A target that is not fixed is in `rcx`, whose own value is spilled.
#[derive(Clone, Copy)]
enum Target {
    Fixed(u64),
    Computed,
    Forwarded,
}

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
                    self.end_block();
                    return Some(Then::BlockAt(target));
                }
                let (count, target) = self.past_stub(target);
                self.jump(count, target);
            }
            Code::Retnq => {
                let count = self.end_block();
                self.go_back(count);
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
            self.cache.out.add_quietly(self.units.counters.address(own), instructions as i8);
        }
        self.cache.out.spill(RCX);
        let load = self.cache.out.load_anywhere(slot);
        self.mark(load, self.address, Borrowed::Register(RCX));
        (count + instructions, Target::Computed)
    }

    fn conditional(&mut self, decoded: &Decoded) -> Option<()> {
        let instruction = &decoded.instruction;
        let target = instruction.near_branch_target();
        if instruction.is_jcc_short_or_near() {
            self.end_block();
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

    fn add_edge(&mut self, way: Way, uncounted: u8, target: Target) -> u32 {
        let site = Site::new(self.units, self.id, self.address, way != Way::Call);
        let (form, target) = match target {
            Target::Fixed(target) => (Form::Fixed, target),
            Target::Computed => (Form::Computed, NEVER),
            Target::Forwarded => (Form::Forwarded, NEVER),
        };
        let (returns_to, caller) = (NEVER - self.edges.all.len() as u64, self.id);
        let edge = Edge { returns_to, target, caller, uncounted, way, form, ..Edge::orphan(0) };
        self.edges.add(edge, site)
    }

    /// Adds an edge, and puts it and its target where the routines expect them.
    fn pass_edge(&mut self, way: Way, count: u8, target: Target) -> usize {
        let (edge, out) = (self.add_edge(way, count, target) as usize, &mut self.cache.out);
        match target {
            Target::Fixed(_) => out.spill(RCX),
            _ => out.store(RCX, out.slot(assembler::KEY)),
        }
        out.address_of(RCX, self.edges.all.address(edge));
        edge
    }

    fn call(&mut self, count: u8, target: Target, returns_to: u64) {
        let edge = self.pass_edge(Way::Call, count, target);
        self.mark(self.cache.out.here(), self.address, Borrowed::Register(RCX));
        let out = &mut self.cache.out;
        if let Target::Fixed(_) = target {
            out.branch(&[CALL], at::CALL);
            // The routine does not come back here until the edge is linked, which sets this target.
            out.branch(&[CALL], 0);
        } else {
            out.branch(&[CALL], at::COMPUTED_CALL);
            out.relative(&[0xff, 0x15], out.slot(assembler::NEXT), &[]);
        }
        self.debt = 0;
        let (landing, edge) = (self.landing(), &mut self.edges.all[edge]);
        (edge.landing, edge.returns_to) = (self.cache.address(landing), returns_to);
    }

    /// A jump that may leave the function.
    fn jump(&mut self, count: u8, target: Target) {
        self.pass_edge(Way::Switch, count, target);
        let call = self.cache.out.jump_through(match target {
            Target::Fixed(_) => at::JUMP,
            Target::Computed => at::COMPUTED_JUMP,
            Target::Forwarded => at::FORWARDED_JUMP,
        });
        self.mark(call, self.address, Borrowed::RcxAndStack);
    }

    /// A branch to another function. Most lead to its cold part, so their code goes aside.
    pub(super) fn branch_out(&mut self, opcode: &[u8], target: u64) {
        let edge = self.add_edge(Way::Switch, self.debt as u8, Target::Fixed(target));
        let Cache { out, aside, .. } = self.cache;
        out.branch(opcode, aside.here());
        aside.spill(RCX);
        aside.address_of(RCX, self.edges.all.address(edge as usize));
        aside.jump_through(at::JUMP);
    }

    /// A return.
    fn go_back(&mut self, count: u8) {
        let (returning, out) =
            ((self.id * size_of::<Hot>() as u32) << 8 | u32::from(count), &mut self.cache.out);
        out.relative(&[0xc7, 0x05], out.slot(assembler::RETURNING), &returning.to_le_bytes());
        out.branch(&[JUMP], at::RETURN);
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
        self.go_back(0);
        Then::Nothing
    }
}
