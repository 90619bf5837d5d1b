//! Turns XLA's HLO passes into actprof's actions.
//!
//! [`HOST`] attaches to a copy of XLA through its symbols. Every pass and every pipeline starts in
//! `HloPassInterface::Run`. This crate must never know a handler. It is empty on systems other than
//! x86-64 Linux.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![allow(unsafe_code)]

mod run;
mod sites;
mod symbols;

use actprof_attach::{Guide, Host, Library, Mismatch};
use run::{Run, Xla};
use symbols::*;

/// XLA, as [`actprof_attach::attach`] needs to know it.
pub static HOST: Host = Host {
    title: "XLA",
    namespace: "_ZN3xla",
    // An older XLA has no function that all passes start in, and its MLIR and LLVM still count.
    signature: "",
    version_prefix: "",
    wants: WANTS,
    is_core: |has| has(&RUN),
    missing: |has| {
        [&PIPELINE_TABLE, &PIPELINE_NAME, &IS_PIPELINE].into_iter().find(|want| !has(want))
    },
    current_unit: run::current_unit,
    attach,
};

/// What surveys and `actprof doctor` need to know of XLA.
pub static GUIDE: Guide = Guide::of(&HOST);

fn attach(library: &'static Library) -> Result<(), Mismatch> {
    let xla = &*Box::leak(Box::new(Xla::new(library)));
    // SAFETY: each value passes the arguments on, and reads only those that these functions have.
    unsafe {
        library.redirect(&RUN, Run { xla, takes_owner: false })?;
        library.redirect(&RUN_ON_OWNER, Run { xla, takes_owner: true })
    }
}
