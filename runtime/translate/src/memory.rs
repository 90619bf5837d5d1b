//! Memory that is reserved once. The translator may be entered in the middle of `malloc`, so it
//! never calls it.

use crate::sys::syscall;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

pub const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

/// Zeroed address space, which takes memory only where it is touched.
pub struct Space {
    all: Range<usize>,
    next: usize,
    /// Set if some other thread may still run code in it.
    pub keep: bool,
}

impl Space {
    /// With room for `parts` calls of [`Self::list`] that take `bytes` in all.
    pub fn reserve(bytes: usize, parts: usize) -> io::Result<Self> {
        let length = bytes + parts * PAGE + HUGE_PAGE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice replaces nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = start as usize;
        Ok(Self { all: start..start + length, next: start, keep: false })
    }

    /// # Safety
    /// The list must not be used after the space is dropped, and zeros must be a valid `T`.
    pub unsafe fn list<T: Copy>(&mut self, capacity: usize) -> io::Result<List<T>> {
        let start = self.next;
        self.next += (capacity * size_of::<T>()).next_multiple_of(PAGE);
        let start = NonNull::new(start as *mut T).filter(|_| self.next <= self.all.end);
        Ok(List { start: start.ok_or(io::ErrorKind::OutOfMemory)?, length: 0, capacity })
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        if !self.keep {
            // SAFETY: `list` asks that nothing uses the space any more.
            unsafe { libc::munmap(self.all.start as _, self.all.len()) };
        }
    }
}

/// A vector that never moves or grows. Its users check [`Self::room`] before they add to it.
pub struct List<T> {
    start: NonNull<T>,
    length: usize,
    capacity: usize,
}

impl<T: Copy> List<T> {
    pub fn room(&self) -> usize {
        self.capacity - self.length
    }

    pub fn address(&self, index: usize) -> u64 {
        self.start.as_ptr().wrapping_add(index) as u64
    }

    /// Appends an item, and returns its index.
    #[inline]
    pub fn push(&mut self, item: T) -> usize {
        assert!(self.room() > 0);
        // SAFETY: there is room. The item is written first, for a signal handler that reads the list.
        unsafe { self.start.add(self.length).write(item) };
        self.length += 1;
        self.length - 1
    }

    /// Appends the items, and returns the index of the first.
    #[inline]
    pub fn extend(&mut self, items: &[T]) -> usize {
        self.grow(items.len()).copy_from_slice(items);
        self.length - items.len()
    }

    /// Adds items that hold zeros, or what was there before the list was cut.
    #[inline]
    pub fn grow(&mut self, count: usize) -> &mut [T] {
        assert!(count <= self.room());
        self.length += count;
        let from = self.length - count;
        &mut self[from..]
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Fewer page faults and TLB misses, for a list that gets large. Its first part stays in small
    /// pages, which are quicker to get.
    pub fn prefer_huge_pages(&self) {
        let small = (HUGE_PAGE / 8).min(self.bytes());
        let (start, length) = (self.address(0) + small as u64, (self.bytes() - small) as u64);
        // SAFETY: the advice changes no contents.
        unsafe { syscall(libc::SYS_madvise, [start, length, libc::MADV_HUGEPAGE as u64, 0, 0, 0]) };
    }

    pub fn make_executable(&self) -> io::Result<()> {
        let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        // SAFETY: the pages are this list's alone, and lose no permission.
        match unsafe { libc::mprotect(self.start.as_ptr().cast(), self.bytes(), access) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn bytes(&self) -> usize {
        self.capacity * size_of::<T>()
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `Space::list` gave the memory to this list alone, holding valid items.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T> DerefMut for List<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}
