//! Leak checks at the edges of actions.
//!
//! A check covers the whole process. What one finds beyond the last one is charged to the innermost
//! action that ran in between, and threads take turns so that there is only one such action.

mod checker;
#[allow(unsafe_code)]
mod sanitizer;
mod turns;

pub use sanitizer::read_sanitizer_findings;

use crate::findings::{Zone, marks};
use actprof_arena::thread_id;
use actprof_core::{Action, Error, Handler, Interest, Outcome, Site};
use checker::Checker;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use turns::Turns;

/// The bytes of blocks that became definitely lost, and of those that only they point to.
pub const LEAKED_BYTES: &str = "leaked_bytes";

/// Records [`LEAKED_BYTES`], and marks each action in Memcheck's output for
/// [`read_xml`](crate::findings::read_xml). A stack may hold only one.
pub struct Leaks(Arc<Shared>);

struct Shared {
    turns: Turns,
    books: Mutex<Books>,
}

struct Books {
    checker: Checker,
    pid: u32,
    /// What was lost at the last check, if that worked.
    lost: Option<u64>,
    /// The thread that has been running since the last check.
    running: u32,
    /// Each thread's open actions, outermost first.
    open: BTreeMap<u32, Vec<Account>>,
}

struct Account {
    zone: Zone,
    /// The bytes that the action has leaked so far, or `None` if a check failed.
    leaked: Option<u64>,
    /// Whether memory was lost while another thread ran too, which may be what leaked it.
    is_doubtful: bool,
}

impl Leaks {
    /// The options that `valgrind` needs, beside `--xml-file` for the stacks and other errors.
    pub const OPTIONS: [&str; 7] = [
        "--tool=memcheck",
        "--xml=yes",
        "--fair-sched=yes",
        "--error-limit=no",
        "--num-callers=24",
        "--show-leak-kinds=definite",
        "--errors-for-leak-kinds=none",
    ];

    /// Uses LeakSanitizer where the process has it, and leaves its stacks in `dir` for
    /// [`read_sanitizer_findings`]. Otherwise fails unless the process runs under Memcheck.
    pub fn new(dir: &Path) -> Result<Self, Error> {
        let (checker, pid) = (Checker::new(dir)?, std::process::id());
        let books = Books { checker, pid, lost: None, running: 0, open: BTreeMap::new() };
        Ok(Self(Arc::new(Shared { turns: Turns::default(), books: Mutex::new(books) })))
    }

    /// The name of the leak checker in use: `memcheck` or `lsan`.
    pub fn tool(&self) -> &'static str {
        self.0.books.lock().unwrap_or_else(PoisonError::into_inner).checker.name()
    }

    /// A handler to stack unrestricted beside this one. It makes unselected passes wait for their
    /// thread's turn, so that their leaks are not charged to a selected one. It selects nothing.
    pub fn watch(&self) -> impl Handler + use<> {
        Watch(self.0.clone())
    }
}

impl Shared {
    /// Waits for this thread's turn, and gives `work` the books and the thread's number.
    fn in_turn<R>(&self, work: impl FnOnce(&mut Books, u32) -> R) -> R {
        let thread = thread_id();
        let _turn = self.turns.take(thread);
        let mut books = self.books.lock().unwrap_or_else(PoisonError::into_inner);
        // A forked child forgets the actions that were open at the fork, since the parent counts them.
        if std::mem::replace(&mut books.pid, std::process::id()) != books.pid {
            books.open.clear();
        }
        let result = work(&mut books, thread);
        books.running = thread;
        books.open.retain(|_, accounts| !accounts.is_empty());
        result
    }

    fn settle(&self, books: &mut Books, action: &Action) {
        let Books { checker, lost, running, open, .. } = books;
        let is_crowded = open.keys().any(|thread| thread != running) || self.turns.were_broken();
        let charged = open.get_mut(running).and_then(|accounts| accounts.last_mut());
        let now = checker.lost_bytes(charged.as_ref().map(|account| &account.zone));
        let warn = |error: &_| action.sink().warn(&format!("a leak check failed: {error}"));
        let now = now.inspect_err(warn).ok();
        let before = std::mem::replace(lost, now);
        // The total falls when a program brings back a pointer that it had hidden.
        let added = now.zip(before).map(|(now, before)| now.saturating_sub(before));
        if let Some(account) = charged {
            account.leaked = account.leaked.zip(added).map(|(leaked, added)| leaked + added);
        }
        if is_crowded && added != Some(0) {
            let innermost = open.values_mut().filter_map(|accounts| accounts.last_mut());
            innermost.for_each(|account| account.is_doubtful = true);
        }
    }
}

impl Handler for Leaks {
    fn begin(&self, action: &Action) {
        self.0.in_turn(|books, thread| {
            self.0.settle(books, action);
            let account = Account { zone: Zone::of(action), leaked: Some(0), is_doubtful: false };
            books.open.entry(thread).or_default().push(account);
        });
        marks::begin(action);
    }

    fn end(&self, action: &Action, _: Outcome) {
        marks::end(action);
        let account = self.0.in_turn(|books, thread| {
            books.open.get(&thread)?;
            self.0.settle(books, action);
            books.open.get_mut(&thread)?.pop()
        });
        let Some(Account { leaked, is_doubtful, .. }) = account else { return };
        if let Some(leaked) = leaked {
            action.record(LEAKED_BYTES, leaked as i64);
        }
        if is_doubtful || leaked.is_none() {
            action.mark_partial(LEAKED_BYTES);
        }
        if is_doubtful {
            action.sink().warn(
                "memory was lost while several threads were at work, so the leaked_bytes marked \
                 partial may be another action's; turn the compiler's threads off",
            );
        }
    }
}

struct Watch(Arc<Shared>);

impl Handler for Watch {
    fn interest(&self, site: &Site) -> Interest {
        if site.kind == "pass" { Interest::Ask } else { Interest::Never }
    }

    fn selects(&self, action: &Action) -> bool {
        marks::mute_outside_actions();
        self.0.in_turn(|books, thread| {
            if books.running != thread && !books.open.is_empty() {
                self.0.settle(books, action);
            }
        });
        false
    }
}
