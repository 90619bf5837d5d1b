//! Replaces the start of a function with a jump.

use crate::prologue::{JUMP, JUMP_BYTES, distance};
use crate::{Error, Function, Intercept, Memory, PAGE, Prologue, Segments, Stub};

/// A page starts with the address that it leads to and a word to push, and then has its code.
const CODE_OFFSET: usize = 16;
const MOVED_OFFSET: usize = 32;
/// `jmp [rip - 22]`, and the same after `push [rip - 14]`.
const FAR_JUMP: &[u8] = &[0xff, 0x25, 0xea, 0xff, 0xff, 0xff];
const PUSH_AND_FAR_JUMP: &[u8] =
    &[0xff, 0x35, 0xf2, 0xff, 0xff, 0xff, 0xff, 0x25, 0xe4, 0xff, 0xff, 0xff];
/// Half of what a jump reaches, which leaves the rest for what the moved code refers to.
const REACH: usize = 1 << 30;
const SEARCH_STEP: usize = 1 << 20;

/// Sends every call of the function at `entry` to `value`.
///
/// # Safety
/// `prologue` must have been planned for that function, and `value` be right for its arguments.
/// No thread may be within the function's first instructions.
pub unsafe fn redirect<T: Intercept>(
    segments: &Segments,
    entry: usize,
    prologue: &Prologue,
    value: &'static T,
) -> Result<(), Error> {
    // SAFETY: as required above.
    unsafe {
        lead_to(segments, entry, prologue, |original| {
            Ok((None, Stub::new(value, Function(original))?.address()))
        })
    }
}

/// Makes the function jump elsewhere. `target` learns where the function can still be called, and
/// gives a word to push, if any, and the address to jump to.
///
/// # Safety
/// As for [`redirect`].
pub(crate) unsafe fn lead_to(
    segments: &Segments,
    entry: usize,
    prologue: &Prologue,
    target: impl FnOnce(usize) -> Result<(Option<usize>, usize), Error>,
) -> Result<(), Error> {
    let mut present = vec![0; prologue.original.len().max(8)];
    let is_whole = Memory::copy(entry, &mut present) == present.len();
    if !is_whole || !segments.is_code(entry) || !present.starts_with(&prologue.original) {
        return Err(Error::Changed);
    }
    let page = Page::near(entry).ok_or(Error::OutOfReach)?;
    let moved = prologue.moved_to(page.0 + MOVED_OFFSET, entry).ok_or(Error::OutOfReach)?;
    let (word, target) = target(page.0 + MOVED_OFFSET)?;
    let mut head = [target, word.unwrap_or(0)].map(usize::to_ne_bytes).concat();
    head.extend(if word.is_some() { PUSH_AND_FAR_JUMP } else { FAR_JUMP });
    head.resize(MOVED_OFFSET, 0xcc);
    page.fill(&[head, moved].concat())?;

    present[0] = JUMP;
    present[1..JUMP_BYTES].copy_from_slice(
        &distance(entry + JUMP_BYTES, page.0 + CODE_OFFSET).ok_or(Error::OutOfReach)?,
    );
    let word: [u8; 8] = std::array::from_fn(|index| present[index]);
    // SAFETY: the code is writable now. One store keeps other threads from fetching half a jump.
    let store = || unsafe { (entry as *mut u64).write_unaligned(u64::from_ne_bytes(word)) };
    segments.unprotected(entry..entry + 8, store)?;
    std::mem::forget(page);
    Ok(())
}

/// Whether [`redirect`] or [`surround`](crate::surround) has been applied to the function at `entry` since its file was loaded.
pub fn is_redirected(entry: usize) -> bool {
    let mut code = [0; JUMP_BYTES];
    Memory::copy(entry, &mut code);
    let [JUMP, distance @ ..] = code else { return false };
    let mut target = [0; PUSH_AND_FAR_JUMP.len()];
    Memory::copy(
        (entry + JUMP_BYTES).wrapping_add_signed(i32::from_le_bytes(distance) as isize),
        &mut target,
    );
    target.starts_with(FAR_JUMP) && target.ends_with(&[0xcc]) || target == PUSH_AND_FAR_JUMP
}

struct Page(usize);

impl Page {
    /// Where the kernel puts it, if that is near enough. Otherwise it looks below the address first,
    /// because a program's heap grows above it.
    fn near(address: usize) -> Option<Self> {
        let steps = (SEARCH_STEP..REACH).step_by(SEARCH_STEP);
        let below = steps.clone().filter_map(|step| address.checked_sub(step));
        let mut hints = [0].into_iter().chain(below).chain(steps.rev().map(|step| address + step));
        hints.find_map(|hint| {
            Self::map(hint / PAGE * PAGE).filter(|page| page.0.abs_diff(address) < REACH)
        })
    }

    fn map(hint: usize) -> Option<Self> {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: without MAP_FIXED the call replaces no mapping.
        let page = unsafe { libc::mmap(hint as _, PAGE, access, flags, -1, 0) };
        (page != libc::MAP_FAILED).then(|| Self(page as usize))
    }

    fn fill(&self, code: &[u8]) -> Result<(), Error> {
        // SAFETY: the page is this value's own, and still writable.
        let page = unsafe { std::slice::from_raw_parts_mut(self.0 as *mut u8, PAGE) };
        page.get_mut(..code.len()).ok_or(Error::Changed)?.copy_from_slice(code);
        // SAFETY: nothing writes to the page again.
        match unsafe { libc::mprotect(self.0 as _, PAGE, libc::PROT_READ | libc::PROT_EXEC) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error().into()),
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: a page that a jump leads to is never dropped.
        unsafe { libc::munmap(self.0 as _, PAGE) };
    }
}
