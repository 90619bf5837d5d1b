//! Finds a library whose calls of `malloc` do not reach the hooks, as with `RTLD_DEEPBIND`.

use actprof_process::files::{self, Changes, Import};
use std::ffi::CStr;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

const ALLOCATORS: [&CStr; 5] =
    [c"malloc", c"calloc", c"realloc", c"aligned_alloc", c"posix_memalign"];

#[derive(Default)]
pub struct Bindings {
    /// Only tried, because a forked child may have inherited it locked.
    seen: Mutex<Seen>,
    bypasser: OnceLock<String>,
}

#[derive(Default)]
struct Seen {
    changes: Changes,
    /// The hooks, and the program, which may have stubs that lead to them.
    right_targets: Vec<Range<usize>>,
    /// The words that lazy binding has yet to fill, each with what it holds until then.
    unbound: Vec<(usize, usize)>,
}

/// # Safety
/// The word must be in a file that stays loaded.
unsafe fn read(word: usize) -> usize {
    // SAFETY: as required above.
    unsafe { (word as *const usize).read_volatile() }
}

impl Bindings {
    /// The name of the first such library that was found. It is cheap while no binding changes.
    pub fn bypasser(&self, in_hooks: usize) -> Option<&str> {
        if let (None, Ok(mut seen)) = (self.bypasser.get(), self.seen.try_lock())
            && seen.is_outdated()
            && let Some(name) = seen.renew(in_hooks)
        {
            let _ = self.bypasser.set(name);
        }
        self.bypasser.get().map(String::as_str)
    }
}

impl Seen {
    fn is_outdated(&self) -> bool {
        // SAFETY: no file has gone since the words were listed, and none can go during a visit.
        let is_bound = |&(word, before): &(usize, usize)| unsafe { read(word) } != before;
        files::find_map(|file| {
            Some(file.changes() != self.changes || self.unbound.iter().any(is_bound))
        })
        .unwrap_or(false)
    }

    fn renew(&mut self, in_hooks: usize) -> Option<String> {
        *self = Self::default();
        files::each(|file| {
            self.changes = file.changes();
            if file.holds(in_hooks) || file.name().is_empty() {
                self.right_targets.extend(file.segments(libc::PT_LOAD).map(|at| at.addresses));
            }
        });
        files::find_map(|file| {
            let mut is_bypassing = false;
            file.each_import(|Import { name, word, own }| {
                if ALLOCATORS.contains(&name) {
                    // SAFETY: the file stays loaded during its visit.
                    let target = unsafe { read(word) };
                    // A file that another thread is loading is listed before its words are filled.
                    let is_local =
                        file.holds(target) || file.holds(target.wrapping_add(file.bias()));
                    if target == 0 || is_local && own != Some(target) {
                        self.unbound.push((word, target));
                    } else {
                        is_bypassing |= !self.right_targets.iter().any(|at| at.contains(&target));
                    }
                }
            });
            is_bypassing.then(|| String::from_utf8_lossy(file.name()).into_owned())
        })
    }
}
