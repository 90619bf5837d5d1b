//! Helgrind's race reports, tied to actions.

use crate::findings::marks;
use crate::requests::require_valgrind;
use actprof_core::{Action, Error, Handler, Interest, Outcome, Site};

/// Marks each action in Helgrind's output, for [`read_xml`](crate::findings::read_xml), and turns
/// its reports off outside them.
pub struct Races(());

impl Races {
    /// The options that `valgrind` needs, beside `--xml-file`. Without fair scheduling one thread
    /// would do a pool's whole work, and race with nobody.
    pub const OPTIONS: [&str; 6] = [
        "--tool=helgrind",
        "--xml=yes",
        "--fair-sched=yes",
        "--error-limit=no",
        "--num-callers=24",
        "--track-lockorders=no",
    ];

    /// A file for `--suppressions`, against synchronization that Helgrind does not understand.
    pub const SUPPRESSIONS: &str = include_str!("atomics.supp");

    /// Makes the handler. It fails where the process does not run under Valgrind.
    pub fn new() -> Result<Self, Error> {
        require_valgrind()?;
        Ok(Self(()))
    }

    /// A handler to stack unrestricted beside this one. It keeps a race in an unselected pass from
    /// hiding the same race in a selected one. It selects nothing.
    pub fn watch(&self) -> impl Handler + use<> {
        Watch
    }
}

impl Handler for Races {
    fn begin(&self, action: &Action) {
        marks::begin(action);
        // Helgrind sees a race only between actions that overlap, because the locks that a thread
        // pool takes between two actions order them.
        std::thread::yield_now();
    }

    fn end(&self, action: &Action, _: Outcome) {
        marks::end(action);
    }
}

struct Watch;

impl Handler for Watch {
    fn interest(&self, site: &Site) -> Interest {
        if site.kind == "pass" { Interest::Ask } else { Interest::Never }
    }

    fn selects(&self, _: &Action) -> bool {
        marks::mute_outside_actions();
        false
    }
}
