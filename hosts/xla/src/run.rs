//! Runs an HLO pass or pipeline as an action.

use crate::sites;
use crate::symbols::{IS_PIPELINE, PIPELINE_NAME, PIPELINE_TABLE};
use actprof_attach::cxx::{StringLayout, StringRef, field, method, set_field, slot_of};
use actprof_attach::patch::{Arguments, Function, Intercept, Memory};
use actprof_attach::unit::Name;
use actprof_attach::{Library, Mismatch, dispatch};
use actprof_core::{Bookkeeping, Stack};
use std::cell::Cell;
use std::sync::OnceLock;

/// A module's name is its first member, with or without a virtual table before it.
const MODULE_NAME: [usize; 2] = [8, 0];
/// `absl::OkStatus()`, which is the first word of a pass's result. Whether it changed the module follows.
const OK: usize = 1;

/// The innermost pass or pipeline on this thread.
#[derive(Clone, Copy)]
struct Running {
    layout: Layout,
    is_pipeline: bool,
    module: Module,
}

thread_local!(static INNERMOST: Cell<Option<Running>> = const { Cell::new(None) });

#[derive(Clone, Copy)]
struct Module {
    address: usize,
    /// Whether that is the address of the pointer that owns it.
    is_owner: bool,
}

impl Module {
    /// # Safety
    /// A pass must be running on it, or be about to.
    unsafe fn now(self) -> usize {
        // SAFETY: as required above.
        if self.is_owner { unsafe { field(self.address, 0) } } else { self.address }
    }
}

#[derive(Clone, Copy)]
struct Layout {
    name_slot: usize,
    is_pipeline_slot: usize,
    module_name: usize,
    strings: StringLayout,
    /// libstdc++'s `string_view` has its length before its address.
    is_length_first: bool,
}

impl Layout {
    fn find(library: &Library, module: usize) -> Result<Self, Mismatch> {
        let slot = |want| {
            let slot = library.address(&PIPELINE_TABLE).zip(library.address(want));
            slot.and_then(|(table, function)| slot_of(table, function))
                .ok_or_else(|| Mismatch::layout("its virtual tables"))
        };
        let mut places =
            StringLayout::ALL.into_iter().flat_map(|all| MODULE_NAME.map(|at| (at, all)));
        let (module_name, strings) = places
            .find(|(at, layout)| layout.recognise(module + at).is_some())
            .ok_or_else(|| Mismatch::layout("a module"))?;
        let (name_slot, is_pipeline_slot) = (slot(&PIPELINE_NAME)?, slot(&IS_PIPELINE)?);
        let is_length_first = strings != StringLayout::Llvm;
        Ok(Self { name_slot, is_pipeline_slot, module_name, strings, is_length_first })
    }
}

impl Running {
    /// # Safety
    /// Its pass must be running, or be about to.
    unsafe fn unit<'a>(self) -> &'a [u8] {
        // SAFETY: as required above, and the layout has been checked.
        unsafe {
            match self.module.now() {
                0 => &[],
                module => self.layout.strings.read(module + self.layout.module_name),
            }
        }
    }
}

pub fn current_unit() -> Option<Name> {
    // SAFETY: the innermost pass is running.
    INNERMOST.get().map(|running| Name::of(|| unsafe { running.unit() }))
}

/// One copy of XLA, and what has been learnt of it.
pub struct Xla {
    library: &'static Library,
    layout: OnceLock<Option<Layout>>,
}

impl Xla {
    pub fn new(library: &'static Library) -> Self {
        Self { library, layout: OnceLock::new() }
    }

    /// # Safety
    /// The pass must be about to run on the module.
    unsafe fn identify<'a>(
        &self,
        stack: &Stack,
        pass: usize,
        module: Module,
    ) -> Option<(&'a [u8], Running)> {
        let _bookkeeping = Bookkeeping::start();
        // SAFETY: as required above. Both slots were found in XLA's own table, and only return a member.
        unsafe {
            let name_of = |layout: &Layout| {
                let text = StringRef::from_call(method(pass, layout.name_slot), pass);
                if layout.is_length_first {
                    StringRef { data: text.size, size: text.data }
                } else {
                    text
                }
            };
            let layout = (*self.layout.get_or_init(|| {
                let _pause = stack.pause();
                self.library.checked(Layout::find(self.library, module.now()).and_then(|layout| {
                    let name = name_of(&layout).checked(&mut Memory::new());
                    name.map(|_| layout).ok_or_else(|| Mismatch::layout("a pass"))
                }))
            }))?;
            let is_pipeline =
                method(pass, layout.is_pipeline_slot).call([pass, 0, 0, 0, 0, 0]) as u8 != 0;
            Some((name_of(&layout).bytes(), Running { layout, is_pipeline, module }))
        }
    }
}

pub struct Run {
    pub xla: &'static Xla,
    /// Whether the module is given as a reference to the pointer that owns it.
    pub takes_owner: bool,
}

impl Intercept for Run {
    /// The arguments are the place of the result, the pass and the module.
    unsafe fn call(&'static self, run: Function, arguments: Arguments) -> usize {
        struct Restore(Option<Running>);
        impl Drop for Restore {
            fn drop(&mut self) {
                INNERMOST.set(self.0);
            }
        }
        let [result, pass, address, ..] = arguments;
        // SAFETY: these are its arguments.
        let body = || unsafe { run.call(arguments) };
        let Some(stack) = self.xla.library.stack() else { return body() };
        let module = Module { address, is_owner: self.takes_owner };
        // SAFETY: the pass is about to run.
        let Some((name, running)) = (unsafe { self.xla.identify(stack, pass, module) }) else {
            return body();
        };
        let outer = Restore(INNERMOST.replace(Some(running)));
        let is_member = outer.0.is_some_and(|outer| outer.is_pipeline);
        // A pass that another pass calls as a helper is part of that pass.
        let is_helper = outer.0.is_some() && !is_member && !running.is_pipeline;
        let hook = (!is_helper).then(|| sites::hook(stack, name, running.is_pipeline, is_member));
        let Some(hook) = hook.flatten() else { return body() };
        // SAFETY: as above.
        dispatch(stack, hook, None, || unsafe { running.unit() }, body).unwrap_or_else(|| {
            // SAFETY: that is the place for a status and a flag.
            unsafe { set_field(result, 0, [OK, false.into()]) };
            result
        })
    }
}
