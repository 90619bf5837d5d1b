//! Writes a jump over instructions that other threads may be running, without signalling them.
//!
//! A thread that stood between two of the replaced instructions would go on in the middle of the jump.
//! So the first instruction becomes a jump to itself, in one store, which holds up whoever arrives.
//! Once every other thread is known to be out of the rest, that is written, and then the first bytes.
//!
//! One case is not seen: a thread that a signal interrupted within those instructions, and that stays
//! in its handler for as long as this takes.

use crate::prologue::JUMP_BYTES;
use crate::{Error, Segments};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::thread::sleep;
use std::time::{Duration, Instant};

const JUMP_TO_ITSELF: [u8; 2] = [0xeb, 0xfe];
const CACHE_LINE: usize = 64;
/// A thread that has run for so long has left a few straight instructions, page faults included.
const ENOUGH_RUNNING: Duration = Duration::from_millis(1);
/// A thread that neither sleeps nor runs for so long is stopped, perhaps by a debugger.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_micros(200);

static IS_WRITING: AtomicBool = AtomicBool::new(false);

/// The right to change a loaded file. Two writers on one page would take its write access from each
/// other. A fork or a signal handler would find a half-written jump, so both wait until this is dropped.
pub(crate) struct Writing(libc::sigset_t);

extern "C" fn lock() {
    while IS_WRITING.swap(true, Acquire) {
        sleep(PAUSE);
    }
}

extern "C" fn unlock() {
    IS_WRITING.store(false, Release);
}

impl Writing {
    pub fn begin() -> Self {
        static ONCE: Once = Once::new();
        // SAFETY: the handlers use only an atomic. The sets are plain data, and `drop` restores the mask.
        unsafe {
            ONCE.call_once(|| _ = libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock)));
            let [mut all, mut before] = [std::mem::zeroed(); 2];
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            lock();
            Self(before)
        }
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        unlock();
        // SAFETY: it is the mask that this thread had.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// The ids of the process's other threads. Without `/proc` none is known.
pub(crate) fn others() -> Vec<i32> {
    // The folder has a link for each thread and two of its own. To list it would allocate.
    let links = |folder: std::fs::Metadata| std::os::unix::fs::MetadataExt::nlink(&folder);
    if std::fs::metadata("/proc/self/task").map_or(true, |folder| links(folder) == 3) {
        return vec![];
    }
    // SAFETY: the call takes no pointer.
    let own = unsafe { libc::syscall(libc::SYS_gettid) } as i32;
    let entries = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|&id| id != own).collect()
}

/// The thread's CPU time. `None` if it is gone or sleeps in a system call, which no plan moves.
fn time_if_busy(thread: i32) -> Option<Duration> {
    let status = std::fs::read(format!("/proc/self/task/{thread}/stat")).ok()?;
    let state = status.get(status.iter().rposition(|&byte| byte == b')')? + 2)?;
    let (clock, mut time) = (!thread << 3 | 6, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the call only writes to `time`. That is how the kernel numbers a thread's clock.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (!b"SZX".contains(state)).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

fn wait_for_others_to_move_on() -> Result<(), Error> {
    let started = Instant::now();
    let busy = others().into_iter().filter_map(|thread| Some((thread, time_if_busy(thread)?)));
    for (thread, before) in busy.collect::<Vec<_>>() {
        while time_if_busy(thread).is_some_and(|now| now < before + ENOUGH_RUNNING) {
            if started.elapsed() > PATIENCE {
                return Err(Error::InUse);
            }
            sleep(PAUSE);
        }
    }
    Ok(())
}

/// # Safety
/// `site` must start five bytes of straight code, with an instruction of `first_bytes`, at least two.
/// Nothing may jump into them.
pub(crate) unsafe fn write_among_threads(
    segments: &Segments,
    writing: &Writing,
    site: usize,
    [a, b, rest @ ..]: [u8; JUMP_BYTES],
    first_bytes: usize,
) -> Result<(), Error> {
    if site % CACHE_LINE == CACHE_LINE - 1 {
        return Err(Error::InUse);
    }
    // Taking the write access away interrupts every core that runs this process, and after an interrupt
    // a core fetches its instructions anew. So each step is seen before the next is made.
    let step =
        |write: &mut dyn FnMut()| segments.unprotected(writing, site..site + JUMP_BYTES, write);
    let exchange_start = |bytes: [u8; 2]| {
        let mut word = u16::from_ne_bytes(bytes);
        // SAFETY: the two bytes are writable and lie in one cache line, so they change together.
        step(&mut || unsafe {
            std::arch::asm!("xchg [{}], {:x}", in(reg) site, inout(reg) word, options(nostack));
        })?;
        Ok::<_, Error>(word.to_ne_bytes())
    };
    let earlier = exchange_start(JUMP_TO_ITSELF)?;
    let is_clear = if first_bytes < JUMP_BYTES { wait_for_others_to_move_on() } else { Ok(()) };
    // SAFETY: the bytes are writable, and no thread is at them or can come to them.
    let mut write_rest = || unsafe { ((site + 2) as *mut [u8; 3]).write_volatile(rest) };
    let written = is_clear.and_then(|()| step(&mut write_rest));
    exchange_start(if written.is_ok() { [a, b] } else { earlier })?;
    written
}
