//! Adds counts by function to the process's file. They are kept there, not on the heap, so that
//! they survive a crash and do not move the compiler's own allocations.

use super::records::Records;
use crate::stored::*;
use actprof_arena::{Arena, store_bytes};
use actprof_core::Site;
use actprof_translate::{Call, Code, Counter, Pace, Receiver, Sample};
use rustc_hash::FxHashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

const CAPACITY: usize = 128 << 20;
pub(super) const FIRST_TABLE_SIZE: usize = 32;
pub(super) const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Where a nest is in the file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Nest(pub(super) usize);

/// One worker's part of the file.
pub struct Functions {
    pub(super) store: Arc<Arena>,
    /// The node of the last action's unit, or 0.
    pub(super) last_unit: usize,
    /// By the enclosing nest and the site's id.
    nests: FxHashMap<(Option<Nest>, usize), Nest>,
    /// What each nest was made from, and how many different sites it has.
    lineages: FxHashMap<Nest, Lineage>,
    /// The number in the file of each of the counter's modules.
    pub(super) binaries: Vec<u64>,
    pub(super) records: Records,
    /// Whether some code is counted by block, which takes many more entries.
    pub(super) has_blocks: bool,
    pub(super) has_callers: bool,
    /// By the logarithm of its size, the last table that a nest has outgrown. Each links to the one
    /// before in its word `USED`.
    spare_tables: [usize; usize::BITS as usize],
}

#[derive(Clone, Copy)]
struct Lineage {
    outer: Option<Nest>,
    site: usize,
    sites: usize,
}

/// Puts what a counter hands over into one nest.
struct Taking<'a> {
    functions: &'a mut Functions,
    nest: Nest,
}

impl Receiver for Taking<'_> {
    fn wants_calls(&self) -> bool {
        self.functions.has_callers
    }

    fn label_code(&mut self, code: Code) -> u32 {
        self.functions.define_code(code)
    }

    fn label_call(&mut self, call: Call) -> u32 {
        self.functions.define_call(call)
    }

    #[inline]
    fn ran(&mut self, code: u32, instructions: u64) {
        self.functions.add_to_nest(self.nest, code.into(), instructions);
    }

    #[inline]
    fn called(&mut self, call: u32, times: u64) {
        self.functions.add_calls(self.nest, call, times);
    }

    fn sampled(&mut self, sample: Sample) {
        self.functions.add_sample(self.nest, sample);
    }
}

pub fn create_store(dir: &Path) -> io::Result<Arena> {
    let store = Arena::create(dir, EXTENSION, CAPACITY)?;
    store.alloc(ROOT_WORDS).ok_or(io::ErrorKind::StorageFull)?;
    Ok(store)
}

impl Functions {
    pub fn new(store: Arc<Arena>) -> Self {
        Self {
            store,
            last_unit: 0,
            nests: FxHashMap::default(),
            lineages: FxHashMap::default(),
            binaries: vec![0],
            records: Records::default(),
            has_blocks: false,
            has_callers: true,
            spare_tables: [0; _],
        }
    }

    /// For a forked child, whose parent still writes to them.
    pub fn forget_nests(&mut self) {
        self.nests.clear();
        self.lineages.clear();
        self.spare_tables.fill(0);
        self.records = Records::default();
    }

    /// `None` if the file is full, which the file itself records.
    pub fn nest(&mut self, outer: Option<Nest>, site: &Site) -> Option<Nest> {
        if let Some(&known) = self.nests.get(&(outer, site.id())) {
            return Some(known);
        }
        // A recursion goes back to an earlier nest of the same sites, or there would be one for each level.
        let with_lineage =
            |nest: Option<Nest>| nest.zip(nest.and_then(|nest| self.lineages.get(&nest)));
        let mut around = std::iter::successors(with_lineage(outer), |at| with_lineage(at.1.outer));
        let sites = with_lineage(outer).map_or(0, |at| at.1.sites);
        let earlier = around.find(|at| at.1.site == site.id()).map(|at| (at.0, at.1.sites));
        if let Some((earlier, _)) = earlier.filter(|at| at.1 == sites) {
            self.nests.insert((outer, site.id()), earlier);
            return Some(earlier);
        }
        let (table, kind) =
            (self.new_table(FIRST_TABLE_SIZE)?, self.new_node(&[], site.kind.as_bytes())?);
        let fields = [outer.map_or(0, |outer| outer.0), table, kind].map(|field| field as u64);
        let nest = Nest(self.new_node(&fields, site.name.as_bytes())?);
        self.store.link(NESTS, nest.0);
        self.nests.insert((outer, site.id()), nest);
        let sites = sites + usize::from(earlier.is_none());
        self.lineages.insert(nest, Lineage { outer, site: site.id(), sites });
        Some(nest)
    }

    /// `fields` are the words after its link.
    pub(super) fn new_node(&self, fields: &[u64], text: &[u8]) -> Option<usize> {
        let node = self.store.alloc(TEXT + text.len().div_ceil(size_of::<u64>()))?;
        let words = &self.store[node..];
        words[1..].iter().zip(fields).for_each(|(word, &value)| word.store(value, Relaxed));
        words[TEXT_LENGTH].store(text.len() as u64, Relaxed);
        store_bytes(&words[TEXT..], text);
        Some(node)
    }

    fn new_table(&mut self, size: usize) -> Option<usize> {
        let spare = &mut self.spare_tables[size.ilog2() as usize];
        if let table @ 1.. = *spare {
            *spare = self.store[table + USED].swap(0, Relaxed) as usize;
            entries(&self.store, table)
                .as_flattened()
                .iter()
                .for_each(|word| word.store(0, Relaxed));
            return Some(table);
        }
        let table = self.store.alloc(ENTRIES + ENTRY_WORDS * size)?;
        self.store[table + SIZE].store(size as u64, Relaxed);
        Some(table)
    }

    /// Moves the counter's counts to a nest, and returns their sum.
    pub fn take_from(&mut self, counter: &mut Counter, nest: Nest) -> u64 {
        while let Some(path) = counter.path(self.binaries.len() as u32) {
            let number = self.store[LAST_BINARY].fetch_add(1, Relaxed) + 1;
            let fields = [number, stamp(path).unwrap_or(0)];
            if let Some(binary) = self.new_node(&fields, path.as_os_str().as_encoded_bytes()) {
                self.store.link(BINARIES, binary);
            }
            self.binaries.push(number);
        }
        let sum = counter.take_all(&mut Taking { functions: self, nest });
        let (Pace { counted, due }, state) = (counter.pace(), self.state(nest));
        self.store[state + COUNTED].store(counted, Relaxed);
        self.store[state + DUE].store(due, Relaxed);
        sum
    }

    /// The nest's second node.
    pub(super) fn state(&self, nest: Nest) -> usize {
        self.store[nest.0 + KIND].load(Relaxed) as usize
    }

    /// How far the nest's samples had got when it was last counted for.
    pub fn pace(&self, nest: Nest) -> Pace {
        let [counted, due] =
            [COUNTED, DUE].map(|word| self.store[self.state(nest) + word].load(Relaxed));
        Pace { counted, due }
    }

    #[inline]
    fn add_to_nest(&mut self, nest: Nest, key: u64, count: u64) {
        let table = self.store[nest.0 + TABLE].load(Relaxed) as usize;
        if self.add_count(table, key, count).is_none()
            && let Some(larger) = self.doubled(table)
        {
            self.add_count(larger, key, count);
            self.store[nest.0 + TABLE].store(larger as u64, Release);
            self.retire(table);
        }
    }

    /// Fails for a new key in a table that is three quarters full.
    #[inline]
    fn add_count(&self, table: usize, key: u64, count: u64) -> Option<&Entry> {
        let words = &self.store[table..];
        let size = words[SIZE].load(Relaxed) as usize;
        let mut place = (key.wrapping_mul(MULTIPLIER) >> 32) as usize;
        loop {
            let entry: &Entry =
                words[ENTRIES + ENTRY_WORDS * (place & (size - 1))..].first_chunk()?;
            let old = entry[1].load(Relaxed);
            if old == 0 {
                let used = words[USED].load(Relaxed) + 1;
                if used as usize > size / 4 * 3 {
                    return None;
                }
                words[USED].store(used, Relaxed);
                entry[0].store(key, Relaxed);
            } else if entry[0].load(Relaxed) != key {
                place += 1;
                continue;
            }
            entry[1].store(old + count, Release);
            return Some(entry);
        }
    }

    #[cold]
    fn retire(&mut self, table: usize) {
        let Some(order) = self.store[table + SIZE].load(Relaxed).checked_ilog2() else { return };
        let before = std::mem::replace(&mut self.spare_tables[order as usize], table);
        self.store[table + USED].store(before as u64, Relaxed);
    }

    #[cold]
    fn doubled(&mut self, table: usize) -> Option<usize> {
        let size = self.store[table + SIZE].load(Relaxed) as usize;
        let larger = self.new_table(2 * size)?;
        for entry in entries(&self.store, table) {
            let [key, count, earlier] = entry.each_ref().map(|word| word.load(Relaxed));
            if count > 0 {
                self.add_count(larger, key, count)?[2].store(earlier, Relaxed);
            }
        }
        Some(larger)
    }
}
