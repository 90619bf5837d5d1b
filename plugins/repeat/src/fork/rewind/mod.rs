//! Many attempts in one copy of the process, whose memory is put back after each.
//!
//! Most of a fork's cost is in page tables and page faults. So the copy forks once more, and that
//! *keeper* sleeps with the memory as it was. Each attempt is then a process of its own, as after
//! `vfork`: it has the copy's memory, and its own descriptors, timers and clocks. When it has
//! exited, the pages that it changed are read back from the keeper. The loop that does this has its
//! stack and its data in a shared mapping, which is not put back, and never uses the heap.

mod layout;
mod pages;

use super::{GO_ON, Report, sys};
use layout::Layout;
use libc::{c_int, c_void, iovec, ucontext_t};
use pages::Pages;
use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

/// With more, such as a sanitizer's shadow memory, to look for changes takes longer than to fork.
const MOST_PAGES: usize = 2 << 20;
const STACK_BYTES: usize = 256 << 10;
/// Room for the mappings that were made since they were listed, and for those of an attempt.
const SPARE_BYTES: usize = 256 << 10;
/// An untraced process passes the seccomp filter, and one without a signal for its exit can be
/// waited for although the compiler ignores `SIGCHLD`.
const CLONE: c_int = libc::CLONE_UNTRACED;

static PLAN: AtomicPtr<Plan> = AtomicPtr::new(null_mut());
/// One more than the attempt's index. It is 0 in the keeper, which shows that rewinding works.
static NUMBER: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
struct Plan {
    count: u64,
    /// Where each attempt goes on.
    start: *mut ucontext_t,
    /// Three stacks, two lists of mappings, and a byte for each page.
    room: *mut u8,
    list_bytes: usize,
    page_bytes: usize,
}

/// Returns in up to `count` processes in turn, with the index of each. This process exits early if
/// an attempt does not exit with [`GO_ON`], or has changed what cannot be put back.
pub fn attempts(count: u64, maps: &[u8]) -> u64 {
    let (list_bytes, page_bytes) = (maps.len() + SPARE_BYTES, pages::room_for(maps) + SPARE_BYTES);
    let room = (page_bytes <= MOST_PAGES)
        .then(|| sys::map_shared(3 * STACK_BYTES + 2 * list_bytes + page_bytes));
    let Some(Ok(room)) = room else { sys::leave(0) };
    let (mut start, mut aside) = (MaybeUninit::uninit(), MaybeUninit::<ucontext_t>::uninit());
    let (start, aside) = (start.as_mut_ptr(), aside.as_mut_ptr());
    let mut plan = Plan { count, start, room, list_bytes, page_bytes };
    PLAN.store(&raw mut plan, Relaxed);
    // SAFETY: `getcontext` fills the context in, and the new stack is unused memory. The swap returns
    // once in each attempt, which finds all of its memory as it was at the swap.
    unsafe {
        libc::getcontext(aside);
        (*aside).uc_stack = libc::stack_t { ss_sp: room.cast(), ss_flags: 0, ss_size: STACK_BYTES };
        libc::sigfillset(&raw mut (*aside).uc_sigmask);
        libc::makecontext(aside, run_aside, 0);
        libc::swapcontext(start, aside);
    }
    sys::die_with_parent();
    NUMBER.load(Relaxed) - 1
}

extern "C" fn run_aside() {
    extern "C" fn keep(_: *mut c_void) -> c_int {
        sys::die_with_parent();
        loop {
            // SAFETY: the call takes no pointer.
            unsafe { libc::pause() };
        }
    }
    // SAFETY: the plan is copied before an attempt overwrites it, and the keeper has its own stack.
    unsafe {
        let plan = *PLAN.load(Relaxed);
        let keeper = libc::clone(keep, plan.room.add(2 * STACK_BYTES).cast(), CLONE, null_mut());
        if keeper > 0 {
            let _ = run_all(plan, keeper);
            sys::kill(keeper);
            sys::reap(keeper);
        }
    }
    sys::leave(0)
}

fn run_all(plan: Plan, keeper: i32) -> io::Result<()> {
    extern "C" fn resume(start: *mut c_void) -> c_int {
        // SAFETY: the context and the stack that it refers to are as they were when it was saved.
        unsafe { libc::setcontext(start.cast()) }
    }
    // SAFETY: that part of the room has no other use.
    let (stack, room) = unsafe {
        let (top, bytes) = (plan.room.add(3 * STACK_BYTES), 2 * plan.list_bytes + plan.page_bytes);
        (top, std::slice::from_raw_parts_mut(top, bytes))
    };
    let (first, room) = room.split_at_mut(plan.list_bytes);
    let (later, room) = room.split_at_mut(plan.list_bytes);
    let mut layout = Layout::note(first, later)?;
    let pages = Pages::note(layout.first, room)?;
    for number in 1..=plan.count {
        if number == plan.count {
            // The kernel frees the keeper's memory while the last attempt runs.
            sys::kill(keeper);
        }
        NUMBER.store(number, Relaxed);
        let flags = CLONE | libc::CLONE_VM | libc::CLONE_VFORK;
        // SAFETY: this process sleeps until the attempt has exited, and uses nothing that it changes.
        let attempt = unsafe { libc::clone(resume, stack.cast(), flags, plan.start.cast()) };
        let status = if attempt > 0 { sys::reap(attempt) } else { Default::default() };
        if super::is_trapped(status) {
            super::tell(Report::ReachedOut);
        }
        if status.code() != Some(GO_ON) || number == plan.count {
            break;
        }
        layout.put_back()?;
        read_back(&pages, keeper)?;
        if NUMBER.load(Relaxed) != 0 {
            break;
        }
    }
    Ok(())
}

fn read_back(pages: &Pages, keeper: i32) -> io::Result<()> {
    let copy = |runs: &[iovec]| {
        let (list, count) = (runs.as_ptr(), runs.len() as _);
        // SAFETY: no code that uses these pages runs until all of them are as they were.
        let copied = unsafe { libc::process_vm_readv(keeper, list, count, list, count, 0) };
        let is_whole = copied as usize == runs.iter().map(|run| run.iov_len).sum::<usize>();
        if is_whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    };
    let (mut runs, mut used) = ([iovec { iov_base: null_mut(), iov_len: 0 }; 256], 0);
    pages.each_changed(|page| {
        let ends_at_page = |run: &&mut iovec| run.iov_base.addr() + run.iov_len == page.start;
        if let Some(run) = runs[..used].last_mut().filter(ends_at_page) {
            run.iov_len += page.len();
            return Ok(());
        }
        if used == runs.len() {
            copy(&runs[..std::mem::take(&mut used)])?;
        }
        runs[used] = iovec { iov_base: page.start as _, iov_len: page.len() };
        used += 1;
        Ok(())
    })?;
    copy(&runs[..used])
}
