//! Symbolised samples, and the files that are made of them.

use crate::{FOLDED_FILE, PPROF_FILE, SVG_FILE, View, system};
use actprof_stacks::folded;
use actprof_stacks::{Binary, Function, Stacks, Text};
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

/// Stands for the outer frames of a stack that could not be followed to its action.
pub(crate) const TRUNCATED: &str = "[truncated]";
/// With fewer samples, the shape of a flamegraph is chance.
const FEW_SAMPLES: u64 = 10;

/// Stacks with their sample counts and CPU time.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub(crate) stacks: BTreeMap<Stack, Weight>,
    /// The rate that was asked for.
    pub(crate) frequency: u32,
    /// Whether any thread had to use a CPU-time timer.
    pub(crate) used_timer: bool,
    pub(crate) lost: u64,
    /// The sampled executables and libraries, by path.
    pub(crate) binaries: BTreeMap<String, Binary>,
    pub(crate) problems: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stack {
    /// The kinds and names of the open actions, outermost first.
    pub actions: Vec<(String, String)>,
    pub unit: String,
    pub input: Option<Text>,
    /// The native frames, outermost first.
    pub frames: Vec<Arc<Frame>>,
}

/// A place in the code: its function, then those that are inlined there, each with its line.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame(pub Vec<Function>);

impl Frame {
    /// The frame's own function, which holds the inlined ones.
    pub fn function(&self) -> &Function {
        &self.0[0]
    }
}

impl Ord for Frame {
    /// Stacks mostly begin with the same frames, whose names are long.
    fn cmp(&self, other: &Self) -> Ordering {
        if std::ptr::eq(self, other) { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

impl PartialOrd for Frame {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weight {
    pub samples: u64,
    pub nanoseconds: u64,
}

impl std::ops::AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.nanoseconds = self.nanoseconds.saturating_add(other.nanoseconds);
    }
}

impl Profile {
    /// How the warning starts that more samples would make untrue.
    pub const TOO_FEW: &str = "too few samples for a flamegraph";

    /// Reads what [`Self::write`] left in `dir`. The profile is empty if nothing is there.
    pub fn read(dir: &Path) -> io::Result<Self> {
        match std::fs::read(dir.join(PPROF_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => system::decode(&bytes?),
        }
    }

    /// Adds the samples of another profile.
    pub fn merge(&mut self, mut other: Self) {
        if self.stacks.is_empty() {
            self.stacks = std::mem::take(&mut other.stacks);
        }
        // Equal frames become one, or a profile would grow with each run that is added to it.
        let own = self.stacks.keys().flat_map(|stack| &stack.frames);
        let own = own.filter(|_| !other.stacks.is_empty());
        let mut shared: HashMap<_, _> = own.map(|at| (Arc::as_ptr(at), at.clone())).collect();
        let distinct: BTreeSet<_> = shared.drain().map(|(_, frame)| frame).collect();
        for (mut stack, weight) in other.stacks {
            for frame in &mut stack.frames {
                let equal = || distinct.get(frame).unwrap_or(frame).clone();
                *frame = shared.entry(Arc::as_ptr(frame)).or_insert_with(equal).clone();
            }
            *self.stacks.entry(stack).or_default() += weight;
        }
        for (path, binary) in other.binaries {
            self.binaries.entry(path).or_insert_with(|| binary.clone()).merge(binary.clone());
        }
        self.frequency = self.frequency.max(other.frequency);
        self.used_timer |= other.used_timer;
        self.lost += other.lost;
        self.problems.extend(other.problems);
    }

    fn total(&self, counts: impl Fn(&Stack) -> bool) -> Weight {
        let mut total = Weight::default();
        self.stacks.iter().filter(|entry| counts(entry.0)).for_each(|entry| total += *entry.1);
        total
    }

    /// How many samples there are.
    pub fn samples(&self) -> u64 {
        self.total(|_| true).samples
    }

    /// How many of them could not be unwound all the way to their action.
    pub fn truncated(&self) -> u64 {
        let is_cut =
            |stack: &Stack| stack.frames.first().is_some_and(|f| f.function().name == TRUNCATED);
        self.total(is_cut).samples
    }

    /// How many more were due, and were dropped for lack of time or space.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// The CPU time that the samples stand for, in nanoseconds.
    pub fn cpu_nanoseconds(&self) -> u64 {
        self.total(|_| true).nanoseconds
    }

    /// The samples for each second of that time, if there are any.
    pub fn rate(&self) -> Option<f64> {
        let Weight { samples, nanoseconds } = self.total(|_| true);
        (nanoseconds > 0).then(|| samples as f64 * 1e9 / nanoseconds as f64)
    }

    /// `perf-event`, or `cpu-timer` if any samples came from a thread that was denied perf events.
    pub fn clock(&self) -> Option<&'static str> {
        (!self.stacks.is_empty()).then_some(if self.used_timer {
            "cpu-timer"
        } else {
            "perf-event"
        })
    }

    /// One line on the amount of data, the rate reached and the clock.
    pub fn summary(&self) -> String {
        let Some(rate) = self.rate() else { return "no samples".into() };
        let (samples, milliseconds) = (self.samples(), self.cpu_nanoseconds() as f64 / 1e6);
        let mut text = format!("{samples} samples at {rate:.0} Hz, {milliseconds:.0} ms of ");
        text += &if self.used_timer {
            format!("CPU time (CPU timer, as perf events are denied, {} Hz asked)", self.frequency)
        } else {
            "user CPU time".into()
        };
        for (count, what) in [(self.truncated(), "truncated"), (self.lost, "lost")] {
            if count > 0 {
                text += &format!(", {count} {what}");
            }
        }
        text
    }

    /// Doubts about the profile, each with its cause and fix.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> = self.problems.iter().cloned().collect();
        let (samples, lost) = (self.samples(), self.lost);
        if samples < FEW_SAMPLES {
            warnings.push(format!(
                "{} ({samples}): the sampled actions took too little CPU time; run them more \
                 often with --repeat SEL=N",
                Self::TOO_FEW
            ));
        }
        if lost >= FEW_SAMPLES && lost * 20 > samples {
            warnings.push(format!(
                "{lost} samples were lost and {samples} kept, because unwinding could not keep \
                 up or space ran out: lower --frequency"
            ));
        }
        warnings
    }

    /// The stacks as text: the actions, the unit, the native frames and the count.
    pub fn folded(&self) -> String {
        folded::write(&self.by_function())
    }

    /// The flamegraph, with a tower for each action or for each unit. `None` without samples.
    pub fn svg(&self, by_unit: bool) -> io::Result<Option<String>> {
        self.draw(&self.by_function(), by_unit)
    }

    fn draw(&self, stacks: &Stacks, by_unit: bool) -> io::Result<Option<String>> {
        let outermost = self.stacks.keys().filter_map(|stack| stack.actions.first());
        let names: BTreeSet<&str> = outermost.map(|(_, name)| name.as_str()).collect();
        let title = match names.len() {
            ..=3 => Vec::from_iter(names).join(", "),
            count => format!("{count} actions"),
        };
        let view = View { title: &title, subtitle: Some(&self.summary()), by_unit };
        crate::draw_stacks(stacks, crate::SAMPLES, view)
    }

    /// The profile in pprof's format, compressed.
    pub fn pprof(&self) -> io::Result<Vec<u8>> {
        system::encode(self)
    }

    /// Writes the three files into `dir`. Without samples there is no SVG.
    pub fn write(&self, dir: &Path) -> io::Result<()> {
        let stacks = self.by_function();
        self.write_data(&stacks, dir).and_then(|()| self.write_picture(&stacks, dir))
    }

    /// `stacks` must have been made from this profile.
    pub(crate) fn write_data(&self, stacks: &Stacks, dir: &Path) -> io::Result<()> {
        replace(dir, PPROF_FILE, &self.pprof()?)?;
        replace(dir, FOLDED_FILE, folded::write(stacks).as_bytes())
    }

    pub(crate) fn write_picture(&self, stacks: &Stacks, dir: &Path) -> io::Result<()> {
        match self.draw(stacks, false)? {
            Some(svg) => replace(dir, SVG_FILE, svg.as_bytes()),
            // With no samples to draw, an earlier flamegraph is removed, or it would pass for this
            // profile's.
            None if dir.join(SVG_FILE).exists() => std::fs::remove_file(dir.join(SVG_FILE)),
            None => Ok(()),
        }
    }
}

/// Leaves the old file whole if the disk fills.
fn replace(dir: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(dir, create)?;
    file.write_all(bytes)?;
    file.persist(dir.join(name))?;
    Ok(())
}
