//! Which legacy pass managers generate code, and which only optimise.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A manager is forgotten after so many later ones.
const REMEMBERED: usize = 1024;
/// A manager's top level is one of its base classes, and lies within so many bytes of its start.
const MANAGER_BYTES: usize = 1024;

struct Manager {
    top_level: usize,
    has_machine_pass: bool,
    has_run: bool,
}

/// The managers that were given a pass, the latest last.
#[derive(Default)]
pub struct Managers(Mutex<Vec<Manager>>);

impl Managers {
    fn all(&self) -> MutexGuard<'_, Vec<Manager>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A manager that gets a pass after it has run is a new one at the same address.
    pub fn add_pass(&self, top_level: usize, is_machine: bool) {
        let mut all = self.all();
        let known = all.iter().rposition(|manager| manager.top_level == top_level);
        let earlier = known.map(|index| all.remove(index)).filter(|manager| !manager.has_run);
        if all.len() == REMEMBERED {
            all.remove(0);
        }
        let has_machine_pass = is_machine || earlier.is_some_and(|old| old.has_machine_pass);
        all.push(Manager { top_level, has_machine_pass, has_run: false });
    }

    /// The name of the pipeline that the manager at this address is about to run.
    pub fn start(&self, address: usize) -> &'static str {
        let mut all = self.all();
        let is_own = |top_level: usize| top_level.wrapping_sub(address) < MANAGER_BYTES;
        let own = all.iter_mut().rfind(|manager| is_own(manager.top_level));
        let is_generator = own.is_some_and(|manager| {
            manager.has_run = true;
            manager.has_machine_pass
        });
        if is_generator { "codegen" } else { "legacy-passes" }
    }
}

#[test]
fn a_manager_in_the_place_of_a_finished_one_starts_afresh() {
    let managers = Managers::default();
    [true, false].into_iter().for_each(|is_machine| managers.add_pass(0x1200, is_machine));
    managers.add_pass(0x5200, false);
    assert_eq!(
        [0x1000, 0x5000, 0x1000].map(|at| managers.start(at))[..2],
        ["codegen", "legacy-passes"]
    );
    managers.add_pass(0x1200, false);
    assert_eq!(managers.start(0x1000), "legacy-passes");
}
