//! Whether an action can begin at the moment at which a watched function is called.
//!
//! The library has a heap of its own, but the C library calls `malloc` on its behalf when a thread first
//! uses a thread-local value or a handler. So a function's first call on a thread looks at the stack,
//! and goes unseen if the allocator may be at work further up.

use actprof_attach::patch::{Call, Memory};
use actprof_core::Bookkeeping;
use actprof_process::files;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

/// Handlers need this much stack.
const LEAST_ROOM: usize = if cfg!(debug_assertions) { 64 << 10 } else { 24 << 10 };
const MOST_FRAMES: usize = 64;
const PAGE: usize = 4096;

/// Why a call goes unseen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// actprof itself made it, so nothing of the compiler's is missed.
    OwnCall,
    Unsafe,
}

struct Landmarks {
    /// Set on the threads whose thread-local values exist. To read a key allocates nothing.
    key: libc::pthread_key_t,
    c_library: Range<usize>,
    allocator: [usize; 6],
    /// The C library's functions in which a signal is expected, and no lock is held.
    waits: [usize; 7],
}

static LANDMARKS: OnceLock<Option<Landmarks>> = OnceLock::new();

thread_local! {
    /// A bit for each watcher that has begun an action on this thread, by its number.
    static HAS_BEGUN: [Cell<u64>; 16] = const { [const { Cell::new(0) }; _] };
    /// Some pages of stack that had room, since asking takes a system call.
    static ROOMY_PAGES: [Cell<usize>; 16] = const { [const { Cell::new(0) }; _] };
}

/// Call it before any function is watched.
pub fn prepare() {
    macro_rules! addresses {
        ($($function:ident)*) => { [$(libc::$function as *const () as usize),*] };
    }
    LANDMARKS.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the call only writes to `key`.
        (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then_some(())?;
        let [in_c_library] = addresses!(gnu_get_libc_version);
        let c_library = files::find_map(|file| {
            let mut segments = file.segments(libc::PT_LOAD).map(|segment| segment.addresses);
            segments.find(|addresses| addresses.contains(&in_c_library))
        })?;
        Some(Landmarks {
            key,
            c_library,
            allocator: addresses!(malloc calloc realloc free posix_memalign aligned_alloc),
            waits: addresses!(raise kill pthread_kill pause sigsuspend clock_nanosleep pthread_sigmask),
        })
    });
    note_thread();
}

/// Says that this thread has used its thread-local values.
pub fn note_thread() {
    if let Some(Some(landmarks)) = LANDMARKS.get() {
        // SAFETY: the key exists, and its value is never followed.
        unsafe { libc::pthread_setspecific(landmarks.key, std::ptr::dangling()) };
    }
}

/// Whether the watcher with this number may begin an action for `call`.
pub fn check(watcher: usize, call: Call) -> Result<(), Refusal> {
    let landmarks = LANDMARKS.get().and_then(Option::as_ref).ok_or(Refusal::Unsafe)?;
    // SAFETY: the key exists.
    if unsafe { libc::pthread_getspecific(landmarks.key) }.is_null() {
        if !has_room(call.place) || !Callers::find(landmarks).allow_malloc() {
            return Err(Refusal::Unsafe);
        }
        // This first use allocates, so the allocator's own calls must still find the key unset.
        std::hint::black_box(Bookkeeping::is_active());
        note_thread();
    }
    if Bookkeeping::is_active() {
        let is_interrupted = !has_room(call.place) || Callers::find(landmarks).has_signal;
        return Err(if is_interrupted { Refusal::Unsafe } else { Refusal::OwnCall });
    }
    let (page, bit) = (call.place / PAGE, 1 << (watcher % 64));
    HAS_BEGUN.with(|has_begun| {
        ROOMY_PAGES.with(|pages| {
            let (word, known) =
                (&has_begun[watcher / 64 % has_begun.len()], &pages[page % pages.len()]);
            let is_first = word.get() & bit == 0;
            if is_first || known.get() != page {
                let _bookkeeping = Bookkeeping::start();
                if !has_room(call.place) || is_first && !Callers::find(landmarks).allow_malloc() {
                    return Err(Refusal::Unsafe);
                }
                word.set(word.get() | bit);
                known.set(page);
            }
            Ok(())
        })
    })
}

fn has_room(place: usize) -> bool {
    // SAFETY: zeros are a valid `stack_t`, which the call only fills in.
    let alternate = unsafe {
        let mut alternate: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut alternate);
        alternate
    };
    place.wrapping_sub(alternate.ss_sp.addr()) >= alternate.ss_size.min(LEAST_ROOM)
        && !is_near_guard(place)
}

/// Whether the page that guards a thread's stack lies just below `place`. The first thread's stack has
/// none, and grows as it is used.
fn is_near_guard(place: usize) -> bool {
    let is_readable = |address: usize| Memory::copy(address, &mut [0]) == 1;
    // SAFETY: these calls take no pointer.
    let is_first_thread = unsafe { libc::syscall(libc::SYS_gettid) == i64::from(libc::getpid()) };
    let mut below = (PAGE..=LEAST_ROOM).step_by(PAGE).map(|depth| place.wrapping_sub(depth));
    !is_first_thread && is_readable(place) && !below.all(is_readable)
}

/// What the nearest frames on this thread's stack are doing.
struct Callers<'a> {
    landmarks: &'a Landmarks,
    frames: usize,
    has_signal: bool,
    has_allocator: bool,
    /// Whether a signal came while the C library was working. Its allocator makes tail calls, so no
    /// frame need name it.
    has_busy_c_library: bool,
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, was_interrupted: &mut c_int) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

impl<'a> Callers<'a> {
    fn find(landmarks: &'a Landmarks) -> Self {
        unsafe extern "C" fn visit(frame: *mut c_void, callers: *mut c_void) -> c_int {
            let mut was_interrupted = 0;
            // SAFETY: the unwinder passes its own frame, and the pointer below.
            let (callers, address, function) = unsafe {
                let address = _Unwind_GetIPInfo(frame, &mut was_interrupted);
                (&mut *callers.cast::<Callers>(), address, _Unwind_GetRegionStart(frame))
            };
            let Landmarks { c_library, allocator, waits, .. } = callers.landmarks;
            callers.has_signal |= was_interrupted != 0;
            callers.has_busy_c_library |= was_interrupted != 0 && c_library.contains(&address);
            callers.has_busy_c_library &= !waits.contains(&function);
            callers.has_allocator |= allocator.contains(&function);
            callers.frames += 1;
            (callers.frames == MOST_FRAMES).into()
        }
        let (has_signal, has_allocator, has_busy_c_library) = (false, false, false);
        let mut callers =
            Self { landmarks, frames: 0, has_signal, has_allocator, has_busy_c_library };
        // SAFETY: `callers` outlives the call.
        unsafe { _Unwind_Backtrace(visit, (&raw mut callers).cast()) };
        callers
    }

    fn allow_malloc(&self) -> bool {
        !self.has_allocator && !self.has_busy_c_library
    }
}
