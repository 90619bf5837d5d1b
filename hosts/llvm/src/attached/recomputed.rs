//! Notes which pass had to compute an analysis again, and which pass had invalidated it.
//!
//! An analysis manager destroys a result that a pass did not preserve as soon as that pass returns.

use super::class::Class;
use super::running::Running;
use actprof_attach::cxx::{field, set_field};
use actprof_attach::patch::{Arguments, Function, Intercept, Memory, Segments, Stub, overwrite};
use actprof_core::{Bookkeeping, Hook, Stack};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{Cell, RefCell};
use std::sync::{Mutex, OnceLock, PoisonError};

/// The topic of the notes. Each is a pass, an analysis and the pass that invalidated it, or nothing
/// where that is unknown, separated by tabs. An empty note says that this process looked for them.
pub const TOPIC: &str = "recomputed";
/// The slot of the destructor that also frees the object.
const DELETE_SLOT: usize = 1;

/// An analysis and the IR that it was computed for, by their addresses.
type Subject = (usize, usize);
type Pass = Option<&'static Hook>;

/// The analyses of one compilation.
#[derive(Default)]
pub struct History {
    /// The pass that is running, or else the one that has just returned.
    pub latest_pass: Cell<Pass>,
    results: RefCell<FxHashMap<usize, Subject>>,
    invalidated: RefCell<FxHashMap<Subject, Pass>>,
    noted: RefCell<FxHashSet<[usize; 3]>>,
}

impl History {
    /// Call it once `analysis` has made `result` for `ir`.
    ///
    /// # Safety
    /// That must be the new result, which no other thread has yet.
    pub unsafe fn computed(
        &self,
        stack: &Stack,
        analysis: &'static Class,
        ir: usize,
        result: usize,
    ) {
        let _bookkeeping = Bookkeeping::start();
        let subject = (std::ptr::from_ref(analysis).addr(), ir);
        // SAFETY: as required above.
        if unsafe { analysis.destructor.watch(stack, result) } {
            self.results.borrow_mut().insert(result, subject);
        }
        let culprit = self.invalidated.borrow_mut().remove(&subject);
        let pass = self.latest_pass.get().filter(|pass| pass.is_watched());
        let (Some(culprit), Some(pass), Some(Some(own))) = (culprit, pass, analysis.hook.get())
        else {
            return;
        };
        let all = [Some(pass), Some(*own), culprit];
        if self
            .noted
            .borrow_mut()
            .insert(all.map(|hook| hook.map_or(0, |hook| hook.site().id() + 1)))
        {
            let _pause = stack.pause();
            let names = all.map(|hook| hook.map_or("", |hook| &hook.site().name));
            stack.sink().note(TOPIC, &names.join("\t"));
        }
    }
}

/// How the results of one analysis are seen to go, once the first of them has shown that.
#[derive(Default)]
pub struct Destructor(OnceLock<Option<Place>>);

enum Place {
    /// Up to LLVM 23 it is in the virtual table of the results, where a stub now stands.
    InTable,
    /// From LLVM 24 it is the first word of each result.
    InObject { original: usize, stub: Stub },
}

impl Destructor {
    /// Whether the end of this result will be seen.
    unsafe fn watch(&self, stack: &Stack, result: usize) -> bool {
        let find = || {
            let _pause = stack.pause();
            Place::find(result)
        };
        match self.0.get_or_init(find) {
            // SAFETY: the first result has shown that this word is the function that destroys it.
            Some(Place::InObject { original, stub }) => unsafe {
                let is_same = field::<usize>(result, 0) == *original;
                if is_same {
                    set_field(result, 0, stub.address());
                }
                is_same
            },
            place => place.is_some(),
        }
    }
}

impl Place {
    fn find(result: usize) -> Option<Self> {
        // Two analyses may have one table of results, and two threads may meet them at once.
        static REPLACING: Mutex<()> = Mutex::new(());
        let _replacing = REPLACING.lock().unwrap_or_else(PoisonError::into_inner);
        let (segments, [first, second]) = (Segments::now(), Memory::copy_words(result));
        let stub = |original| Stub::new(&Destroy, Function(original)).ok();
        if segments.is_code(first) && segments.is_code(second) {
            return Some(Self::InObject { original: first, stub: stub(first)? });
        }
        let slots: [usize; 3] = Memory::constant_words(first);
        slots.iter().all(|&slot| segments.is_code(slot)).then_some(())?;
        if Stub::at(slots[DELETE_SLOT]).is_none() {
            let store = (first + 8 * DELETE_SLOT, stub(slots[DELETE_SLOT])?.address());
            // SAFETY: the stub stands for the function that it replaces.
            unsafe { overwrite(&segments, &mut [store]) }.ok()?;
        }
        Some(Self::InTable)
    }
}

/// Stands for the functions that destroy results.
struct Destroy;

impl Intercept for Destroy {
    unsafe fn call(&'static self, destroy: Function, arguments: Arguments) -> usize {
        let bookkeeping = Bookkeeping::start();
        let running = Running::innermost();
        if let Some(history) =
            running.as_ref().and_then(Running::compilation).map(|own| &own.history)
            && let Some(subject) = history.results.borrow_mut().remove(&arguments[0])
        {
            history.invalidated.borrow_mut().insert(subject, history.latest_pass.get());
        }
        drop(bookkeeping);
        // SAFETY: these are its arguments.
        unsafe { destroy.call(arguments) }
    }
}
