//! Turns GCC's passes into actprof's actions, in `cc1`, `cc1plus`, `f951` and `lto1`.
//!
//! [`HOST`] uses the symbols that GCC exports for its plugins, but loads no plugin and needs no
//! header. This crate must never know a handler. It is empty on systems other than x86-64 Linux.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![allow(unsafe_code)]

mod execute;
mod optional;
mod pass;
mod stages;
mod symbols;

use actprof_attach::cxx::field;
use actprof_attach::unit::Name;
use actprof_attach::{Guide, Host, Library, Mismatch, Want, tool};
use actprof_core::Stack;
use std::sync::OnceLock;
use symbols::*;

/// GCC, as [`actprof_attach::attach`] needs to know it.
pub static HOST: Host = Host {
    title: "GCC",
    namespace: "_Z16execute_one_pass",
    signature: "starting anyway when leaving SSA",
    version_prefix: "GCC: (GNU) ",
    wants: WANTS,
    is_core: |has| has(&EXECUTE),
    missing: |has| WANTS.iter().copied().find(|want| !has(want)),
    current_unit: || {
        Some(Name::of(|| GCC.get().map_or(&[], Gcc::unit))).filter(|_| execute::is_in_pass())
    },
    attach,
};

/// What surveys and `actprof doctor` need to know of GCC.
pub static GUIDE: Guide = Guide::of(&HOST);

/// GCC keeps its state in globals, so a process has one copy, and runs it on one thread.
static GCC: OnceLock<Gcc> = OnceLock::new();

struct Gcc {
    library: &'static Library,
    /// What a pass on the whole program goes by.
    input: String,
    /// Its pass manager, once a first pass has borne out the layout.
    manager: OnceLock<Option<usize>>,
}

impl Gcc {
    /// A host is attached to only if it has every symbol.
    fn address(&self, want: &Want) -> usize {
        self.library.address(want).unwrap_or_default()
    }

    /// The stack and the pass manager, if passes can be dispatched. `first` is about to run.
    fn ready(&'static self, first: usize) -> Option<(&'static Stack, usize)> {
        let stack = self.library.stack()?;
        let manager = self.manager.get_or_init(|| {
            let _pause = stack.pause();
            let manager = self.library.checked(pass::manager_of(self, first))?;
            self.library.checked(stages::intercept(self, manager))?;
            if let Some(version) = self.library.version() {
                stack.sink().note("environment", &format!("gcc={version}"));
            }
            Some(manager)
        });
        Some((stack, (*manager)?))
    }

    /// The symbol of the function that is being compiled, or else the input.
    fn unit(&self) -> &[u8] {
        // SAFETY: it is a global pointer.
        let declaration = unsafe { field::<usize>(self.address(&FUNCTION), 0) };
        // SAFETY: GCC has given a function its symbol before the first pass runs on it.
        let symbol = (declaration != 0).then(|| unsafe { pass::symbol_of(self, declaration) });
        symbol.flatten().unwrap_or(self.input.as_bytes())
    }
}

fn attach(library: &'static Library) -> Result<(), Mismatch> {
    let input = tool::values(&tool::arguments(), "dumpbase").next().unwrap_or_default().into();
    let gcc = GCC.get_or_init(|| Gcc { library, input, manager: OnceLock::new() });
    if !std::ptr::eq(gcc.library, library) {
        return Err(Mismatch("it is the second copy of GCC in its process".into()));
    }
    // SAFETY: each value passes the arguments on, and reads only those that these functions have.
    unsafe {
        library.redirect(&TELL_PLUGINS, execute::TellPlugins(gcc))?;
        library.redirect(&EXECUTE, execute::Execute(gcc))
    }
}
