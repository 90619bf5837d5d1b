//! Counts the work that a pass hands to MLIR's thread pool for that pass.
//!
//! Every parallel loop of MLIR makes a `ParallelDiagnosticHandler` on the thread that waits, and tells
//! it on the thread that works as each element begins and ends.

use super::Mlir;
use super::symbols::{LOOP_BEGIN, LOOP_ELEMENT_BEGIN, LOOP_ELEMENT_END, LOOP_END};
use actprof_attach::contain;
use actprof_attach::patch::{Arguments, Function, Intercept};
use actprof_core::{Bookkeeping, Handout, Piece, Stack};
use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The loops that are running, each by the address of its handler.
static LOOPS: Mutex<Vec<(usize, Arc<Handout>)>> = Mutex::new(vec![]);

thread_local!(static PIECES: RefCell<Vec<(usize, Piece)>> = const { RefCell::new(vec![]) });

fn loops() -> MutexGuard<'static, Vec<(usize, Arc<Handout>)>> {
    LOOPS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn begin_loop(stack: &Stack, handler: usize) {
    if let Some(handout) = stack.hand_out() {
        loops().push((handler, Arc::new(handout)));
    }
}

fn end_loop(_: &Stack, handler: usize) {
    loops().retain(|running| running.0 != handler);
}

fn begin_element(_: &Stack, handler: usize) {
    let handout = loops().iter().find(|running| running.0 == handler).map(|at| at.1.clone());
    if let Some(piece) = handout.map(|handout| handout.begin_piece()) {
        PIECES.with_borrow_mut(|pieces| pieces.push((handler, piece)));
    }
}

fn end_element(_: &Stack, handler: usize) {
    drop(PIECES.with_borrow_mut(|pieces| pieces.pop_if(|piece| piece.0 == handler)));
}

/// A method of the handler, and what to do before each call of it.
struct Step(&'static Mlir, fn(&Stack, usize));

impl Intercept for Step {
    unsafe fn call(&'static self, method: Function, arguments: Arguments) -> usize {
        if let Some(stack) = self.0.library.stack() {
            let _bookkeeping = Bookkeeping::start();
            contain(stack, || (self.1)(stack, arguments[0]));
        }
        // SAFETY: these are its arguments.
        unsafe { method.call(arguments) }
    }
}

/// Where one of the four cannot be redirected, no loop begins, and the pass's numbers are partial.
///
/// # Safety
/// As for [`actprof_attach::Library::redirect`].
pub unsafe fn redirect(mlir: &'static Mlir) {
    let steps = [
        (&LOOP_ELEMENT_END, Step(mlir, end_element)),
        (&LOOP_ELEMENT_BEGIN, Step(mlir, begin_element)),
        (&LOOP_END, Step(mlir, end_loop)),
        (&LOOP_BEGIN, Step(mlir, begin_loop)),
    ];
    for (want, step) in steps {
        // SAFETY: as required above.
        if !mlir.library.can_redirect(want) || unsafe { mlir.library.redirect(want, step) }.is_err()
        {
            return;
        }
    }
}
