//! The ways from one function to another, and how often each was taken.
//!
//! An *edge* belongs to one translated call or jump and one target, and lasts as long as the cache.
//! A *pair* is a place in a caller with a callee. It outlives the cache, as a tally does.

use crate::memory::List;
use crate::table::{Entry, Table};
use crate::tallies::{TALLY_BITS, Tallies, UNCOUNTED};
use crate::units::Units;
use crate::{Call, Receiver, stubs};

/// No return goes to this address.
pub const NEVER: u64 = u64::MAX;
pub const UNLINKED: u32 = u32::MAX;
/// How far an edge's index is shifted before it is mixed with a target, to give a key.
pub const KEY_SHIFT: u32 = 20;
const OFFSET_BITS: u32 = 23;

/// What taking an edge does to the stack of calls. The routines rely on this order.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Way {
    Call,
    /// A jump to the start of a function. It adds a frame, which ends with the caller's.
    Tail,
    /// A stub passes on the call that reached it, whose frame gets this edge.
    Forward,
    /// Any other jump, such as to an exception's handler. It only ends the frames that it leaves.
    Switch,
}

/// What the routines use of an edge.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Edge {
    /// For a jump, a number near [`NEVER`] that stands for its site.
    pub returns_to: u64,
    /// How often it was taken. An edge that is not to be listed as taken starts from 1.
    pub count: u32,
    /// Indices of units.
    pub caller: u32,
    pub callee: u32,
    /// Where in the cache the return goes on, and where the target is.
    pub landing: u32,
    pub code: u32,
    pub way: Way,
    pub pair: [u8; 3],
}

impl Edge {
    /// An edge of `pair` that no translated code uses, for a frame that outlives the cache.
    pub fn orphan(pair: u32) -> Self {
        let [a, b, c, _] = pair.to_le_bytes();
        let (returns_to, callee, way) = (NEVER, UNLINKED, Way::Call);
        Self { returns_to, count: 0, caller: 0, callee, landing: 0, code: 0, way, pair: [a, b, c] }
    }

    pub fn pair(&self) -> u32 {
        u32::from_le_bytes([self.pair[0], self.pair[1], self.pair[2], 0])
    }
}

/// Where a call or jump leads. One without a fixed target gets a further edge for each target.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Target {
    Fixed(u64),
    Computed,
    /// The jump of a stub.
    Forwarded,
}

/// The calling side of a pair.
#[derive(Clone, Copy, Default)]
pub struct Site {
    tally: u32,
    /// Of the instruction in its function, if blocks are counted there.
    offset: u32,
    is_jump: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Pair {
    pub site: Site,
    callee: u32,
    count: u64,
}

pub struct Edges {
    /// The first is the edge of frames that are not known.
    pub all: List<Edge>,
    pub origins: List<(Site, Target)>,
    /// The edges of computed targets. An entry's `unit` is the edge that it was made from.
    pub by_target: Table,
    /// The addresses of the edges that were taken. It is always as long as `all`.
    pub taken: List<u64>,
    /// The first is the pair of calls that uncounted code makes.
    pub pairs: List<Pair>,
    pub by_ends: Table,
    /// What the receiver calls each pair, or 0.
    pub labels: List<u32>,
    pub nonzero: List<u32>,
    /// Set when a call could not be counted, because the pairs are used up.
    pub is_full: bool,
}

impl Site {
    pub fn new(units: &Units, unit: u32, address: u64, is_jump: bool) -> Self {
        let (tally, unit) = (units.hot[unit as usize].tally, &units.units[unit as usize]);
        let offset = if unit.counts_blocks { address.wrapping_sub(unit.function.0) } else { 0 };
        Self { tally, offset: offset.min((1 << OFFSET_BITS) - 1) as u32, is_jump }
    }
}

pub fn key(via: u32, target: u64) -> u64 {
    target ^ u64::from(via) << KEY_SHIFT
}

/// Whether a stub for an imported function starts at `address`, which is in `unit`.
pub fn is_stub(units: &Units, unit: u32, address: u64) -> bool {
    let (start, end) = units.units[unit as usize].function;
    stubs::is_stub(units.code(unit, address), start == address && end - start <= 16)
}

impl Edges {
    pub fn add(&mut self, edge: Edge, site: Site, target: Target) -> u32 {
        self.origins.push((site, target));
        self.taken.push(0);
        self.all.push(edge) as u32
    }

    /// The edge that was made from `via` for a computed target.
    pub fn find(&self, via: u32, target: u64) -> Option<u32> {
        self.by_target.get(key(via, target)).filter(|entry| entry.unit == via).map(|at| at.value)
    }

    /// Makes an edge lead to `code`, which is the translation of `target` in the unit `callee`.
    pub fn link(&mut self, index: u32, units: &Units, callee: u32, target: u64, code: u32) {
        let (mut edge, site) = (self.all[index as usize], self.origins[index as usize].0);
        let (unit, is_stub) = (&units.units[callee as usize], is_stub(units, callee, target));
        let is_start = unit.knows_function && unit.function.0 == target;
        if edge.way == Way::Switch && unit.is_counted && (is_start || is_stub) {
            edge.way = Way::Tail;
        }
        let tally = if is_stub { UNCOUNTED } else { units.hot[callee as usize].tally };
        let pair = if edge.way == Way::Switch { 0 } else { self.pair(site, tally) };
        edge.count = u32::from(pair == 0 || tally == UNCOUNTED);
        self.all[index as usize] = Edge { callee, code, pair: Edge::orphan(pair).pair, ..edge };
    }

    fn pair(&mut self, site: Site, callee: u32) -> u32 {
        if site.tally == UNCOUNTED {
            return 0;
        }
        let from = u64::from(site.tally) << OFFSET_BITS | u64::from(site.offset);
        let ends = (from << 1 | u64::from(site.is_jump)) << TALLY_BITS | u64::from(callee);
        // The table's hash makes little of a key's highest bits.
        let key = ends ^ ends >> 32;
        if let Some(known) = self.by_ends.get(key) {
            return known.value;
        }
        if self.pairs.room() == 0 || !self.by_ends.reserve(1) {
            self.is_full = true;
            return 0;
        }
        self.labels.push(0);
        let value = self.pairs.push(Pair { site, callee, count: 0 }) as u32;
        self.by_ends.insert(Entry { key, value, unit: 0 });
        value
    }

    pub fn index_of(&self, address: u64) -> u32 {
        (address.wrapping_sub(self.all.address(0)) / size_of::<Edge>() as u64) as u32
    }

    fn listed(&self, cursor: u64) -> usize {
        (cursor - self.taken.address(0)) as usize / size_of::<u64>()
    }

    /// Does what the routines do. `cursor` is the address after the last edge that is listed.
    pub fn count(&mut self, index: u32, cursor: &mut u64) {
        let edge = &mut self.all[index as usize];
        edge.count = edge.count.wrapping_add(1);
        if edge.count == 1 {
            let listed = self.listed(*cursor);
            self.taken[listed] = self.all.address(index as usize);
            *cursor += size_of::<u64>() as u64;
        }
    }

    /// Hands over the pair and the count of each edge that was taken.
    #[inline]
    fn drain(&mut self, cursor: &mut u64, mut visit: impl FnMut(&mut Self, u32, u64)) {
        for at in 0..self.listed(*cursor).min(self.taken.len()) {
            let index = self.index_of(self.taken[at]) as usize;
            let Some(edge) = self.all.get_mut(index) else { continue };
            let (pair, count) = (edge.pair(), std::mem::take(&mut edge.count));
            visit(self, pair, count.into());
        }
        *cursor = self.taken.address(0);
    }

    /// Moves the edges' counts to their pairs, which have room for any number.
    pub fn settle(&mut self, cursor: &mut u64) {
        self.drain(cursor, |edges, index, count| {
            let pair = &mut edges.pairs[index as usize];
            if pair.count == 0 && count != 0 && edges.nonzero.room() > 0 {
                edges.nonzero.push(index);
            }
            pair.count += count;
        });
    }

    /// Hands over the index and count of each pair.
    #[inline]
    pub fn take(&mut self, cursor: &mut u64, mut visit: impl FnMut(&mut Self, u32, u64)) {
        for at in 0..self.nonzero.len() {
            let index = self.nonzero[at];
            let count = std::mem::take(&mut self.pairs[index as usize].count);
            visit(self, index, count);
        }
        self.nonzero.truncate(0);
        self.drain(cursor, visit);
    }

    /// What `receiver` calls a pair. It is 0 for calls that uncounted code makes.
    #[inline]
    pub fn label(
        &mut self,
        index: u32,
        tallies: &mut Tallies,
        receiver: &mut impl Receiver,
    ) -> u32 {
        if self.labels[index as usize] == 0 && index != 0 {
            let Pair { site, callee, .. } = self.pairs[index as usize];
            let offset = tallies.all[site.tally as usize].has_blocks.then_some(site.offset);
            let [caller, callee] = [site.tally, callee].map(|tally| tallies.label(tally, receiver));
            let call = Call { caller, offset, callee, is_jump: site.is_jump };
            self.labels[index as usize] = receiver.label_call(call);
        }
        self.labels[index as usize]
    }

    /// The counts must be settled.
    pub fn clear(&mut self) {
        self.all.truncate(0);
        self.origins.truncate(0);
        self.taken.truncate(0);
        self.by_target.clear();
        self.add(Edge::orphan(0), Site::default(), Target::Computed);
    }

    /// No edge or frame may refer to a pair any more.
    pub fn forget_pairs(&mut self) {
        self.pairs.truncate(0);
        self.labels.truncate(0);
        self.nonzero.truncate(0);
        self.by_ends.clear();
        self.pairs.push(Pair::default());
        self.labels.push(0);
    }
}
