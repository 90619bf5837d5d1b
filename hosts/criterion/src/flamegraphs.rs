//! The sampler as criterion's profiler.

use crate::warn;
use actprof_core::{Action, Error, Handler, Interest, Outcome, Site};
use actprof_pprof::{DEFAULT_FREQUENCY, Sampler};
use criterion::profiler::Profiler;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

/// Samples actions while criterion profiles a benchmark. Give one clone to the stack and one to
/// `Criterion::with_profiler`. The files go to `target/criterion/BENCHMARK/profile`.
#[derive(Clone)]
pub struct Flamegraphs {
    frequency: u32,
    /// Each benchmark gets a new sampler, so that no samples carry over.
    sampler: Arc<RwLock<Option<Sampler>>>,
}

impl Flamegraphs {
    /// Makes a profiler with the default rate. It fails on a system that the sampler does not
    /// support.
    pub fn new() -> Result<Self, Error> {
        Self::with_frequency(DEFAULT_FREQUENCY)
    }

    /// As [`Self::new`], with so many samples a second.
    pub fn with_frequency(frequency: u32) -> Result<Self, Error> {
        // Sampling is tried now, because criterion's later calls cannot return an error.
        Sampler::new(frequency)?;
        Ok(Self { frequency, sampler: Arc::default() })
    }

    fn current(&self) -> RwLockReadGuard<'_, Option<Sampler>> {
        self.sampler.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn replace(&self, sampler: Option<Sampler>) -> Option<Sampler> {
        std::mem::replace(
            &mut self.sampler.write().unwrap_or_else(PoisonError::into_inner),
            sampler,
        )
    }
}

impl Handler for Flamegraphs {
    fn interest(&self, _: &Site) -> Interest {
        Interest::Ask
    }

    fn selects(&self, _: &Action) -> bool {
        self.current().is_some()
    }

    fn begin(&self, action: &Action) {
        self.current().iter().for_each(|sampler| sampler.begin(action));
    }

    fn end(&self, action: &Action, outcome: Outcome) {
        self.current().iter().for_each(|sampler| sampler.end(action, outcome));
    }
}

impl Profiler for Flamegraphs {
    fn start_profiling(&mut self, benchmark: &str, _: &Path) {
        let sampler = Sampler::new(self.frequency);
        self.replace(sampler.inspect_err(|error| warn(&format!("{benchmark}: {error}"))).ok());
    }

    fn stop_profiling(&mut self, benchmark: &str, dir: &Path) {
        let Some(sampler) = self.replace(None) else { return };
        if let Err(error) = write(&sampler, benchmark, dir) {
            warn(&format!("cannot write to {}: {error}", dir.display()));
        }
    }
}

fn write(sampler: &Sampler, benchmark: &str, dir: &Path) -> std::io::Result<()> {
    let profile = sampler.profile()?;
    if profile.samples() == 0 {
        warn(&format!("{benchmark} ran no sampled action; add the Flamegraphs to its stack"));
    } else {
        profile.warnings().iter().for_each(|warning| warn(&format!("{benchmark}: {warning}")));
    }
    std::fs::create_dir_all(dir)?;
    profile.write(dir)
}
