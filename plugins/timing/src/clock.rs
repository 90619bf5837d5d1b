//! A clock that is cheaper to read than `Instant`, where the machine has one.

use actprof_arena::monotonic_ns;

/// Calibrating for this long gives a rate good to about 0.01%, and is too short to be noticed.
const CALIBRATION_NS: u64 = 500_000;

pub enum Clock {
    TimeStampCounter { nanoseconds_per_tick: f64 },
    System,
}

impl Default for Clock {
    fn default() -> Self {
        // The kernel has checked that the counter is steady and agrees between cores.
        let source = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
        let sources = std::fs::read_to_string(source).unwrap_or_default();
        if !cfg!(target_arch = "x86_64") || !sources.split_whitespace().any(|name| name == "tsc") {
            return Self::System;
        }
        let (start, start_ticks) = read_both();
        while monotonic_ns() < start + CALIBRATION_NS {}
        let (end, end_ticks) = read_both();
        let ticks = end_ticks.wrapping_sub(start_ticks) as f64;
        Self::TimeStampCounter { nanoseconds_per_tick: (end - start) as f64 / ticks }
    }
}

impl Clock {
    /// The time-stamp counter, at a rate that another process on this machine has measured.
    #[cfg(feature = "plugin")]
    pub fn with_tick(nanoseconds_per_tick: f64) -> Option<Self> {
        let is_usable = cfg!(target_arch = "x86_64") && nanoseconds_per_tick > 0.0;
        is_usable.then_some(Self::TimeStampCounter { nanoseconds_per_tick })
    }

    #[inline]
    pub fn ticks(&self) -> u64 {
        match self {
            Self::TimeStampCounter { .. } => time_stamp(),
            Self::System => monotonic_ns(),
        }
    }

    #[inline]
    pub fn nanoseconds(&self, ticks: u64) -> i64 {
        match self {
            Self::TimeStampCounter { nanoseconds_per_tick } => {
                (ticks as i64 as f64 * nanoseconds_per_tick) as i64
            }
            Self::System => ticks as i64,
        }
    }
}

/// A clock that advances only while the process `pid` uses no processor. Returns `None` if there is
/// no such process.
pub fn idle_ns(pid: u32) -> Option<u64> {
    // This is how Linux numbers the clock of a process's CPU time.
    idle_by((!(pid as i32) << 3) | 2)
}

/// As [`idle_ns`], for this thread.
pub fn thread_idle_ns() -> Option<u64> {
    const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
    idle_by(CLOCK_THREAD_CPUTIME_ID)
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn idle_by(clock: i32) -> Option<u64> {
    let mut used = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to the structure. It bypasses the C library, whose clocks a build
    // may have faked.
    let status = unsafe { libc::syscall(libc::SYS_clock_gettime, clock, &raw mut used) };
    let used_ns = used.tv_sec as u64 * 1_000_000_000 + used.tv_nsec as u64;
    // The offset keeps the difference positive however many threads the process has run.
    (status == 0).then(|| (1 << 62) + monotonic_ns() - used_ns)
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
fn idle_by(_: i32) -> Option<u64> {
    None
}

/// Reads the system's clock and the counter at one moment. It keeps the quickest of several tries,
/// which no preemption has interrupted.
fn read_both() -> (u64, u64) {
    let attempt = || {
        let (before, now, after) = (time_stamp(), monotonic_ns(), time_stamp());
        (after.wrapping_sub(before), now, before.midpoint(after))
    };
    let (_, now, ticks) = (0..8).fold(attempt(), |best, _| best.min(attempt()));
    (now, ticks)
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn time_stamp() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
fn time_stamp() -> u64 {
    unreachable!("only x86-64 chooses the time-stamp counter")
}
