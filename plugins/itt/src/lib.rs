//! Emits an ITT task for each action, in the domain `actprof`, with the unit as metadata.
//!
//! It must never know a particular compiler or another plugin.
//!
//! Scope: tasks belong to the thread; [pausing](Itt::pausing) affects the whole collection. Cost: nothing
//! without a collector, since the handler then wants no site; with one, the collector's own.
//! It is tested against Intel's reference collector and a recording one, not against VTune.
//!
//! ```
//! use actprof_core::{Site, Stack};
//! use actprof_itt::Itt;
//!
//! let itt = Itt::new();
//! let collecting = itt.collector().is_ok();
//! let cse = Stack::builder().with(itt).build().hook(Site::pass("cse"));
//! assert_eq!(cse.is_watched(), collecting);
//! assert_eq!(cse.run("main", || 42), Some(42));
//! ```

mod pause;
#[cfg(feature = "plugin")]
pub mod plugin;
#[allow(unsafe_code)]
mod sys;

use actprof_arena::fork_generation;
use actprof_core::{Action, Handler, Interest, Outcome, PerSite, Site};
use pause::Pauser;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use sys::{Domain, Handle};

/// Why no tasks are emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoCollector {
    /// The process was not started by VTune.
    Absent,
    /// `INTEL_LIBITTNOTIFY64` names something that cannot be loaded.
    Broken,
}

/// Emits a task for each action.
pub struct Itt {
    domain: Result<Domain, NoCollector>,
    names: PerSite<Handle>,
    /// Present if collection is to be on only while an action is open.
    pauser: Option<Mutex<Pauser>>,
    /// The fork generation of the process that last ran an action which was no extra attempt.
    compilers_generation: AtomicU32,
}

impl Default for Itt {
    fn default() -> Self {
        Self::new()
    }
}

impl Itt {
    /// Connects to the collector, if the process has one.
    pub fn new() -> Self {
        Self {
            domain: Domain::connect(),
            names: PerSite::default(),
            pauser: None,
            compilers_generation: fork_generation().into(),
        }
    }

    /// Also resumes collection while an action is open on any thread, and pauses it otherwise.
    /// It is meant for `vtune -start-paused` and for long actions: VTune switches slowly.
    pub fn pausing(self) -> Self {
        Self { pauser: Some(Mutex::default()), ..self }
    }

    /// As [`Self::pausing`], for several processes under one collector. Collection is on while any
    /// process that names the same `lock_file` has an action open.
    pub fn pausing_together(self, lock_file: &Path) -> Self {
        let mut pauser = Pauser::default();
        pauser.lock_file = Some(lock_file.into());
        Self { pauser: Some(Mutex::new(pauser)), ..self }
    }

    /// Whether anything receives the tasks.
    pub fn collector(&self) -> Result<(), NoCollector> {
        self.domain.as_ref().map(drop).map_err(|reason| *reason)
    }

    /// The lock is held over the switch, or a late pause could land in another thread's action.
    fn switch(&self, change: fn(&mut Pauser)) {
        if let Some(pauser) = &self.pauser {
            change(&mut pauser.lock().unwrap_or_else(PoisonError::into_inner));
        }
    }

    /// A forked attempt is cut off from every file and mapping that it inherits, the collector's too.
    fn warn_if_forked(&self, action: &Action) {
        if !action.is_extra() {
            self.compilers_generation.store(fork_generation(), Relaxed);
        } else if self.compilers_generation.load(Relaxed) != fork_generation() {
            action.sink().warn(
                "--itt: the extra attempts of --repeat are forked here and cut off from the \
                 collector's files, so it may get the task of the compiler's own run only; use \
                 --perf or --flamegraph, which get every attempt",
            );
        }
    }
}

fn task_name(kind: &str, name: &str) -> String {
    if kind == "pass" { name.into() } else { format!("{kind}:{name}") }
}

impl Handler for Itt {
    fn interest(&self, _: &Site) -> Interest {
        if self.domain.is_ok() { Interest::Always } else { Interest::Never }
    }

    fn begin(&self, action: &Action) {
        let Ok(domain) = &self.domain else { return };
        let site = action.site();
        let name = self.names.get_or_init(site, || Handle::new(&task_name(&site.kind, &site.name)));
        self.warn_if_forked(action);
        self.switch(Pauser::enter);
        domain.begin_task(name, &action.unit().name);
    }

    fn end(&self, _: &Action, _: Outcome) {
        let Ok(domain) = &self.domain else { return };
        domain.end_task();
        self.switch(Pauser::leave);
    }
}
