//! The runtime library's heap.
//!
//! A selected function may be called from a signal handler that interrupted `malloc`, and handlers
//! allocate. So in a run that selects functions the library takes its memory from the kernel, and keeps
//! it in lists that need no lock. It does so under ThreadSanitizer too, which would find races in
//! `free`. Otherwise it uses `malloc`, which is quicker among threads and which Valgrind understands.

use super::sanitizers::{LeakSanitizer, has_thread_sanitizer};
use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::*};

const PAGE: usize = 4096;
const SMALLEST_BLOCK: usize = 16;
/// Blocks up to this size come in powers of two. A larger one is a mapping of its own.
const LARGEST_BLOCK: usize = 32 << 10;
/// The head of a list holds an address in these bits, and counts its changes in the rest. So a thread
/// that was held up does not take a list that has changed for the one that it saw.
const ADDRESS_BITS: u32 = 47;
const ADDRESS_MASK: u64 = (1 << ADDRESS_BITS) - 1;

/// Each list of free blocks, by the logarithm of their size. A block's first word leads to the next.
struct Lists([AtomicU64; LARGEST_BLOCK.ilog2() as usize + 1]);

static LEAKS: LazyLock<LeakSanitizer> = LazyLock::new(LeakSanitizer::find);

fn map(bytes: usize) -> *mut u8 {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses an address that nothing uses.
    let start = unsafe { libc::mmap(null_mut(), bytes, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return null_mut();
    }
    // SAFETY: the region is mapped until it is removed again.
    LEAKS.add_roots.inspect(|add| unsafe { add(start.cast(), bytes) });
    start.cast()
}

fn block_size(layout: Layout) -> Option<usize> {
    let size = layout.size().max(layout.align()).max(SMALLEST_BLOCK);
    (size <= LARGEST_BLOCK).then(|| size.next_power_of_two())
}

fn changed(head: u64, first: u64) -> u64 {
    (head | ADDRESS_MASK).wrapping_add(1) | first & ADDRESS_MASK
}

impl Lists {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }

    fn pop(&self, size: usize) -> Option<*mut u8> {
        let head = self.0[size.ilog2() as usize].fetch_update(AcqRel, Acquire, |head| {
            // SAFETY: blocks are never unmapped. If this one has been taken meanwhile, the exchange fails.
            let first = unsafe { ((head & ADDRESS_MASK) as *const AtomicU64).as_ref() }?;
            Some(changed(head, first.load(Relaxed)))
        });
        Some((head.ok()? & ADDRESS_MASK) as *mut u8)
    }

    /// # Safety
    /// The block must have that size, and be the caller's to give away.
    unsafe fn push(&self, size: usize, block: *mut u8) {
        let _ = self.0[size.ilog2() as usize].fetch_update(AcqRel, Acquire, |head| {
            // SAFETY: as required above.
            unsafe { AtomicU64::from_ptr(block.cast()) }.store(head & ADDRESS_MASK, Relaxed);
            Some(changed(head, block as u64))
        });
    }
}

// SAFETY: a block is in a list or with one owner, and is aligned to its size or to a page.
unsafe impl GlobalAlloc for Lists {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > PAGE {
            return null_mut();
        }
        let Some(size) = block_size(layout) else { return map(layout.size()) };
        self.pop(size).unwrap_or_else(|| {
            let bytes = size.max(4 * PAGE);
            let start = map(bytes);
            for offset in (size..bytes).step_by(size).rev().filter(|_| !start.is_null()) {
                // SAFETY: the block lies in the new mapping.
                unsafe { self.push(size, start.add(offset)) };
            }
            start
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` gave the block out for this layout.
        unsafe {
            match block_size(layout) {
                Some(size) => self.push(size, block),
                None => {
                    LEAKS.remove_roots.inspect(|remove| remove(block, layout.size()));
                    libc::munmap(block.cast(), layout.size());
                }
            }
        }
    }
}

struct Heap;

#[cfg_attr(actprof_library, global_allocator)]
#[cfg_attr(not(actprof_library), allow(dead_code))]
static HEAP: Heap = Heap;

static IS_PRIVATE: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: the name is terminated. Unlike `std::env`, this does not allocate.
    !unsafe { libc::getenv(crate::FUNCTIONS_VARIABLE.as_ptr()) }.is_null() || has_thread_sanitizer()
});

fn chosen() -> &'static dyn GlobalAlloc {
    static LISTS: Lists = Lists::new();
    if *IS_PRIVATE { &LISTS } else { &System }
}

/// What actprof keeps for good is no leak of the compiler's, and must not fail its run.
fn excused(block: *mut u8) -> *mut u8 {
    if let Some(ignore) = LEAKS.ignore.filter(|_| !*IS_PRIVATE && !block.is_null()) {
        // SAFETY: the block is from `malloc`.
        unsafe { ignore(block) };
    }
    block
}

// SAFETY: every call goes to the same allocator.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        excused(unsafe { chosen().alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        excused(unsafe { chosen().alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        excused(unsafe { chosen().realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { chosen().dealloc(block, layout) }
    }
}

#[test]
fn blocks_that_threads_hold_at_once_are_aligned_and_never_overlap() {
    static LISTS: Lists = Lists::new();
    let churn = |mark: u8| {
        let mut held = std::collections::VecDeque::new();
        for turn in 0..3000_usize {
            let (size, align) = (1 + turn * turn % (40_000 >> (turn % 12)), 1 << (turn % 13));
            let layout = Layout::from_size_align(size, align).expect("a power of two");
            // SAFETY: each block is used within its layout, and freed once.
            unsafe {
                let block = std::slice::from_raw_parts_mut(LISTS.alloc(layout), size);
                assert!(block.as_ptr().addr().is_multiple_of(align));
                block.fill(mark ^ turn as u8);
                held.push_back((block, layout, mark ^ turn as u8));
                if let Some((block, layout, mark)) = held.pop_front_if(|_| turn > 50) {
                    assert!(block.iter().all(|&byte| byte == mark));
                    LISTS.dealloc(block.as_mut_ptr(), layout);
                }
            }
        }
    };
    std::thread::scope(|scope| [1, 64, 128].map(|mark| _ = scope.spawn(move || churn(mark))));
}
