//! A second stack, which holds the edges of the calls that are open.
//!
//! A return finds its place in the cache there without a search, and a sample is a copy of it. Frames
//! end by the program's stack pointer, so exceptions and `longjmp` need no special case.

use crate::edges::{Edge, Edges, Way};
use crate::memory::List;
use crate::slots::Slots;

/// The time of a frame that only the routines have seen. It is later than any other.
pub const UNSEEN: u64 = u64::MAX;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    /// The program's stack pointer as the edge's target began.
    pub stack_pointer: u64,
    /// The address of the edge.
    pub edge: u64,
    /// The clock when a sample or a new series of samples first met the frame.
    pub time: u64,
}

/// The list has its full length, and the slots say how much of it is in use. The first frame never
/// ends, so that no search needs another bound.
pub struct Frames(pub List<Frame>);

impl Frames {
    pub fn reset(&mut self, edges: &Edges, slots: &mut Slots) {
        self.0.grow(self.0.room());
        self.0[0] = Frame { stack_pointer: u64::MAX, edge: edges.all.address(0), time: 0 };
        (slots.top, slots.last_frame) = (self.0.address(0), self.0.address(self.0.len() - 1));
    }

    fn top(&self, slots: &Slots) -> usize {
        (slots.top - self.0.address(0)) as usize / size_of::<Frame>()
    }

    /// Outermost first.
    pub fn open(&mut self, slots: &Slots) -> &mut [Frame] {
        let top = self.top(slots);
        &mut self.0[1..=top]
    }

    pub fn top_edge(&self, edges: &Edges, slots: &Slots) -> u32 {
        edges.index_of(self.0[self.top(slots)].edge)
    }

    /// Forgets the outer half of a full stack, and says whether it did. Those calls then return by
    /// a search.
    pub fn make_room(&mut self, slots: &mut Slots) -> bool {
        let (top, is_full) = (self.top(slots), slots.top == slots.last_frame);
        if is_full {
            self.0.copy_within(top / 2 + 1..=top, 1);
            slots.top = self.0.address(top - top / 2);
        }
        is_full
    }

    /// Does what the routines do when an edge is taken. The stack must not be full.
    pub fn follow(&mut self, index: u32, stack_pointer: u64, edges: &mut Edges, slots: &mut Slots) {
        let (way, edge) = (edges.all[index as usize].way, edges.all.address(index as usize));
        let mut top = self.top(slots);
        while way != Way::Call && self.0[top].stack_pointer < stack_pointer {
            top -= 1;
        }
        // Functions that jump to each other in a loop would otherwise fill the stack.
        let mut level = (0..=top).rev().take_while(|&at| self.0[at].stack_pointer == stack_pointer);
        let site = |edge| edges.all[edges.index_of(edge) as usize].returns_to;
        let again = level.find(|&at| way == Way::Tail && site(self.0[at].edge) == site(edge));
        match (way, again) {
            (Way::Switch, _) => {}
            (Way::Forward, _) => self.0[top] = Frame { edge, time: UNSEEN, ..self.0[top] },
            _ => {
                top = again.unwrap_or(top + 1);
                self.0[top] = Frame { stack_pointer, edge, time: UNSEEN };
            }
        }
        slots.top = self.0.address(top);
        if way != Way::Switch {
            edges.count(index, &mut slots.taken);
        }
    }

    /// Forgets all edges, and gives the open frames new ones that only say who called.
    pub fn clear_edges(&mut self, edges: &mut Edges, slots: &Slots) {
        let top = self.top(slots);
        for frame in &mut self.0[..=top] {
            frame.edge = edges.all[edges.index_of(frame.edge) as usize].pair.into();
        }
        edges.clear();
        let most = edges.all.room() / 2;
        for (depth, frame) in self.0[..=top].iter_mut().rev().enumerate() {
            let orphan = Edge::orphan(frame.edge as u32);
            let site = edges.pairs[orphan.pair as usize].site;
            let index = if depth < most { edges.add(orphan, site) } else { 0 };
            frame.edge = edges.all.address(index as usize);
        }
    }
}
