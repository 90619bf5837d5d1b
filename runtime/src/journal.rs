//! Every single attempt of the selected actions, for `actprof bench` and `actprof bisect`.
//!
//! The files pass between one build of actprof and itself, and are no part of a user's results.

use actprof_arena::{Log, LogReader, Writer, files, monotonic_ns};
use actprof_core::{
    Abilities, Action, Handler, Interest, Outcome, PerAction, Scope, Site, Skippable,
};
use anyhow::{Result, ensure};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

const EXTENSION: &str = "journal";
const CAPACITY_BYTES: usize = 1 << 30;

/// An action's kind, name and unit.
pub type Key = [String; 3];

/// One execution of an action, as the journal recorded it.
pub struct Attempt {
    /// The action that was attempted.
    pub key: Arc<Key>,
    /// The run's number, as `#runs` in a selector counts it.
    pub run: u64,
    /// Whether it was a repetition.
    pub extra: bool,
    /// Whether a wildcard may skip it.
    pub optional: bool,
    /// How long it took; `None` if it never ended.
    pub nanoseconds: Option<u64>,
}

fn key(action: &Action) -> Key {
    [action.site().kind.clone(), action.site().name.clone(), action.unit().name.to_string()]
}

fn run(action: &Action) -> u64 {
    action.scope().and_then(Scope::run).unwrap_or(u64::MAX)
}

thread_local!(static WRITER: RefCell<Writer> = RefCell::default());

/// Writes a record as an attempt begins, so that one that crashes is known, and one as it ends.
pub(crate) struct Journal {
    log: Log,
    /// The time of an attempt's first record, which names it, and the time of its true start.
    open: PerAction<(u64, u64)>,
}

impl Journal {
    pub fn create(dir: &Path) -> Result<Self> {
        Ok(Self { log: Log::create(dir, EXTENSION, CAPACITY_BYTES)?, open: PerAction::default() })
    }

    fn write(&self, numbers: &[u64], bytes: &[u8]) {
        let _ = WRITER.try_with(|writer| self.log.push(&mut writer.borrow_mut(), numbers, bytes));
    }
}

impl Handler for Journal {
    fn interest(&self, _: &Site) -> Interest {
        Interest::AskInScope
    }

    fn begin(&self, action: &Action) {
        let (id, optional) = (monotonic_ns(), action.site().skippable == Skippable::Yes);
        let numbers = [id, run(action), action.is_extra().into(), optional.into()];
        self.write(&numbers, &serde_json::to_vec(&key(action)).unwrap_or_default());
        self.open.with_open(|open| open.push((id, monotonic_ns())));
    }

    fn end(&self, _: &Action, _: Outcome) {
        let now = monotonic_ns();
        if let Some((id, start)) = self.open.pop() {
            self.write(&[id, now - start], &[]);
        }
    }
}

/// The attempts in the journals of `dir`, in the order in which they began.
pub fn read(dir: &Path) -> Result<Vec<Attempt>> {
    let (mut begun, mut ended, mut keys) = (vec![], HashMap::new(), HashMap::new());
    for path in files(dir, EXTENSION)? {
        let log = LogReader::open(&path)?;
        ensure!(
            log.lost() == 0,
            "there are too many runs to keep, or the disk is full; select fewer"
        );
        log.for_each(|record| match *record.numbers {
            [id, nanoseconds] => drop(ended.insert((id, record.pid), nanoseconds)),
            [id, run, extra, optional] => {
                let parse = || Arc::new(serde_json::from_slice(record.bytes).unwrap_or_default());
                let key = Arc::clone(keys.entry(record.bytes.to_vec()).or_insert_with(parse));
                let attempt = Attempt {
                    key,
                    run,
                    extra: extra != 0,
                    optional: optional != 0,
                    nanoseconds: None,
                };
                begun.push(((id, record.pid), attempt));
            }
            _ => {}
        });
    }
    begun.sort_by_key(|(id, _)| *id);
    let finish = |(id, attempt)| Attempt { nanoseconds: ended.get(&id).copied(), ..attempt };
    Ok(begun.into_iter().map(finish).collect())
}

/// Lets some runs through, and skips every later run of an optional action.
pub(crate) struct Cutoff(HashMap<Key, u64>);

/// Writes the file that lets `attempts` through.
pub fn write_cutoff(attempts: &[Attempt], path: &Path) -> Result<()> {
    let mut last_runs = HashMap::new();
    for attempt in attempts {
        let last = last_runs.entry(&*attempt.key).or_default();
        *last = attempt.run.max(*last);
    }
    Ok(std::fs::write(path, serde_json::to_vec(&Vec::from_iter(last_runs))?)?)
}

impl Cutoff {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self(serde_json::from_slice::<Vec<_>>(&std::fs::read(path)?)?.into_iter().collect()))
    }
}

impl Handler for Cutoff {
    fn needs(&self) -> Abilities {
        Abilities { skip: true, repeat: false }
    }

    fn interest(&self, site: &Site) -> Interest {
        if site.skippable == Skippable::Yes { Interest::AskInScope } else { Interest::Never }
    }

    fn allows(&self, action: &Action) -> bool {
        self.0.get(&key(action)).is_some_and(|&last| run(action) <= last)
    }
}
