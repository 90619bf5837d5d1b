//! Work on a second thread, for what the user is waiting for.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{panic, thread};

/// Runs `first` on a thread of its own while this one runs `second`. Where a limit allows no further
/// thread, this one runs both.
pub fn side_by_side<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    let waiting = Mutex::new(Some(first));
    let run_first = || waiting.lock().ok()?.take().map(|first| first());
    thread::scope(|scope| {
        let (helper, second) = (thread::Builder::new().spawn_scoped(scope, run_first), second());
        let joined = helper
            .ok()
            .and_then(|helper| helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        (joined.or_else(run_first).expect("one of the two threads has run it"), second)
    })
}

/// Maps `items` in order, on two threads that each take the next one that is left.
pub fn map_side_by_side<T: Sync, R: Send>(items: &[T], map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(indices.map_while(|index| Some((index, map(items.get(index)?)))))
    };
    let (mut all, more) = if items.len() > 1 { side_by_side(work, work) } else { (work(), vec![]) };
    all.extend(more);
    all.sort_by_key(|&(index, _)| index);
    all.into_iter().map(|(_, mapped)| mapped).collect()
}
