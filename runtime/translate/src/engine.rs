//! What happens when translated code takes an exit.

use crate::assembler::Assembler;
use crate::cache::{Cache, Exit, Kind, MOST_HOT_BYTES, MOST_SEQUENCES};
use crate::edges::Edges;
use crate::frames::Frames;
use crate::memory::{List, PAGE, Space};
use crate::regions::{self, Regions};
use crate::routines::{self, Registers, at};
use crate::samples::{LONGEST_PERIOD, Samples};
use crate::sequences::Sequences;
use crate::slots::{CROSSED, MISSED, RETURNING, Slots};
use crate::table::Table;
use crate::tallies::{TALLY_BITS, Tallies};
use crate::trace::{self, Landmarks, Trace};
use crate::units::{Hot, Units};
use crate::{Gap, Options, maps, sys};
use actprof_process::files;
use std::arch::x86_64::{__cpuid_count, _xgetbv};
use std::io;
use std::ops::Range;

const LEAST_CACHE_BYTES: usize = 64 << 10;
/// The x87, SSE, AVX and AVX-512 state: what compiled code and the C library may change.
const VECTOR_STATE: u64 = 0xe7;

pub struct Engine {
    /// One item, in the page before the cache.
    pub slots: List<Slots>,
    pub cache: Cache,
    pub units: Units,
    pub edges: Edges,
    pub frames: Frames,
    pub samples: Samples,
    pub regions: Regions,
    pending: List<Exit>,
    landmarks: Landmarks,
    uncounted: Vec<Range<u64>>,
    unloads: u64,
    /// Why the thread first had to go on natively.
    pub gap: Option<Gap>,
    /// Whether the translator has sent the thread on natively since it last resumed.
    pub has_left: bool,
    pub space: Space,
}

/// The translation of an address.
pub struct Reached {
    /// The code for the way in which the thread comes there.
    pub entry: u32,
    pub unit: u32,
    /// Whether the cache had to be emptied first.
    pub has_cleared: bool,
}

/// # Safety
/// Only for `enter_rust`. A thread that is cancelled in a system call unwinds through it.
pub unsafe extern "C-unwind" fn on_exit(engine: *mut Engine, registers: *mut Registers) {
    // SAFETY: while a thread runs an engine's code, nothing else uses the engine.
    let (engine, registers) = unsafe { (&mut *engine, &mut *registers) };
    engine.slots[0].next = engine.take_exit(registers);
    engine.publish_tables();
}

impl Engine {
    pub fn new(options: Options) -> io::Result<Self> {
        if sys::has_shadow_stack() || !is_x86_feature_detected!("xsave") {
            let reason = "it needs a processor with XSAVE, and a thread without a shadow stack";
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let bytes = options.cache_bytes.clamp(LEAST_CACHE_BYTES, MOST_HOT_BYTES);
        let (units, edges) = (bytes / 256, bytes / 96);
        let tallies = (bytes / 96).clamp(1 << 16, 1 << TALLY_BITS);
        let mut space = Space::reserve(8 * bytes + (32 << 20), 48)?;
        // SAFETY: the lists end with the engine, as the space does, and hold plain numbers.
        let mut engine = unsafe {
            let (slots, hot, cold) = (space.list(1)?, space.list(bytes)?, space.list(bytes / 2)?);
            let base = hot.address(0);
            let assembler = |bytes| Assembler { bytes, base, origin: 0 };
            let table = |entries: List<_>| {
                entries.prefer_huge_pages();
                Table::new(entries)
            };
            Self {
                slots,
                units: Units {
                    hot: space.list(units)?,
                    units: space.list(units)?,
                    by_start: table(space.list(2 * units + PAGE)?),
                    copies: space.list(bytes / 4)?,
                    lists: space.list(bytes / 64)?,
                    blocks: space.list(bytes / 48)?,
                    touched: space.list(units)?,
                    counters: space.list(bytes / 64)?,
                    tallies: Tallies {
                        all: space.list(tallies)?,
                        by_code: table(space.list(4 * tallies + PAGE)?),
                        nonzero: space.list(tallies)?,
                    },
                },
                edges: Edges {
                    all: space.list(edges)?,
                    sites: space.list(edges)?,
                    by_target: table(space.list(2 * edges + PAGE)?),
                    taken: space.list(edges)?,
                    pairs: space.list(tallies)?,
                    by_ends: table(space.list(4 * tallies + PAGE)?),
                    nonzero: space.list(tallies)?,
                    is_full: false,
                },
                frames: Frames(space.list(bytes / 512)?),
                samples: Samples::new(space.list((bytes / 24).max(1 << 16))?),
                cache: Cache {
                    hot,
                    cold,
                    exits: space.list(bytes / 64)?,
                    marks: space.list(bytes / 16)?,
                    entries: table(space.list(bytes / 32 + PAGE)?),
                    out: assembler(space.list(trace::MOST_BYTES)?),
                    aside: assembler(space.list(trace::MOST_BYTES)?),
                    sequences: Sequences {
                        known: space.list(MOST_SEQUENCES)?,
                        own: space.list(MOST_SEQUENCES)?,
                    },
                    spawns: [0; _],
                },
                regions: Regions {
                    regions: space.list(regions::MOST_REGIONS)?,
                    modules: space.list(regions::MOST_MODULES)?,
                    paths: space.list(256 * regions::MOST_MODULES)?,
                    starts: space.list(2 << 20)?,
                    buffer: space.list(regions::LONGEST_PATH + maps::BUFFER_BYTES)?,
                    wants_lines: None,
                    detours: Default::default(),
                },
                pending: space.list(trace::MOST_EXITS)?,
                landmarks: Landmarks {
                    pause: routines::pause as *const () as u64,
                    lookups: [libc::dlsym as *const () as u64, libc::dlvsym as *const () as u64],
                    helpers: options.helpers,
                    read_import,
                },
                uncounted: options.uncounted,
                unloads: files::changes().unloads,
                gap: None,
                has_left: false,
                space,
            }
        };
        engine.set_up()?;
        Ok(engine)
    }

    fn set_up(&mut self) -> io::Result<()> {
        let Self { cache, units, edges, regions, .. } = self;
        for code in [&cache.hot, &cache.cold] {
            code.make_executable()?;
            code.prefer_huge_pages();
        }
        cache.exits.prefer_huge_pages();
        cache.marks.prefer_huge_pages();
        units.copies.prefer_huge_pages();
        units.blocks.prefer_huge_pages();
        edges.all.prefer_huge_pages();
        cache.install_routines();
        regions.buffer.grow(regions.buffer.room());
        // The decoder allocates its tables at its first use, which must not be inside `malloc`.
        let _ = iced_x86::Decoder::new(64, &[], 0).decode();
        if regions.find(self.landmarks.pause).is_none() {
            return Err(io::Error::other("the process's mappings cannot be read from /proc"));
        }
        // SAFETY: `new` has checked for XSAVE.
        let state_mask = unsafe { _xgetbv(0) } & VECTOR_STATE;
        let parts = (2..8).filter(|part| state_mask >> part & 1 != 0);
        let ends = parts.map(|part| __cpuid_count(0xd, part)).map(|part| part.ebx + part.eax);
        let slots = &mut self.slots.grow(1)[0];
        (slots.state_mask, slots.state_bytes) = (state_mask, ends.fold(576, u32::max).into());
        (slots.code, slots.units) = (cache.address(0), units.hot.address(0));
        (slots.touched, slots.copies) = (units.touched.address(0), units.copies.address(0));
        (slots.edges, slots.epoch) = (edges.all.address(0), 1);
        slots.set_deadline(LONGEST_PERIOD);
        slots.saves_compactly = is_x86_feature_detected!("xsavec");
        slots.enter_rust = routines::enter_rust as *const () as u64;
        self.recover();
        Ok(())
    }

    /// Tells the routines where the tables are, which move as they grow.
    fn publish_tables(&mut self) {
        let slots = &mut self.slots[0];
        (slots.table, slots.table_mask) = self.cache.entries.layout();
        (slots.edge_table, slots.edge_table_mask) = self.edges.by_target.layout();
    }

    /// Returns the address to go on at.
    fn take_exit(&mut self, registers: &mut Registers) -> u64 {
        let (number, key) = (self.slots[0].exit as u32, self.slots[0].key);
        let exit = match number {
            CROSSED => return self.cross(registers),
            RETURNING => {
                self.sample_if_due((self.slots[0].returning >> 8) / size_of::<Hot>() as u32);
                return self.cache.address(at::RESUME);
            }
            MISSED => Exit { key, ..Exit::default() },
            index => self.cache.exits[index as usize],
        };
        if number != MISSED {
            self.slots[0].elapsed = self.slots[0].elapsed.wrapping_add(exit.debt.into());
            self.charge(exit.unit);
        }
        let is_search = |kind| matches!(kind, Kind::Return | Kind::Indirect);
        let parts = Kind::of(exit.key).filter(|&(kind, _)| number != MISSED || is_search(kind));
        let Some((kind, address)) = parts else { return self.leave(exit.key, Gap::Unreadable) };
        registers.rip = address;
        match kind {
            Kind::Unknown => self.leave(address, Gap::Instruction),
            Kind::Syscall => self.syscall(address, registers),
            Kind::Lookup if !self.check_libraries() => {
                self.recheck();
                if !self.touch(exit.unit) {
                    return self.go_to(address);
                }
                self.cache.address(exit.site + 4)
            }
            Kind::Lookup => self.go_to(address),
            _ => self.follow(kind, address, exit),
        }
    }

    /// Where to go on for the code at `address`, with all registers the program's.
    pub fn go_to(&mut self, address: u64) -> u64 {
        self.follow(Kind::Indirect, address, Exit::default())
    }

    /// Translates the target of an exit, and makes the exit's branch lead there from now on.
    fn follow(&mut self, kind: Kind, address: u64, exit: Exit) -> u64 {
        let Some(reached) = self.reach(kind, address, exit) else {
            return self.leave(address, Gap::Unreadable);
        };
        if exit.site != 0 && !reached.has_cleared {
            self.cache.link(exit.site, reached.entry);
        }
        let block = self.units.block(reached.unit, address);
        let (code, debt) = block.map_or((reached.entry, 0), |block| (block.code, block.debt));
        self.slots[0].elapsed = self.slots[0].elapsed.wrapping_sub(debt.into());
        self.cache.address(code)
    }

    /// Translates and touches the code at `address`, if there is any.
    pub fn reach(&mut self, kind: Kind, address: u64, from: Exit) -> Option<Reached> {
        let is_inner = matches!(kind, Kind::Inner | Kind::Stale);
        if self.has_room() {
            let known = (!is_inner).then(|| self.cache.entries.get(kind.key(address))).flatten();
            let unit = match known {
                _ if is_inner => from.unit,
                Some(entry) => entry.unit,
                None => self.units.find(address, &mut self.regions, &self.uncounted)?,
            };
            if self.touch(unit) {
                let known = known.filter(|_| from.debt == 0).map(|known| known.value);
                let entry = known.unwrap_or_else(|| {
                    let Self { cache, units, edges, landmarks, pending, regions, .. } = self;
                    Trace::new(cache, units, edges, regions, landmarks, pending, unit)
                        .enter(kind, address, from.debt)
                });
                // The kernel may read a descriptor after the counter is dropped.
                self.space.keep |= !self.cache.sequences.own.is_empty();
                return Some(Reached { entry, unit, has_cleared: false });
            }
        }
        self.clear();
        let kind = if is_inner { Kind::Indirect } else { kind };
        Some(Reached { has_cleared: true, ..self.reach(kind, address, Exit::default())? })
    }

    fn has_room(&mut self) -> bool {
        let cache = &mut self.cache;
        cache.hot.room().min(cache.cold.room()) >= trace::MOST_BYTES
            && cache.exits.room() >= trace::MOST_EXITS
            && cache.marks.room() >= trace::MOST_MARKS
            && cache.entries.reserve(1)
            && self.edges.all.room() > trace::MOST_EXITS
            && self.edges.by_target.reserve(1)
            && self.regions.regions.room() > 1
            && self.units.has_room(trace::MOST_BLOCKS, trace::MOST_COUNTERS)
    }

    pub fn touch(&mut self, unit: u32) -> bool {
        self.units.touch(unit, &mut self.slots[0])
    }

    pub fn settle(&mut self) {
        self.edges.settle(&mut self.units, &mut self.slots[0].taken);
        self.units.settle(&mut self.slots[0].touched);
    }

    /// Has all code compared with its copy at its next use.
    pub fn recheck(&mut self) {
        self.settle();
        self.slots[0].epoch = self.slots[0].epoch.wrapping_add(1).max(1);
    }

    /// Forgets all translations. No address in the cache is on the program's stack, so this is safe
    /// whenever the translator runs.
    #[cold]
    pub fn clear(&mut self) {
        self.settle();
        self.frames.clear_edges(&mut self.edges, &self.slots[0]);
        self.cache.clear();
        self.units.clear();
        self.regions.clear();
        self.publish_tables();
    }

    /// Starts afresh, even if a signal handler has left the translator in the middle of anything.
    pub fn recover(&mut self) {
        let slots = &mut self.slots[0];
        (slots.elapsed, slots.touched) = (0, self.units.touched.address(0));
        slots.taken = self.edges.taken.address(0);
        self.pending.truncate(0);
        self.samples.clear();
        self.units.tallies.clear();
        self.edges.forget_pairs();
        self.edges.clear();
        self.frames.reset(&self.edges, slots);
        self.clear();
    }

    /// Forgets all translations if a library has been unloaded, and says whether it did.
    pub fn check_libraries(&mut self) -> bool {
        let unloads = files::changes().unloads;
        let has_changed = std::mem::replace(&mut self.unloads, unloads) != unloads;
        if has_changed {
            self.clear();
        }
        has_changed
    }

    /// Lets the thread go on natively at `address`.
    pub fn leave(&mut self, address: u64, gap: Gap) -> u64 {
        (self.gap, self.has_left) = (self.gap.or(Some(gap)), true);
        address
    }
}

fn read_import(address: u64) -> u64 {
    // SAFETY: `Options::uncounted` holds compiled libraries, which call only through their own data.
    unsafe { (address as *const u64).read_unaligned() }
}
