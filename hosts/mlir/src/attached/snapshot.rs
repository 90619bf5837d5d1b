//! Runs a pass again on copies of its input, for `--repeat`.
//!
//! The operation stays where it is, and bodies are swapped in and out of it. The body that the
//! compiler's own run made is never cloned, because a clone has its use lists in another order.

use super::Mlir;
use super::ir::{Operation, nodes};
use super::layout::{LOW_BITS, block, node, operation, pass};
use super::symbols::{
    CLONE_BY_REFERENCE, CLONE_BY_VALUE, CLONE_EVERYTHING, DESTROY, EMIT, INVALIDATE,
};
use actprof_attach::cxx::{field, method, set_field};
use actprof_attach::patch::{Arguments, Function, Intercept, Memory, is_redirected};
use actprof_core::{Outcome, Work};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Room for a `NestedAnalysisMap` or a `CloneOptions`.
const SCRATCH_WORDS: usize = 32;

thread_local!(static IS_SILENT: Cell<bool> = const { Cell::new(false) });

/// Drops the diagnostics of extra attempts.
pub struct Silencer;

impl Intercept for Silencer {
    unsafe fn call(&'static self, emit: Function, arguments: Arguments) -> usize {
        // SAFETY: these are its arguments. The caller still owns the diagnostic if it is not emitted.
        if IS_SILENT.get() { 0 } else { unsafe { emit.call(arguments) } }
    }
}

/// Runs `work` without its diagnostics.
pub fn silently<R>(work: impl FnOnce() -> R) -> R {
    let was_silent = IS_SILENT.replace(true);
    let result = work();
    IS_SILENT.set(was_silent);
    result
}

/// The part of a pass's state that a run changes. Some of its bytes are padding.
#[derive(Clone, Copy)]
#[repr(C)]
struct State {
    op_and_failure: usize,
    analyses: usize,
    preserved: MaybeUninit<[usize; pass::PRESERVED_WORDS]>,
}

type AnalysisMap = Box<[usize; SCRATCH_WORDS]>;

/// Emptied analysis maps. Their destructor has no symbol, so the storage that they grew is reused.
#[derive(Default)]
pub struct SpareMaps(Mutex<Vec<AnalysisMap>>);

impl SpareMaps {
    // A forked attempt may inherit the lock as held, so neither of these waits for it.
    fn take(&self) -> AnalysisMap {
        self.0.try_lock().ok().and_then(|mut maps| maps.pop()).unwrap_or_default()
    }

    fn keep(&self, map: AnalysisMap) {
        if let Ok(mut maps) = self.0.try_lock() {
            maps.push(map);
        }
    }
}

pub struct Snapshot<'a> {
    mlir: &'static Mlir,
    functions: Functions,
    pass: usize,
    op: Operation,
    has_run_passes: &'a AtomicBool,
    /// Before the compiler's own run, so it preserves nothing.
    state_before: State,
    /// Where an analysis map keeps its operation.
    op_word: usize,
    input: Option<Operation>,
    /// What the compiler's own run left: its state, and an operation that holds its body.
    aside: Option<(State, Operation)>,
    /// Each attempt has analyses of its own, since they point into its body.
    analyses: Option<AnalysisMap>,
}

#[derive(Clone, Copy)]
pub struct Functions {
    clone: Function,
    /// Later versions have more options, and pass them by reference.
    all_options: Option<Function>,
    destroy: Function,
    invalidate: Function,
}

/// `CloneOptions::all()` where it is two bits.
const REGIONS_AND_OPERANDS: usize = 3;

impl Functions {
    pub fn find(Mlir { library, .. }: &Mlir) -> Option<Self> {
        library.address(&EMIT).filter(|&emit| is_redirected(emit))?;
        let (clone, all_options) = match library.function(&CLONE_BY_VALUE) {
            Some(clone) => (clone, None),
            None => {
                (library.function(&CLONE_BY_REFERENCE)?, Some(library.function(&CLONE_EVERYTHING)?))
            }
        };
        Some(Self {
            clone,
            all_options,
            destroy: library.function(&DESTROY)?,
            invalidate: library.function(&INVALIDATE)?,
        })
    }

    pub fn clone_of(&self, op: Operation) -> Option<Operation> {
        let mut scratch = [0; SCRATCH_WORDS];
        // SAFETY: these are the functions' signatures, and the options own no memory.
        unsafe {
            let options = self.all_options.map_or(REGIONS_AND_OPERANDS, |all| {
                all.call([scratch.as_mut_ptr() as usize, 0, 0, 0, 0, 0])
            });
            Operation::at(self.clone.call([op.address(), options, 0, 0, 0, 0]))
        }
    }

    pub fn destroy(&self, copy: Operation) {
        // SAFETY: it is a clone that is in no block, and is not used again.
        unsafe { self.destroy.call([copy.address(), 0, 0, 0, 0, 0]) };
    }
}

impl<'a> Snapshot<'a> {
    /// `None` where this MLIR or this operation does not allow one.
    ///
    /// # Safety
    /// The pass must be about to run on the operation, and both must outlast the snapshot.
    pub unsafe fn new(
        mlir: &'static Mlir,
        pass: usize,
        op: Operation,
        has_run_passes: &'a AtomicBool,
    ) -> Option<Self> {
        let _bookkeeping = actprof_core::Bookkeeping::start();
        // SAFETY: as required above.
        let state_before: State = unsafe { field(pass, pass::STATE) };
        let storage = pass + pass::PRESERVED..pass + pass::PRESERVED + 8 * pass::PRESERVED_WORDS;
        // A build with assertions has a counter before the set's pointer.
        let is_small_set =
            Memory::copy_words::<2>(storage.start).iter().any(|word| storage.contains(word));
        let [analyses] = Memory::copy_words(pass + pass::ANALYSES);
        let op_word =
            Memory::copy_words::<6>(analyses).iter().position(|&word| word == op.address())?;
        mlir.slots()?.run_on_operation?;
        (is_small_set && is_swappable(op)).then_some(())?;
        Some(Self {
            mlir,
            functions: Functions::find(mlir)?,
            pass,
            op,
            has_run_passes,
            state_before,
            op_word,
            input: None,
            aside: None,
            analyses: None,
        })
    }

    /// Drops the analyses that point into the body that is in place.
    fn forget_analyses(&mut self) {
        // A pipeline that the pass runs uses the compile's own cache, whatever the state says.
        let own = self.has_run_passes.load(Relaxed).then_some(self.state_before.analyses);
        let attempt = self.analyses.as_mut().map(|map| map.as_mut_ptr() as usize);
        for map in own.into_iter().chain(attempt) {
            // SAFETY: both are analysis maps, and the set is empty, so its storage is not read.
            unsafe {
                self.functions.invalidate.call([
                    map,
                    self.state_before.preserved.as_ptr() as usize,
                    0,
                    0,
                    0,
                    0,
                ])
            };
        }
    }
}

impl Work for Snapshot<'_> {
    fn save(&mut self) -> bool {
        self.input = self.functions.clone_of(self.op);
        self.input.is_some()
    }

    fn rewind(&mut self) {
        let Some(copy) = self.input.and_then(|input| self.functions.clone_of(input)) else {
            return;
        };
        self.forget_analyses();
        // SAFETY: the pass is between runs. An analysis map of zeros and its operation is an empty one.
        unsafe {
            swap(self.op, copy);
            match self.aside {
                None => self.aside = Some((field(self.pass, pass::STATE), copy)),
                Some(_) => self.functions.destroy(copy),
            }
            let map = self.analyses.get_or_insert_with(|| self.mlir.spare_maps.take());
            map[self.op_word] = self.op.address();
            set_field(
                self.pass,
                pass::STATE,
                State { analyses: map.as_mut_ptr() as usize, ..self.state_before },
            );
        }
    }

    /// Not through the action's body, which tells the pass manager how it went.
    fn run(&mut self) -> Outcome {
        let slot = self.mlir.slots().and_then(|slots| slots.run_on_operation);
        let Some(slot) = slot.filter(|_| self.aside.is_some()) else {
            return Outcome::Failed;
        };
        // SAFETY: `rewind` has set the pass up as its manager would.
        let state: usize = silently(|| unsafe {
            method(self.pass, slot).call([self.pass, 0, 0, 0, 0, 0]);
            field(self.pass, pass::STATE)
        });
        if state & pass::FAILED_BIT == 0 { Outcome::Done } else { Outcome::Failed }
    }

    fn restore(&mut self) {
        if let Some((state, holder)) = self.aside {
            self.forget_analyses();
            self.aside = None;
            self.analyses.take().into_iter().for_each(|map| self.mlir.spare_maps.keep(map));
            // SAFETY: the pass is between runs, and gets back what it had.
            unsafe {
                set_field(self.pass, pass::STATE, state);
                swap(self.op, holder);
            }
            self.functions.destroy(holder);
        }
        self.input.take().into_iter().for_each(|input| self.functions.destroy(input));
    }
}

/// The use lists of operands and successors belong to other threads, and properties that point into
/// themselves cannot be moved as bytes.
fn is_swappable(op: Operation) -> bool {
    let shape = op.shape();
    let points_inside = |address| {
        (shape.properties.start..=shape.properties.end)
            .contains(&Memory::copy_words::<1>(address)[0])
    };
    let has_links = [operation::RESULT_COUNT, operation::SUCCESSOR_COUNT]
        .map(|count| op.get::<u32>(count))
        != [0, 0];
    op.regions().is_some()
        && !op.has_operands()
        && !has_links
        && !shape.properties.clone().step_by(8).any(points_inside)
}

/// Exchanges the regions, attributes, properties and locations of an operation and its clone.
///
/// # Safety
/// No other thread may use their regions.
unsafe fn swap(a: Operation, b: Operation) {
    let (shape_a, shape_b) = (a.shape(), b.shape());
    let fields =
        [operation::LOCATION, operation::ATTRIBUTES].map(|at| (a.address() + at, b.address() + at));
    let properties =
        shape_a.properties.clone().step_by(8).zip(shape_b.properties.clone().step_by(8));
    // SAFETY: as required above. Passes on sibling operations may be reading these words, so only
    // those that the pass changed are written.
    unsafe {
        for (left, right) in fields.into_iter().chain(properties) {
            let ([from_left], [from_right]) = (Memory::copy_words(left), Memory::copy_words(right));
            if from_left != from_right {
                set_field(left, 0, from_right);
                set_field(right, 0, from_left);
            }
        }
        let [of_a, of_b] = [a, b].map(|op| op.regions().into_iter().flatten());
        for (left, right) in of_a.zip(of_b) {
            let (from_left, from_right) =
                (Vec::from_iter(nodes(left)), Vec::from_iter(nodes(right)));
            link(left, &from_right);
            link(right, &from_left);
        }
    }
}

/// Makes these the blocks of a region.
unsafe fn link(region: usize, nodes: &[usize]) {
    // SAFETY: the words are pointers of live blocks and regions, and keep their flags.
    let point = |from: usize, to: usize| unsafe {
        set_field(from, 0, field::<usize>(from, 0) & LOW_BITS | to)
    };
    let mut previous = region;
    for &node in nodes.iter().chain([&region]) {
        point(previous + node::NEXT, node);
        point(node + node::PREVIOUS, previous);
        previous = node;
    }
    nodes.iter().for_each(|node| point(node - block::NODE + block::REGION, region));
}
