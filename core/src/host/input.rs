//! What a process is compiling, where one process compiles many things.

use crate::Bookkeeping;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

struct Named {
    number: u64,
    thread: usize,
    name: Arc<str>,
}

static CHANGES: AtomicU64 = AtomicU64::new(0);
static OPEN: Mutex<Vec<Named>> = Mutex::new(vec![]);

fn open() -> MutexGuard<'static, Vec<Named>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An address that no other living thread gives.
fn this_thread() -> usize {
    Bookkeeping::address().addr()
}

/// While it lives, the actions that begin belong to an input with its name, such as one kernel.
#[must_use]
pub struct Input(u64);

impl Input {
    /// Names what this thread compiles from now on.
    pub fn enter(name: &str) -> Self {
        let _bookkeeping = Bookkeeping::start();
        let mut open = open();
        let number = CHANGES.fetch_add(1, Relaxed);
        open.push(Named { number, thread: this_thread(), name: name.into() });
        Self(number)
    }

    /// This thread's innermost input. A thread with none, such as one of a pool, is taken to work
    /// for the input that any thread entered last.
    pub fn current() -> Option<Arc<str>> {
        let (open, thread) = (open(), this_thread());
        let own = open.iter().rfind(|named| named.thread == thread);
        own.or(open.last()).map(|named| named.name.clone())
    }

    /// A number that grows whenever [`Self::current`] may have changed, and is quicker to read. It is
    /// 0 until the first input.
    #[inline]
    pub fn changes() -> u64 {
        CHANGES.load(Relaxed)
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        let _bookkeeping = Bookkeeping::start();
        let mut open = open();
        open.retain(|named| named.number != self.0);
        CHANGES.fetch_add(1, Relaxed);
    }
}
