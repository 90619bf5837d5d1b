//! Reads one process's counts, calls and samples by address. Nothing in a damaged file causes a panic.

use crate::stored::*;
use actprof_arena::{Arena, load_bytes};
use actprof_stacks::Text;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Kinds and names, outermost first.
pub type Actions = Vec<(Text, Text)>;

/// A function, or a run of instructions in one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Code {
    /// An index into [`Known::binaries`], and where the function starts in that file.
    pub binary: usize,
    pub function: u64,
    /// The offset in the function and the number of instructions.
    pub block: Option<(u64, u8)>,
}

/// The calls from one place to one function. Both are indices into [`Known::codes`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Call {
    /// The calling instruction, or its whole function.
    pub site: u32,
    pub callee: Option<u32>,
    pub is_jump: bool,
}

/// One stack. Its calls are indices into [`Known::calls`], and the first `kept` are the last stack's.
pub struct Sample<'a> {
    pub nest: usize,
    pub unit: usize,
    pub weight: u64,
    pub kept: usize,
    pub calls: &'a [Option<u32>],
    pub leaf: u32,
}

/// Values with an index each.
pub struct Interned<T> {
    pub all: Vec<T>,
    indices: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Interned<T> {
    fn new(first: impl IntoIterator<Item = T>) -> Self {
        let mut new = Self { all: vec![], indices: FxHashMap::default() };
        first.into_iter().for_each(|value| _ = new.index(value));
        new
    }

    fn index(&mut self, value: T) -> u32 {
        *self.indices.entry(value).or_insert_with_key(|value| {
            self.all.push(value.clone());
            self.all.len() as u32 - 1
        })
    }
}

/// What the processes refer to. The first binary and the first code stand for code in no file.
pub struct Known {
    /// Paths and stamps.
    pub binaries: Interned<(String, u64)>,
    pub codes: Interned<Code>,
    pub calls: Interned<Call>,
}

impl Default for Known {
    fn default() -> Self {
        let (binaries, codes) =
            (Interned::new([Default::default()]), Interned::new([Code::default()]));
        Self { binaries, codes, calls: Interned::new([]) }
    }
}

pub struct Process {
    store: Arena,
    /// Indices into [`Known`] by label.
    codes: FxHashMap<u64, u32>,
    calls: FxHashMap<u64, u32>,
    pub nests: BTreeMap<usize, Actions>,
}

impl Process {
    pub fn open(path: &Path, known: &mut Known) -> io::Result<Self> {
        let (codes, calls, nests) = Default::default();
        let mut process = Self { store: Arena::open(path)?, codes, calls, nests };
        (process.codes, process.calls) = process.read_definitions(known);
        // An outer nest was made first.
        for nest in process.oldest_first(NESTS) {
            let outer = process.nests.get(&(process.word(nest, OUTER) as usize));
            let mut actions = outer.cloned().unwrap_or_default();
            let kind = process.text(process.word(nest, KIND) as usize);
            actions.push((kind.into(), process.text(nest).into()));
            process.nests.insert(nest, actions);
        }
        Ok(process)
    }

    fn oldest_first(&self, list: usize) -> Vec<usize> {
        let mut nodes = Vec::from_iter(self.store.list(list));
        nodes.sort_unstable();
        nodes
    }

    fn records(&self, chunk: usize) -> &[AtomicU64] {
        let words = self.store.get(chunk.saturating_add(RECORDS)..).unwrap_or_default();
        words.get(..self.word(chunk, FILLED) as usize).unwrap_or_default()
    }

    /// A call is defined after the functions that it refers to.
    fn read_definitions(&self, known: &mut Known) -> (FxHashMap<u64, u32>, FxHashMap<u64, u32>) {
        let binaries = self.oldest_first(BINARIES).into_iter().map(|node| {
            let index = known.binaries.index((self.text(node), self.word(node, STAMP)));
            (self.word(node, NUMBER), index as usize)
        });
        let binaries = FxHashMap::from_iter(binaries);
        let (mut codes, mut calls) = (FxHashMap::default(), FxHashMap::default());
        for chunk in self.oldest_first(DEFINITIONS) {
            let labels = ((chunk + RECORDS) as u64..).step_by(2);
            for (words, label) in self.records(chunk).as_chunks::<2>().0.iter().zip(labels) {
                let [first, second] = words.each_ref().map(|word| word.load(Relaxed));
                if first & IS_CALL == 0 {
                    let block = (second as u8 > 0)
                        .then_some((u64::from((second >> 8) as u32), second as u8));
                    let function = first % (1 << ADDRESS_BITS);
                    let code = binaries.get(&(first >> ADDRESS_BITS)).map(|&binary| Code {
                        binary,
                        function,
                        block,
                    });
                    codes.insert(label, known.codes.index(code.unwrap_or_default()));
                } else if let Some(&caller) = codes.get(&((first ^ IS_CALL) >> 32)) {
                    let block =
                        (second & HAS_OFFSET != 0).then_some((u64::from((second >> 2) as u32), 1));
                    let site =
                        known.codes.index(Code { block, ..known.codes.all[caller as usize] });
                    let callee = codes.get(&u64::from(first as u32)).copied();
                    calls.insert(
                        label,
                        known.calls.index(Call { site, callee, is_jump: second & IS_JUMP != 0 }),
                    );
                }
            }
        }
        (codes, calls)
    }

    pub fn is_whole(&self) -> bool {
        self.store.failures() == 0
    }

    fn word(&self, node: usize, field: usize) -> u64 {
        self.store.get(node.saturating_add(field)).map_or(0, |word| word.load(Relaxed))
    }

    pub fn text(&self, node: usize) -> String {
        let words = self.store.get(node.saturating_add(TEXT)..).unwrap_or_default();
        let bytes: Vec<_> = load_bytes(words, self.word(node, TEXT_LENGTH) as usize).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn code(&self, label: u64) -> u32 {
        self.codes.get(&label).copied().unwrap_or(0)
    }

    /// Each piece of code in a nest, with its count and how much of that is from earlier units.
    fn counts(&self, nest: usize) -> impl Iterator<Item = (u32, u64, u64)> {
        let all = entries(&self.store, self.word(nest, TABLE) as usize).iter();
        let all = all.map(|entry| entry.each_ref().map(|word| word.load(Relaxed)));
        all.filter(|[_, count, _]| *count > 0)
            .map(|[key, count, earlier]| (self.code(key), count, earlier))
    }

    /// Everything that was counted.
    pub fn totals(&self) -> impl Iterator<Item = (&Actions, impl Iterator<Item = (u32, u64)>)> {
        let total = |(address, count, _)| (address, count);
        self.nests.iter().map(move |(&nest, actions)| (actions, self.counts(nest).map(total)))
    }

    /// How often each call was made in a nest.
    pub fn calls(&self, nest: usize) -> impl Iterator<Item = (u32, u64)> {
        let table = self.word(self.word(nest, KIND) as usize, CALL_TABLE) as usize;
        let entries = call_entries(&self.store, table).iter().map(|entry| entry.load(Relaxed));
        entries.filter(|&entry| entry != 0).filter_map(|entry| {
            Some((*self.calls.get(&(entry >> CALL_COUNT_BITS))?, entry % (1 << CALL_COUNT_BITS)))
        })
    }

    pub fn samples(&self, mut visit: impl FnMut(Sample)) {
        let mut calls = vec![];
        for chunk in self.oldest_first(SAMPLES) {
            let mut rest = self.records(chunk);
            while let Some((head, after)) = rest.split_first_chunk::<SAMPLE_HEAD>() {
                let [place, weight, shape] = head.each_ref().map(|word| word.load(Relaxed));
                let (kept, count) =
                    (usize::from((shape >> 16) as u16).min(calls.len()), usize::from(shape as u16));
                let Some((pairs, after)) = after.split_at_checked(count.div_ceil(2)) else { break };
                let labels = pairs
                    .iter()
                    .map(|pair| pair.load(Relaxed))
                    .flat_map(|pair| [pair % (1 << 32), pair >> 32]);
                calls.truncate(kept);
                calls.extend(labels.take(count).map(|label| self.calls.get(&label).copied()));
                let (nest, unit) = ((place >> 32) as usize, place as u32 as usize);
                visit(Sample {
                    nest,
                    unit,
                    weight,
                    kept,
                    calls: &calls,
                    leaf: self.code(shape >> 32),
                });
                rest = after;
            }
        }
    }

    /// The part of what was counted whose unit is known.
    pub fn by_unit(&self) -> FxHashMap<(&Actions, String), Vec<(u32, u64)>> {
        let mut all = FxHashMap::<_, Vec<_>>::default();
        let key = |nest: usize, node: usize| {
            let unit = Some(self.word(node, UNIT) as usize).filter(|&unit| unit != 0)?;
            Some((self.nests.get(&nest)?, self.text(unit)))
        };
        for (nest, key) in self.nests.keys().filter_map(|&nest| Some((nest, key(nest, nest)?))) {
            let last =
                |(address, count, earlier): (_, u64, _)| (address, count.saturating_sub(earlier));
            all.entry(key).or_default().extend(self.counts(nest).map(last));
        }
        for share in self.store.list(SHARES) {
            let Some(key) = key(self.word(share, NEST) as usize, share) else { continue };
            let pairs = self.store.get(share.saturating_add(PAIRS)..).unwrap_or_default();
            let pairs = pairs.as_chunks().0.iter().take(self.word(share, PAIR_COUNT) as usize);
            let pairs =
                pairs.map(|[key, count]| (self.code(key.load(Relaxed)), count.load(Relaxed)));
            all.entry(key).or_default().extend(pairs);
        }
        all
    }
}
