//! Attaching to a copy of MLIR through its symbols.

mod adaptor;
mod applied;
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
use actprof_attach::{Guide, Has, Host, Library, Mismatch, Runtime, Want};
use actprof_core::Bookkeeping;
use checks::Slots;
use context::Context;
use function::Flavour;
use ir::Operation;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use symbols::*;

/// MLIR, as [`actprof_attach::attach`] needs to know it.
pub static HOST: Host = Host {
    title: "MLIR",
    namespace: "_ZN4mlir",
    signature: "pass-execution",
    version_prefix: "MLIR",
    wants: WANTS,
    is_core: |has| has(&MAKE_CONTEXT) || has(&STRINGS),
    missing,
    current_unit: dispatcher::current_unit,
    attach,
};

/// What surveys and `actprof doctor` need to know of MLIR.
pub static GUIDE: Guide = Guide {
    clues: CLUES,
    features: &[
        ("passes and patterns", |_| true),
        ("folds", |has| has(&FOLD) || has(&FOLD_WITH_CONSTANTS)),
        ("IR for --size and --dump", |has| has(&FINGERPRINT) && has(&PRINT)),
        ("--repeat without a fork", |has| has(&EMIT) && has(&DESTROY) && has(&INVALIDATE)),
    ],
    ..Guide::of(&HOST)
};

/// The copies that have been attached to.
static COPIES: Mutex<Vec<&Mlir>> = Mutex::new(vec![]);

fn missing(has: Has) -> Option<&'static Want> {
    if has(&STRINGS) {
        return (!has(&RUN_PASS) && !has(&RUN_PASS_MANAGER)).then_some(&RUN_PASS);
    }
    let library = if has(&USES_LIBCXX) { &USES_LIBCXX } else { &USES_LIBSTDCXX };
    let tables = [&ACTION_TABLE, &ACTION_PRINT, &ADAPTOR_TABLE, &ADAPTOR_DIALECTS, &ADAPTOR_RUN];
    let others = [&OP_MODEL_TABLE, &OP_MODEL_ATTRIBUTE, library];
    [&MAKE_CONTEXT].into_iter().chain(tables).chain(others).find(|want| !has(want))
}

/// One copy of MLIR, and what has been learnt of it.
struct Mlir {
    library: &'static Library,
    slots: OnceLock<Option<Slots>>,
    /// Whether a pass's action has borne out the fixed slots.
    has_seen_slots: AtomicBool,
    handler_place: OnceLock<Option<(Flavour, usize)>>,
    /// Whether the layout is checked, for passes, patterns and other actions.
    is_proven: [AtomicBool; 3],
    /// The virtual table of pattern actions, once they can be trusted. It saves asking for the tag.
    pattern_table: AtomicUsize,
    /// Whether the layout is checked for operations that are folded, and for the lists in blocks.
    knows_operations: AtomicBool,
    /// Where a block has its list of operations.
    operations_offset: OnceLock<usize>,
    /// The slot of `getInherentAttr`, where no symbol shows it.
    inherent_slot: OnceLock<Option<usize>>,
    /// Where the body of a pattern's action refers to its result.
    applied_flag: OnceLock<Option<usize>>,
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
        slots: OnceLock::new(),
        has_seen_slots: false.into(),
        handler_place: OnceLock::new(),
        is_proven: Default::default(),
        pattern_table: AtomicUsize::new(0),
        knows_operations: false.into(),
        operations_offset: OnceLock::new(),
        inherent_slot: OnceLock::new(),
        applied_flag: OnceLock::new(),
        spare_maps: Default::default(),
    }));
    COPIES.lock().unwrap_or_else(PoisonError::into_inner).push(mlir);
    // SAFETY: each value passes the arguments on, and reads only those that these functions have.
    unsafe {
        library.redirect(&MAKE_CONTEXT, MakeContext(mlir))?;
        // Link-time optimisation may move a string of the second into its caller, but not one of
        // the first, which is recursive.
        if library.can_redirect(&RUN_PASS) {
            library.redirect(&RUN_PASS, RunPass(mlir))?;
        } else {
            library.redirect(&RUN_PASS_MANAGER, RunPassManager(mlir))?;
        }
        fold::redirect(mlir);
        pool::redirect(mlir);
        // If this fails, `--repeat` forks and `--dump` saves all the IR.
        _ = library.redirect(&EMIT, snapshot::Silencer);
    }
    Ok(())
}

/// Attaches to one context of a compiler that links actprof in, and so hands over the addresses that a
/// survey would find. `false` if that MLIR cannot be attached to.
///
/// # Safety
/// The addresses must be those of the symbols, and the context one of that MLIR, on which no action
/// is about to start.
pub unsafe fn attach_linked_in(
    runtime: &'static Runtime,
    version: &str,
    symbols: &[(&str, usize)],
    context: usize,
) -> bool {
    static ATTACHING: Mutex<()> = Mutex::new(());
    let _attaching = ATTACHING.lock().unwrap_or_else(PoisonError::into_inner);
    // The loader may have found this copy already.
    let identity = symbols.iter().find(|symbol| HAS_HANDLER.symbols.contains(&symbol.0));
    let known = || {
        let copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |mlir: &&Mlir| mlir.library.address(&HAS_HANDLER) == identity.map(|at| at.1);
        copies.iter().copied().rfind(is_same)
    };
    let mlir = known().or_else(|| {
        let library = Library::handed_over(runtime, &HOST, version, symbols);
        library.checked(attach(library)).and_then(|()| known())
    });
    // SAFETY: as required above.
    mlir.inspect(|mlir| unsafe { Context::attach(mlir, context) })
        .is_some_and(|mlir| mlir.library.stack().is_some())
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
        if checks::context_of(arguments[1]) == Some(context) {
            // SAFETY: a context that has no attachment runs no action of actprof's.
            unsafe { Context::attach(self.0, context) };
        } else if self.0.handler_place.get().is_none() && self.0.library.stack().is_some() {
            self.0.library.fail(&Mismatch::layout("a pass manager"));
        }
        drop(bookkeeping);
        // SAFETY: these are its arguments.
        unsafe { run.call(arguments) }
    }
}

/// In a stripped copy, the first pass to run on a context is what shows that context.
struct RunPass(&'static Mlir);

impl Intercept for RunPass {
    /// The arguments start with the pass and the operation.
    unsafe fn call(&'static self, run: Function, arguments: Arguments) -> usize {
        let (mlir, bookkeeping) = (self.0, Bookkeeping::start());
        let is_operation = || {
            let checked = mlir.library.checked(checks::folded(arguments[1]));
            checked.inspect(|&speaks_for_all| mlir.knows_operations.store(speaks_for_all, Relaxed));
            let context =
                checks::context_of(arguments[1]).ok_or_else(|| Mismatch::layout("a dialect"));
            checked.is_some() && mlir.library.checked(context).is_some()
        };
        // SAFETY: it has been checked to be an operation, and no action of its pass has started.
        unsafe {
            if mlir.library.stack().is_some()
                && (mlir.knows_operations.load(Relaxed) || is_operation())
                && let Some(context) = Operation::at(arguments[1]).map(Operation::context)
                && !dispatcher::is_within(context)
            {
                Context::attach(mlir, context);
            }
        }
        drop(bookkeeping);
        // SAFETY: these are its arguments.
        unsafe { run.call(arguments) }
    }
}
