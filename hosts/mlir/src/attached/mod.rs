//! Attaching to a copy of MLIR through its symbols.

mod adaptor;
mod checks;
mod context;
mod dispatcher;
mod excerpt;
mod fold;
mod function;
mod ir;
mod layout;
mod pool;
mod shown;
mod sites;
mod snapshot;
mod symbols;
mod unit;

use actprof_attach::patch::{Arguments, Function, Intercept, Memory};
use actprof_attach::{Host, Library, Mismatch, Want};
use actprof_core::Bookkeeping;
use checks::Slots;
use context::Context;
use function::Flavour;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use symbols::*;

/// MLIR, as [`actprof_attach::attach`] needs to know it.
pub static HOST: Host = Host {
    title: "MLIR",
    namespace: "_ZN4mlir",
    signature: "pass-execution",
    version_prefix: "MLIR",
    wants: WANTS,
    is_core: |has| has(&MAKE_CONTEXT),
    missing,
    current_unit: dispatcher::current_unit,
    attach,
};

fn missing(has: &dyn Fn(&Want) -> bool) -> Option<&'static Want> {
    let library = if has(&USES_LIBCXX) { &USES_LIBCXX } else { &USES_LIBSTDCXX };
    let tables = [&ACTION_TABLE, &ACTION_PRINT, &ADAPTOR_TABLE, &ADAPTOR_DIALECTS, &ADAPTOR_RUN];
    let others = [&OP_MODEL_TABLE, &OP_MODEL_ATTRIBUTE, library];
    [&MAKE_CONTEXT].into_iter().chain(tables).chain(others).find(|want| !has(want))
}

/// One copy of MLIR, and what has been learnt of it.
struct Mlir {
    library: &'static Library,
    flavour: Flavour,
    slots: OnceLock<Option<Slots>>,
    handler_offset: OnceLock<Option<usize>>,
    /// Whether the layout is checked, for passes, patterns and other actions.
    is_proven: [AtomicBool; 3],
    /// The virtual table of pattern actions, once they can be trusted. It saves asking for the tag.
    pattern_table: AtomicUsize,
    /// Whether the layout is checked for operations that are folded, and for the lists in blocks.
    knows_operations: AtomicBool,
    /// Where a block has its list of operations.
    operations_offset: OnceLock<usize>,
    spare_maps: snapshot::SpareMaps,
}

impl Mlir {
    #[inline]
    fn slots(&self) -> Option<Slots> {
        *self.slots.get_or_init(|| self.library.checked(checks::slots(self.library)))
    }
}

fn attach(library: &'static Library) -> Result<(), Mismatch> {
    let mlir = &*Box::leak(Box::new(Mlir {
        library,
        flavour: if library.address(&USES_LIBCXX).is_some() {
            Flavour::Libcxx
        } else {
            Flavour::Libstdcxx
        },
        slots: OnceLock::new(),
        handler_offset: OnceLock::new(),
        is_proven: Default::default(),
        pattern_table: AtomicUsize::new(0),
        knows_operations: false.into(),
        operations_offset: OnceLock::new(),
        spare_maps: Default::default(),
    }));
    // SAFETY: each value passes the arguments on, and reads only those that these functions have.
    unsafe {
        library.redirect(&MAKE_CONTEXT, MakeContext(mlir))?;
        library.redirect(&RUN_PASS_MANAGER, RunPassManager(mlir))?;
        fold::redirect(mlir);
        pool::redirect(mlir);
        library.redirect(&EMIT, snapshot::Silencer)
    }
}

/// Attaching this early sees the patterns that run outside any pass manager.
struct MakeContext(&'static Mlir);

impl Intercept for MakeContext {
    unsafe fn call(&'static self, make: Function, arguments: Arguments) -> usize {
        // SAFETY: a constructor's first argument is its object.
        unsafe {
            let result = make.call(arguments);
            Context::attach(self.0, arguments[0]);
            result
        }
    }
}

/// For a context whose handler the compiler has replaced, or that is older than the attachment.
struct RunPassManager(&'static Mlir);

impl Intercept for RunPassManager {
    unsafe fn call(&'static self, run: Function, arguments: Arguments) -> usize {
        // A pass manager is the pointer of its base class, and then its context.
        let bookkeeping = Bookkeeping::start();
        let [_, context] = Memory::copy_words(arguments[0]);
        if checks::is_context_of(arguments[1], context) {
            // SAFETY: a context that has no attachment runs no action of actprof's.
            unsafe { Context::attach(self.0, context) };
        } else if self.0.handler_offset.get().is_none() && self.0.library.stack().is_some() {
            self.0.library.fail(&Mismatch::layout("a pass manager"));
        }
        drop(bookkeeping);
        // SAFETY: these are its arguments.
        unsafe { run.call(arguments) }
    }
}
