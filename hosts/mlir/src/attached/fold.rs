//! Makes actions of folds, for which MLIR dispatches none.

use super::ir::Operation;
use super::symbols::{FOLD, FOLD_WITH_CONSTANTS};
use super::{Mlir, checks, dispatcher, sites, unit};
use actprof_attach::dispatch_attempt;
use actprof_attach::patch::{Arguments, Function, Intercept};
use actprof_core::{Bookkeeping, Hook, Stack};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

/// `failure()`, with which a fold says that it changed nothing.
const NOT_FOLDED: usize = 0;

thread_local!(static FOLDING: Cell<usize> = const { Cell::new(0) });

/// `Operation::fold`. One overload calls the other, unless that was inlined.
struct Fold(&'static Mlir);

/// Folds are so many that even passing them on adds 1% to a compile, so that takes a selector.
///
/// # Safety
/// As for [`actprof_attach::Library::redirect`].
pub unsafe fn redirect(mlir: &'static Mlir) {
    if !(mlir.library.runtime.is_asked_for)(sites::FOLD_KIND) {
        return;
    }
    for want in [&FOLD, &FOLD_WITH_CONSTANTS] {
        // SAFETY: as required above. Passes and patterns do not depend on this.
        _ = unsafe { mlir.library.redirect(want, Fold(mlir)) };
    }
}

impl Intercept for Fold {
    #[inline(always)]
    unsafe fn call(&'static self, fold: Function, arguments: Arguments) -> usize {
        // SAFETY: these are its arguments.
        let body = || unsafe { fold.call(arguments) };
        // SAFETY: the first is the operation, which a fold does not erase.
        let op = unsafe { Operation::at(arguments[0]) };
        match op.and_then(|op| Some((op, self.watched(op)?))) {
            Some((op, (stack, hook))) => self.run(stack, hook, op, &body),
            None => body(),
        }
    }
}

impl Fold {
    #[inline(always)]
    fn watched(&self, op: Operation) -> Option<(&'static Stack, &'static Hook)> {
        let (mlir, stack) = (self.0, self.0.library.stack()?);
        // A verifier that runs for actprof's sake folds constants.
        if Bookkeeping::is_active() {
            return None;
        }
        if !mlir.knows_operations.load(Relaxed) {
            let _pause = stack.pause();
            mlir.slots()?;
            mlir.knows_operations
                .store(mlir.library.checked(checks::folded(op.address()))?, Relaxed);
        }
        let hook = sites::of_fold(stack, op).filter(|hook| hook.is_watched())?;
        (FOLDING.get() != op.address()).then_some((stack, hook))
    }

    #[inline(never)]
    fn run(&self, stack: &Stack, hook: &Hook, op: Operation, body: &dyn Fn() -> usize) -> usize {
        struct Restore(usize);
        impl Drop for Restore {
            fn drop(&mut self) {
                FOLDING.set(self.0);
            }
        }
        let _restore = Restore(FOLDING.replace(op.address()));
        let result = Cell::new(NOT_FOLDED);
        let body = || result.set(body());
        let applied = || Some(result.get() & 0xff != NOT_FOLDED);
        if !dispatcher::run_in_open_action(self.0, hook, op, &body, &applied) {
            let name = || unit::name(self.0, stack, Some(op));
            dispatch_attempt(stack, hook, None, name, None, body, |()| applied());
        }
        result.get()
    }
}
