//! Skips a legacy pass as `-opt-bisect-limit` does: the pass runs, asks whether it should leave the
//! IR alone, and is told to. One that never asks is required.

use super::Llvm;
use super::symbols::{SKIP_FUNCTION, SKIP_LOOP, SKIP_MODULE};
use actprof_attach::patch::{Arguments, Function, Intercept, is_redirected};
use actprof_attach::{Want, code};
use actprof_core::Skippable;
use std::cell::Cell;

/// A pass asks before it does anything else.
const SEARCHED_CODE_BYTES: usize = 512;
static QUESTIONS: [&Want; 3] = [&SKIP_FUNCTION, &SKIP_LOOP, &SKIP_MODULE];
/// These passes ask only in order to choose how hard to work.
const REQUIRED: [&str; 6] = [
    "isel",
    "twoaddressinstruction",
    "instruction-select",
    "irtranslator",
    "regbankselect",
    "reg-bank-select",
];

thread_local! {
    /// The pass that is being skipped, and whether it has asked.
    static SKIPPED: Cell<(usize, bool)> = const { Cell::new((0, false)) };
}

struct Question;

impl Intercept for Question {
    unsafe fn call(&'static self, ask: Function, arguments: Arguments) -> usize {
        // SAFETY: these are its arguments. It is always called, since `-opt-bisect-limit` counts that.
        let answer = unsafe { ask.call(arguments) };
        if SKIPPED.get().0 != arguments[0] {
            return answer;
        }
        SKIPPED.set((arguments[0], true));
        1
    }
}

/// # Safety
/// As for [`actprof_attach::Library::redirect`].
pub unsafe fn redirect(llvm: &Llvm) {
    for want in QUESTIONS {
        // SAFETY: as required above. If it fails, the passes that ask this count as required.
        _ = unsafe { llvm.library.redirect(want, Question) };
    }
}

/// Whether the pass of this name, whose work starts in one of `bodies`, can be skipped.
pub fn skippable(llvm: &Llvm, name: &str, bodies: &[Function]) -> Skippable {
    match name {
        _ if !bodies.iter().any(|&body| asks(llvm, name, body)) => Skippable::No,
        // It removes the lifetime markers that a skipped stack-coloring leaves, which crash later passes.
        "dead-mi-elimination" => Skippable::ByName,
        _ => Skippable::Yes,
    }
}

fn asks(llvm: &Llvm, name: &str, body: Function) -> bool {
    if REQUIRED.iter().any(|end| name.ends_with(end)) || name.contains("Instruction Selection") {
        return false;
    }
    let questions = QUESTIONS.map(|want| llvm.library.address(want));
    let is_question = |callee| questions.contains(&Some(callee)) && is_redirected(callee);
    code::callees(body, SEARCHED_CODE_BYTES).into_iter().any(is_question)
}

/// Runs `body`, in which the pass is told to do nothing. Also returns whether it asked.
pub fn skipping(pass: usize, body: impl FnOnce() -> usize) -> (usize, bool) {
    struct Restore((usize, bool));
    impl Drop for Restore {
        fn drop(&mut self) {
            SKIPPED.set(self.0);
        }
    }
    let _restore = Restore(SKIPPED.replace((pass, false)));
    (body(), SKIPPED.get().1)
}
