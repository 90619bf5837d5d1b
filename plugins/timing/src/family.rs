//! How long a process has waited for its timed descendants.
//!
//! A launcher that waits for the real compiler does no work meanwhile, and that time is in the
//! compiler's rows already. So each timed process has a slot in a table that the whole run shares.
//! Around each of its outermost actions, a process reads how long each timed ancestor has been idle,
//! and adds the difference to that ancestor's slot. An ancestor that was working gets nothing.

use crate::clock::idle_ns;
use actprof_arena::{Arena, fork_generation};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

const EXTENSION: &str = "waits";
const SLOTS: usize = 2000;
/// A process takes the first of so many slots, from the one for its id, that no live process has.
const PROBES: usize = 8;
/// Timed ancestors beyond the nearest so many keep their wait.
const MOST_ANCESTORS: usize = 8;

// The words of a slot.
const OWNER: usize = 0;
/// The nanoseconds for which the owner was idle while a descendant was in a timed action.
const WAITED: usize = 1;
/// The owner's [`idle_ns`] up to which that is counted, so that two descendants count it once.
const COUNTED_UNTIL: usize = 2;
/// The time of the outermost actions in the owner's forked copies.
const IN_FORKS: usize = 3;
const SLOT_WORDS: usize = 4;

/// This process's view of the table. It has no lock, since a fork could inherit a held one.
pub struct Family {
    table: Arena,
    /// The fork generation for which `line` holds.
    generation: AtomicU32,
    /// The id of this process and then those of its timed ancestors, each in the high half of a word
    /// that has its slot in the low half. Zeros follow.
    line: [AtomicU64; 1 + MOST_ANCESTORS],
    /// The process that began this program, of which this one may be a forked copy.
    origin: u64,
}

/// For each ancestor, its idle time and the time that it had waited when an action began.
pub struct Visit([(u64, u64); MOST_ANCESTORS]);

fn parent_of(pid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split(' ').nth(2)?.parse().ok().filter(|&parent| parent != 0)
}

fn pid_of(member: u64) -> u32 {
    (member >> 32) as u32
}

impl Family {
    /// The path of the table of a run, which the first caller makes.
    pub fn found(work: &Path) -> Option<PathBuf> {
        let existing = || actprof_arena::files(work, EXTENSION).ok()?.pop();
        existing().or_else(|| {
            Arena::create(work, EXTENSION, 0).ok()?.alloc(SLOTS * SLOT_WORDS)?;
            existing()
        })
    }

    /// Takes a slot in the table, and finds those of the ancestors.
    pub fn join(table: &Path) -> Option<Self> {
        let (table, generation) = (Arena::open(table).ok()?, fork_generation().into());
        let mut family = Self { table, generation, line: Default::default(), origin: 0 };
        family.origin = family.take_slot();
        let ancestors = std::iter::successors(parent_of(std::process::id()), |&pid| parent_of(pid));
        let timed = ancestors.filter_map(|pid| {
            family.candidates(pid).find(|&member| family.read(member, OWNER) == u64::from(pid))
        });
        for (place, member) in family.line.iter().zip([family.origin].into_iter().chain(timed)) {
            place.store(member, Relaxed);
        }
        Some(family)
    }

    fn candidates(&self, pid: u32) -> impl Iterator<Item = u64> {
        (0..PROBES).map(move |probe| u64::from(pid) << 32 | ((pid as usize + probe) % SLOTS) as u64)
    }

    #[inline]
    fn word(&self, member: u64, field: usize) -> Option<&AtomicU64> {
        let at = Arena::FIRST + member as u32 as usize * SLOT_WORDS + field;
        self.table.span(at..at + 1).filter(|_| member != 0)?.first()
    }

    #[inline]
    fn read(&self, member: u64, field: usize) -> u64 {
        self.word(member, field).map_or(0, |word| word.load(Relaxed))
    }

    /// Takes an empty slot for this process. Returns 0 if none is free.
    fn take_slot(&self) -> u64 {
        let pid = std::process::id();
        let is_free =
            |owner| owner == 0 || owner == u64::from(pid) || idle_ns(owner as u32).is_none();
        let take = |&member: &u64| {
            let take = |owner| is_free(owner).then_some(pid.into());
            self.word(member, OWNER)
                .is_some_and(|owner| owner.fetch_update(Relaxed, Relaxed, take).is_ok())
        };
        let member = self.candidates(pid).find(take).unwrap_or(0);
        for field in [WAITED, COUNTED_UNTIL, IN_FORKS] {
            self.word(member, field).inspect(|word| word.store(0, Relaxed));
        }
        member
    }

    /// In a forked copy, the process that it was copied from becomes the nearest ancestor.
    #[inline]
    pub fn notice_fork(&self, generation: u32) {
        if self.generation.load(Relaxed) != generation
            && self.generation.swap(generation, Relaxed) != generation
        {
            self.line.iter().fold(self.take_slot(), |nearer, place| place.swap(nearer, Relaxed));
        }
    }

    /// How long this process has waited so far.
    #[inline]
    pub fn waited_ns(&self) -> u64 {
        self.read(self.line[0].load(Relaxed), WAITED)
    }

    /// How long the forked copies have been in timed actions.
    pub fn in_forks_ns(&self) -> u64 {
        self.read(self.origin, IN_FORKS)
    }

    fn ancestors(&self) -> impl Iterator<Item = (usize, u64, u64)> {
        let members = self.line[1..].iter().map(|member| member.load(Relaxed)).enumerate();
        let members = members.filter(|&(_, member)| member != 0);
        members.filter_map(|(index, member)| Some((index, member, idle_ns(pid_of(member))?)))
    }

    /// An outermost action of this process begins. Returns `None` if no process can be waiting for it.
    #[inline]
    pub fn begin_visit(&self) -> Option<Visit> {
        (self.line[1].load(Relaxed) != 0).then(|| {
            let mut visit = Visit([(u64::MAX, 0); _]);
            for (index, member, idle) in self.ancestors() {
                visit.0[index] = (idle, self.read(member, WAITED));
            }
            visit
        })
    }

    /// That action has ended, and had a time of `wall_ns`.
    pub fn end_visit(&self, visit: &Visit, wall_ns: i64) {
        for (index, member, idle) in self.ancestors() {
            let (idle_before, waited_before) = visit.0[index];
            let words = self.word(member, WAITED).zip(self.word(member, COUNTED_UNTIL));
            let Some((waited, until)) = words else { continue };
            let uncounted = idle.saturating_sub(until.fetch_max(idle, Relaxed).max(idle_before));
            // A shorter action of another descendant may have ended meanwhile, and moved the mark
            // past the start of this one.
            if waited.fetch_add(uncounted, Relaxed) != waited_before {
                waited.fetch_max(
                    waited_before.saturating_add(idle.saturating_sub(idle_before)),
                    Relaxed,
                );
            }
        }
        if self.line[0].load(Relaxed) != self.origin {
            self.word(self.origin, IN_FORKS)
                .inspect(|sum| _ = sum.fetch_add(wall_ns as u64, Relaxed));
        }
    }
}
