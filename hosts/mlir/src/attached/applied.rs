//! Whether a pattern was applied, which its action does not say.
//!
//! The action's body is a closure of `PatternApplicator::matchAndRewrite`. Among its captures are the
//! pattern, the callback for a success, and then the flag that it sets on success.

use super::function::Body;
use super::layout::action;
use actprof_attach::cxx::field;
use actprof_attach::patch::Memory;

const SEARCHED_CAPTURES: usize = 12;
const FLAG_AFTER_PATTERN: usize = 2;
/// The closure and the variables that it captures lie in one frame.
const FRAME_BYTES: usize = 2048;

/// The offset of the flag's address in the closure, if the closure is as described.
///
/// # Safety
/// The action must be an open one of a pattern, and the body must not have run yet.
pub unsafe fn find_flag(body: Body, action: usize) -> Option<usize> {
    // SAFETY: as required above.
    let pattern: usize = unsafe { field(action, action::SUBJECT) };
    let captures = Memory::copy_words::<SEARCHED_CAPTURES>(body.closure());
    let local = |index: usize| {
        let address = *captures.get(index)?;
        (address.abs_diff(body.closure()) < FRAME_BYTES)
            .then(|| Memory::copy_words::<1>(address)[0])
    };
    let flag =
        (0..SEARCHED_CAPTURES).find(|&index| local(index) == Some(pattern))? + FLAG_AFTER_PATTERN;
    (local(flag)? as u8 == 0).then_some(flag * 8)
}

/// # Safety
/// The offset must come from [`find_flag`], and the body of a pattern must just have run.
#[inline(always)]
pub unsafe fn is_set(body: Body, offset: usize) -> bool {
    // SAFETY: as required above.
    unsafe { field::<u8>(field(body.closure(), offset), 0) != 0 }
}
