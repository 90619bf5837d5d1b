//! Addresses that lead to a Rust value.
//!
//! The stubs are assembled into this crate's own code, with unwind tables, so making one needs no
//! executable memory, and exceptions, debuggers and profilers see through it.

use crate::Error;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many stubs a process can have. None is ever freed.
pub const MAX_STUBS: usize = 4096;
const STUB_BYTES: usize = 16;

/// The six registers in which integers and pointers are passed. Those that the caller did not fill
/// hold anything.
pub type Arguments = [usize; 6];

/// The address of a function that takes only [`Arguments`], and returns at most one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function(pub usize);

impl Function {
    /// Calls it. An exception that it throws unwinds through the caller.
    ///
    /// # Safety
    /// It must be such a function, and be given what it expects.
    #[inline(always)]
    pub unsafe fn call(self, [a, b, c, d, e, f]: Arguments) -> usize {
        type Signature =
            unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;
        // SAFETY: as required above.
        unsafe { std::mem::transmute::<usize, Signature>(self.0)(a, b, c, d, e, f) }
    }
}

/// What runs in place of a [`Function`].
pub trait Intercept: Sync + 'static {
    /// Handles one call, usually by calling `original` at some point.
    ///
    /// # Safety
    /// The arguments are those of a call of the function that this value was made for.
    unsafe fn call(&'static self, original: Function, arguments: Arguments) -> usize;
}

#[repr(C, align(32))]
struct Target {
    entry: AtomicUsize,
    value: AtomicUsize,
    original: AtomicUsize,
}

static TARGETS: [Target; MAX_STUBS] = [const {
    Target { entry: AtomicUsize::new(0), value: AtomicUsize::new(0), original: AtomicUsize::new(0) }
}; MAX_STUBS];
static USED: AtomicUsize = AtomicUsize::new(0);

/// Each stub passes its target as a seventh argument.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".set .Lactprof_stub, 0",
        ".rept {count}",
        "endbr64",
        "lea r10, [rip + {targets} + .Lactprof_stub * {size}]",
        // A jump of five bytes, however near its label is.
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set .Lactprof_stub, .Lactprof_stub + 1",
        ".endr",
        "2:",
        "push r10",
        ".cfi_adjust_cfa_offset 8",
        "call [r10]",
        "add rsp, 8",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        count = const MAX_STUBS,
        size = const size_of::<Target>(),
        targets = sym TARGETS,
    )
}

unsafe extern "C-unwind" fn enter<T: Intercept>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    target: &Target,
) -> usize {
    let original = Function(target.original.load(Ordering::Acquire));
    // SAFETY: `Stub::new` stored a leaked `T` beside this function, and its user vouched for the call.
    unsafe {
        (*(target.value.load(Ordering::Acquire) as *const T)).call(original, [a, b, c, d, e, f])
    }
}

/// A function that calls an [`Intercept`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stub(usize);

impl Stub {
    /// A stub that hands each call to `value`, along with `original`.
    pub fn new<T: Intercept>(value: &'static T, original: Function) -> Result<Self, Error> {
        let index = USED.fetch_add(1, Ordering::Relaxed);
        let target = TARGETS.get(index).ok_or(Error::OutOfStubs)?;
        target.value.store(std::ptr::from_ref(value) as usize, Ordering::Release);
        target.original.store(original.0, Ordering::Release);
        target.entry.store(enter::<T> as *const () as usize, Ordering::Release);
        Ok(Self(index))
    }

    /// The stub whose [`Self::address`] this is.
    #[inline]
    pub fn at(address: usize) -> Option<Self> {
        let index = address.wrapping_sub(stubs as *const () as usize) / STUB_BYTES;
        (index < MAX_STUBS).then_some(Self(index))
    }

    /// Where to call it.
    pub fn address(self) -> usize {
        stubs as *const () as usize + self.0 * STUB_BYTES
    }

    /// The value that it was made with.
    ///
    /// # Safety
    /// That must have been a `T`.
    pub unsafe fn value<T: Intercept>(self) -> &'static T {
        // SAFETY: as required above.
        unsafe { &*(TARGETS[self.0].value.load(Ordering::Acquire) as *const T) }
    }
}
