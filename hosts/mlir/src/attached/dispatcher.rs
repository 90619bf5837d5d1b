//! Sends one context's actions through the stack.

use super::checks::{self, Proof};
use super::context::Context;
use super::function::Body;
use super::ir::Operation;
use super::layout::{action, pass};
use super::shown::Shown;
use super::sites::{self, PASS_TAG, PATTERN_TAG};
use super::snapshot::Snapshot;
use super::{Mlir, applied, unit};
use actprof_attach::contain;
use actprof_attach::cxx::{StringRef, field, method};
use actprof_attach::unit::Name;
use actprof_core::{Admission, Bookkeeping, Hook, Ir, Open, Outcome, Scope, Stack};
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};
use std::sync::{Mutex, MutexGuard, PoisonError};

thread_local!(static INNERMOST: Cell<*const Frame> = const { Cell::new(ptr::null()) });

/// Says, after the body of an action has run, whether it was an attempt that succeeded.
pub type Applied<'a> = &'a dyn Fn() -> Option<bool>;

pub struct Dispatcher {
    pub context: Context,
    stack: &'static Stack,
    compilation: Scope,
    /// With threads, the open passes: their operations and frames. Pool threads look here.
    open_passes: Mutex<Vec<(Operation, *const Frame)>>,
}

enum Subject<'a> {
    Pass { object: usize, is_exclusive: bool },
    Other(Applied<'a>),
}

/// An open action. Frames lie on the stack, and each outlasts the actions that are nested in it, on
/// whatever thread those run.
struct Frame {
    owner: *const Dispatcher,
    /// Only a pass's operation is sure to outlast the action.
    pass_op: Option<Operation>,
    /// The open action before it on this thread, and the one that it is part of.
    previous: *const Frame,
    parent: *const Frame,
    inner_scope: AtomicPtr<Scope>,
    is_internal: bool,
    has_handed_off: AtomicBool,
    has_run_passes: AtomicBool,
}

/// Takes a frame off the lists, also when its body throws.
struct Entered<'a> {
    frame: &'a Frame,
    listed_in: Option<&'a Dispatcher>,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        INNERMOST.set(self.frame.previous);
        if let Some(owner) = self.listed_in {
            owner.open_passes().retain(|&(_, frame)| !ptr::eq(frame, self.frame));
        }
    }
}

fn chain<'a>(
    first: *const Frame,
    next: impl Fn(&Frame) -> *const Frame,
) -> impl Iterator<Item = &'a Frame> {
    // SAFETY: a frame is reached only from actions that are nested in it.
    std::iter::successors(unsafe { first.as_ref() }, move |frame| unsafe { next(frame).as_ref() })
}

/// The innermost open pass on this thread, and its operation.
fn enclosing_pass<'a>() -> Option<(&'a Frame, Operation)> {
    chain(INNERMOST.get(), |frame| frame.previous).find_map(|frame| Some((frame, frame.pass_op?)))
}

pub fn current_unit() -> Option<Name> {
    let (frame, op) = enclosing_pass()?;
    // SAFETY: a dispatcher outlasts its frames.
    let mlir = unsafe { &*frame.owner }.context.mlir;
    Some(Name::of(|| op.unit_name(mlir)))
}

/// Whether this thread is within an action of that context.
pub fn is_within(context: usize) -> bool {
    // SAFETY: a dispatcher outlasts its frames.
    enclosing_pass().is_some_and(|(frame, _)| unsafe { &*frame.owner }.context.address == context)
}

/// Runs `body` as an action on `op`, within this thread's open action. `false` if there is none.
pub fn run_in_open_action(
    mlir: &Mlir,
    hook: &Hook,
    op: Operation,
    body: &impl Fn(),
    applied: Applied,
) -> bool {
    // SAFETY: the innermost frame is open, and its dispatcher outlasts it.
    let owner = unsafe { INNERMOST.get().as_ref().map(|frame| &*frame.owner) };
    let owner = owner.filter(|owner| ptr::eq(owner.context.mlir, mlir));
    // SAFETY: the closure outlasts the call.
    owner
        .map(|owner| unsafe { owner.run_watched(hook, Body::of(body), Some(op), applied) })
        .is_some()
}

impl Dispatcher {
    pub fn new(context: Context, stack: &'static Stack) -> Self {
        Self { context, stack, compilation: Scope::compilation(), open_passes: Mutex::default() }
    }

    fn open_passes(&self) -> MutexGuard<'_, Vec<(Operation, *const Frame)>> {
        self.open_passes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// The body and the action must be those of an open action of this context.
    #[inline(always)]
    pub unsafe fn dispatch(&self, body: Body, action: usize) {
        // SAFETY: as required above. A pattern's table is known only once its layout is.
        unsafe {
            if field::<usize>(action, 0) != self.context.mlir.pattern_table.load(Relaxed) {
                return self.dispatch_by_tag(body, action);
            }
            self.run_pattern(body, action);
        }
    }

    #[inline(never)]
    unsafe fn dispatch_by_tag(&self, body: Body, action: usize) {
        // SAFETY: each slot and member is checked before it is used.
        unsafe {
            if !self.knows_slots(action) {
                return body.run();
            }
            let tag = StringRef::from_call(method(action, action::GET_TAG_SLOT), action).bytes();
            match tag {
                _ if !self.is_trusted(action, tag) => body.run(),
                PASS_TAG => self.run_pass(body, action),
                PATTERN_TAG => self.run_pattern(body, action),
                _ => self.run_other(sites::of_tag(self.stack, tag), body, action, &|| None),
            }
        }
    }

    fn knows_slots(&self, action: usize) -> bool {
        let mlir = self.context.mlir;
        if mlir.has_seen_slots.load(Relaxed) || mlir.slots().is_some_and(|slots| slots.is_pinned) {
            return true;
        }
        let _pause = self.stack.pause();
        let is_pass =
            mlir.library.stack().and_then(|_| mlir.library.checked(checks::fixed_slots(action)));
        mlir.has_seen_slots.fetch_or(is_pass == Some(true), Relaxed);
        is_pass.is_some()
    }

    fn is_trusted(&self, action: usize, tag: &[u8]) -> bool {
        let mlir = self.context.mlir;
        let is_proven = &mlir.is_proven
            [[PASS_TAG, PATTERN_TAG].iter().position(|&known| known == tag).unwrap_or(2)];
        if mlir.library.stack().is_none() {
            mlir.pattern_table.store(0, Relaxed);
            return false;
        }
        if !is_proven.load(Relaxed) {
            let _pause = self.stack.pause();
            match mlir.library.checked(checks::action(action, tag)) {
                None => return false,
                Some(Proof::ThisAction) => return true,
                Some(Proof::Layout) => is_proven.store(true, Relaxed),
            }
        }
        if tag == PATTERN_TAG {
            // SAFETY: every action has a virtual table.
            mlir.pattern_table.store(unsafe { field(action, 0) }, Relaxed);
        }
        true
    }

    #[inline(always)]
    unsafe fn run_pattern(&self, body: Body, action: usize) {
        // SAFETY: the caller passes an open action of a pattern, and the flag is read after its body.
        unsafe {
            let flag = *self.context.mlir.applied_flag.get_or_init(|| {
                let _pause = self.stack.pause();
                applied::find_flag(body, action)
            });
            let applied = || flag.map(|flag| applied::is_set(body, flag));
            self.run_other(sites::of_pattern(self.stack, action), body, action, &applied);
        }
    }

    #[inline(always)]
    unsafe fn run_other(&self, hook: Option<&Hook>, body: Body, action: usize, applied: Applied) {
        // SAFETY: the caller passes an open action.
        unsafe {
            match hook.filter(|hook| hook.is_watched()) {
                Some(hook) => self.run_watched(hook, body, Operation::of_action(action), applied),
                None => body.run(),
            }
        }
    }

    #[inline(never)]
    unsafe fn run_watched(&self, hook: &Hook, body: Body, op: Option<Operation>, applied: Applied) {
        // SAFETY: the caller passes an open action, and the operation is not used after its body.
        unsafe {
            let frame = self.frame(op);
            let _entered = Entered { frame: &frame, listed_in: None };
            INNERMOST.set(&frame);
            self.run(
                &frame,
                hook,
                op.or_else(|| Some(enclosing_pass()?.1)),
                Subject::Other(applied),
                body,
            );
        }
    }

    unsafe fn run_pass(&self, body: Body, action: usize) {
        let bookkeeping = Bookkeeping::start();
        // SAFETY: the caller passes an open pass action, whose pass and operation outlast it.
        let (op, object) =
            unsafe { (Operation::of_action(action), field(action, action::SUBJECT)) };
        let outer = enclosing_pass();
        let is_within = |around| op.is_some_and(|op| op.outwards().any(|op| op == around));
        let is_internal =
            outer.is_some_and(|(frame, around)| frame.is_internal || !is_within(around));
        let frame = Frame { pass_op: op, is_internal, ..self.frame(op) };
        chain(frame.parent, |frame| frame.parent)
            .for_each(|outer| outer.has_run_passes.store(true, Relaxed));
        // A handler that saves an operation's surroundings must not find them changing.
        let is_alone = frame.parent.is_null() && self.stack.wishes().text;
        let _alone = is_alone.then(|| self.context.without_threads());
        if frame.parent.is_null() {
            let _pause = self.stack.pause();
            self.context.note_threads(self.stack);
        }

        let listed = op.filter(|_| self.context.has_threads());
        self.open_passes().extend(listed.map(|op| (op, &raw const frame)));
        let _entered = Entered { frame: &frame, listed_in: listed.map(|_| self) };
        INNERMOST.set(&frame);
        let is_exclusive = frame.parent.is_null() && listed.is_some_and(|op| op.parent().is_none());
        // SAFETY: as above.
        unsafe {
            let hook = sites::of_pass(self.context.mlir.library, self.stack, object, is_internal);
            drop(bookkeeping);
            match hook.filter(|hook| hook.is_watched()) {
                Some(hook) => {
                    self.run(&frame, hook, op, Subject::Pass { object, is_exclusive }, body)
                }
                None => body.run(),
            }
        }
    }

    /// The operation of the pass that is rewriting `op`, unless other threads may be at work in it.
    /// A pass in a pool's thread takes part in the work that it hands out, which goes by symbols.
    #[inline]
    fn whole_around(&self, op: Operation) -> Option<Operation> {
        let (frame, whole) = self.stack.wishes().ir.then(enclosing_pass)??;
        let _bookkeeping = Bookkeeping::start();
        let is_alone = frame.parent.is_null()
            || !self.context.has_threads()
            || op.unit_name(self.context.mlir) == whole.unit_name(self.context.mlir);
        // An operation that is folded as it is built may be in no block yet.
        let is_within = op.parent().is_none() || op.outwards().any(|around| around == whole);
        (is_alone && is_within).then_some(whole)
    }

    /// The frame for an action on `op` that begins on this thread.
    fn frame(&self, op: Option<Operation>) -> Frame {
        let previous = INNERMOST.get();
        let on_this_thread =
            chain(previous, |_| ptr::null()).find(|frame| ptr::eq(frame.owner, self));
        let parent = on_this_thread.or_else(|| {
            let open = self.open_passes();
            let frame_of =
                |around| open.iter().rev().find(|&&(op, _)| op == around).map(|open| open.1);
            let parent = op?.outwards().skip(1).find_map(frame_of)?;
            chain(parent, |frame| frame.parent)
                .for_each(|outer| outer.has_handed_off.store(true, Relaxed));
            chain(parent, |_| ptr::null()).next()
        });
        let scope =
            parent.map_or(&raw const self.compilation, |parent| parent.inner_scope.load(Acquire));
        Frame {
            owner: self,
            pass_op: None,
            previous,
            parent: parent.map_or(ptr::null(), ptr::from_ref),
            inner_scope: AtomicPtr::new(scope.cast_mut()),
            is_internal: false,
            has_handed_off: false.into(),
            has_run_passes: false.into(),
        }
    }

    #[inline(always)]
    unsafe fn run(
        &self,
        frame: &Frame,
        hook: &Hook,
        op: Option<Operation>,
        subject: Subject,
        body: Body,
    ) {
        let (stack, mlir) = (self.stack, self.context.mlir);
        let (pass, is_exclusive, applied): (_, _, Applied) = match subject {
            Subject::Pass { object, is_exclusive } => (Some(object), is_exclusive, &|| None),
            Subject::Other(applied) => (None, false, applied),
        };
        let name = unit::name(mlir, stack, op);
        // SAFETY: the scope is this dispatcher's, or belongs to a frame around this one.
        let scope = unsafe { frame.inner_scope.load(Acquire).as_ref() };
        let open = &mut contain(stack, || Open::admit(hook, name.unit(), scope));
        let open = match open {
            // SAFETY: the caller passes an open action.
            None | Some(Admission::Unselected) => return unsafe { body.run() },
            Some(Admission::Skipped) => return,
            Some(Admission::Selected(open)) => open,
        };
        // An adaptor can be run only through the action's body.
        let is_repeatable = stack.needs().repeat && hook.site().kind == "pass";
        // SAFETY: the pass is about to run on that operation.
        let mut snapshot = pass
            .zip(op)
            .filter(|_| is_repeatable)
            .and_then(|(pass, op)| unsafe { Snapshot::new(mlir, pass, op, &frame.has_run_passes) });
        let whole = op.and_then(|op| if pass.is_some() { Some(op) } else { self.whole_around(op) });
        // SAFETY: it is the operation of an open pass, which is this thread's to change.
        let shown = whole.map(|whole| unsafe { Shown::new(self.context, whole, pass) });
        let ir = shown.as_ref().map(|shown| shown as &dyn Ir);
        let mut inner = None;
        let mut enter =
            |scope: &Scope| frame.inner_scope.store(inner.insert(scope.clone()), Release);
        open.hints.exclusive = is_exclusive;
        open.hints.frame = Some(ptr::from_ref(frame).addr());
        contain(stack, || {
            open.prepare(snapshot.as_mut().map(|work| work as _));
            open.scope().map(&mut enter);
            open.start_showing(ir);
        });
        // SAFETY: as above.
        let has_failed = unsafe {
            body.run();
            pass.is_some_and(|pass| field::<usize>(pass, pass::STATE) & pass::FAILED_BIT != 0)
        };
        open.set_applied(applied());
        open.hints.handed_off = frame.has_handed_off.load(Relaxed);
        contain(stack, || {
            open.end_showing(if has_failed { Outcome::Failed } else { Outcome::Done }, ir);
            if let Some(work) = &mut snapshot {
                open.repeat(work, &mut enter);
            }
        });
        if inner.is_some() || stack.wishes().text {
            let _bookkeeping = Bookkeeping::start();
            drop((inner, shown));
        }
    }
}
