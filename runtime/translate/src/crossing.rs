//! What the routines leave to the translator when the thread goes from one function to another: a
//! target that is new, a sample that is due, or a stack of calls that is full.

use crate::Gap;
use crate::cache::{Exit, Kind};
use crate::edges::{self, Edge, Form, NEVER, UNLINKED, Way};
use crate::engine::Engine;
use crate::routines::Registers;
use crate::trace::CALL_ENTRY_BYTES;

impl Engine {
    /// Makes the call or jump that the slots describe, and returns the address to go on at.
    pub fn cross(&mut self, registers: &mut Registers) -> u64 {
        let site = self.edges.index_of(self.slots[0].edge);
        let (edge, stack_pointer) = (self.edges.all[site as usize], registers.stack_pointer());
        let target = if edge.form == Form::Fixed { edge.target } else { self.slots[0].key };
        if edge.way == Way::Call {
            // SAFETY: the translated call has just pushed that word.
            unsafe { *(stack_pointer as *mut u64) = edge.returns_to };
        }
        registers.rip = target;
        self.charge(edge.caller);
        self.sample_if_due(edge.caller);
        if self.frames.make_room(&mut self.slots[0]) {
            self.samples.forget_last();
        }
        let via = match edge.form {
            Form::Forwarded => self.frames.top_edge(&self.edges, &self.slots[0]),
            _ => site,
        };
        let own = (edge.target == target && edge.form != Form::Forwarded).then_some(site);
        let known = own.or_else(|| self.edges.find(via, edge.form, target));
        let known = known.filter(|&index| {
            let Edge { caller, callee, .. } = self.edges.all[index as usize];
            callee != UNLINKED && self.touch(callee) && self.touch(caller)
        });
        let Some(index) = known.or_else(|| self.link(via, edge.form, target)) else {
            return self.leave(target, Gap::Unreadable);
        };
        let Edge { code, way, .. } = self.edges.all[index as usize];
        self.frames.follow(index, stack_pointer, &mut self.edges, &mut self.slots[0]);
        code + if way == Way::Call { CALL_ENTRY_BYTES } else { 0 }
    }

    /// Translates `target`, and returns the edge that leads there from the edge `via`.
    fn link(&mut self, via: u32, form: Form, target: u64) -> Option<u32> {
        let (old, site) = (self.edges.all[via as usize], self.edges.sites[via as usize]);
        let mut edge = Edge { target, count: 0, ran: 0, ..old };
        if form == Form::Forwarded {
            (edge.way, edge.form) = (Way::Forward, Form::Computed);
        }
        let kind = if edge.way == Way::Call { Kind::Call } else { Kind::Indirect };
        // The caller of a forwarded call may have changed since it made the call.
        let has_cleared = edge.caller != UNLINKED && !self.touch(edge.caller);
        if has_cleared {
            self.clear();
        }
        let reached = self.reach(kind, target, Exit::default())?;
        let index = match form {
            _ if has_cleared || reached.has_cleared => {
                self.edges.add(Edge { returns_to: NEVER, caller: UNLINKED, ..edge }, site)
            }
            Form::Fixed => {
                if kind == Kind::Call {
                    self.cache.link(self.cache.place(edge.landing) - 4, reached.entry);
                }
                via
            }
            // The first call of an import leads to the dynamic linker, and no later one does.
            Form::Computed
                if old.target == NEVER && !edges::is_stub(&self.units, reached.unit, target) =>
            {
                self.edges.all[via as usize].target = target;
                via
            }
            _ => self.edges.derive(via, form, edge),
        };
        self.edges.link(index, &self.units, reached.unit, self.cache.address(reached.entry));
        Some(index)
    }

    /// Takes a sample in `unit`.
    pub fn sample_if_due(&mut self, unit: u32) {
        let slots = &mut self.slots[0];
        if slots.budget <= 0 {
            let (leaf, open) = (self.units.hot[unit as usize].tally, self.frames.open(slots));
            let next = self.samples.add(leaf, open, &self.edges, slots.clock(), slots.deadline);
            slots.set_deadline(next);
        }
    }

    /// Gives the instructions since the last crossing to the unit that the thread leaves.
    pub fn charge(&mut self, unit: u32) {
        // Only a fault, whose debt is not known, can find less than nothing.
        let elapsed = (std::mem::take(&mut self.slots[0].elapsed) as i64).max(0) as u64;
        self.slots[0].budget -= elapsed as i64;
        self.units.charge(unit, elapsed);
    }
}
