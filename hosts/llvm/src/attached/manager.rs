//! The start of a module's or a function's pass manager, which is where passes are found.

use super::Llvm;
use super::class;
use super::preserved::AllPreserved;
use super::running::{Compilation, Level, Running};
use super::shown::{self, Shown};
use super::sites::Role;
use super::walk::Walk;
use actprof_attach::patch::{Arguments, Function, Intercept};
use actprof_attach::{Mismatch, contain, dispatch_showing};
use actprof_core::Stack;

pub struct RunManager {
    pub llvm: &'static Llvm,
    pub level: Level,
}

impl Intercept for RunManager {
    /// The arguments are the place of the result, the manager, the IR and the analysis manager.
    unsafe fn call(&'static self, run: Function, arguments: Arguments) -> usize {
        let [_, manager, ir, analyses, ..] = arguments;
        // SAFETY: these are its arguments.
        let body = || unsafe { run.call(arguments) };
        let outer = Running::current(self.llvm);
        let Some(stack) = self.llvm.library.stack().filter(|_| manager != outer.known_manager)
        else {
            return body();
        };
        let mut running = outer.on(self.level, ir);
        if manager == outer.loop_preparation {
            // LLVM announces this one manager as a pass, though no model holds it.
            let hook =
                class::hook(self.llvm, stack, "PassManager<Function>", Role::RequiredPass, 0);
            // SAFETY: the manager has not run yet.
            let unit = || unsafe { shown::unit(self.llvm, stack, &running, self.level, ir) };
            // SAFETY: as above.
            let shown = unsafe { Shown::new(self.llvm, &running, self.level, ir, None) };
            let ran = hook.and_then(|hook| {
                running.within(|| {
                    dispatch_showing(stack, hook, running.scope(), unit, Some(&shown), body)
                })
            });
            return ran.unwrap_or_else(body);
        }

        let own = outer.known_analyses.eq(&0).then(Compilation::new);
        if let Some(compilation) = &own {
            // SAFETY: `running` is not used after this function.
            running = unsafe { running.part_of(compilation) };
        }
        // SAFETY: the manager is about to run.
        let prepared = contain(stack, || unsafe { self.prepare(stack, &running, run, arguments) });
        prepared.map(|prepared| self.llvm.library.checked(prepared));
        running.known_analyses = analyses;
        running.within(body)
    }
}

impl RunManager {
    /// # Safety
    /// The manager must be about to run with these arguments.
    unsafe fn prepare(
        &self,
        stack: &Stack,
        running: &Running,
        run: Function,
        arguments: Arguments,
    ) -> Result<(), Mismatch> {
        let [_, manager, ir, analyses, ..] = arguments;
        let _pause = stack.pause();
        self.llvm.introduce(stack);
        // SAFETY: as required above.
        let mut walk = unsafe { Walk::new(self.llvm) };
        walk.passes(manager, self.level)?;
        if analyses != running.known_analyses {
            walk.analyses(analyses, self.level)?;
        }
        if let (callbacks @ 1.., Some(compilation)) = (walk.finish()?, running.compilation())
            && running.known_analyses == 0
        {
            compilation.callbacks.set(callbacks);
        }
        if stack.needs().skip && self.llvm.all_preserved.get().is_none() {
            // SAFETY: as required above.
            _ = self.llvm.all_preserved.set(unsafe { AllPreserved::learn(run, ir, analyses) }?);
        }
        Ok(())
    }
}
