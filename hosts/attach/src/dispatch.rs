//! Runs a piece of the compiler as an action.

use crate::unit::Name;
use actprof_core::{Admission, Hook, Ir, Open, Outcome, Scope, Stack};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs actprof's own `work`. A panic must not unwind into the compiler, so it costs the results
/// instead. The compiler's code must run outside, since its exceptions cannot be caught here.
#[inline(always)]
pub fn contain<T>(stack: &Stack, work: impl FnOnce() -> T) -> Option<T> {
    let lose = |_| stack.sink().note("loss", "actprof itself failed; please report its message");
    catch_unwind(AssertUnwindSafe(work)).map_err(lose).ok()
}

/// Runs `body` as an action on the unit with that symbol. Returns `None` if it was skipped. An
/// exception from `body` ends the action as failed.
#[inline(always)]
pub fn dispatch<'a, R>(
    stack: &Stack,
    hook: &Hook,
    scope: Option<&Scope>,
    symbol: impl FnOnce() -> &'a [u8],
    body: impl FnOnce() -> R,
) -> Option<R> {
    dispatch_showing(stack, hook, scope, || Name::of(symbol), None, body)
}

/// As [`dispatch`], and lets the handlers see the IR.
#[inline(always)]
pub fn dispatch_showing<R>(
    stack: &Stack,
    hook: &Hook,
    scope: Option<&Scope>,
    name: impl FnOnce() -> Name,
    ir: Option<&dyn Ir>,
    body: impl FnOnce() -> R,
) -> Option<R> {
    dispatch_attempt(stack, hook, scope, name, ir, body, |_| None)
}

/// As [`dispatch_showing`], for an attempt to rewrite the IR. `applied` says whether it succeeded.
#[inline(always)]
pub fn dispatch_attempt<R>(
    stack: &Stack,
    hook: &Hook,
    scope: Option<&Scope>,
    name: impl FnOnce() -> Name,
    ir: Option<&dyn Ir>,
    body: impl FnOnce() -> R,
    applied: impl FnOnce(&R) -> Option<bool>,
) -> Option<R> {
    if !hook.is_watched() {
        return Some(body());
    }
    let name = name();
    match &mut contain(stack, || Open::admit(hook, name.unit(), scope)) {
        None | Some(Admission::Unselected) => Some(body()),
        Some(Admission::Skipped) => None,
        Some(Admission::Selected(open)) => {
            open.hints.frame = Some(std::ptr::from_ref(open).addr());
            contain(stack, || {
                open.prepare(None);
                open.start_showing(ir);
            });
            let result = body();
            open.set_applied(applied(&result));
            contain(stack, || open.end_showing(Outcome::Done, ir));
            Some(result)
        }
    }
}
