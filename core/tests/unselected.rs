//! What an action costs when no handler wants it.
#![allow(unsafe_code)]

use actprof_core::*;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as the caller promised.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as the caller promised.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Wants only `wanted`, in the most costly way, and counts every call that it gets.
struct Watcher;

impl Handler for Watcher {
    fn interest(&self, site: &Site) -> Interest {
        CALLS.set(CALLS.get() + 1);
        if site.name == "wanted" { Interest::AskInScope } else { Interest::Never }
    }

    fn selects(&self, _: &Action) -> bool {
        CALLS.set(CALLS.get() + 1);
        true
    }
}

/// The stack's only locks are in the sink, in handlers, and in the numbering that a new scope does.
#[test]
fn it_reaches_no_allocator_no_lock_no_handler_and_no_name() {
    let totals = std::sync::Arc::new(Totals::default());
    let stack = Stack::builder().with(Watcher).sink(totals.clone()).build();
    let (other, wanted) = (stack.hook(Site::pass("other")), stack.hook(Site::pass("wanted")));
    let name = || -> String { panic!("the unit was named") };

    let before = (ALLOCATIONS.get(), CALLS.get());
    assert_eq!(other.run(name, || Scope::current().is_some()), Some(false));
    assert_eq!(other.run_on(name, &mut [0], |_| Ok::<_, ()>(1)), Some(Ok(1)));
    assert!(matches!(Open::admit(&other, name, None), Admission::Unselected));
    assert_eq!((ALLOCATIONS.get(), CALLS.get()), before);
    assert!(totals.rows().is_empty());

    assert_eq!(wanted.run("f", || Scope::current().is_some()), Some(true));
    assert!(ALLOCATIONS.get() > before.0 && CALLS.get() == before.1 + 1);
}
