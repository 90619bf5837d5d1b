//! What happens when translated code takes an exit.

use crate::assembler::Assembler;
use crate::cache::{Cache, Exit, Kind, MOST_HOT_BYTES};
use crate::memory::{List, PAGE, Space};
use crate::regions::{self, Regions};
use crate::routines::{self, MISSED, Registers, Slots};
use crate::table::Table;
use crate::trace::{self, Landmarks, Trace};
use crate::units::Units;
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

/// # Safety
/// Only for `enter_rust`. A thread that is cancelled in a system call unwinds through it.
pub unsafe extern "C-unwind" fn on_exit(engine: *mut Engine, registers: *mut Registers) {
    // SAFETY: while a thread runs an engine's code, nothing else uses the engine.
    let (engine, registers) = unsafe { (&mut *engine, &mut *registers) };
    engine.slots[0].next = engine.take_exit(registers);
}

impl Engine {
    pub fn new(options: Options) -> io::Result<Self> {
        if sys::has_shadow_stack() || !is_x86_feature_detected!("xsave") {
            let reason = "it needs a processor with XSAVE, and a thread without a shadow stack";
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let bytes = options.cache_bytes.clamp(LEAST_CACHE_BYTES, MOST_HOT_BYTES);
        let (units, functions) = (bytes / 256, (bytes / 256).max(1 << 16));
        let mut space = Space::reserve(4 * bytes + (16 << 20), 32)?;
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
                    tallies: space.list(functions)?,
                    by_function: table(space.list(4 * functions + PAGE)?),
                    nonzero: space.list(functions)?,
                },
                cache: Cache {
                    hot,
                    cold,
                    exits: space.list(bytes / 64)?,
                    marks: space.list(bytes / 16)?,
                    entries: table(space.list(bytes / 32 + PAGE)?),
                    out: assembler(space.list(trace::MOST_BYTES)?),
                    aside: assembler(space.list(trace::MOST_BYTES)?),
                    spawns: [0; _],
                },
                regions: Regions {
                    regions: space.list(regions::MOST_REGIONS)?,
                    modules: space.list(regions::MOST_MODULES)?,
                    paths: space.list(256 * regions::MOST_MODULES)?,
                    starts: space.list(2 << 20)?,
                    buffer: space.list(regions::LONGEST_PATH + maps::BUFFER_BYTES)?,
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
        let Self { cache, units, regions, .. } = self;
        for code in [&cache.hot, &cache.cold] {
            code.make_executable()?;
            code.prefer_huge_pages();
        }
        cache.exits.prefer_huge_pages();
        cache.marks.prefer_huge_pages();
        units.copies.prefer_huge_pages();
        units.blocks.prefer_huge_pages();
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
        (slots.table, slots.table_mask) = cache.entries.layout();
        slots.touched = units.touched.address(0);
        slots.enter_rust = routines::enter_rust as *const () as u64;
        Ok(())
    }

    /// Returns the address to go on at.
    fn take_exit(&mut self, registers: &mut Registers) -> u64 {
        let slots = self.slots[0];
        let exit = match slots.exit as u32 {
            MISSED => Exit { key: slots.key, site: 0, unit: 0 },
            index => self.cache.exits[index as usize],
        };
        let is_search = |kind| matches!(kind, Kind::Return | Kind::Call | Kind::Indirect);
        let parts =
            Kind::of(exit.key).filter(|&(kind, _)| slots.exit as u32 != MISSED || is_search(kind));
        let Some((kind, address)) = parts else { return self.leave(exit.key, Gap::Unreadable) };
        if kind == Kind::Call {
            // SAFETY: the translated call has just pushed that word.
            unsafe { *(registers.stack_pointer() as *mut u64) = registers.rcx };
            registers.rcx = slots.spill;
        }
        registers.rip = address;
        match kind {
            Kind::Unknown => self.leave(address, Gap::Instruction),
            Kind::Syscall => self.syscall(address, registers),
            Kind::Lookup if !self.check_libraries() => {
                self.settle();
                let past_exit = self.cache.address(exit.site + 4);
                if self.touch(exit.unit) { past_exit } else { self.restart(address) }
            }
            Kind::Lookup => self.go_to(address),
            _ => self.follow(kind, address, exit),
        }
    }

    /// Where to go on for the code at `address`, with all registers the program's.
    pub fn go_to(&mut self, address: u64) -> u64 {
        self.follow(Kind::Indirect, address, Exit { key: 0, site: 0, unit: 0 })
    }

    /// Translates the target of an exit, and makes the exit's branch lead there from now on.
    fn follow(&mut self, kind: Kind, address: u64, exit: Exit) -> u64 {
        if !self.has_room() {
            return self.restart(address);
        }
        let is_inner = matches!(kind, Kind::Inner | Kind::Stale);
        let known = (!is_inner).then(|| self.cache.entries.get(kind.key(address)));
        let unit = match known.flatten() {
            _ if is_inner => Some(exit.unit),
            // A return may land just past the end of the unit that made the call.
            Some(entry) if kind != Kind::Return => Some(entry.unit),
            _ => self.units.find(address, &mut self.regions, &self.uncounted),
        };
        let Some(unit) = unit else { return self.leave(address, Gap::Unreadable) };
        if !self.touch(unit) {
            return self.restart(address);
        }
        let known = known.flatten().map(|entry| entry.value).zip(self.units.block(unit, address));
        let (entry, block) = known.unwrap_or_else(|| {
            let Self { cache, units, landmarks, pending, .. } = self;
            Trace::new(cache, units, landmarks, pending, unit).enter(kind, address)
        });
        if exit.site != 0 {
            self.cache.link(exit.site, entry);
        }
        self.cache.address(block)
    }

    fn has_room(&mut self) -> bool {
        let cache = &mut self.cache;
        let has_room = cache.hot.room().min(cache.cold.room()) >= trace::MOST_BYTES
            && cache.exits.room() >= trace::MOST_EXITS
            && cache.marks.room() >= trace::MOST_MARKS
            && cache.entries.reserve(trace::MOST_EXITS)
            && self.regions.regions.room() > 0
            && self.units.has_room(trace::MOST_BLOCKS);
        (self.slots[0].table, self.slots[0].table_mask) = cache.entries.layout();
        has_room
    }

    fn touch(&mut self, unit: u32) -> bool {
        self.units.touch(unit, &mut self.slots[0].touched)
    }

    pub fn settle(&mut self) {
        self.units.settle(&mut self.slots[0].touched);
    }

    /// Forgets all translations. No address in the cache is on the stack, so this is safe whenever
    /// the translator runs.
    #[cold]
    pub fn clear(&mut self) {
        self.settle();
        self.cache.clear();
        self.units.clear();
        self.regions.clear();
        (self.slots[0].table, self.slots[0].table_mask) = self.cache.entries.layout();
    }

    /// Starts afresh after a signal handler has left the translator in the middle of anything.
    pub fn recover(&mut self) {
        self.pending.truncate(0);
        self.clear();
        self.units.forget_counts();
    }

    fn restart(&mut self, address: u64) -> u64 {
        self.clear();
        self.go_to(address)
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
