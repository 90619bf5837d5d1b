//! The public face of an engine.

use crate::Detours;
use crate::engine::Engine;
use crate::faults::{self, Registration};
use crate::routines::{at, pause};
use crate::{Pace, Receiver, WantsLines};
use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

/// How a [`Counter`] is set up.
#[derive(Clone, Debug)]
pub struct Options {
    /// Room for translated code, from 64 KiB to 128 MiB. When it is full, translation starts over.
    /// A counter reserves eight times as much address space, and 34 MiB.
    pub cache_bytes: usize,
    /// The addresses of loaded libraries whose code is followed but not counted.
    pub uncounted: Vec<Range<u64>>,
    /// Functions that run natively when uncounted code calls them as imports. They must return,
    /// and call nothing that pauses or resumes.
    pub helpers: Vec<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self { cache_bytes: 96 << 20, uncounted: vec![], helpers: vec![] }
    }
}

/// A function, as the unwinding tables delimit them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function {
    /// See [`Counter::path`]. 0 stands for all code that is in no ELF file.
    pub module: u32,
    /// The address of its start in that file, or of some part of it if the file has no tables.
    pub address: u64,
}

/// Why a thread went on natively before it paused, so that its count is too low.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Gap {
    /// An invalid instruction, a trap, a transfer to another code segment, or a restartable sequence
    /// that does not run straight through.
    #[error("an instruction could not be translated")]
    Instruction,
    /// A jump to memory that is not listed as readable code.
    #[error("some code could not be read")]
    Unreadable,
    /// A fault was handled, or a handler did not return.
    #[error("a signal handler took over")]
    Signal,
    /// Calls were made from more places than the counter has room for.
    #[error("there was no room to count more calls")]
    Room,
}

/// A cache of translated code with its counts. It serves one thread at a time.
pub struct Counter {
    /// Not a box, because translated code holds its address too.
    engine: NonNull<Engine>,
    registration: Option<Registration>,
    /// A signal handler may have interrupted the translator, and may yet return to it.
    is_interrupted: bool,
}

// SAFETY: nothing in an engine belongs to a thread while it is paused.
unsafe impl Send for Counter {}

impl Counter {
    /// Fails where the system gives no executable memory or no `/proc`.
    pub fn new(options: Options) -> io::Result<Self> {
        let engine = NonNull::from(Box::leak(Box::new(Engine::new(options)?)));
        let mut counter = Self { engine, registration: None, is_interrupted: false };
        counter.engine().slots[0].engine = engine.as_ptr() as u64;
        let registration = Registration::new(engine.as_ptr(), counter.engine().cache.extent());
        let too_many = || io::Error::other(format!("{} counters exist", faults::MOST_ENGINES));
        counter.registration = Some(registration.ok_or_else(too_many)?);
        Ok(counter)
    }

    fn engine(&mut self) -> &mut Engine {
        // SAFETY: the engine is this value's own, and `resume` asks that it is paused.
        unsafe { self.engine.as_mut() }
    }

    /// Runs `body` translated. The count includes a few instructions of this function.
    pub fn count<R>(&mut self, body: impl FnOnce() -> R) -> R {
        struct Running<'a>(&'a mut Counter);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                let was_translated = pause();
                self.0.paused(was_translated);
            }
        }
        self.prepare();
        let running = Running(self);
        // SAFETY: `running` borrows the counter until it has paused.
        unsafe { running.0.resume() };
        body()
    }

    /// Catches up with the libraries and signal handlers of the process. Call it before a series of
    /// [`Self::resume`]s, and not from a signal handler that interrupted the series before.
    pub fn prepare(&mut self) {
        if std::mem::take(&mut self.is_interrupted) {
            self.engine().recover();
        }
        self.recheck();
        self.engine().check_libraries();
        let Engine { frames, edges, slots, .. } = self.engine();
        frames.reset(edges, &mut slots[0]);
        faults::wrap_handlers();
    }

    /// Returns into translated code.
    ///
    /// # Safety
    /// The thread must be running natively. It must call [`pause`] and then [`Self::paused`] before
    /// the counter is used in any other way, or dropped.
    #[inline]
    pub unsafe fn resume(&mut self) {
        // SAFETY: as required above.
        unsafe { self.resumer()() }
    }

    /// The function that [`Self::resume`] calls, for one call by code that cannot call Rust.
    pub fn resumer(&mut self) -> unsafe extern "C" fn() {
        extern "C" fn stay_native() {}
        if self.is_interrupted {
            self.engine().gap = Some(Gap::Signal);
            return stay_native;
        }
        self.engine().has_left = false;
        let routine = self.engine().cache.address(at::RESUME);
        // SAFETY: the routine returns to its caller with every register as it was.
        unsafe { std::mem::transmute::<*const (), unsafe extern "C" fn()>(routine as *const ()) }
    }

    /// Takes what [`pause`] returned.
    #[inline]
    pub fn paused(&mut self, was_translated: bool) {
        if !was_translated && !self.engine().has_left {
            self.is_interrupted = true;
            self.engine().gap = Some(Gap::Signal);
        }
    }

    /// Has all code compared with its translation again, in case native code changed it.
    pub fn recheck(&mut self) {
        if !self.is_interrupted {
            self.engine().recheck();
        }
    }

    /// Counts each block of the files that `wants` takes, and not only each function. Call it
    /// before anything is counted.
    pub fn count_blocks(&mut self, wants: WantsLines) {
        let engine = self.engine();
        engine.clear();
        engine.regions.modules.truncate(0);
        engine.regions.wants_lines = Some(wants);
    }

    /// Counts a function whose start has been moved as if it had not.
    pub fn see_through(&mut self, detours: Detours) {
        let engine = self.engine();
        engine.clear();
        engine.regions.detours = detours;
    }

    /// The instructions that were counted in all, up to the last [`Self::take`].
    pub fn clock(&mut self) -> u64 {
        self.engine().slots[0].clock()
    }

    /// From now on takes samples that continue a series. They hold the calls that were made after
    /// the [clock](Self::clock) read `since`.
    pub fn sample(&mut self, series: Pace, since: u64) {
        let Engine { samples, frames, slots, .. } = self.engine();
        let deadline = samples.resume(series, since, frames.open(&slots[0]), slots[0].clock());
        slots[0].set_deadline(deadline);
    }

    /// How far the series of samples had got at the last [`Self::take`].
    pub fn pace(&mut self) -> Pace {
        let Engine { samples, slots, .. } = self.engine();
        samples.pace(slots[0].clock(), slots[0].deadline)
    }

    /// Hands over each function's count since the last call, and returns their sum. A function whose
    /// blocks are counted comes up once for each.
    #[inline]
    pub fn take(&mut self, mut visit: impl FnMut(Function, u64)) -> u64 {
        self.engine().settle();
        let Engine { units, edges, samples, .. } = self.engine();
        samples.clear();
        edges.take(|_, _, _| {});
        units.tallies.take(|tallies, index, count| visit(tallies.function(index), count))
    }

    /// As [`Self::take`], with blocks, calls and samples. A counter keeps the labels that it is given,
    /// so they must mean the same to each of its receivers.
    #[inline]
    pub fn take_all(&mut self, receiver: &mut impl Receiver) -> u64 {
        self.engine().settle();
        let Engine { units, edges, samples, .. } = self.engine();
        samples.take(edges, &mut units.tallies, receiver);
        edges.take(|edges, pair, times| {
            if receiver.wants_calls() {
                let label = edges.label(pair, &mut units.tallies, receiver);
                receiver.called(label, times);
            }
        });
        units.tallies.take(|tallies, index, count| {
            let label = tallies.label(index, receiver);
            receiver.ran(label, count);
        })
    }

    /// Why the counts since the last call are too low, if they are.
    pub fn take_gap(&mut self) -> Option<Gap> {
        let engine = self.engine();
        engine.gap.take().or(engine.edges.is_full.then_some(Gap::Room))
    }

    /// The file of a [`Function::module`]. Modules are numbered from 1 without holes.
    pub fn path(&self, module: u32) -> Option<&Path> {
        // SAFETY: as in `engine`.
        let path = unsafe { self.engine.as_ref() }.regions.path(module)?;
        Some(Path::new(OsStr::from_bytes(path)))
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.registration = None;
        // SAFETY: `new` leaked this box, and nothing else knows of it now.
        drop(unsafe { Box::from_raw(self.engine.as_ptr()) });
    }
}
