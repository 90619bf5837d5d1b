//! The handlers that stand for the compiler's actions.

use super::action::{Action, exchange};
use super::{FILTERS, Filter};
use libc::{SA_RESETHAND, SIG_DFL, SIG_IGN, c_int, c_void, siginfo_t};
use std::sync::atomic::{AtomicU64, Ordering::*};

/// A handler may leave by throwing an exception.
type Stub = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

macro_rules! stubs {
    ($($index:literal)*) => { [$(stub::<$index>),*] };
}

static STUBS: [Stub; 32] =
    stubs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
/// What each stub stands for, or 0 while it is free.
static WRAPPED: [AtomicU64; STUBS.len()] = [const { AtomicU64::new(0) }; _];

/// The compiler's handler and whether it is for one delivery only, in a word that is never 0.
#[derive(Clone, Copy)]
pub struct Wrapped(u64);

impl Wrapped {
    const IS_USED: u64 = 1 << 63;
    const IS_ONE_SHOT: u64 = 1 << 62;

    pub fn new(action: &Action) -> Self {
        let one_shot = if action.flags() & SA_RESETHAND != 0 { Self::IS_ONE_SHOT } else { 0 };
        Self(action.handler() as u64 | one_shot | Self::IS_USED)
    }

    /// What `handler` stands for, if it is a stub.
    pub fn behind(handler: usize) -> Option<Self> {
        let index = STUBS.iter().position(|&stub| stub as usize == handler)?;
        Some(Self(WRAPPED[index].load(Acquire)))
    }

    pub fn handler(self) -> usize {
        (self.0 & !(Self::IS_USED | Self::IS_ONE_SHOT)) as usize
    }

    /// `None` if all the stubs stand for other actions.
    pub fn stub(self) -> Option<usize> {
        let take = |slot: &AtomicU64| {
            slot.compare_exchange(0, self.0, AcqRel, Acquire).err().is_none_or(|own| own == self.0)
        };
        WRAPPED.iter().position(take).map(|index| STUBS[index] as usize)
    }
}

unsafe extern "C-unwind" fn stub<const INDEX: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: these are a handler's arguments, and a handler that takes only the first ignores the rest.
    unsafe {
        if let Some(handler) = route(signal, info, context, INDEX) {
            handler(signal, info, context);
        }
    }
}

/// Runs the filters, and returns the compiler's handler if that is to run next.
#[inline(never)]
unsafe fn route(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
    index: usize,
) -> Option<Stub> {
    let wrapped = Wrapped(WRAPPED[index].load(Acquire));
    // SAFETY: as in `stub`.
    if unsafe { is_taken_by_filter(signal, info, context) } {
        return None;
    }
    let set_plain = |handler| exchange(signal, Some(Action::default().with(handler, 0)));
    match wrapped.handler() {
        SIG_DFL | SIG_IGN if [libc::SIGURG, libc::SIGWINCH].contains(&signal) => None,
        plain @ (SIG_DFL | SIG_IGN) => {
            set_plain(plain);
            // SAFETY: the call takes no pointer.
            unsafe { libc::raise(signal) };
            None
        }
        handler => {
            if wrapped.0 & Wrapped::IS_ONE_SHOT != 0 {
                set_plain(SIG_DFL);
            }
            // SAFETY: the compiler installed it as a handler.
            Some(unsafe { std::mem::transmute::<usize, Stub>(handler) })
        }
    }
}

unsafe fn is_taken_by_filter(signal: c_int, info: *mut siginfo_t, context: *mut c_void) -> bool {
    // The kernel puts the two side by side. A later handler that calls the one before it may pass only
    // the signal's number, and then the other two arguments are whatever the registers held.
    const PAGE: usize = 4096;
    let (first, second) = (info.addr().min(context.addr()), info.addr().max(context.addr()));
    let is_from_kernel = first >= PAGE && (1..PAGE).contains(&(second - first));
    // SAFETY: the information is the kernel's.
    let is_described = is_from_kernel && info.is_aligned() && unsafe { (*info).si_signo } == signal;
    let Some(filters) = FILTERS.get(signal as usize).filter(|_| is_described) else { return false };
    let errno = errno::errno();
    let is_taken = [&filters.claim, &filters.amendment].iter().any(|filter| {
        // SAFETY: the word is 0 or a filter, which gets what the kernel made.
        unsafe {
            std::mem::transmute::<usize, Option<Filter>>(filter.load(Acquire))
                .is_some_and(|filter| filter(info, context))
        }
    });
    errno::set_errno(errno);
    is_taken
}
