//! actprof's own slow work is in no action's time.

use actprof_core::{Site, Stack, Totals};
use actprof_timing::{Timing, WALL};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

#[test]
fn nested_pauses_are_left_out_once_from_every_open_action() {
    let (totals, nap) = (Arc::new(Totals::default()), Duration::from_millis(20));
    let stack = Stack::builder().with(Timing::default()).sink(totals.clone()).build();
    let [outer, inner] = ["outer", "inner"].map(|name| stack.hook(Site::pass(name)));
    let start = Instant::now();
    outer.run("f", || {
        inner.run("f", || {
            sleep(nap);
            let _pauses = [stack.pause(), stack.pause()];
            sleep(2 * nap);
        })
    });
    let unpaused = start.elapsed() - 2 * nap;
    for name in ["outer", "inner"] {
        let wall = Duration::from_nanos(totals.row("pass", name, "f").metrics[WALL] as u64);
        assert!(nap.mul_f64(0.9) < wall && wall < unpaused.mul_f64(1.1), "{name}: {wall:?}");
    }
}
