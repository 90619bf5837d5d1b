//! Runs a pass or an analysis of the new pass manager as an action.

use super::Llvm;
use super::layout::LOOP_PREPARATION;
use super::recomputed::Destructor;
use super::rerun;
use super::running::{Level, Running};
use super::shown::{self, Shown};
use super::sites::{self, Role};
use super::symbols::NAME_OF_CLASS;
use actprof_attach::cxx::{StringRef, field};
use actprof_attach::patch::{Arguments, Function, Intercept};
use actprof_attach::{SiteKey, dispatch_showing};
use actprof_core::{Bookkeeping, Hook, Ir, Stack};
use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock, PoisonError};

/// What a class holds that runs further passes or analyses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Nothing,
    /// A list of passes of its own level.
    Passes,
    /// A list of loop passes and one of loop nest passes.
    LoopPasses,
    /// One pass of this level.
    Pass(Level),
    /// A loop pass, and the manager that prepares the loops.
    LoopPass,
    /// A reference to the analysis manager of this level.
    Analyses(Level),
    /// The instrumentation callbacks. LLVM does not announce this analysis, and nor does actprof.
    Callbacks,
}

impl Holds {
    /// Anything else that runs passes does so through a manager's `run`, which is seen as well.
    pub fn of(class: &str) -> Self {
        let (base, argument) = sites::split(class);
        match base {
            "PassManager" if argument == "Loop" => Self::LoopPasses,
            "ExtraLoopPassManager" | "ExtraSimpleLoopUnswitchPassManager" => Self::LoopPasses,
            "PassManager" => Self::Passes,
            "ModuleToFunctionPassAdaptor" | "CGSCCToFunctionPassAdaptor" => {
                Self::Pass(Level::Function)
            }
            "ModuleToPostOrderCGSCCPassAdaptor" | "DevirtSCCRepeatedPass" => {
                Self::Pass(Level::Cycle)
            }
            "FunctionToMachineFunctionPassAdaptor" => Self::Pass(Level::WithinFunction),
            "FunctionToLoopPassAdaptor" => Self::LoopPass,
            "PassInstrumentationAnalysis" => Self::Callbacks,
            "InnerAnalysisManagerProxy" => {
                // Compilers differ in whether they spell out the manager's alias.
                let level = argument.strip_prefix("AnalysisManager<").unwrap_or(argument);
                match level.strip_prefix("llvm::").unwrap_or(level) {
                    "LazyCallGraph::SCC" | "CGSCCAnalysisManager" => Self::Analyses(Level::Cycle),
                    "Function" | "FunctionAnalysisManager" => Self::Analyses(Level::Function),
                    "Loop"
                    | "LoopAnalysisManager"
                    | "MachineFunction"
                    | "MachineFunctionAnalysisManager" => Self::Analyses(Level::WithinFunction),
                    _ => Self::Nothing,
                }
            }
            _ => Self::Nothing,
        }
    }
}

/// A C++ class of pass or analysis, on one level of IR.
pub struct Class {
    pub llvm: &'static Llvm,
    pub name: String,
    pub role: Role,
    pub level: Level,
    pub holds: Holds,
    /// The offset of the pass within its model.
    pub payload: usize,
    /// Its `printPipeline`.
    pub print: Option<Function>,
    /// Made at the first run, so that handlers hear only of what runs.
    pub hook: OnceLock<Option<&'static Hook>>,
    /// For an analysis, how its results go.
    pub destructor: Destructor,
}

impl Class {
    /// An analysis shows nothing, since it runs while a pass has the IR half built.
    ///
    /// # Safety
    /// As for [`Shown::new`].
    #[inline(never)]
    unsafe fn show(&'static self, running: &Running, model: usize, ir: usize) -> Option<Shown> {
        let _bookkeeping = Bookkeeping::start();
        let compilation = running.compilation()?;
        if self.name == "GlobalsAA" {
            compilation.has_globals_analysis.set(true);
        }
        let (callbacks, has_globals_analysis) =
            (compilation.callbacks.get(), compilation.has_globals_analysis.get());
        let pass = rerun::Pass { class: self, model, callbacks, has_globals_analysis };
        let is_machine = running.is_machine && self.level == Level::WithinFunction;
        // SAFETY: as required above.
        (self.role != Role::Analysis && !is_machine)
            .then(|| unsafe { Shown::new(self.llvm, running, self.level, ir, Some(pass)) })
    }

    /// Whether `-opt-bisect` counts each of its runs as one.
    pub fn is_one_optional_pass(&self) -> bool {
        let is_pass = |hook: &Hook| hook.site().kind == "pass";
        self.role == Role::OptionalPass && self.hook.get().copied().flatten().is_some_and(is_pass)
    }
}

/// The compiler's own name for a class in a textual pipeline. `callbacks` are the compiler's, or 0.
pub fn ask(llvm: &Llvm, callbacks: usize, class: &str) -> Option<String> {
    type Ask = unsafe extern "C" fn(usize, StringRef) -> StringRef;
    let function = llvm.library.address(&NAME_OF_CLASS).filter(|_| callbacks != 0)?;
    // LLVM may keep the text as a key. It stays in this set, where a leak checker can see it.
    static ASKED: Mutex<BTreeSet<Box<str>>> = Mutex::new(BTreeSet::new());
    let mut asked = ASKED.lock().unwrap_or_else(PoisonError::into_inner);
    asked.insert(class.into());
    let class = StringRef::of(asked.get(class)?.as_bytes());
    // SAFETY: this is its signature.
    let name = unsafe { std::mem::transmute::<usize, Ask>(function)(callbacks, class).bytes() };
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}

/// The hook of a class. `callbacks` are the compiler's, or 0.
pub fn hook(
    llvm: &Llvm,
    stack: &Stack,
    class: &str,
    role: Role,
    callbacks: usize,
) -> Option<&'static Hook> {
    let key = SiteKey { variant: role as u8, name: class.as_bytes(), detail: &[] };
    super::SITES
        .hook(stack, key, || sites::describe(class, role, |class| ask(llvm, callbacks, class)))
}

impl Intercept for Class {
    /// The arguments are the place of the result, the model, the IR and the analysis manager.
    #[inline(always)]
    unsafe fn call(&'static self, run: Function, arguments: Arguments) -> usize {
        let [result, model, ir, ..] = arguments;
        // SAFETY: these are its arguments.
        let body = || unsafe { run.call(arguments) };
        let Some(stack) = self.llvm.library.stack().filter(|_| self.holds != Holds::Callbacks)
        else {
            return body();
        };
        let mut running = Running::current(self.llvm).on(self.level, ir);
        match self.holds {
            Holds::Passes => running.known_manager = model + self.payload,
            Holds::LoopPass => running.loop_preparation = model + self.payload + LOOP_PREPARATION,
            Holds::Pass(Level::WithinFunction) => running.is_machine = true,
            _ => {}
        }
        let callbacks =
            || running.compilation().map_or(0, |compilation| compilation.callbacks.get());
        let Some(hook) =
            self.hook.get_or_init(|| hook(self.llvm, stack, &self.name, self.role, callbacks()))
        else {
            return body();
        };
        // SAFETY: the pass has not run yet.
        let unit = || unsafe { shown::unit(self.llvm, stack, &running, self.level, ir) };
        // SAFETY: as above.
        let shown = stack.wishes().ir.then(|| unsafe { self.show(&running, model, ir) }).flatten();
        let seen = shown.as_ref().map(|shown| shown as &dyn Ir);
        let history = running.compilation().map(|compilation| &compilation.history);
        let take_turn = || {
            if let Some(history) = history.filter(|_| self.role != Role::Analysis) {
                history.latest_pass.set((self.holds == Holds::Nothing).then_some(*hook));
            }
        };
        take_turn();
        let ran =
            running.within(|| dispatch_showing(stack, hook, running.scope(), unit, seen, body));
        take_turn();
        // The address of a loop or a cycle is soon that of another, so their analyses are left out.
        let is_followed = self.role == Role::Analysis
            && self.holds == Holds::Nothing
            && matches!(self.level, Level::Module | Level::Function);
        if let Some(history) = history.filter(|_| is_followed && ran.is_some()) {
            // SAFETY: an analysis has put the address of its new result in that place.
            unsafe { history.computed(stack, self, ir, field(result, 0)) };
        }
        if shown.is_some() {
            let _bookkeeping = Bookkeeping::start();
            drop(shown);
        }
        ran.unwrap_or_else(|| match self.llvm.all_preserved.get() {
            // SAFETY: only passes are skipped, and their result is a set of preserved analyses.
            Some(all) => unsafe { all.write_to(result) },
            None => body(),
        })
    }
}
