//! Translations that no thread is using. They outlive threads, since some compilers start a thread
//! for each piece of work.

use actprof_arena::{cpu_time, monotonic_ns};
use libc::CLOCK_PROCESS_CPUTIME_ID;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// More threads than this may be in actions at once, but each further one translates afresh.
const MOST_IDLE: usize = 256;
const LOOK_EVERY: Duration = Duration::from_millis(2);
const LOOKS_PER_ROUND: u32 = 15;
/// Some three seconds. The threads that keep the processors busy may be spinning for this one.
const MOST_ROUNDS: u32 = 100;

thread_local!(static LAST_PLACE: Cell<usize> = const { Cell::new(0) });

pub struct Pool<T> {
    /// These locks are only tried, because a forked child may have inherited one that is held.
    idle: Box<[Mutex<Option<T>>]>,
    /// The idle ones and those in use.
    count: AtomicUsize,
}

impl<T> Pool<T> {
    pub fn new() -> Self {
        Self { idle: (0..MOST_IDLE).map(|_| Mutex::default()).collect(), count: 0.into() }
    }

    /// Starts with the place of the one whose code this core may have.
    fn places(&self) -> impl Iterator<Item = usize> {
        std::iter::once(LAST_PLACE.get()).chain(0..self.idle.len())
    }

    /// Adds one before any thread has asked for it.
    pub fn add(&self, item: T) {
        self.count.fetch_add(1, Relaxed);
        self.put_back(item);
    }

    fn take_idle(&self) -> Option<T> {
        self.places().find_map(|place| self.idle[place].try_lock().ok()?.take())
    }

    /// `None` means that the caller is to make another.
    pub fn take(&self) -> Option<T> {
        let taken = self.take_idle().or_else(|| self.wait());
        self.count.fetch_add(taken.is_none().into(), Relaxed);
        taken
    }

    /// rustc runs more threads than there are processors. While those are all busy, one more thread
    /// would get nothing done sooner, and would translate the same code again.
    #[cold]
    fn wait(&self) -> Option<T> {
        let processors = std::thread::available_parallelism().ok()?.get();
        if self.count.load(Relaxed) < processors {
            return None;
        }
        for _ in 0..MOST_ROUNDS {
            let (start, used) = (monotonic_ns(), cpu_time(CLOCK_PROCESS_CPUTIME_ID));
            for _ in 0..LOOKS_PER_ROUND {
                std::thread::sleep(LOOK_EVERY);
                if let Some(idle) = self.take_idle() {
                    return Some(idle);
                }
            }
            let offered = Duration::from_nanos(monotonic_ns() - start) * processors as u32;
            if cpu_time(CLOCK_PROCESS_CPUTIME_ID).saturating_sub(used) < offered * 2 / 3 {
                break;
            }
        }
        None
    }

    pub fn put_back(&self, item: T) {
        let free = |place: usize| Some((place, self.idle[place].try_lock().ok()?));
        if let Some((place, mut slot)) =
            self.places().filter_map(free).find(|free| free.1.is_none())
        {
            LAST_PLACE.set(place);
            *slot = Some(item);
        }
    }
}

#[test]
fn a_thread_goes_on_although_every_translation_stays_in_use() {
    let pool = Pool::new();
    pool.add('a');
    assert_eq!(pool.take(), Some('a'));
    let processors = std::thread::available_parallelism().map_or(1, usize::from);
    assert!((0..processors).all(|_| pool.take().is_none()));
    pool.put_back('a');
    assert_eq!(pool.take(), Some('a'));
}
