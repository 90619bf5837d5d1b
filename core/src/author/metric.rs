/// What a metric's values measure, which decides how they are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// A number of things.
    Count,
    /// An amount of memory.
    Bytes,
    /// A time.
    Nanoseconds,
}

/// How two values of a metric combine, over runs, threads and processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Merge {
    /// The values add up.
    Sum,
    /// The larger value stays.
    Max,
}

/// What a view may conclude from a metric, beyond showing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Meaning {
    /// A view only shows the metric.
    Plain,
    /// It is a cost of the action, which may be set against the size of the action's input.
    Cost,
    /// It counts samples of CPU time. Each belongs to the innermost action alone, and their stacks
    /// can explain a change in a time.
    TimeSamples,
    /// It is the size of the action's input, summed over its runs.
    InputSize,
    /// It counts the runs that changed their input. `unchanged_COST` is what the others have cost.
    ChangingRuns,
}

/// The one declaration of a number that a handler records. Tables, gates and the page read it.
///
/// ```
/// use actprof_core::{Measure, Merge, Metric};
///
/// const DEPTH: Metric = Metric::new("peak_depth", Measure::Count).exact();
/// assert_eq!(DEPTH.merge(), Merge::Max);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metric<'a> {
    /// Its key in a row. `self_NAME` is `NAME` without the nested actions.
    pub name: &'a str,
    /// Its unit of measurement.
    pub measure: Measure,
    /// Whether the same work always gives the same value, however fast or busy the machine is.
    pub exact: bool,
    /// Whether any value above 0 is a fault of the compiler's, such as a leak.
    pub fault: bool,
    /// Whether it misses the work that an action hands to other threads.
    pub per_thread: bool,
    /// A table is sorted by its metric of the highest rank.
    pub rank: u8,
    /// What a view may conclude from it.
    pub meaning: Meaning,
    /// By default, a limit in percent fails no action that stays under this amount.
    pub floor: i64,
    /// The facts of a result's environment that move it although the compiler is the same,
    /// separated by spaces. Those that move every metric, such as the C library, are not listed.
    pub moved_by: &'a str,
}

impl<'a> Metric<'a> {
    /// The fact that says whether address randomisation was `on` or `off`. A metric that is
    /// [moved by](Self::moved_by) it depends on the layout of the compiler's memory.
    pub const RANDOM_ADDRESSES: &'static str = "address_randomisation";

    /// A metric that varies between runs, of rank 0. A time has a floor of a millisecond.
    pub const fn new(name: &'a str, measure: Measure) -> Self {
        let floor = if matches!(measure, Measure::Nanoseconds) { 1_000_000 } else { 0 };
        let (exact, fault, per_thread, meaning) = (false, false, false, Meaning::Plain);
        Self { name, measure, exact, fault, per_thread, rank: 0, meaning, floor, moved_by: "" }
    }

    /// What is known of a metric that nobody declared: the unit that its name ends in.
    pub fn undeclared(name: &'a str) -> Self {
        let measure = if name.ends_with("_ns") || name.ends_with("-clock") {
            Measure::Nanoseconds
        } else if name.ends_with("_bytes") {
            Measure::Bytes
        } else {
            Measure::Count
        };
        Self::new(name, measure)
    }

    /// Declares that the same work always gives the same value.
    pub const fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    /// Declares that any value above 0 is a fault.
    pub const fn fault(self) -> Self {
        Self { fault: true, ..self }
    }

    /// Declares that it misses the work that an action hands to other threads.
    pub const fn per_thread(self) -> Self {
        Self { per_thread: true, ..self }
    }

    /// Sets the rank, by which a table chooses the metric to sort by.
    pub const fn rank(self, rank: u8) -> Self {
        Self { rank, ..self }
    }

    /// Sets what a view may conclude from it.
    pub const fn meaning(self, meaning: Meaning) -> Self {
        Self { meaning, ..self }
    }

    /// Sets the amount under which a limit in percent fails no action.
    pub const fn floor(self, floor: i64) -> Self {
        Self { floor, ..self }
    }

    /// Sets the facts that move it, separated by spaces.
    pub const fn moved_by(self, moved_by: &'a str) -> Self {
        Self { moved_by, ..self }
    }

    /// Whether it was declared to move with this fact.
    pub fn is_moved_by(&self, fact: &str) -> bool {
        self.moved_by.split(' ').any(|declared| declared == fact)
    }

    /// [`Merge::Max`] if the name starts with `peak_`. The rule is part of the name so that a sink,
    /// or a user's script, can merge values without having the declaration.
    #[inline]
    pub fn merge(&self) -> Merge {
        if self.name.starts_with("peak_") { Merge::Max } else { Merge::Sum }
    }
}

/// Combines two values of a metric by its [merge rule](Metric::merge).
#[inline]
pub fn fold(metric: &str, a: i64, b: i64) -> i64 {
    match Metric::new(metric, Measure::Count).merge() {
        Merge::Sum => a.saturating_add(b),
        Merge::Max => a.max(b),
    }
}
