//! What the routines leave to the translator when the thread goes from one function to another: a
//! target that is new, a sample that is due, or a stack of calls that is full.

use crate::Gap;
use crate::cache::Kind;
use crate::edges::{self, Edge, NEVER, Target, UNLINKED, Way};
use crate::engine::Engine;
use crate::routines::Registers;
use crate::samples::LONGEST_PERIOD;
use crate::table::Entry;
use crate::tallies::UNCOUNTED;
use crate::trace::CALL_ENTRY_BYTES;
use crate::units::Hot;

impl Engine {
    /// Makes the call or jump that the slots describe, and returns the address to go on at.
    pub fn cross(&mut self, registers: &mut Registers) -> u64 {
        let (site, stack_pointer) = (self.slots[0].site >> 8, registers.stack_pointer());
        let (edge, form) = (self.edges.all[site as usize], self.edges.origins[site as usize].1);
        let target = if let Target::Fixed(target) = form { target } else { self.slots[0].key };
        if edge.way == Way::Call {
            // SAFETY: the translated call has just pushed that word.
            unsafe { *(stack_pointer as *mut u64) = edge.returns_to };
        }
        registers.rip = target;
        self.sample_if_due();
        if self.frames.make_room(&mut self.slots[0]) {
            self.samples.forget_last();
        }
        let via = match form {
            Target::Forwarded => self.frames.top_edge(&self.edges, &self.slots[0]),
            _ => site,
        };
        let known = match form {
            Target::Fixed(_) => Some(site),
            _ => self.edges.find(via, target),
        };
        let known = known.filter(|&index| {
            let callee = self.edges.all[index as usize].callee;
            callee != UNLINKED && self.touch(callee)
        });
        let Some(index) = known.or_else(|| self.link(via, form, target)) else {
            return self.leave(target, Gap::Unreadable);
        };
        let Edge { callee, code, way, .. } = self.edges.all[index as usize];
        self.switch_to(callee);
        self.frames.follow(index, stack_pointer, &mut self.edges, &mut self.slots[0]);
        self.cache.address(code + if way == Way::Call { CALL_ENTRY_BYTES } else { 0 })
    }

    /// Translates `target`, and returns the edge that leads there from the edge `via`.
    fn link(&mut self, via: u32, form: Target, target: u64) -> Option<u32> {
        let (mut edge, site) = (self.edges.all[via as usize], self.edges.origins[via as usize].0);
        if form == Target::Forwarded {
            edge.way = Way::Forward;
        }
        let kind = if edge.way == Way::Call { Kind::Call } else { Kind::Indirect };
        let reached = self.reach(kind, target, 0)?;
        let index = match form {
            _ if reached.has_cleared => {
                self.edges.add(Edge { returns_to: NEVER, ..edge }, site, form)
            }
            Target::Fixed(_) => {
                if kind == Kind::Call {
                    self.cache.link(edge.landing - 4, reached.entry);
                }
                via
            }
            _ => {
                let value = self.edges.add(edge, site, form);
                self.edges.by_target.insert(Entry {
                    key: edges::key(via, target),
                    value,
                    unit: via,
                });
                value
            }
        };
        self.edges.link(index, &self.units, reached.unit, target, reached.entry);
        Some(index)
    }

    pub fn sample_if_due(&mut self) {
        let slots = &mut self.slots[0];
        if slots.clock < slots.deadline {
            return;
        }
        let unit =
            slots.current.wrapping_sub(self.units.hot.address(0)) as usize / size_of::<Hot>();
        let leaf = self.units.hot.get(unit).map_or(UNCOUNTED, |hot| hot.tally);
        let open = self.frames.open(slots);
        slots.deadline = self.samples.add(leaf, open, &self.edges, slots.clock, slots.deadline);
        if slots.clock - self.edges_settled_at >= LONGEST_PERIOD {
            self.edges.settle(&mut slots.taken);
            self.edges_settled_at = slots.clock;
        }
    }

    /// Gives the instructions since the last crossing to the unit that ran them.
    pub fn charge(&mut self) {
        let slots = &mut self.slots[0];
        let (elapsed, first) = (std::mem::take(&mut slots.elapsed), self.units.hot.address(0));
        slots.clock += elapsed;
        let unit = slots.current.wrapping_sub(first) as usize / size_of::<Hot>();
        if let Some(hot) = self.units.hot.get_mut(unit) {
            hot.counter += elapsed;
        }
    }

    /// Counts for `unit`, which must be touched, from now on.
    pub fn switch_to(&mut self, unit: u32) {
        self.charge();
        self.slots[0].current = self.units.hot.address(unit as usize);
    }
}
