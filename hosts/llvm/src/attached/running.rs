//! What this thread is in the middle of, and the names of the IR that it works on.

use super::Llvm;
use super::layout::{FUNCTION_WORDS, MODULE_NAME, cycle};
use super::recomputed::History;
use super::symbols::NAME_OF_VALUE;
use actprof_attach::Mismatch;
use actprof_attach::cxx::{StringLayout, StringRef, field};
use actprof_attach::patch::Memory;
use actprof_attach::unit::Name;
use actprof_core::{Bookkeeping, Scope};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

thread_local!(static INNERMOST: Cell<*const Running> = const { Cell::new(std::ptr::null()) });

/// What a pass's second argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Module,
    /// Functions that call each other.
    Cycle,
    Function,
    /// A loop, a loop nest or a machine function. It goes by the function that its adaptor runs on.
    WithinFunction,
}

/// One run of an outermost pass manager. Runs are numbered within it.
pub struct Compilation {
    scope: Option<Scope>,
    /// The compiler's instrumentation callbacks, which know the passes' names, or 0.
    pub callbacks: Cell<usize>,
    /// Whether it has computed the alias analysis of globals.
    pub has_globals_analysis: Cell<bool>,
    pub history: History,
}

impl Compilation {
    pub fn new() -> Self {
        let _bookkeeping = Bookkeeping::start();
        Self {
            scope: Some(Scope::compilation()),
            callbacks: Cell::new(0),
            has_globals_analysis: Cell::new(false),
            history: History::default(),
        }
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        let _bookkeeping = Bookkeeping::start();
        (self.scope, self.history) = Default::default();
    }
}

/// The innermost pass or pass manager on this thread. Each refers only to what outlasts it.
#[derive(Clone, Copy)]
pub struct Running {
    llvm: *const Llvm,
    compilation: *const Compilation,
    pub module: usize,
    pub function: usize,
    /// Whether the passes within the function work on its machine code.
    pub is_machine: bool,
    /// The managers within the running pass whose passes are intercepted already.
    pub known_manager: usize,
    pub loop_preparation: usize,
    /// The analysis manager whose analyses are intercepted already.
    pub known_analyses: usize,
}

impl Running {
    /// The state of the innermost pass or pass manager, of whichever copy of LLVM.
    #[inline(always)]
    pub fn innermost() -> Option<Self> {
        // SAFETY: `within` keeps the value alive while it is the innermost.
        unsafe { INNERMOST.get().as_ref() }.copied()
    }

    /// The state that a new pass of this LLVM starts from.
    #[inline(always)]
    pub fn current(llvm: &Llvm) -> Self {
        Self::innermost().filter(|running| std::ptr::eq(running.llvm, llvm)).unwrap_or(Self {
            llvm,
            compilation: std::ptr::null(),
            module: 0,
            function: 0,
            is_machine: false,
            known_manager: 0,
            loop_preparation: 0,
            known_analyses: 0,
        })
    }

    /// This state for a pass on `ir`.
    #[inline(always)]
    pub fn on(self, level: Level, ir: usize) -> Self {
        let plain = Self { known_manager: 0, loop_preparation: 0, ..self };
        match level {
            Level::Module => Self { module: ir, function: 0, ..plain },
            Level::Function => Self { function: ir, is_machine: false, ..plain },
            Level::Cycle | Level::WithinFunction => plain,
        }
    }

    /// # Safety
    /// The compilation must outlast the result.
    pub unsafe fn part_of(self, compilation: &Compilation) -> Self {
        Self { compilation, ..self }
    }

    #[inline(always)]
    pub fn compilation(&self) -> Option<&Compilation> {
        // SAFETY: see `part_of`.
        unsafe { self.compilation.as_ref() }
    }

    #[inline(always)]
    pub fn scope(&self) -> Option<&Scope> {
        self.compilation()?.scope.as_ref()
    }

    /// Runs `body` with this as the innermost state.
    #[inline(always)]
    pub fn within<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(*const Running);
        impl Drop for Restore {
            #[inline(always)]
            fn drop(&mut self) {
                INNERMOST.set(self.0);
            }
        }
        let _restore = Restore(INNERMOST.replace(self));
        body()
    }

    /// The function or module. Functions that call each other go by the first of them.
    ///
    /// # Safety
    /// This must be the state for a pass on `ir`, which has not run yet.
    pub unsafe fn unit_name<'a>(&self, llvm: &Llvm, level: Level, ir: usize) -> &'a [u8] {
        // SAFETY: as required above.
        unsafe {
            let function =
                if level == Level::Cycle { self.first_function(llvm, ir) } else { self.function };
            match (function != 0).then(|| function_name(llvm, function)).flatten() {
                Some(name) => name,
                _ if level == Level::Cycle || self.module == 0 => &[],
                _ => module_name(llvm, self.module),
            }
        }
    }

    /// # Safety
    /// It must be a cycle whose pass has not run yet.
    pub unsafe fn first_function(&self, llvm: &Llvm, cycle: usize) -> usize {
        if !llvm.knows_cycles.load(Relaxed) {
            let [_, nodes, count] = Memory::copy_words(cycle);
            let [node] = Memory::copy_words(nodes);
            let [function] = Memory::copy_words(node.wrapping_add(cycle::FUNCTION));
            if self.module == 0
                || !Memory::copy_words::<FUNCTION_WORDS>(function).contains(&self.module)
            {
                if self.module != 0 && count as u32 != 0 {
                    llvm.library.fail(&Mismatch::layout("the call graph"));
                }
                return 0;
            }
            llvm.knows_cycles.store(true, Relaxed);
        }
        // SAFETY: the caller passes a cycle, and the layout has been checked.
        unsafe {
            if field::<u32>(cycle, cycle::NODE_COUNT) == 0 {
                return 0;
            }
            field(field(field(cycle, cycle::NODES), 0), cycle::FUNCTION)
        }
    }
}

/// A pass on functions that call each other may have deleted them, so it goes by its module.
pub fn current_unit() -> Option<Name> {
    // SAFETY: the innermost state is alive, and so are its function and its module.
    unsafe {
        let running = INNERMOST.get().as_ref()?;
        Some(Name::of(|| running.unit_name(&*running.llvm, Level::Function, 0)))
    }
}

/// The functions of a cycle. `None` until a unit's name has borne out the layout.
///
/// # Safety
/// It must be a cycle whose pass has not run yet.
pub unsafe fn members(llvm: &Llvm, cycle: usize) -> Option<impl Iterator<Item = usize>> {
    // SAFETY: as required above.
    llvm.knows_cycles.load(Relaxed).then(|| unsafe {
        let (nodes, count) = (field(cycle, cycle::NODES), field::<u32>(cycle, cycle::NODE_COUNT));
        (0..count as usize).map(move |index| field(field(nodes, index * 8), cycle::FUNCTION))
    })
}

/// `None` where this copy has no function for that, or what its strings led to is another function.
///
/// # Safety
/// The function must last for `'a`.
unsafe fn function_name<'a>(llvm: &Llvm, function: usize) -> Option<&'a [u8]> {
    let name_of = llvm.library.function(&NAME_OF_VALUE)?;
    let is_right = llvm.knows_names.get().copied();
    (is_right != Some(false)).then_some(())?;
    // SAFETY: it takes the function alone.
    let name = unsafe { StringRef::from_call(name_of, function) };
    // A name lies in an entry of a symbol table, after its length and its owner.
    let check = || Memory::copy_words(name.data.wrapping_sub(16)) == [name.size, function];
    let is_valid = name.size == 0 || *llvm.knows_names.get_or_init(check);
    // SAFETY: it is the function's name.
    is_valid.then(|| unsafe { name.bytes() })
}

/// A module's first two strings in a row are its identifier and the name of its source. Until one
/// with both has been seen, modules have no name.
unsafe fn module_name<'a>(llvm: &Llvm, module: usize) -> &'a [u8] {
    let is_text = |layout: StringLayout, offset| {
        layout.recognise(module + offset).is_some_and(|size| size > 0)
    };
    let search = || {
        let _pause = llvm.library.stack().map(|stack| stack.pause());
        let find = |layout: StringLayout| {
            let offset = MODULE_NAME
                .step_by(8)
                .find(|&at| is_text(layout, at) && is_text(layout, at + layout.size()))?;
            Some(llvm.module_name.get_or_init(|| (offset, layout)))
        };
        StringLayout::ALL.into_iter().find_map(find)
    };
    // SAFETY: the caller passes a module, and all modules have a string there.
    llvm.module_name
        .get()
        .or_else(search)
        .map_or(&[], |(offset, layout)| unsafe { layout.read(module + offset) })
}
