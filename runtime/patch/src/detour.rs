//! The page that a redirected function jumps to. It holds the way to the target, and the function's
//! first instructions. It describes itself, so that a tool which follows the code needs no table.

use crate::prologue::{JUMP, JUMP_BYTES, distance};
use crate::{Error, Memory, PAGE, Prologue};

/// The words at the start of the page.
const MARK: usize = 0;
const TARGET: usize = 1;
const WORD: usize = 2;
const ENTRY: usize = 3;
/// Two words with a bit for each place in the moved code at which one of the function's own
/// instructions starts.
const OWN: usize = 4;
const HEADER_WORDS: usize = 6;

const MARK_VALUE: usize = usize::from_ne_bytes(*b"actprof\xcc");
const CODE_OFFSET: usize = 8 * HEADER_WORDS;
const MOVED_OFFSET: usize = CODE_OFFSET + 32;
const MOST_MOVED_BYTES: usize = 128;
/// Half of what a jump reaches, which leaves the rest for what the moved code refers to.
const REACH: usize = 1 << 30;
const SEARCH_STEP: usize = 1 << 20;

/// A page that is unmapped again unless it is forgotten.
pub(crate) struct Detour(usize);

impl Detour {
    /// Where the kernel puts it, if that is near enough. Otherwise it looks below the address first,
    /// because a program's heap grows above it.
    pub fn near(address: usize) -> Option<Self> {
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

    /// Where the function can still be called.
    pub fn original(&self) -> usize {
        self.0 + MOVED_OFFSET
    }

    /// The jump that leads here from `site`.
    pub fn jump_from(&self, site: usize) -> Option<[u8; JUMP_BYTES]> {
        let [a, b, c, d] = distance(site + JUMP_BYTES, self.0 + CODE_OFFSET)?;
        Some([JUMP, a, b, c, d])
    }

    /// Makes the page push `word`, if there is one, and jump to `target`.
    pub fn fill(
        &self,
        entry: usize,
        prologue: &Prologue,
        (word, target): (Option<usize>, usize),
    ) -> Result<(), Error> {
        let moved = prologue.moved_to(self.original(), entry).ok_or(Error::OutOfReach)?;
        let mut header = [0; HEADER_WORDS];
        (header[MARK], header[TARGET], header[ENTRY]) = (MARK_VALUE, target, entry);
        header[WORD] = word.unwrap_or(0);
        for start in prologue.own.iter().filter(|&&start| start < MOST_MOVED_BYTES) {
            header[OWN + start / 64] |= 1 << (start % 64);
        }
        let mut code = header.map(usize::to_ne_bytes).concat();
        if prologue.pushes > 0 {
            code.extend([0x48, 0x8d, 0x64, 0x24, prologue.pushes.wrapping_mul(8)]); // lea rsp
        }
        let (push, jump) = ([0xff, 0x35], [0xff, 0x25]);
        for (opcode, field) in word.map(|_| (push, WORD)).into_iter().chain([(jump, TARGET)]) {
            code.extend(opcode);
            code.extend(distance(code.len() + 4, 8 * field).ok_or(Error::OutOfReach)?);
        }
        code.resize(MOVED_OFFSET, 0xcc);
        code.extend(moved);

        // SAFETY: the page is this value's own, and still writable.
        let page = unsafe { std::slice::from_raw_parts_mut(self.0 as *mut u8, PAGE) };
        page.get_mut(..code.len()).ok_or(Error::Changed)?.copy_from_slice(&code);
        // SAFETY: nothing writes to the page again.
        match unsafe { libc::mprotect(self.0 as _, PAGE, libc::PROT_READ | libc::PROT_EXEC) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error().into()),
        }
    }
}

impl Drop for Detour {
    fn drop(&mut self) {
        // SAFETY: a page that a jump leads to is never dropped.
        unsafe { libc::munmap(self.0 as _, PAGE) };
    }
}

/// The address that the detour leads to, if `code`, which stands at `site`, is a jump to one.
pub(crate) fn target_of_jump(site: usize, code: &[u8]) -> Option<usize> {
    let &[JUMP, a, b, c, d, ..] = code else { return None };
    let to = (site + JUMP_BYTES).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]) as isize);
    let read = || crate::keeping_errno(|| Memory::copy_words::<HEADER_WORDS>(to - CODE_OFFSET));
    let header = (to % PAGE == CODE_OFFSET).then(read)?;
    (header[MARK] == MARK_VALUE).then_some(header[TARGET])
}

/// # Safety
/// `address` must be readable.
unsafe fn header_around<'a>(address: usize) -> Option<&'a [usize; HEADER_WORDS]> {
    // SAFETY: the start of a readable page is readable too.
    let header = || unsafe { &*((address / PAGE * PAGE) as *const [usize; HEADER_WORDS]) };
    let is_in_code = (CODE_OFFSET..MOVED_OFFSET + MOST_MOVED_BYTES).contains(&(address % PAGE));
    is_in_code.then(header).filter(|header| header[MARK] == MARK_VALUE)
}

/// The entry of the function whose first instructions were moved to around `address`, if any were.
///
/// # Safety
/// `address` must be readable.
pub unsafe fn moved_from(address: usize) -> Option<usize> {
    // SAFETY: as required above.
    unsafe { header_around(address) }.map(|header| header[ENTRY])
}

/// Whether the instruction `code` at `address` is one that a redirection has added to the program.
/// It takes no lock and leaves `errno` alone.
///
/// # Safety
/// `address` must be readable.
#[inline]
pub unsafe fn is_added(address: usize, code: &[u8]) -> bool {
    // SAFETY: as required above.
    match unsafe { header_around(address) } {
        Some(header) => (address % PAGE)
            .checked_sub(MOVED_OFFSET)
            .is_none_or(|start| header[OWN + start / 64] >> (start % 64) & 1 == 0),
        None => target_of_jump(address, code).is_some(),
    }
}
