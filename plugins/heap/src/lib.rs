//! Records `alloc_count`, `alloc_bytes`, `peak_bytes` and `retained_bytes` for each action.
//!
//! It must never know a particular compiler or another plugin.
//!
//! Scope: the thread. An action's numbers include those of the actions nested in it, and never
//! actprof's own allocations. Sizes are those that were asked for. Cost: a few additions to
//! thread-local counters in each allocation, with no lock and no table.
//!
//! A Rust host wraps its allocator in [`Counting`]. A C or C++ host preloads [`MALLOC_HOOKS`].
//!
//! ```
//! use actprof_core::{Site, Stack, Totals};
//! use actprof_heap::{Counting, Heap};
//! use std::{alloc::System, hint::black_box, sync::Arc};
//!
//! #[global_allocator]
//! static ALLOCATOR: Counting<System> = Counting::new(System);
//!
//! let totals = Arc::new(Totals::default());
//! let stack = Stack::builder().with(Heap::new()?).sink(totals.clone()).build();
//! let _kept = stack.hook(Site::pass("cse")).run("main", || black_box(vec![0_u8; 100]));
//! assert_eq!(totals.row("pass", "cse", "main").metrics["retained_bytes"], 100);
//! # Ok::<(), actprof_core::Error>(())
//! ```

#[allow(unsafe_code)]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod bindings;
#[allow(unsafe_code)]
mod counting;
#[allow(unsafe_code)]
mod hooks;
#[cfg(feature = "plugin")]
pub mod plugin;
mod tally;

pub use counting::Counting;

use actprof_core::{Action, Error, Handler, Outcome, PerAction};
use hooks::Hooks;
use std::hint::black_box;
use tally::{Mark, Tally};

/// How many blocks were allocated or resized.
pub const ALLOC_COUNT: &str = "alloc_count";
/// The sum of their sizes.
pub const ALLOC_BYTES: &str = "alloc_bytes";
/// The most by which allocated bytes exceeded freed bytes at any moment of the action.
pub const PEAK_BYTES: &str = "peak_bytes";
/// Allocated less freed bytes at its end. Negative if it freed more than it allocated.
pub const RETAINED_BYTES: &str = "retained_bytes";

/// A shared library to put in `LD_PRELOAD`. It is empty on systems without glibc.
pub const MALLOC_HOOKS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hooks.so"));

/// The handler.
pub struct Heap {
    hooks: Option<Hooks>,
    open: PerAction<Mark>,
}

impl Heap {
    /// Fails where a trial allocation is not seen, because every number would be a false 0.
    pub fn new() -> Result<Self, Error> {
        counting::switch_on();
        let rust_allocation = || drop(black_box(Box::new(0_u64)));
        let hooks = Hooks::find();
        if !Tally::own().sees(rust_allocation) {
            let hooks = hooks.ok_or(
                "no allocation is hooked in this process; make it the command of `actprof run`, \
                 or in a Rust host wrap the global allocator in actprof_heap::Counting",
            )?;
            if let Some(function) = hooks.bypassed_by() {
                return Err(format!(
                    "the compiler's {function} is a private allocator's or a sanitizer's, so nothing \
                     is counted; use a build with the C library's allocator"
                )
                .into());
            }
            // The runtime library's allocator is its own, and says nothing about the compiler's.
            if cfg!(not(actprof_library)) && !hooks.tally().sees(rust_allocation) {
                return Err(
                    "the compiler has a private allocator, so nothing is counted; wrap it \
                            in actprof_heap::Counting"
                        .into(),
                );
            }
        }
        Ok(Self { hooks, open: PerAction::default() })
    }

    fn tally(&self) -> &'static Tally {
        self.hooks.map_or_else(Tally::own, Hooks::tally)
    }
}

impl Handler for Heap {
    fn follows_handouts(&self) -> bool {
        true
    }

    fn begin(&self, _: &Action) {
        self.open.push(self.tally().start());
    }

    fn end(&self, action: &Action, _: Outcome) {
        let Some(mark) = self.open.pop() else { return };
        let used = self.tally().stop(mark);
        if let Some(library) = self.hooks.and_then(Hooks::bypassing_library) {
            action.sink().warn(&format!(
                "--heap: the allocations of {library} bypass the hooks, so nothing is counted from then on; \
                 load it without RTLD_DEEPBIND"
            ));
            return [ALLOC_COUNT, ALLOC_BYTES, PEAK_BYTES, RETAINED_BYTES]
                .into_iter()
                .for_each(|metric| action.mark_partial(metric));
        }
        action.record_all(&[
            (ALLOC_COUNT, used.count),
            (ALLOC_BYTES, used.bytes),
            (PEAK_BYTES, used.peak),
            (RETAINED_BYTES, used.live),
        ]);
    }
}
