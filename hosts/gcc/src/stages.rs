//! The work that a pass on the whole program does outside `execute_one_pass`.
//!
//! Such a pass holds a function that summarises the program, and one that transforms each function.
//! The second is where inlining happens.

use crate::Gcc;
use crate::pass::{Pass, Stage};
use actprof_attach::cxx::set_field;
use actprof_attach::patch::{Arguments, Function, Intercept, Memory, Segments, Stub};
use actprof_attach::{Mismatch, dispatch};

/// A pass manager starts with its lists of passes.
const LISTS: usize = 5;
/// `generate_summary` and `function_transform` in an `ipa_opt_pass_d`.
const STAGES: [(usize, Stage); 2] = [(88, Stage::Summarise), (144, Stage::Transform)];

struct Work {
    gcc: &'static Gcc,
    pass: Pass,
    stage: Stage,
}

/// Puts stubs in place of those functions.
pub fn intercept(gcc: &'static Gcc, manager: usize) -> Result<(), Mismatch> {
    let segments = Segments::now();
    let lists = Memory::copy_words::<LISTS>(manager).into_iter().map(|first| {
        std::iter::successors(Pass::checked(gcc, first), |pass| Pass::checked(gcc, pass.next()))
    });
    for pass in lists.flatten().filter(|pass| pass.has_stages()) {
        for (offset, stage) in STAGES {
            let original @ 1.. = Memory::copy_words::<1>(pass.0 + offset)[0] else { continue };
            if !segments.is_code(original) {
                return Err(Mismatch::layout("a pass on the whole program"));
            }
            let stub =
                Stub::new(Box::leak(Box::new(Work { gcc, pass, stage })), Function(original));
            let stub = stub.map_err(|error| Mismatch(error.to_string()))?;
            // SAFETY: the stub stands for the function that it replaces.
            unsafe { set_field(pass.0, offset, stub.address()) };
        }
    }
    Ok(())
}

impl Intercept for Work {
    unsafe fn call(&'static self, work: Function, arguments: Arguments) -> usize {
        // SAFETY: these are its arguments.
        let body = || unsafe { work.call(arguments) };
        let ran = self.gcc.ready(self.pass.0).and_then(|(stack, manager)| {
            let hook = self.pass.hook(self.gcc, stack, manager, self.stage)?;
            dispatch(stack, hook, None, || self.gcc.unit(), body)
        });
        ran.unwrap_or_else(body)
    }
}
