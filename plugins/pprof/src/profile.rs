//! Symbolised samples, and the files that are made of them.

use crate::{FOLDED_FILE, PPROF_FILE, SVG_FILE, View, folded, system};
use std::collections::{BTreeMap, BTreeSet};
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
    pub(crate) problems: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stack {
    /// Kinds and names, outermost first.
    pub actions: Vec<(String, String)>,
    pub unit: String,
    /// Outermost first.
    pub frames: Vec<Arc<Frame>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Frame {
    pub name: String,
    /// The path of its executable or library, or empty.
    pub file: String,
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
    pub fn merge(&mut self, other: Self) {
        for (stack, weight) in other.stacks {
            *self.stacks.entry(stack).or_default() += weight;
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
        let is_cut = |stack: &Stack| stack.frames.first().is_some_and(|f| f.name == TRUNCATED);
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
        let mut lines = BTreeMap::<String, u64>::new();
        for (stack, weight) in &self.stacks {
            let actions = stack.actions.iter().map(|(kind, name)| format!("[{kind}] {name}"));
            let labels = actions.chain([format!("{} {}", folded::UNIT, stack.unit)]);
            let native = stack.frames.iter().map(|frame| folded::frame(&frame.name));
            let frames: Vec<_> = labels.map(|label| folded::frame(&label)).chain(native).collect();
            *lines.entry(frames.join(";")).or_default() += weight.samples;
        }
        lines.iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
    }

    /// The flamegraph, with a tower for each action or for each unit. `None` without samples.
    pub fn svg(&self, by_unit: bool) -> io::Result<Option<String>> {
        self.draw(&self.folded(), by_unit)
    }

    fn draw(&self, folded: &str, by_unit: bool) -> io::Result<Option<String>> {
        let outermost = self.stacks.keys().filter_map(|stack| stack.actions.first());
        let names: BTreeSet<&str> = outermost.map(|(_, name)| name.as_str()).collect();
        let title = match names.len() {
            ..=3 => Vec::from_iter(names).join(", "),
            count => format!("{count} actions"),
        };
        crate::svg(folded, View { title: &title, subtitle: Some(&self.summary()), by_unit })
    }

    /// The profile in pprof's format, compressed.
    pub fn pprof(&self) -> io::Result<Vec<u8>> {
        system::encode(self)
    }

    /// Writes the three files into `dir`. Without samples there is no SVG.
    pub fn write(&self, dir: &Path) -> io::Result<()> {
        let folded = self.folded();
        replace(dir, PPROF_FILE, &self.pprof()?)?;
        replace(dir, FOLDED_FILE, folded.as_bytes())?;
        match self.draw(&folded, false)? {
            Some(svg) => replace(dir, SVG_FILE, svg.as_bytes()),
            // An earlier picture would pass for this profile's.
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
