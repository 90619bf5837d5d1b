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
/// How far an edge's address is shifted before it is mixed with a target, to give a key.
pub const KEY_SHIFT: u32 = 14;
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

/// What the routines use of an edge. It fills one line of the processor's cache.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Edge {
    /// For a jump, a number near [`NEVER`] that stands for its site.
    pub returns_to: u64,
    /// [`NEVER`] until a computed one is known.
    pub target: u64,
    /// One more than how often it was taken, once it is listed. Its units are then touched.
    pub count: u64,
    /// What the caller ran on its way here, since the crossing before.
    pub ran: u64,
    /// The addresses in the cache at which the return goes on, and of the target.
    pub landing: u64,
    pub code: u64,
    /// Indices of units.
    pub caller: u32,
    pub callee: u32,
    pub pair: u32,
    /// The instructions of its block that translated code leaves to the routine.
    pub uncounted: u8,
    pub way: Way,
    pub form: Form,
}

impl Edge {
    /// An edge of `pair` that no translated code uses, for a frame that outlives the cache.
    pub fn orphan(pair: u32) -> Self {
        Self {
            returns_to: NEVER,
            target: NEVER,
            count: 0,
            ran: 0,
            landing: 0,
            code: 0,
            caller: UNLINKED,
            callee: UNLINKED,
            pair,
            uncounted: 0,
            way: Way::Call,
            form: Form::Computed,
        }
    }
}

/// How a call or jump finds its target.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Form {
    Fixed,
    /// Its own edge serves its first target, and each other one gets a further edge.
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
    /// What the receiver calls it, or 0.
    label: u32,
    count: u64,
}

pub struct Edges {
    /// The first is the edge of frames that are not known.
    pub all: List<Edge>,
    pub sites: List<Site>,
    /// The edges of computed targets. An entry's `value` is an edge's offset, and its `unit` is the
    /// lower half of the address of the edge that it was made from.
    pub by_target: Table,
    /// The addresses of the edges that were taken. It is always as long as `all`.
    pub taken: List<u64>,
    /// The first is the pair of calls that uncounted code makes.
    pub pairs: List<Pair>,
    pub by_ends: Table,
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

/// Whether a stub for an imported function starts at `address`, which is in `unit`.
pub fn is_stub(units: &Units, unit: u32, address: u64) -> bool {
    let (start, end) = units.units[unit as usize].function;
    stubs::is_stub(units.code(unit, address), start == address && end - start <= 16)
}

impl Edges {
    pub fn add(&mut self, edge: Edge, site: Site) -> u32 {
        self.sites.push(site);
        self.taken.push(0);
        self.all.push(edge) as u32
    }

    /// A site must not find the edges on which stubs have forwarded its calls.
    fn entry(&self, via: u32, form: Form, target: u64, index: u32) -> Entry {
        let via = self.all.address(via as usize) + u64::from(form == Form::Forwarded);
        let value = index * size_of::<Edge>() as u32;
        Entry { key: target ^ via << KEY_SHIFT, value, unit: via as u32 }
    }

    /// Adds a further edge for the site of `via`.
    pub fn derive(&mut self, via: u32, form: Form, edge: Edge) -> u32 {
        let index = self.add(edge, self.sites[via as usize]);
        self.by_target.insert(self.entry(via, form, edge.target, index));
        index
    }

    /// The edge that was made from `via` for a computed target.
    pub fn find(&self, via: u32, form: Form, target: u64) -> Option<u32> {
        let wanted = self.entry(via, form, target, 0);
        let found = self.by_target.get(wanted.key).filter(|entry| entry.unit == wanted.unit);
        found.map(|entry| entry.value / size_of::<Edge>() as u32)
    }

    /// Makes an edge lead to `code`, which is the translation of its target in the unit `callee`.
    pub fn link(&mut self, index: u32, units: &Units, callee: u32, code: u64) {
        let (mut edge, site) = (self.all[index as usize], self.sites[index as usize]);
        let (unit, is_stub) = (&units.units[callee as usize], is_stub(units, callee, edge.target));
        let is_start = unit.knows_function && unit.function.0 == edge.target;
        if edge.way == Way::Switch && unit.is_counted && (is_start || is_stub) {
            edge.way = Way::Tail;
        }
        let tally = if is_stub { UNCOUNTED } else { units.hot[callee as usize].tally };
        let pair = if edge.way == Way::Switch { 0 } else { self.pair(site, tally) };
        let caller = if edge.caller == UNLINKED { callee } else { edge.caller };
        self.all[index as usize] = Edge { caller, callee, code, pair, ..edge };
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
        let value = self.pairs.push(Pair { site, callee, label: 0, count: 0 }) as u32;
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
        if self.all[index as usize].count == 0 {
            let listed = self.listed(*cursor);
            self.taken[listed] = self.all.address(index as usize);
            *cursor += size_of::<u64>() as u64;
            self.all[index as usize].count = 1;
        }
        self.all[index as usize].count += 1;
    }

    /// Moves the listed edges' calls to their pairs, and their instructions to their callers.
    pub fn settle(&mut self, units: &mut Units, cursor: &mut u64) {
        for at in 0..self.listed(*cursor).min(self.taken.len()) {
            let index = self.index_of(self.taken[at]) as usize;
            let Some(edge) = self.all.get_mut(index) else { continue };
            units.charge(edge.caller, std::mem::take(&mut edge.ran));
            let count = std::mem::take(&mut edge.count).saturating_sub(1);
            let pair = &mut self.pairs[edge.pair as usize];
            if count != 0 && pair.callee != UNCOUNTED {
                if pair.count == 0 && self.nonzero.room() > 0 {
                    self.nonzero.push(edge.pair);
                }
                pair.count += count;
            }
        }
        *cursor = self.taken.address(0);
    }

    /// Hands over the index and count of each pair. The edges must be settled.
    #[inline]
    pub fn take(&mut self, mut visit: impl FnMut(&mut Self, u32, u64)) {
        for at in 0..self.nonzero.len() {
            let index = self.nonzero[at];
            let count = std::mem::take(&mut self.pairs[index as usize].count);
            visit(self, index, count);
        }
        self.nonzero.truncate(0);
    }

    /// What `receiver` calls a pair. It is 0 for calls that uncounted code makes.
    #[inline]
    pub fn label(
        &mut self,
        index: u32,
        tallies: &mut Tallies,
        receiver: &mut impl Receiver,
    ) -> u32 {
        if self.pairs[index as usize].label == 0 && index != 0 {
            let Pair { site, callee, .. } = self.pairs[index as usize];
            let offset = tallies.all[site.tally as usize].has_blocks.then_some(site.offset);
            let [caller, callee] = [site.tally, callee].map(|tally| tallies.label(tally, receiver));
            let call = Call { caller, offset, callee, is_jump: site.is_jump };
            self.pairs[index as usize].label = receiver.label_call(call);
        }
        self.pairs[index as usize].label
    }

    /// The counts must be settled.
    pub fn clear(&mut self) {
        self.all.truncate(0);
        self.sites.truncate(0);
        self.taken.truncate(0);
        self.by_target.clear();
        self.add(Edge::orphan(0), Site::default());
    }

    /// No edge or frame may refer to a pair any more.
    pub fn forget_pairs(&mut self) {
        self.pairs.truncate(0);
        self.nonzero.truncate(0);
        self.by_ends.clear();
        self.pairs.push(Pair::default());
    }
}
