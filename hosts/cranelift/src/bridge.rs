//! From Cranelift's `Profiler` hook to a stack.

use crate::sites;
use actprof_core::{Abilities, Admission, Bookkeeping, Error, Hook, Open, Outcome, Stack};
use cranelift_codegen::timing::{self, DefaultProfiler, NUM_PASSES, Pass, Profiler};
use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

thread_local! {
    static BRIDGE: RefCell<Option<Bridge>> = const { RefCell::new(None) };
    static UNIT: RefCell<String> = const { RefCell::new(String::new()) };
    /// Kept here and not in Cranelift's boxed token, whose allocation would count as the compiler's.
    static RUNNING: RefCell<Vec<Running>> = const { RefCell::new(Vec::new()) };
}

/// Observes every Cranelift pass on the threads that it is installed on.
///
/// The profiler that a thread had before keeps working, so `timing::take_current` does too.
#[derive(Clone)]
pub struct Bridge(Arc<Hooks>);

struct Hooks {
    stack: Stack,
    left_out: &'static [Pass],
    /// Each pass's hook is made on first use, because Cranelift declares passes that it never runs.
    by_pass: [OnceLock<Arc<Hook>>; NUM_PASSES],
}

impl Bridge {
    /// Makes a bridge to `stack`. It refuses a stack that skips, because Cranelift's profiler hook
    /// cannot skip a pass.
    pub fn new(stack: &Stack) -> Result<Self, Error> {
        stack.check("Cranelift's profiler hook", Abilities { skip: false, repeat: cfg!(unix) })?;
        Ok(Self::without(stack, &[]))
    }

    pub(crate) fn without(stack: &Stack, left_out: &'static [Pass]) -> Self {
        let by_pass = [const { OnceLock::new() }; _];
        Self(Arc::new(Hooks { stack: stack.clone(), left_out, by_pass }))
    }

    /// Observes this thread for the rest of its life. Call it from a pool's start handler.
    pub fn install_for_thread(&self) {
        std::mem::forget(self.install());
    }

    /// Observes this thread, in place of any other bridge, until the guard is dropped.
    pub fn install(&self) -> Installed {
        let _bookkeeping = Bookkeeping::start();
        let outer = BRIDGE.replace(Some(self.clone()));
        let displaced = outer.is_none().then(|| {
            let displaced = Rc::new(timing::set_thread_profiler(Box::new(DefaultProfiler)));
            timing::set_thread_profiler(Box::new(Forward(displaced.clone())));
            displaced
        });
        Installed { outer, displaced }
    }

    fn watched_hook(&self, pass: Pass) -> Option<Arc<Hook>> {
        let Hooks { stack, left_out, by_pass } = &*self.0;
        let slot = by_pass.get(pass as usize).filter(|_| !left_out.contains(&pass))?;
        let hook = slot.get_or_init(|| Arc::new(stack.hook(sites::observed(pass))));
        hook.is_watched().then(|| hook.clone())
    }
}

/// Keeps a [`Bridge`] on this thread.
#[must_use = "dropping it removes the bridge; see Bridge::install_for_thread"]
pub struct Installed {
    outer: Option<Bridge>,
    displaced: Option<Rc<Box<dyn Profiler>>>,
}

impl Drop for Installed {
    fn drop(&mut self) {
        let _bookkeeping = Bookkeeping::start();
        BRIDGE.set(self.outer.take());
        if let Some(displaced) = self.displaced.take() {
            drop(timing::set_thread_profiler(Box::new(DefaultProfiler)));
            Rc::into_inner(displaced).map(timing::set_thread_profiler);
        }
    }
}

/// Gives the passes that a [`Bridge`] sees during `compile` a unit. Cranelift's hook names none.
pub fn with_unit<R>(name: &str, compile: impl FnOnce() -> R) -> R {
    struct Restore(String);
    impl Drop for Restore {
        fn drop(&mut self) {
            let _bookkeeping = Bookkeeping::start();
            UNIT.set(std::mem::take(&mut self.0));
        }
    }
    let _restore = {
        let _bookkeeping = Bookkeeping::start();
        Restore(UNIT.replace(name.into()))
    };
    compile()
}

/// Tells the thread's earlier profiler of each pass, and then its bridge.
struct Forward(Rc<Box<dyn Profiler>>);

struct Running {
    open: Open<'static, Arc<Hook>>,
    _displaced_token: Box<dyn Any>,
}

impl Profiler for Forward {
    fn start_pass(&self, pass: Pass) -> Box<dyn Any> {
        // Restoring a snapshot runs analyses that are no part of the compile.
        if Bookkeeping::is_active() {
            return Box::new(());
        }
        let displaced_token = self.0.start_pass(pass);
        let bookkeeping = Bookkeeping::start();
        let hook = BRIDGE.with_borrow(|bridge| bridge.as_ref()?.watched_hook(pass));
        let admission =
            hook.map(|hook| Open::admit(hook, || UNIT.with_borrow(String::clone), None));
        let Some(Admission::Selected(mut open)) = admission else { return displaced_token };
        RUNNING.with_borrow_mut(|running| running.reserve(1));
        drop(bookkeeping);
        open.begin(None);
        let started = Running { open, _displaced_token: displaced_token };
        RUNNING.with_borrow_mut(|running| running.push(started));
        Box::new(Token(PhantomData))
    }
}

/// Cranelift holds each token in a local variable, so they are dropped innermost first.
struct Token(PhantomData<*const ()>);

impl Drop for Token {
    fn drop(&mut self) {
        let Some(mut running) = RUNNING.with_borrow_mut(Vec::pop) else { return };
        running.open.end(if std::thread::panicking() { Outcome::Failed } else { Outcome::Done });
        let _bookkeeping = Bookkeeping::start();
        drop(running.open);
    }
}
