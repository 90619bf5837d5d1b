//! Runs the passes of a legacy pass manager, as the code generator has, as actions.

use super::layout::{info, legacy};
use super::managers::Managers;
use super::running::{Compilation, Level, Running};
use super::shown::{self, Shown};
use super::symbols::*;
use super::{Llvm, SITES, machine, optional};
use actprof_attach::cxx::{StringRef, field, method, slot_of};
use actprof_attach::patch::{Arguments, Function, Intercept, Memory, Segments, Stub, overwrite};
use actprof_attach::{Mismatch, SiteKey, contain, dispatch_showing, unit};
use actprof_core::{Bookkeeping, Hook, Ir, Site, Skippable, Stack};
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Past those of `sites::Role`.
const PASS_VARIANT: u8 = 8;
const ANALYSIS_VARIANT: u8 = 9;
const PIPELINE_VARIANT: u8 = 10;

/// What is known of one copy's legacy passes.
#[derive(Default)]
pub struct Legacy {
    run_slot: OnceLock<Option<usize>>,
    /// The stubs for the passes that were added since a manager last ran, by their slots. Storing
    /// them together saves hundreds of system calls.
    pending: Mutex<FxHashMap<usize, Stub>>,
    managers: Managers,
}

impl Legacy {
    fn pending(&self) -> MutexGuard<'_, FxHashMap<usize, Stub>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn store_pending(llvm: &Llvm) {
    let _bookkeeping = Bookkeeping::start();
    let mut pending = llvm.legacy.pending();
    if !pending.is_empty() {
        let mut stores: Vec<_> =
            pending.drain().map(|(slot, stub)| (slot, stub.address())).collect();
        // SAFETY: each stub stands for the function that it replaces.
        let stored = unsafe { overwrite(&Segments::now(), &mut stores) };
        llvm.library.checked(
            stored.map_err(|error| Mismatch(format!("a pass cannot be redirected, since {error}"))),
        );
    }
}

/// Every pass goes through here on its way into a manager.
pub struct AddPass(pub &'static Llvm);

impl Intercept for AddPass {
    unsafe fn call(&'static self, add: Function, arguments: Arguments) -> usize {
        if let Some(stack) = self.0.library.stack() {
            let _bookkeeping = Bookkeeping::start();
            let [manager, pass, ..] = arguments;
            contain(stack, || self.0.library.checked(self.intercept(stack, manager, pass)));
            // A manager may start unseen where one of its two ways to run was not found.
            if self.0.is_found_by_strings() {
                store_pending(self.0);
            }
        }
        // SAFETY: these are its arguments.
        unsafe { add.call(arguments) }
    }
}

impl AddPass {
    fn intercept(&self, stack: &Stack, manager: usize, pass: usize) -> Result<(), Mismatch> {
        let (llvm, unknown) = (self.0, || Mismatch::layout("a pass of the code generator"));
        let run_slot = llvm.legacy.run_slot.get_or_init(|| {
            let slot = slot_of(
                llvm.library.address(&LEGACY_TABLE)?,
                llvm.library.address(&LEGACY_RUN_ON)?,
            )?;
            is_pass(pass, slot).then_some(slot)
        });
        let run_slot = run_slot.ok_or_else(unknown)?;
        // SAFETY: the first pass has shown that all have the slots before that one.
        let (slot, inherits) = unsafe {
            let inherits = |function| (0..run_slot).any(|slot| method(pass, slot) == function);
            (field::<usize>(pass, 0) + run_slot * 8, inherits)
        };
        let levels = [
            (&OF_FUNCTION_PASS, Level::Function),
            (&OF_MODULE_PASS, Level::Module),
            (&OF_LOOP_PASS, Level::WithinFunction),
        ];
        let Some((_, level)) =
            levels.into_iter().find(|(want, _)| llvm.library.function(want).is_some_and(inherits))
        else {
            // SAFETY: as above.
            let hook = unsafe { hook_of(llvm, stack, pass, &[]) };
            if let Some(hook) = hook.filter(|hook| hook.is_watched()) {
                let name = &hook.site().name;
                stack.sink().warn(&format!(
                    "the legacy pass {name} is not covered, except as part of its pipeline"
                ));
            }
            return Ok(());
        };
        let mut pending = llvm.legacy.pending();
        // SAFETY: passes of these three levels have that slot.
        let run = unsafe { field(slot, 0) };
        let original = Stub::at(run).map(|stub| {
            // SAFETY: nothing else puts a stub in this slot of a legacy pass.
            unsafe { stub.value::<Class>() }
        });
        let is_machine = original.map_or_else(
            || llvm.library.address(&RUN_MACHINE_PASS).map(|machine| machine == run),
            |class| class.is_machine,
        );
        let [top_level] = Memory::copy_words(manager + legacy::TOP_LEVEL);
        llvm.legacy.managers.add_pass(top_level, is_machine != Some(false));
        if original.is_some() || pending.contains_key(&slot) {
            return Ok(());
        }
        let refusal = |error: actprof_attach::patch::Error| Mismatch(error.to_string());
        let mut bodies = vec![Function(run)];
        if is_machine == Some(true) {
            // SAFETY: a machine pass has these slots, and more after them.
            bodies =
                legacy::MACHINE_SLOTS.map(|later| unsafe { method(pass, run_slot + later) }).into();
            if let Some(index) = own_body(llvm, run_slot, &bodies).filter(|_| stack.may_wish_ir()) {
                let stub = Stub::new(&machine::Work, bodies[index]).map_err(refusal)?;
                pending.insert(slot + 8 * legacy::MACHINE_SLOTS[index], stub);
            }
        }
        let class = Class { llvm, level, is_machine, bodies, first: OnceLock::new() };
        pending
            .insert(slot, Stub::new(Box::leak(Box::new(class)), Function(run)).map_err(refusal)?);
        Ok(())
    }
}

/// Which of a machine pass's `bodies` is `runOnMachineFunction`: the first that it does not inherit.
fn own_body(llvm: &Llvm, run_slot: usize, bodies: &[Function]) -> Option<usize> {
    let table = llvm.library.address(&MACHINE_TABLE)?;
    let is_own =
        |(later, body): (&usize, &Function)| slot_of(table, body.0) != Some(run_slot + later);
    legacy::MACHINE_SLOTS.iter().zip(bodies).position(is_own)
}

fn is_pass(pass: usize, run_slot: usize) -> bool {
    let (words, segments) = (Memory::copy_words::<4>(pass), Segments::now());
    let is_method = |slot: usize| {
        segments.is_code(Memory::constant_words::<1>(words[0].wrapping_add(slot * 8))[0])
    };
    let has_id = Memory::copy(words[legacy::ID / 8], &mut [0]) == 1;
    (0..run_slot).all(is_method) && has_id
}

/// `None` for a manager, which only holds other passes. The pass's own code starts in one of `bodies`.
///
/// # Safety
/// It must be a legacy pass.
unsafe fn hook_of(
    llvm: &Llvm,
    stack: &Stack,
    pass: usize,
    bodies: &[Function],
) -> Option<&'static Hook> {
    let _pause = stack.pause();
    let call = |want, first, second| {
        // SAFETY: each of the three functions below gets its own arguments.
        Some(unsafe { llvm.library.function(want)?.call([first, second, 0, 0, 0, 0]) })
    };
    // SAFETY: as required above. The registry's entry is read only if it leads back to this pass.
    let (title, argument, is_analysis) = unsafe {
        let id: usize = field(pass, legacy::ID);
        let entry = call(&LOOK_UP_PASS, id, 0)
            .or_else(|| call(&LOOK_UP_IN_REGISTRY, call(&REGISTRY, 0, 0)?, id));
        let entry = entry.filter(|&entry| entry != 0 && field::<usize>(entry, info::ID) == id);
        (
            StringRef::from_call(method(pass, legacy::GET_NAME_SLOT), pass).bytes(),
            entry.map_or(&[][..], |entry| field::<StringRef>(entry, info::ARGUMENT).bytes()),
            entry.is_some_and(|entry| field::<u8>(entry, info::IS_ANALYSIS) != 0),
        )
    };
    if argument.is_empty() && title.ends_with(b" Pass Manager") {
        return None;
    }
    let (variant, kind) =
        if is_analysis { (ANALYSIS_VARIANT, "analysis") } else { (PASS_VARIANT, "pass") };
    SITES.hook(stack, SiteKey { variant, name: title, detail: argument }, || {
        let [title, argument] = [title, argument].map(String::from_utf8_lossy);
        let name = if argument.is_empty() { &*title } else { &argument };
        let bodies = if is_analysis { &[] } else { bodies };
        // SAFETY: as required above.
        let class = unsafe { class_name(pass) }.filter(|class| class != name);
        let others = [Some(title.to_string()).filter(|title| title != name), class];
        let site = Site::new(kind, name).skippable(optional::skippable(llvm, name, bodies));
        others.into_iter().flatten().fold(site, Site::alias)
    })
}

/// The name of an object's class without its namespaces, if LLVM was built with type information.
///
/// # Safety
/// The object must have a virtual table.
unsafe fn class_name(object: usize) -> Option<String> {
    // SAFETY: as required above.
    let [information] = Memory::constant_words(unsafe { field::<usize>(object, 0) } - 8);
    let ([_, name], mut text) = (Memory::constant_words(information), [0; 256]);
    Memory::copy_constant(name, &mut text);
    let mangled = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.trim_start_matches('*');
    let name = unit::function_name(&format!("_Z{mangled}"));
    let own = name.split('<').next()?.rsplit("::").next()?;
    (!own.starts_with("_Z")).then(|| own.into())
}

/// A C++ class of legacy pass.
struct Class {
    llvm: &'static Llvm,
    level: Level,
    /// Whether it works on machine code, if that can be told.
    is_machine: Option<bool>,
    /// The functions in which its own work may start.
    bodies: Vec<Function>,
    /// The identity and hook of the first pass to run. A few classes stand for several passes.
    first: OnceLock<(usize, Option<&'static Hook>)>,
}

impl Intercept for Class {
    /// The arguments are the pass and the IR.
    #[inline(always)]
    unsafe fn call(&'static self, run: Function, arguments: Arguments) -> usize {
        let [pass, ir, ..] = arguments;
        // SAFETY: these are its arguments.
        let body = || unsafe { run.call(arguments) };
        let Some(stack) = self.llvm.library.stack() else { return body() };
        let (llvm, running) = (self.llvm, Running::current(self.llvm).on(self.level, ir));
        // SAFETY: it is a legacy pass.
        let hook = unsafe {
            let id = field(pass, legacy::ID);
            let find = || hook_of(llvm, stack, pass, &self.bodies);
            let &(first, hook) = self.first.get_or_init(|| (id, find()));
            if first == id { hook } else { find() }
        };
        if self.is_machine != Some(true) && hook.is_none_or(|hook| hook.site().kind != "analysis") {
            machine::forget();
        }
        let Some(hook) = hook.filter(|hook| hook.is_watched()) else { return running.within(body) };
        let is_selector = stack.wishes().ir && hook.site().name.ends_with("isel");
        // SAFETY: the pass has not run yet, and the machine code is shown only for a machine pass.
        let (unit, source, machine) = unsafe {
            (
                || shown::unit(llvm, stack, &running, self.level, ir),
                Shown::new(llvm, &running, self.level, ir, None),
                machine::Shown::new(llvm, ir, is_selector),
            )
        };
        let seen = self
            .is_machine
            .map(|is_machine| if is_machine { &machine as &dyn Ir } else { &source });
        let measured = || {
            machine.is_unselected.store(false, Relaxed);
            body()
        };
        running.within(|| {
            dispatch_showing(stack, hook, running.scope(), unit, seen, measured).unwrap_or_else(|| {
                let (result, has_asked) = optional::skipping(pass, body);
                if !has_asked {
                    let (_bookkeeping, name) = (Bookkeeping::start(), &hook.site().name);
                    stack.sink().warn(&format!("{name} counts as skipped, but in some runs it ended before LLVM could skip it"));
                }
                result
            })
        })
    }
}

/// One run of a manager on a module, which is one compilation.
pub struct RunOnModule(pub &'static Llvm);

impl Intercept for RunOnModule {
    unsafe fn call(&'static self, run: Function, arguments: Arguments) -> usize {
        let (llvm, module) = (self.0, arguments[1]);
        // SAFETY: these are its arguments.
        let body = || unsafe { run.call(arguments) };
        store_pending(llvm);
        let Some(stack) = llvm.library.stack() else { return body() };
        llvm.introduce(stack);
        let compilation = Compilation::new();
        // SAFETY: `running` is not used after this function.
        let running =
            unsafe { Running::current(llvm).on(Level::Module, module).part_of(&compilation) };
        // SAFETY: the manager has not run yet.
        let (unit, shown) = unsafe {
            (
                || shown::unit(llvm, stack, &running, Level::Module, module),
                Shown::new(llvm, &running, Level::Module, module, None),
            )
        };
        machine::forget();
        let name = {
            let _bookkeeping = Bookkeeping::start();
            let [inner] = Memory::copy_words(arguments[0] + legacy::IMPLEMENTATION);
            llvm.legacy.managers.start(if inner == 0 { arguments[0] } else { inner })
        };
        let key = SiteKey { variant: PIPELINE_VARIANT, name: name.as_bytes(), detail: &[] };
        let hook = SITES.hook(stack, key, || Site::new("pipeline", name).skippable(Skippable::No));
        running.within(|| {
            hook.and_then(|hook| {
                dispatch_showing(stack, hook, running.scope(), unit, Some(&shown), body)
            })
            .unwrap_or_else(body)
        })
    }
}

/// A manager that the compiler runs on one function at a time. It is no action of its own.
pub struct RunOnFunction(pub &'static Llvm);

impl Intercept for RunOnFunction {
    unsafe fn call(&'static self, run: Function, arguments: Arguments) -> usize {
        store_pending(self.0);
        machine::forget();
        // SAFETY: these are its arguments.
        unsafe { run.call(arguments) }
    }
}
