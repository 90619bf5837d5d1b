//! Runs a pass as an action.
//!
//! `execute_one_pass` asks the pass's gate, applies `-fdisable-` and `-fenable-`, and then lets plugins
//! change the answer. actprof answers in their place, so a pass that is gated off is no action, and a
//! skipped pass is exactly a disabled one.

use crate::Gcc;
use crate::pass::{Pass, Stage};
use crate::symbols::HAS_PLUGINS;
use actprof_attach::cxx::{field, set_field};
use actprof_attach::patch::{Arguments, Function, Intercept};
use actprof_attach::unit::Name;
use actprof_attach::{Mismatch, contain};
use actprof_core::{Admission, Hook, Open, Outcome, Stack};
use std::cell::{Cell, OnceCell, RefCell};
use std::ptr;

/// `PLUGEVT_NO_CALLBACK`
const NO_CALLBACK: usize = 3;

thread_local! {
    /// The run whose gate is being asked.
    static AT_GATE: Cell<*const ()> = const { Cell::new(ptr::null()) };
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

pub fn is_in_pass() -> bool {
    DEPTH.get() > 0
}

/// One call of `execute_one_pass`. It lies in the frame of that call.
struct Run<'a> {
    stack: &'static Stack,
    hook: &'static Hook,
    /// Whether the compiler has plugins of its own.
    had_plugins: bool,
    name: &'a OnceCell<Name>,
    open: RefCell<Option<Open<'a, &'static Hook>>>,
}

pub struct Execute(pub &'static Gcc);

impl Intercept for Execute {
    unsafe fn call(&'static self, execute: Function, arguments: Arguments) -> usize {
        let (gcc, pass) = (self.0, arguments[0]);
        let body = || {
            DEPTH.set(DEPTH.get() + 1);
            // SAFETY: these are its arguments. GCC throws no exceptions.
            let has_run = unsafe { execute.call(arguments) };
            DEPTH.set(DEPTH.get() - 1);
            has_run
        };
        let Some((stack, manager)) = gcc.ready(pass) else { return body() };
        let hook = Pass(pass).hook(gcc, stack, manager, Stage::Execute);
        let Some(hook) = hook.filter(|hook| hook.is_watched()) else { return body() };
        // SAFETY: it is a global flag. With it, GCC calls `TellPlugins`, which puts it back.
        let had_plugins = unsafe { ptr::replace(gcc.address(&HAS_PLUGINS) as *mut bool, true) };
        let name = OnceCell::new();
        let run = Run { stack, hook, had_plugins, name: &name, open: RefCell::new(None) };
        AT_GATE.set(ptr::from_ref(&run).cast());
        let has_run = body();
        if let Some(open) = run.open.borrow_mut().as_mut() {
            contain(stack, || open.end(Outcome::Done));
        }
        if !AT_GATE.replace(ptr::null()).is_null() {
            // SAFETY: as above.
            unsafe { set_field(gcc.address(&HAS_PLUGINS), 0, had_plugins) };
            gcc.library
                .fail(&Mismatch("it does not ask its plugins whether a pass is to run".into()));
        }
        has_run
    }
}

/// The first event after `execute_one_pass` has begun is the one that overrides the gate. Its number
/// differs between versions.
pub struct TellPlugins(pub &'static Gcc);

impl Intercept for TellPlugins {
    unsafe fn call(&'static self, tell: Function, arguments: Arguments) -> usize {
        // SAFETY: these are its arguments.
        let body = || unsafe { tell.call(arguments) };
        let (gate, innermost) = (arguments[1], ptr::from_ref(&arguments).addr());
        // The answer is a local variable of `execute_one_pass`, whose frame is between these two.
        if !(innermost..AT_GATE.get().addr()).contains(&gate) {
            return body();
        }
        // SAFETY: `Execute` keeps the run alive, and the two flags are those described above.
        unsafe {
            let run = &*AT_GATE.replace(ptr::null()).cast::<Run>();
            set_field(self.0.address(&HAS_PLUGINS), 0, run.had_plugins);
            let result = if run.had_plugins { body() } else { NO_CALLBACK };
            if field::<u8>(gate, 0) != 0 && !run.begin(self.0) {
                set_field(gate, 0, false);
            }
            result
        }
    }
}

impl Run<'_> {
    /// `false` if the pass is to be skipped.
    fn begin(&self, gcc: &Gcc) -> bool {
        let begin = || {
            let name = self.name.get_or_init(|| Name::of(|| gcc.unit()));
            let admitted = match Open::admit(self.hook, name.unit(), None) {
                Admission::Unselected => return true,
                Admission::Skipped => return false,
                Admission::Selected(open) => open,
            };
            let mut place = self.open.borrow_mut();
            let open = place.insert(admitted);
            open.hints.frame = Some(ptr::from_ref(self).addr());
            open.begin(None);
            true
        };
        contain(self.stack, begin).unwrap_or(true)
    }
}
