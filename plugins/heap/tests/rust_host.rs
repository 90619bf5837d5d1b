//! A Rust host with the counting allocator.
#![allow(clippy::unwrap_used)]

use actprof_core::{Action, Handler, Interest, Outcome, Site, Stack, Totals};
use actprof_heap::{ALLOC_BYTES, ALLOC_COUNT, Counting, Heap, PEAK_BYTES, RETAINED_BYTES};
use std::alloc::System;
use std::hint::black_box;
use std::sync::{Arc, Barrier};

#[global_allocator]
static ALLOCATOR: Counting<System> = Counting::new(System);

fn block(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

/// Makes the stack keep scopes, and allocates as any handler may.
struct Wasteful;

impl Handler for Wasteful {
    fn interest(&self, _: &Site) -> Interest {
        Interest::AskInScope
    }

    fn end(&self, _: &Action, _: Outcome) {
        block(1 << 20);
    }
}

fn stack() -> (Stack, Arc<Totals>) {
    let totals = Arc::new(Totals::default());
    (
        Stack::builder().with(Heap::new().unwrap()).with(Wasteful).sink(totals.clone()).build(),
        totals,
    )
}

/// A row's `alloc_count`, `alloc_bytes`, `peak_bytes` and `retained_bytes`.
fn numbers(totals: &Totals, name: &str, unit: &str) -> [i64; 4] {
    let metrics = totals.row("pass", name, unit).metrics;
    [ALLOC_COUNT, ALLOC_BYTES, PEAK_BYTES, RETAINED_BYTES].map(|metric| metrics[metric])
}

#[test]
fn overlapping_threads_each_get_their_own_exact_numbers() {
    let (stack, totals) = stack();
    let (hook, barrier) = (&stack.hook(Site::pass("work")), &Barrier::new(4));
    std::thread::scope(|threads| {
        for scale in 1..=4 {
            let body = move || {
                barrier.wait();
                let kept = block(7 * scale);
                drop(block(1000 * scale));
                barrier.wait();
                kept
            };
            threads.spawn(move || hook.run(|| format!("f{scale}"), body));
        }
    });
    for scale in 1..=4 {
        let expected = [2, 1007 * scale, 1007 * scale, 7 * scale];
        assert_eq!(numbers(&totals, "work", &format!("f{scale}")), expected);
    }
}

#[test]
fn an_enclosing_action_holds_the_nested_ones_and_nothing_of_actprof() {
    let (stack, totals) = stack();
    let inner = stack.hook(Site::pass("inner"));
    stack.hook(Site::pass("outer")).run("f", || {
        drop(block(500));
        (block(100), inner.run(|| "g".to_owned(), || block(30)))
    });
    assert_eq!(numbers(&totals, "inner", "g"), [1, 30, 30, 30]);
    assert_eq!(numbers(&totals, "outer", "f"), [3, 630, 500, 130]);
}

#[test]
fn resizing_and_freeing_older_blocks_change_what_is_retained() {
    let (stack, totals) = stack();
    let (mut grown, dropped) = (block(10), block(64));
    stack.hook(Site::pass("grow")).run("f", || grown.reserve_exact(50));
    stack.hook(Site::pass("dce")).run("f", || drop(dropped));
    assert_eq!(numbers(&totals, "grow", "f"), [1, 50, 40, 40]);
    assert_eq!(numbers(&totals, "dce", "f"), [0, 0, 0, -64]);
}

#[test]
fn in_a_loop_only_the_growing_action_retains_more_with_each_run() {
    let (stack, totals) = stack();
    let [tidy, caching] = ["tidy", "caching"].map(|name| stack.hook(Site::pass(name)));
    let mut cache = Vec::with_capacity(50);
    for _ in 0..50 {
        tidy.run("f", || drop(block(9000)));
        caching.run("f", || cache.push(block(16)));
    }
    assert_eq!(numbers(&totals, "tidy", "f"), [50, 450_000, 9000, 0]);
    assert_eq!(numbers(&totals, "caching", "f"), [50, 800, 16, 800]);
}
