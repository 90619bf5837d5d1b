//! Work on a second thread, for what the user is waiting for.

use std::sync::Mutex;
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
