//! Prints what a traced action costs, with writing the timeline, and the peak memory.
//!
//! `cargo run --release -p actprof-trace --example cost -- 10000000`

use actprof_core::{Error, Site, Stack};
use std::time::Instant;

fn main() -> Result<(), Error> {
    let actions: u32 = std::env::args().nth(1).as_deref().unwrap_or("1000000").parse()?;
    let dir = tempfile::tempdir()?;
    let stack = Stack::builder().with(actprof_trace::Trace::new(dir.path())?).build();
    let hook = stack.hook(Site::new("pattern", "SimplifyConstCondBranchPred"));
    let each = |start: Instant| start.elapsed().as_nanos() / u128::from(actions.max(1));

    let start = Instant::now();
    for index in 0..actions {
        hook.run(["main", "helper"][index as usize / 1000 % 2], || ());
    }
    let recording = each(start);
    actprof_trace::collect(dir.path(), &dir.path().join(actprof_trace::FILE))?;
    println!("{recording} ns for each action, and {} ns with writing", each(start));
    let status = std::fs::read_to_string("/proc/self/status")?;
    status.lines().filter(|line| line.starts_with("VmHWM")).for_each(|peak| println!("{peak}"));
    Ok(())
}
