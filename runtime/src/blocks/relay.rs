//! What a block learns from the stacks around it: the notes of hosts, and borrowed numbers.

use crate::notes::{ENVIRONMENT, LOSS};
use actprof_core::select::print_name;
use actprof_core::{Action, Handler, Outcome, PerAction, Sink};
use actprof_plugin::Flag;
use actprof_results::Report;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A host says some things once, such as its version or that it cannot be attached to. So many of
/// them are kept for the blocks to come.
const MOST_REMEMBERED: usize = 200;

/// The sink of a stack that can have blocks inside it.
pub struct Relay {
    sink: Arc<dyn Sink>,
    /// Hosts know only the process's stack.
    hears_hosts: bool,
    /// The keys of the facts that were noted during this block.
    facts: Mutex<BTreeSet<String>>,
}

static LISTENERS: Mutex<Vec<Arc<Relay>>> = Mutex::new(vec![]);
static REMEMBERED: Mutex<BTreeSet<(&str, String)>> = Mutex::new(BTreeSet::new());
static BORROWERS: AtomicUsize = AtomicUsize::new(0);

/// The numbers of one action. `None` says that a metric is partial.
type Numbers = Vec<(&'static str, Option<i64>)>;

#[derive(Default)]
struct Lent {
    pending: Numbers,
    /// The site of the action that ended last on this thread, and its numbers.
    site: Option<usize>,
    ended: Numbers,
}

thread_local!(static LENT: RefCell<Lent> = RefCell::default());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
fn lend(change: impl FnOnce(&mut Lent)) {
    if BORROWERS.load(Relaxed) > 0 {
        let _ = LENT.try_with(|lent| change(&mut lent.borrow_mut()));
    }
}

fn key(fact: &str) -> &str {
    fact.split('=').next().unwrap_or(fact)
}

impl Relay {
    pub fn of_process(sink: Arc<dyn Sink>) -> Self {
        Self { sink, hears_hosts: true, facts: Mutex::default() }
    }

    pub(super) fn of_block(sink: Arc<dyn Sink>) -> Self {
        Self { hears_hosts: false, ..Self::of_process(sink) }
    }

    /// Notes something for this stack's result alone.
    pub(super) fn note_own(&self, topic: &str, text: &str) {
        self.sink.note(topic, text);
    }

    pub(super) fn add_listener(block: &Arc<Self>) {
        lock(&LISTENERS).push(block.clone());
    }

    /// The block now gets what hosts said before it, apart from the facts that they have renewed.
    pub(super) fn remove_listener(block: &Arc<Self>) {
        lock(&LISTENERS).retain(|listener| !Arc::ptr_eq(listener, block));
        let renewed = lock(&block.facts);
        for (topic, text) in lock(&REMEMBERED).iter().filter(|note| !renewed.contains(key(&note.1)))
        {
            block.sink.note(topic, text);
        }
    }

    fn pass_on(topic: &str, text: &str) {
        let lasting =
            [LOSS, ENVIRONMENT, Report::UNATTACHED].into_iter().find(|lasting| *lasting == topic);
        if lasting.is_none() && topic != "warning" {
            return;
        }
        // A forked attempt may have inherited a lock that another thread held.
        let Some(listeners) = (0..1000)
            .find_map(|_| LISTENERS.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
        else {
            return;
        };
        for block in listeners.iter() {
            block.sink.note(topic, text);
            if topic == ENVIRONMENT {
                lock(&block.facts).insert(key(text).into());
            }
        }
        let mut remembered = lock(&REMEMBERED);
        if let Some(topic) = lasting.filter(|_| remembered.len() < MOST_REMEMBERED) {
            remembered.insert((topic, text.into()));
        }
    }
}

impl Sink for Relay {
    fn started(&self, action: &Action) -> u64 {
        self.sink.started(action)
    }

    fn record(&self, action: &Action, metric: &'static str, value: i64) {
        self.sink.record(action, metric, value);
        lend(|lent| lent.pending.push((metric, Some(value))));
    }

    fn record_all(&self, action: &Action, values: &[(&'static str, i64)]) {
        self.sink.record_all(action, values);
        lend(|lent| {
            lent.pending.extend(values.iter().map(|&(metric, value)| (metric, Some(value))))
        });
    }

    fn mark_partial(&self, action: &Action, metric: &'static str) {
        self.sink.mark_partial(action, metric);
        lend(|lent| lent.pending.push((metric, None)));
    }

    fn ended(&self, action: &Action) {
        self.sink.ended(action);
        lend(|lent| {
            // A block that lacks a metric must not hide it from the blocks inside it.
            if lent.site.replace(action.site().id()) != lent.site {
                lent.ended.clear();
            }
            lent.ended.retain(|old| lent.pending.iter().all(|new| new.0 != old.0));
            lent.ended.append(&mut lent.pending);
        });
    }

    fn skipped(&self, action: &Action) {
        self.sink.skipped(action);
    }

    fn note(&self, topic: &str, text: &str) {
        self.sink.note(topic, text);
        if self.hears_hosts {
            Self::pass_on(topic, text);
        }
    }
}

/// Takes a flag's numbers from the older stack that has its handler, and whose actions end first.
pub(super) struct Borrower {
    flag: Flag,
    /// For each open action and each metric, the amount in the actions that ended inside it.
    nested: PerAction<Vec<i64>>,
}

impl Borrower {
    pub fn new(flag: Flag) -> Self {
        BORROWERS.fetch_add(1, Relaxed);
        Self { flag, nested: PerAction::default() }
    }
}

impl Drop for Borrower {
    fn drop(&mut self) {
        BORROWERS.fetch_sub(1, Relaxed);
    }
}

impl Handler for Borrower {
    fn follows_handouts(&self) -> bool {
        self.flag.role.takes_over()
    }

    fn begin(&self, _: &Action) {
        lend(|lent| lent.site = None);
        self.nested.push(vec![0; self.flag.metrics.len()]);
    }

    fn end(&self, action: &Action, _: Outcome) {
        let mut numbers = Numbers::new();
        lend(|lent| {
            if lent.site == Some(action.site().id()) {
                numbers.clone_from(&lent.ended);
            }
        });
        let nested = self.nested.pop().unwrap_or_default();
        let names = Vec::from_iter(self.flag.metrics.iter().map(|metric| metric.name));
        for (index, &name) in names.iter().enumerate() {
            // The other stack may select more, so a self metric is worked out anew.
            let total = names.iter().position(|total| name.strip_prefix("self_") == Some(total));
            let given = numbers.iter().filter(|number| number.0 == names[total.unwrap_or(index)]);
            let amount = given.clone().find_map(|number| number.1);
            if let Some(amount) = amount {
                action.record(name, amount - total.map_or(0, |total| nested[total]));
                self.nested.with_open(|open| open.last_mut().map(|outer| outer[index] += amount));
            } else {
                action.sink().warn(&format!(
                    "--{} of a block takes its numbers from the run around it, which does not select {}; select it there too",
                    self.flag.name,
                    print_name(&action.site().kind, &action.site().name)
                ));
            }
            if amount.is_none() || given.clone().any(|number| number.1.is_none()) {
                action.mark_partial(name);
            }
        }
    }

    fn finish(&self, sink: &dyn Sink) -> Result<(), actprof_core::Error> {
        if !self.flag.outputs.is_empty() {
            sink.warn(&format!(
                "the files of --{} are in the result of the run around this block, which has that flag too",
                self.flag.name
            ));
        }
        Ok(())
    }
}
