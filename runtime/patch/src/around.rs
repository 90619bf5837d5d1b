//! Sees a function begin and end, whatever its signature.
//!
//! The function runs on the very stack that its caller set up, so arguments on the stack stay where
//! they are. Only its return address is exchanged. The real one waits in a [`Link`], which the frame
//! pointer leads to, so that exceptions and debuggers still find the caller. Every register is
//! saved around both callbacks, since a compiler may rely on a local function to spare some.

use crate::entry::lead_to;
use crate::{Error, Prologue, Segments};
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What is told of a function's calls.
pub trait Around: Sync + 'static {
    /// A call begins. With a link, [`Self::leave`] is called when it ends. The link must stay
    /// untouched until then and through that call, or for ever if `longjmp` leaves the function.
    fn enter(&self, call: Call) -> Option<*mut Link>;

    /// The call that was given `link` returns, or an exception passes it.
    fn leave(&self, link: *mut Link, is_unwinding: bool);
}

/// A call that is about to begin.
#[derive(Clone, Copy)]
pub struct Call {
    /// Where its return address is on the stack. Its frames lie below.
    pub place: usize,
    /// Whether a watched function has jumped to it, so that both return together.
    pub is_tail_call: bool,
}

/// The way back from one call. The unwind table of `returned` knows these offsets.
#[repr(C)]
#[derive(Default)]
pub struct Link {
    frame_pointer: usize,
    return_address: usize,
    /// Unwinders tell frames apart by an address, and this frame has no room of its own. So it gets
    /// one just above its stack pointer, and below that of the next real frame.
    identity: usize,
    stack_pointer: usize,
    target: usize,
}

struct Target {
    around: &'static dyn Around,
    original: usize,
}

/// The top of the stack while a callback runs.
#[repr(C)]
struct Frame {
    frame_pointer: usize,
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

/// Tells `around` of every call of the function at `entry`.
///
/// # Safety
/// `prologue` must have been planned for that function, which `call` or a tail call enters. No thread
/// may be within its first instructions.
pub unsafe fn surround(
    segments: &Segments,
    entry: usize,
    prologue: &Prologue,
    around: &'static dyn Around,
) -> Result<(), Error> {
    if is_x86_feature_detected!("xsave") && STATE_BYTES.load(Relaxed) == 0 {
        let parts = (2..8)
            .filter(|part| VECTOR_STATE >> part & 1 == 1)
            .map(|part| std::arch::x86_64::__cpuid_count(0xd, part));
        let end = parts.map(|part| (part.ebx + part.eax) as usize).max().unwrap_or(0);
        STATE_BYTES.store(end.max(LEGACY_STATE_BYTES + STATE_HEADER_BYTES), Relaxed);
    }
    // SAFETY: as required above.
    unsafe {
        lead_to(segments, entry, prologue, |original| {
            let target =
                std::ptr::from_ref(Box::leak(Box::new(Target { around, original }))) as usize;
            Ok((Some(target), called as *const () as usize))
        })
    }
}

/// Defines a routine that is entered with a word on top of the return address. It calls `$callback`
/// with the [`Frame`], and jumps to the word that this leaves there.
macro_rules! preserving {
    ($name:ident, $callback:ident) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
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

/// Where a watched function returns to, one byte in: unwinders look at the byte before.
#[unsafe(naked)]
unsafe extern "C" fn returned() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        // The frame's address is at [rbp + 16], the return address at [rbp + 8], the caller's frame
        // pointer at [rbp], and its stack pointer at [rbp + 24].
        ".cfi_escape 0x0f, 3, 0x76, 16, 0x06",
        ".cfi_escape 0x10, 16, 2, 0x76, 8",
        ".cfi_escape 0x10, 6, 2, 0x76, 0",
        ".cfi_escape 0x16, 7, 3, 0x76, 24, 0x06",
        "nop",
        "push qword ptr [rbp + 8]",
        "push rbp",
        "mov rbp, [rbp]",
        ".cfi_endproc",
        "jmp {returning}",
        personality = sym on_unwind,
        returning = sym returning,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn just_return() {
    std::arch::naked_asm!(".cfi_startproc", "endbr64", "ret", ".cfi_endproc")
}

fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: the C library gives the address of this thread's `errno`.
    unsafe {
        let before = *libc::__errno_location();
        work();
        *libc::__errno_location() = before;
    }
}

unsafe extern "C" fn on_call(frame: &mut Frame) {
    // SAFETY: `surround` had the address of a leaked target pushed.
    let target = unsafe { &*(frame.word as *const Target) };
    let way_back = returned as *const () as usize + 1;
    let call = Call {
        place: &raw const frame.return_address as usize,
        is_tail_call: frame.return_address == way_back,
    };
    keeping_errno(|| {
        let Some(link) = target.around.enter(call) else { return };
        let Frame { frame_pointer, return_address, word } = *frame;
        let stack_pointer = call.place + 8;
        // SAFETY: the link is lent for this. After a tail call, the frame pointer leads to the last one.
        unsafe {
            let identity = if call.is_tail_call {
                (*(frame_pointer as *const Link)).identity - 1
            } else {
                stack_pointer + 15
            };
            link.write(Link {
                frame_pointer,
                return_address,
                identity,
                stack_pointer,
                target: word,
            });
        }
        (frame.frame_pointer, frame.return_address) = (link as usize, way_back);
    });
    frame.word = target.original;
}

/// # Safety
/// `on_call` must have filled the link.
unsafe fn leave(link: *mut Link, is_unwinding: bool) {
    // SAFETY: as required above.
    let target = unsafe { &*((*link).target as *const Target) };
    keeping_errno(|| target.around.leave(link, is_unwinding));
}

unsafe extern "C" fn on_return(frame: &mut Frame) {
    // SAFETY: `returned` pushed the link.
    unsafe { leave(frame.word as *mut Link, false) };
    frame.word = just_return as *const () as usize;
}

unsafe extern "C" {
    fn _Unwind_GetGR(context: usize, register: c_int) -> usize;
}

/// The personality routine of [`returned`].
unsafe extern "C" fn on_unwind(
    _: c_int,
    actions: c_int,
    _: u64,
    _: usize,
    context: usize,
) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const CONTINUE_UNWINDING: c_int = 8;
    const FRAME_POINTER: c_int = 6;
    if actions & CLEANUP_PHASE != 0 {
        // SAFETY: in that frame, the frame pointer leads to the link.
        unsafe { leave(_Unwind_GetGR(context, FRAME_POINTER) as *mut Link, true) };
    }
    CONTINUE_UNWINDING
}
