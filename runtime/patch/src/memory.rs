//! Reads that cannot fault.

use crate::PAGE;
use actprof_process::files::{self, File, Segment};

const REMEMBERED_PAGES: usize = 128;

/// Reads this process's memory at addresses that may be wrong.
///
/// It asks the kernel once about each page, so keep one only while nothing that it has read is freed.
pub struct Memory {
    readable: [usize; REMEMBERED_PAGES],
}

impl Memory {
    /// A reader that has seen no page yet.
    ///
    /// # Safety
    /// A page that it has read must stay mapped for as long as it is used.
    pub unsafe fn new() -> Self {
        Self { readable: [usize::MAX; REMEMBERED_PAGES] }
    }

    /// Has the kernel copy from `address`, and returns how many bytes were readable. Memory checkers
    /// do not see this read, so it suits a search that may pass padding or the end of an object.
    pub fn copy(address: usize, buffer: &mut [u8]) -> usize {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        // The kernel may refuse a part as a whole, so the first page is a part of its own.
        let first = buffer.len().min(PAGE - address % PAGE);
        let parts = [(address, first), (address.wrapping_add(first), buffer.len() - first)];
        let remote = parts.map(|(start, iov_len)| libc::iovec { iov_base: start as _, iov_len });
        // SAFETY: the call writes only to the buffer, and reports a bad address as an error.
        let copied = unsafe {
            libc::syscall(
                libc::SYS_process_vm_readv,
                libc::c_long::from(libc::getpid()),
                &local,
                1usize,
                remote.as_ptr(),
                remote.len(),
                0usize,
            )
        };
        copied.try_into().unwrap_or(0)
    }

    /// As [`Self::copy`], for words. Those that are not readable are 0.
    pub fn copy_words<const COUNT: usize>(address: usize) -> [usize; COUNT] {
        let mut words = [[0; 8]; COUNT];
        Self::copy(address, words.as_flattened_mut());
        words.map(usize::from_ne_bytes)
    }

    /// As [`Self::copy`], for what is likely to be code or a constant of a loaded file, and then
    /// takes no system call. It waits for the dynamic linker, so it is not for signal handlers.
    pub fn copy_constant(address: usize, buffer: &mut [u8]) -> usize {
        let end = address.saturating_add(buffer.len());
        let covers = |at: &Segment| at.addresses.start <= address && end <= at.addresses.end;
        let is_constant = |at: Segment| at.flags & (libc::PF_R | libc::PF_W) == libc::PF_R;
        let copy = |file: &File| {
            let loaded = file.segments(libc::PT_LOAD).find(covers)?;
            (is_constant(loaded) || file.segments(libc::PT_GNU_RELRO).any(|at| covers(&at))).then(
                || {
                    for (byte, at) in buffer.iter_mut().zip(address..) {
                        // SAFETY: the file stays loaded during the visit. A sanitizer would check `memcpy`.
                        *byte = unsafe { (at as *const u8).read_volatile() };
                    }
                    buffer.len()
                },
            )
        };
        files::find_map(copy).unwrap_or_else(|| Self::copy(address, buffer))
    }

    /// As [`Self::copy_constant`], for words. Those that are not readable are 0.
    pub fn constant_words<const COUNT: usize>(address: usize) -> [usize; COUNT] {
        let mut words = [[0; 8]; COUNT];
        Self::copy_constant(address, words.as_flattened_mut());
        words.map(usize::from_ne_bytes)
    }

    /// Whether all of the range can be read.
    pub fn is_readable(&mut self, address: usize, size: usize) -> bool {
        let Some(last) = address.checked_add(size.saturating_sub(1)) else { return false };
        (address / PAGE..=last / PAGE).all(|page| {
            let known = &mut self.readable[page % REMEMBERED_PAGES];
            if *known != page && Self::copy(address.max(page * PAGE), &mut [0]) == 1 {
                *known = page;
            }
            *known == page
        })
    }

    /// The bytes at `address`.
    pub fn bytes<const SIZE: usize>(&mut self, address: usize) -> Option<[u8; SIZE]> {
        // SAFETY: the range is readable, and any bytes make an array.
        self.is_readable(address, SIZE).then(|| unsafe { (address as *const [u8; SIZE]).read() })
    }

    /// The word at `address`, which must be aligned as a pointer is.
    pub fn word(&mut self, address: usize) -> Option<usize> {
        address.is_multiple_of(8).then(|| self.bytes(address))?.map(usize::from_ne_bytes)
    }

    /// A copy of `size` bytes at `address`.
    pub fn to_vec(&mut self, address: usize, size: usize) -> Option<Vec<u8>> {
        // SAFETY: the range is readable, so it does not start at null either.
        let copy = || unsafe { std::slice::from_raw_parts(address as *const u8, size) }.to_vec();
        if size == 0 { Some(vec![]) } else { self.is_readable(address, size).then(copy) }
    }
}

#[test]
fn constants_read_as_the_kernel_copies_them() {
    static TABLE: [fn(usize, &mut [u8]) -> usize; 2] = [Memory::copy, Memory::copy_constant];
    let on_stack = std::hint::black_box([7_usize; 2]);
    for address in [TABLE[0] as usize, TABLE.as_ptr().addr(), on_stack.as_ptr().addr(), 8, !7] {
        assert_eq!(Memory::constant_words::<2>(address), Memory::copy_words(address));
    }
    assert_eq!(Memory::constant_words(TABLE.as_ptr().addr()), TABLE.map(|copy| copy as usize));
}
