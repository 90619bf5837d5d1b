//! Turns logs of raw samples into a profile.

use super::index::Indexes;
use super::modules::{self, Binary, Module, Unwinder};
use super::perf_map::PerfMap;
use super::record::{self, Entry, Retry, Sample};
use super::symbols;
use super::unwind::{Boundary, Cache, End, MAX_FRAMES, Walk};
use crate::profile::{Frame, Profile, Stack, TRUNCATED, Weight};
use actprof_arena::LogReader;
use actprof_stacks::{Function, Text};
use framehop::Unwinder as _;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// An index into [`Collector::binaries`] and an address in that file. `None` for code in no file.
type Place = Option<(usize, u64)>;

/// Stands for the binary in the place of a function that a perf map names. The address is then its
/// number in [`Collector::mapped`].
const MAPPED: usize = usize::MAX;

#[derive(PartialEq, Eq, Hash)]
struct RawStack {
    input: Option<Text>,
    names: Vec<u8>,
    /// Innermost first.
    places: Vec<Place>,
    complete: bool,
}

/// A logged snapshot.
#[derive(Default)]
struct Table {
    modules: Vec<Module>,
    /// The index of each module's binary.
    binaries: Vec<usize>,
    unwinder: std::cell::OnceCell<Unwinder>,
}

#[derive(Default)]
struct Collector {
    profile: Profile,
    /// That of the log which is being read.
    input: Option<Text>,
    binaries: FxHashMap<Binary, usize>,
    indexes: Indexes,
    mapped: FxHashMap<String, u64>,
    stacks: FxHashMap<RawStack, Weight>,
}

/// Symbolises the samples that any number of [`Sampler::in_dir`](crate::Sampler::in_dir) left in
/// `raw`. The sampled executables and libraries must still be in place to give their names.
pub fn collect(raw: &Path) -> io::Result<Profile> {
    collect_by_input(raw, |_| None)
}

/// As [`collect`], where `input_of` says what the process that wrote a file in `raw` compiled.
pub fn collect_by_input(
    raw: &Path,
    input_of: impl Fn(&Path) -> Option<Text>,
) -> io::Result<Profile> {
    let mut collector = Collector::default();
    for path in actprof_arena::files(raw, record::EXTENSION)? {
        collector.input = input_of(&path);
        match LogReader::open(&path) {
            Ok(log) => collector.read(&log, &path),
            Err(error) => {
                collector.profile.problems.insert(format!("a process's samples are lost: {error}"));
            }
        }
    }
    Ok(collector.symbolise())
}

impl Collector {
    fn read(&mut self, log: &LogReader, path: &Path) {
        let mut tables = FxHashMap::<u64, Table>::default();
        let mut reloads = FxHashMap::default();
        log.for_each(|record| match record::read(&record) {
            Some(Entry::Settings { frequency }) => {
                self.profile.frequency = self.profile.frequency.max(frequency);
            }
            Some(Entry::Module { snapshot, module }) => {
                tables.entry(snapshot).or_default().modules.push(module);
            }
            Some(Entry::Reloaded { span, snapshot }) => _ = reloads.insert(span, snapshot),
            _ => {}
        });
        for Table { modules, binaries, .. } in tables.values_mut() {
            modules.sort_by_key(|module| module.addresses.start);
            modules.dedup();
            for module in modules {
                let next = self.binaries.len();
                binaries.push(*self.binaries.entry(module.binary.clone()).or_insert(next));
            }
        }
        let (empty, mut cache) = (Table::default(), Cache::new_in());
        let mut maps = FxHashMap::default();
        log.for_each(|record| {
            if let Some(Entry::Sample(sample)) = record::read(&record) {
                let before = tables.get(&sample.header.snapshot).unwrap_or(&empty);
                let after = reloads.get(&sample.header.span).and_then(|id| tables.get(id));
                let map = maps.entry(sample.pid).or_insert_with(|| PerfMap::of(sample.pid, path));
                self.add(&sample, before, after, map, &mut cache);
            }
        });
        self.profile.lost += log.lost();
        if log.lost() > 0 {
            let problem = "the samples outgrew their log or the disk, and the later ones are lost: \
                           free some space, select less or lower --frequency";
            self.profile.problems.insert(problem.into());
        }
    }

    fn add(
        &mut self,
        sample: &Sample,
        before: &Table,
        after: Option<&Table>,
        map: &PerfMap,
        cache: &mut Cache,
    ) {
        let (mut addresses, mut complete) = (sample.frames.to_vec(), sample.header.complete);
        if let Some(retry) = &sample.retry {
            let (again, end) = after.unwrap_or(before).walk(retry, map, cache, &mut self.indexes);
            complete = end == End::Complete;
            if complete || again.len() > addresses.len() {
                addresses = again;
            }
        }
        let place = |address| match (before.place(address), after.and_then(|t| t.place(address))) {
            // One library took another's place, and the sample may be from either.
            (Some(old), Some(new)) if old != new => None,
            (None, None) => {
                let next = self.mapped.len() as u64;
                Some((MAPPED, *self.mapped.entry(map.name(address)?.into()).or_insert(next)))
            }
            (old, new) => old.or(new),
        };
        let places = addresses.into_iter().map(place).collect();
        let stack =
            RawStack { input: self.input.clone(), names: sample.names.to_vec(), places, complete };
        let nanoseconds = sample.header.nanoseconds;
        *self.stacks.entry(stack).or_default() += Weight { samples: 1, nanoseconds };
        self.profile.lost += sample.header.dropped;
        self.profile.used_timer |= sample.header.from_timer;
    }

    fn name_places(&mut self) -> FxHashMap<(usize, u64), Arc<Frame>> {
        let mut wanted = vec![FxHashSet::default(); self.binaries.len()];
        for &(binary, address) in self.stacks.keys().flat_map(|s| &s.places).flatten() {
            wanted.get_mut(binary).map(|addresses| addresses.insert(address));
        }
        let (mut names, mut distinct) = (FxHashMap::default(), BTreeSet::<Arc<Frame>>::new());
        for (binary, &index) in self.binaries.iter().filter(|entry| !wanted[*entry.1].is_empty()) {
            let mut addresses = Vec::from_iter(wanted[index].iter().copied());
            addresses.sort_unstable();
            let image = binary.open();
            if image.is_none() {
                self.profile.problems.insert(format!(
                    "{} was changed or removed, so its frames have no names: keep it in place \
                     until the run is over",
                    binary.path.display()
                ));
            }
            let (image, mended) = (image.as_deref().unwrap_or_default(), self.indexes.of(binary));
            let (frames, known) = symbols::resolve(binary, image, mended.as_deref(), &addresses);
            self.profile.binaries.insert(binary.path.to_string_lossy().into_owned(), known);
            let frames = frames.into_iter().map(|frame| {
                let shared = distinct.get(&frame).cloned().unwrap_or_else(|| Arc::new(frame));
                distinct.insert(shared.clone());
                shared
            });
            names.extend(addresses.iter().map(|&address| (index, address)).zip(frames));
        }
        let frame = |name| Arc::new(Frame(vec![Function::new(name, "")]));
        names.extend(self.mapped.iter().map(|(name, &number)| ((MAPPED, number), frame(name))));
        names
    }

    fn symbolise(mut self) -> Profile {
        let names = self.name_places();
        let own: FxHashSet<_> = names
            .iter()
            .filter(|entry| symbols::is_own(entry.1.function()))
            .map(|entry| *entry.0)
            .collect();
        let [unknown, truncated] =
            ["[unknown]", TRUNCATED].map(|name| Arc::new(Frame(vec![Function::new(name, "")])));
        for (raw, weight) in self.stacks {
            let mut stack = Stack { input: raw.input, ..Stack::default() };
            let mut labels = record::read_names(&raw.names);
            while let [Some(kind), Some(name), Some(unit)] = [(); 3].map(|()| labels.next()) {
                stack.actions.push((kind, name));
                stack.unit = unit;
            }
            stack.frames.extend((!raw.complete).then(|| truncated.clone()));
            let mut in_own = true;
            for place in raw.places.iter().rev() {
                let frame = place.and_then(|place| names.get(&place)).unwrap_or(&unknown);
                in_own = place.is_some_and(|place| own.contains(&place))
                    || in_own && symbols::is_glue(frame.function());
                if in_own && symbols::is_bookkeeping(frame.function()) {
                    break;
                }
                stack.frames.extend((!in_own).then(|| frame.clone()));
            }
            *self.profile.stacks.entry(stack).or_default() += weight;
        }
        self.profile
    }
}

impl Table {
    fn place(&self, address: u64) -> Place {
        let index = modules::find(&self.modules, address)?;
        Some((self.binaries[index], address.wrapping_sub(self.modules[index].bias)))
    }

    /// Through code that is in no file, it follows frame pointers, which Python's trampolines lack.
    fn walk(
        &self,
        retry: &Retry,
        map: &PerfMap,
        cache: &mut Cache,
        indexes: &mut Indexes,
    ) -> (Vec<u64>, End) {
        let unwinder = self.unwinder.get_or_init(|| {
            let mut unwinder = Unwinder::new();
            let tables = self
                .modules
                .iter()
                .filter_map(|m| m.unwind_tables(m.binary.open()?, indexes.of(&m.binary)));
            tables.for_each(|tables| unwinder.add_module(tables));
            unwinder
        });
        let (&Retry { at, boundary, stack }, mut addresses) = (retry, vec![]);
        let read = |address: u64| stack.get(address.checked_sub(at.sp)? as usize / 8).copied();
        let mut walk = Walk { unwinder, cache, read, at, returned: false };
        loop {
            let end = walk.trace(boundary, |at| !map.is_trampoline(at), &mut addresses);
            let address = walk.at.ip.saturating_sub(1);
            if end != End::Lost || !walk.returned || !map.is_trampoline(address) {
                return (addresses, end);
            }
            if walk.step_over_trampoline().is_none() || addresses.len() >= MAX_FRAMES {
                return (addresses, End::TooDeep);
            }
            addresses.push(address);
            let place = [walk.at.sp, walk.at.ip];
            match boundary {
                Boundary::Hint(hint) if walk.at.sp <= hint => {}
                Boundary::Callers(all) if !all.contains(&place) => {}
                _ => return (addresses, End::Complete),
            }
        }
    }
}
