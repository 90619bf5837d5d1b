//! Sees a function begin and end, whatever its signature.
//!
//! The function runs on the very stack that its caller set up, so arguments on the stack stay where
//! they are, and deep recursion needs no more room. It returns by a [way back](crate::way_back) that
//! stands for its return address. Every register is saved around both callbacks, since a compiler may
//! rely on a local function to spare some. Nothing here allocates or takes a lock.

use crate::entry::{lead_to, redirection};
use crate::way_back::{true_return_address, way_back_to};
use crate::{Error, Prologue, Segments, has_shadow_stack, keeping_errno};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A call whose frame lay this little below a new call's is taken to be on the same stack, and so to
/// have been left by `longjmp`. One further away may be waiting on a stack of its own.
const SAME_STACK_BYTES: usize = 64 << 10;

/// What is told of a function's calls. On each thread, calls end in the reverse order of their beginning.
pub trait Around: Sync + 'static {
    /// Whether this call is to be seen at all. It is asked before any thread-local value is touched,
    /// since the first touch on a thread allocates.
    fn admits(&self, _: Call) -> bool {
        true
    }

    /// A call begins. With a link, [`Self::end`] is called when it ends. The link must stay untouched
    /// until then.
    fn enter(&self, call: Call) -> Option<*mut Link>;

    /// The call that was given `link` returns, or has been left in another way.
    fn leave(&self, link: *mut Link, is_unwinding: bool);

    /// As [`Self::leave`], and says how the call ended.
    fn end(&self, link: *mut Link, exit: Exit) {
        self.leave(link, !matches!(exit, Exit::Returned | Exit::ReturnedPastOthers));
    }

    /// A call goes unseen, because more than [`MAX_CALL_SITES`](crate::MAX_CALL_SITES) places call.
    fn miss(&self) {}
}

/// A call that is about to begin.
#[derive(Clone, Copy)]
pub struct Call {
    /// Where its return address is on the stack. Its frames lie below.
    pub place: usize,
    /// Whether a watched function has jumped to it, so that both return together.
    pub is_tail_call: bool,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It returns now.
    Returned,
    /// An exception is passing it.
    Unwound,
    /// It returns now, though calls that began after it had not ended. Those were just abandoned.
    ReturnedPastOthers,
    /// The thread left it at some earlier moment, by `longjmp` or for another stack.
    Abandoned,
}

/// Room for one call in its thread's list of open calls.
#[derive(Default)]
pub struct Link(Option<Open>);

#[derive(Clone, Copy)]
struct Open {
    outer: *mut Link,
    place: usize,
    around: &'static dyn Around,
}

// SAFETY: only the thread whose list a link is in looks inside it.
unsafe impl Send for Link {}
// SAFETY: a shared link offers nothing.
unsafe impl Sync for Link {}

thread_local!(static INNERMOST: Cell<*mut Link> = const { Cell::new(std::ptr::null_mut()) });

struct Target {
    around: &'static dyn Around,
    original: usize,
}

/// The top of the stack while a callback runs.
#[repr(C)]
struct Frame {
    _frame_pointer: usize,
    /// It brings the callback its argument, and takes back where to go on.
    word: usize,
    return_address: usize,
}

/// The x87, SSE, AVX and AVX-512 registers.
const VECTOR_STATE: u32 = 0xe7;
const LEGACY_STATE_BYTES: usize = 512;
const STATE_HEADER_BYTES: usize = 64;
/// The room that `xsave` needs for them, or 0 where only `fxsave` works.
static STATE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Tells `around` of every later call of the function at `entry`. Other threads may be running it.
///
/// # Safety
/// `prologue` must have been planned for that function, which `call` or a tail call enters.
pub unsafe fn surround(
    segments: &Segments,
    entry: usize,
    prologue: &Prologue,
    around: &'static dyn Around,
) -> Result<(), Error> {
    if has_shadow_stack() {
        return Err(Error::ShadowStack);
    }
    if unwinder_writes_return_addresses() {
        return Err(Error::Unwinder);
    }
    if is_x86_feature_detected!("xsave") && STATE_BYTES.load(Relaxed) == 0 {
        let parts = (2..8)
            .filter(|part| VECTOR_STATE >> part & 1 == 1)
            .map(|part| std::arch::x86_64::__cpuid_count(0xd, part));
        let end = parts.map(|part| (part.ebx + part.eax) as usize).max().unwrap_or(0);
        STATE_BYTES.store(end.max(LEGACY_STATE_BYTES + STATE_HEADER_BYTES), Relaxed);
    }
    // SAFETY: as required above.
    unsafe {
        lead_to(segments, entry, prologue, true, |original| {
            let target =
                std::ptr::from_ref(Box::leak(Box::new(Target { around, original }))) as usize;
            Ok((Some(target), called as *const () as usize))
        })
    }
}

/// Whether exceptions go through the libunwind project's unwinder. To enter a frame, it writes to the
/// place of the return address, and the true one of a watched call has no place of its own.
fn unwinder_writes_return_addresses() -> bool {
    // SAFETY: the names are terminated. The last call keeps the compiler from finding our error.
    unsafe {
        let [used, theirs] = [c"_Unwind_Resume", c"__libunwind_Unwind_Resume"]
            .map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
        libc::dlerror();
        !used.is_null() && used == theirs
    }
}

/// Whether [`surround`] has been applied to the function at `entry` since its file was loaded.
pub fn is_surrounded(entry: usize) -> bool {
    redirection(entry) == Some(called as *const () as usize)
}

/// Defines a routine that is entered with a word on top of the return address. It calls `$callback`
/// with the [`Frame`], and jumps to the word that this leaves there.
macro_rules! preserving {
    ($name:ident, $callback:ident) => {
        #[unsafe(naked)]
        pub(crate) unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                ".cfi_def_cfa_offset 16",
                "endbr64",
                "push rbp",
                ".cfi_def_cfa_offset 24",
                ".cfi_offset rbp, -24",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
                "push \\register",
                ".endr",
                "mov rcx, [rip + {bytes}]",
                "sub rsp, rcx",
                "sub rsp, {legacy}",
                "and rsp, -64",
                "test rcx, rcx",
                "jz 2f",
                "xor edx, edx",
                ".irp offset, 0, 8, 16, 24, 32, 40, 48, 56",
                "mov [rsp + {legacy} + \\offset], rdx",
                ".endr",
                "mov eax, {state}",
                "xsave64 [rsp]",
                "mov rdi, rbp",
                "call {callback}",
                "xor edx, edx",
                "mov eax, {state}",
                "xrstor64 [rsp]",
                "jmp 3f",
                "2:",
                "fxsave64 [rsp]",
                "mov rdi, rbp",
                "call {callback}",
                "fxrstor64 [rsp]",
                "3:",
                "lea rsp, [rbp - 72]",
                ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
                "pop \\register",
                ".endr",
                "pop rbp",
                ".cfi_def_cfa rsp, 16",
                ".cfi_restore rbp",
                "lea rsp, [rsp + 8]",
                ".cfi_def_cfa_offset 8",
                "jmp [rsp - 8]",
                ".cfi_endproc",
                bytes = sym STATE_BYTES,
                legacy = const LEGACY_STATE_BYTES,
                state = const VECTOR_STATE,
                callback = sym $callback,
            )
        }
    };
}

preserving!(called, on_call);
preserving!(returning, on_return);

#[unsafe(naked)]
unsafe extern "C" fn just_return() {
    std::arch::naked_asm!(".cfi_startproc", "endbr64", "ret", ".cfi_endproc")
}

/// This thread's open calls, innermost first.
fn open_calls() -> impl Iterator<Item = Open> {
    // SAFETY: a link in the list is lent until it is taken out.
    let read = |link: *mut Link| unsafe { link.as_ref() }?.0;
    std::iter::successors(read(INNERMOST.get()), move |open| read(open.outer))
}

fn end_while(exit: Exit, is_over: impl Fn(usize) -> bool) {
    while let Some(open) = open_calls().next().filter(|open| is_over(open.place)) {
        open.around.end(INNERMOST.replace(open.outer), exit);
    }
}

unsafe extern "C" fn on_call(frame: &mut Frame) {
    // SAFETY: `surround` had the address of a leaked target pushed.
    let &Target { around, original } = unsafe { &*(frame.word as *const Target) };
    frame.word = original;
    let place = &raw const frame.return_address as usize;
    let is_tail_call = true_return_address(frame.return_address).is_some();
    let call = Call { place, is_tail_call };
    keeping_errno(|| {
        if !around.admits(call) {
            return;
        }
        let way_back = if is_tail_call {
            Some(frame.return_address)
        } else {
            way_back_to(frame.return_address)
        };
        let Some(way_back) = way_back else { return around.miss() };
        let left = usize::from(is_tail_call)..SAME_STACK_BYTES;
        end_while(Exit::Abandoned, |earlier| left.contains(&place.wrapping_sub(earlier)));
        let Some(link) = around.enter(call) else { return };
        // SAFETY: the link is lent for this.
        unsafe { link.write(Link(Some(Open { outer: INNERMOST.get(), place, around }))) };
        // A signal handler that follows the list must find the link filled.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        INNERMOST.set(link);
        frame.return_address = way_back;
    });
}

unsafe extern "C" fn on_return(frame: &mut Frame) {
    // The way back has made a call, so the frame holds an address within it.
    frame.return_address = true_return_address(frame.return_address).unwrap_or_default();
    frame.word = just_return as *const () as usize;
    let place = &raw const frame.return_address as usize;
    // A call is not in the list if it was abandoned, began on another thread, or returns once more.
    keeping_errno(|| {
        let Some(later) = open_calls().position(|open| open.place == place) else { return };
        end_while(Exit::Abandoned, |other| other != place);
        let exit = if later == 0 { Exit::Returned } else { Exit::ReturnedPastOthers };
        end_while(exit, |other| other == place);
    });
}

/// The personality routine of the ways back. It asks the unwinder nothing, because a program may have
/// an unwinder of its own, whose functions are not the ones that this library would call.
pub(crate) extern "C" fn on_unwind(_version: c_int, actions: c_int) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const CONTINUE_UNWINDING: c_int = 8;
    if actions & CLEANUP_PHASE != 0 {
        keeping_errno(|| {
            let innermost = open_calls().next().map(|open| open.place);
            end_while(Exit::Unwound, |place| Some(place) == innermost);
        });
    }
    CONTINUE_UNWINDING
}
