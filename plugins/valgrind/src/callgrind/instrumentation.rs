//! When Callgrind instruments the process.
//!
//! Code runs several times faster without instrumentation, but every switch throws away all
//! translated code. The counts are the same either way, so this is only about speed.

use crate::requests::callgrind;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// About what it costs a large compiler to translate its code again, twice.
const WORTH_A_SWITCH: Duration = Duration::from_millis(1500);

/// Valgrind switches instrumentation for the whole process, so all threads share this state.
static STATE: Mutex<State> =
    Mutex::new(State { on: false, zones: 0, threads_inside: 0, idle_since: None });

struct State {
    on: bool,
    zones: u64,
    threads_inside: usize,
    idle_since: Option<Instant>,
}

impl State {
    fn stop(&mut self) {
        callgrind::stop_instrumentation();
        (self.on, self.idle_since) = (false, None);
    }
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread is about to open its outermost zone.
pub fn enter() {
    let mut state = state();
    (state.zones, state.threads_inside, state.idle_since) =
        (state.zones + 1, state.threads_inside + 1, None);
    if !std::mem::replace(&mut state.on, true) {
        callgrind::start_instrumentation();
    }
}

/// A thread has closed its outermost zone.
pub fn leave() {
    let mut state = state();
    state.threads_inside -= 1;
    if state.zones == 1 {
        // The first zone may well be the only one, so the rest of the compile runs uninstrumented.
        state.stop();
    } else if state.threads_inside == 0 {
        state.idle_since = Some(Instant::now());
    }
}

/// Stops once waiting for the next zone has cost as much as a switch would.
pub fn stop_if_idle() {
    let mut state = state();
    if state.idle_since.is_some_and(|since| since.elapsed() > WORTH_A_SWITCH) {
        state.stop();
    }
}
