//! Decides when a thread is sampled, so that every moment of its CPU time has the same chance.
//!
//! The clock runs on between actions, because starting it costs more than a small action does. It
//! stops once the thread has been idle for a while, and later resumes in step with its old beat.

use super::clocks::{Event, Timer, scheduler_tick, thread_time};
use super::random;
use actprof_arena::{fork_generation, monotonic_ns};
use std::ffi::c_int;
use std::io;

/// Nanoseconds in which a signal is sure enough to arrive, and below which perf's timer is unfit.
const SHORTEST_WAIT: u64 = 50_000;
/// How many ticks in a row may find that no action has run before the clock stops.
const IDLE_TICKS: u32 = 8;
const SILENT_PERIODS: u64 = 3;

/// How many ticks pass before the period is varied. With a fixed one, a loop of short actions falls
/// into step with the samples, and some of its actions get far more than their share.
const STEADY_TICKS: u32 = 3;

/// What a signal amounts to.
pub enum Tick {
    /// A sample that stands for so many nanoseconds.
    Due(u64),
    /// A sample that must be dropped, or the thread would do nothing but take samples.
    TooSoon,
}

enum Source {
    /// `wait` is the event's period while that is set to reach the beat and not to keep it.
    Event { event: Event, wait: Option<u64>, pace: Pace },
    /// `credit` is the CPU time since a sample was last due.
    Timer { timer: Timer, previous: Option<u64>, credit: u64 },
}

/// A period that wanders around the one asked for.
struct Pace {
    period: u64,
    ticks: u32,
    seed: u64,
}

impl Pace {
    /// Returns the length of the period that has just ended.
    fn advance(&mut self, event: &Event, mean: u64) -> u64 {
        let ended = self.period;
        self.ticks += 1;
        if self.ticks == STEADY_TICKS {
            // Knuth's linear congruential generator, as `random` is not signal-safe.
            self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            self.set(event, mean - mean / 4 + (self.seed >> 32) % (mean / 2));
        }
        ended
    }

    fn set(&mut self, event: &Event, period: u64) {
        (self.period, self.ticks) = (period, 0);
        event.start(period);
    }
}

pub struct Ticker {
    source: Source,
    signal: c_int,
    /// Whether the host closed the event, and no other could be opened.
    is_broken: bool,
    period: u64,
    generation: u32,
    running: bool,
    /// A reading of the thread's clock, plus a period, at which a tick fell or could have.
    beat: u64,
    idle_ticks: u32,
    handled: Option<u64>,
    looked: u64,
}

impl Ticker {
    pub fn open(signal: c_int, period: u64) -> io::Result<Self> {
        // A forked attempt may be over within a period, so even the first tick must fall at random.
        let phase = random() % period;
        let source = match Event::open(signal, period) {
            Ok(event) => {
                Source::Event { event, wait: None, pace: Pace { period, ticks: 0, seed: random() } }
            }
            Err(_) => Source::Timer { timer: Timer::open(signal)?, previous: None, credit: phase },
        };
        let generation = fork_generation();
        Ok(Self {
            source,
            signal,
            is_broken: false,
            period,
            generation,
            running: false,
            beat: phase,
            idle_ticks: 0,
            handled: None,
            looked: 0,
        })
    }

    /// Whether it can serve a sampler with this period.
    #[inline]
    pub fn suits(&self, period: u64) -> bool {
        self.period == period
            && self.generation == fork_generation()
            && !self.is_lost()
            && (self.running
                || !matches!(&self.source, Source::Event { event, .. } if !event.is_open()))
    }

    /// Whether the host has closed the event, so that no more ticks come.
    #[inline]
    pub fn is_lost(&self) -> bool {
        self.is_broken
            || matches!(&self.source, Source::Event { event, .. } if !event.is_pinned() && !event.is_open())
    }

    /// Whether no signal has come for some periods of the wall clock. That is so whenever the thread
    /// sleeps, so it only says when a closer look is due, and says so once for each such stretch.
    #[inline]
    pub fn has_fallen_silent(&mut self) -> bool {
        let now = monotonic_ns();
        let is_silent =
            now > self.handled.unwrap_or(0).max(self.looked) + SILENT_PERIODS * self.period;
        if is_silent {
            self.looked = now;
        }
        is_silent
    }

    pub fn is_timer(&self) -> bool {
        matches!(self.source, Source::Timer { .. })
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    /// An action begins.
    #[inline]
    pub fn run(&mut self) {
        self.idle_ticks = 0;
        if std::mem::replace(&mut self.running, true) {
            return;
        }
        match &mut self.source {
            Source::Event { event, wait, .. } => {
                let since_beat = (thread_time() + self.period - self.beat) % self.period;
                *wait = Some(aim(event, self.period - since_beat));
            }
            Source::Timer { timer, previous, .. } => {
                *previous = None;
                timer.start();
            }
        }
    }

    /// A signal has come.
    pub fn tick(&mut self) -> Option<Tick> {
        if !self.running {
            return None;
        }
        let period = self.period;
        match &mut self.source {
            Source::Event { event, wait, pace } => {
                if !event.is_open() {
                    let Ok(new) = Event::open(self.signal, period) else {
                        self.is_broken = true;
                        return None;
                    };
                    *event = new;
                    pace.set(event, period);
                    return wait.take().is_none().then_some(Tick::Due(period));
                }
                let Some(waited) = wait.take() else {
                    let rested = self.handled.is_none_or(|at| monotonic_ns() >= at + period / 4);
                    let ended = pace.advance(event, period);
                    return Some(if rested { Tick::Due(ended) } else { Tick::TooSoon });
                };
                let late = event.elapsed().saturating_sub(waited);
                if late >= waited {
                    // The tick fell in the kernel, and this is only the short period's repetition.
                    *wait = Some(aim(event, period - late % period));
                    return None;
                }
                pace.set(event, period);
                Some(Tick::Due(period))
            }
            Source::Timer { previous, credit, .. } => {
                let now = thread_time();
                let spent = previous.replace(now).map_or_else(scheduler_tick, |then| now - then);
                let is_due = *credit + spent >= period;
                *credit = (*credit + spent) % period;
                is_due.then_some(Tick::Due(spent.max(period)))
            }
        }
    }

    /// The tick has been dealt with.
    pub fn rest(&mut self, in_action: bool) {
        self.handled = Some(monotonic_ns());
        self.idle_ticks = if in_action { 0 } else { self.idle_ticks + 1 };
        if self.idle_ticks > IDLE_TICKS {
            self.running = false;
            self.beat = thread_time() % self.period;
            match &self.source {
                Source::Event { event, .. } => event.stop(),
                Source::Timer { timer, .. } => timer.stop(),
            }
        }
    }
}

/// Makes the next tick fall `delay` nanoseconds after this returns. Returns the period that it set.
fn aim(event: &Event, delay: u64) -> u64 {
    let padding = if delay < SHORTEST_WAIT { SHORTEST_WAIT } else { 0 };
    event.start(delay + padding);
    let end = monotonic_ns() + padding;
    while monotonic_ns() < end {}
    delay + padding
}
