//! A Rust host whose allocator is not counted.

use actprof_heap::{Counting, Heap};
use std::alloc::System;

#[global_allocator]
static ALLOCATOR: Counting<System> = Counting::asleep(System);

#[test]
fn the_handler_is_refused_until_it_can_see_allocations() {
    assert!(Heap::new().is_err_and(|error| error.to_string().contains("actprof_heap::Counting")));
    ALLOCATOR.wake();
    assert!(Heap::new().is_ok());
}
