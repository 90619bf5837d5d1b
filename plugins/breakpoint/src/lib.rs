//! Stops in a debugger as an action begins.
//!
//! It names the action on stderr, and raises `SIGTRAP` on the action's thread. If no debugger takes
//! the signal, the compile goes on, with a warning. Cost: a few system calls for each run.

#[cfg(feature = "plugin")]
pub mod plugin;
#[cfg(unix)]
#[allow(unsafe_code)]
mod trap;

use actprof_core::select::print_selector;
use actprof_core::{Action, Handler, Interest, Scope, Site};
use std::io::Write;
use std::sync::{Mutex, PoisonError};

/// Stops the compiler in its debugger before each action.
#[derive(Default)]
pub struct Breakpoint {
    /// Threads stop one at a time, so the last message is about the thread that has stopped.
    turn: Mutex<()>,
}

impl Handler for Breakpoint {
    /// Asks for scopes, because the message gives the run's number.
    fn interest(&self, _: &Site) -> Interest {
        Interest::AskInScope
    }

    fn begin(&self, action: &Action) {
        if action.is_extra() {
            return;
        }
        let _pause = action.pause();
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let selector =
            print_selector(&action.site().kind, &action.site().name, &action.unit().name);
        let run =
            action.scope().and_then(Scope::run).map(|run| format!("#{run}")).unwrap_or_default();
        let _ =
            std::io::stderr().write_all(format!("actprof: break: {selector}{run}\n").as_bytes());
        #[cfg(unix)]
        if trap::stop() {
            return;
        }
        action.sink().warn(
            "--break: no debugger was attached to the compiler, so it did not stop; give the \
             compiler itself as the command, and check --debugger",
        );
    }
}
