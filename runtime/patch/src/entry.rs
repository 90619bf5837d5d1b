//! Replaces the start of a function with a jump.

use crate::detour::{Detour, target_of_jump};
use crate::prologue::{JUMP_BYTES, is_skippable};
use crate::threads::{Writing, others, write_among_threads};
use crate::{Error, Function, Intercept, Memory, Prologue, Segments, Stub, has_shadow_stack};

/// Sends every later call of the function at `entry` to `value`. Other threads may be running it.
///
/// # Safety
/// `prologue` must have been planned for that function, and `value` be right for its arguments.
pub unsafe fn redirect<T: Intercept>(
    segments: &Segments,
    entry: usize,
    prologue: &Prologue,
    value: &'static T,
) -> Result<(), Error> {
    // SAFETY: as required above.
    unsafe {
        lead_to(segments, entry, prologue, false, |original| {
            Ok((None, Stub::new(value, Function(original))?.address()))
        })
    }
}

/// Makes the function jump elsewhere. `target` learns where the function can still be called, and
/// gives a word to push, if any, and the address to jump to. With `may_stack`, the function may be
/// redirected already.
///
/// # Safety
/// As for [`redirect`].
pub(crate) unsafe fn lead_to(
    segments: &Segments,
    entry: usize,
    prologue: &Prologue,
    may_stack: bool,
    target: impl FnOnce(usize) -> Result<(Option<usize>, usize), Error>,
) -> Result<(), Error> {
    let writing = Writing::begin();
    let is_alone = others().is_empty();
    let prologue =
        if is_alone { prologue } else { prologue.among_threads().ok_or(Error::InUse)? };
    if prologue.has_call && has_shadow_stack() {
        return Err(Error::ShadowStack);
    }
    let mut present = vec![0; prologue.original.len()];
    Memory::copy(entry, &mut present);
    let site = entry + usize::from(prologue.site);
    // A function that a host has redirected can still be surrounded, and then goes on to the host.
    let earlier = present.get(site - entry..).and_then(|code| target_of_jump(site, code));
    let earlier = earlier.filter(|_| !crate::is_surrounded(entry) && may_stack);
    if !segments.is_code(entry) || present != prologue.original && earlier.is_none() {
        return Err(Error::Changed);
    }
    let detour = Detour::near(entry).ok_or(Error::OutOfReach)?;
    let jump = detour.jump_from(site).ok_or(Error::OutOfReach)?;
    detour.fill(entry, prologue, target(earlier.unwrap_or(detour.original()))?)?;
    // SAFETY: the plan leaves room for the jump at `site`, and nothing jumps into that room.
    unsafe {
        if is_alone {
            let store = || (site as *mut [u8; JUMP_BYTES]).write_volatile(jump);
            segments.unprotected(&writing, site..site + JUMP_BYTES, store)?;
        } else {
            write_among_threads(segments, &writing, site, jump, prologue.first_bytes.into())?;
        }
    }
    std::mem::forget(detour);
    Ok(())
}

/// Where the function at `entry` has been made to jump.
pub(crate) fn redirection(entry: usize) -> Option<usize> {
    let mut code = [0; 2 * JUMP_BYTES];
    Memory::copy(entry, &mut code);
    let site = code.iter().take_while(|&&byte| is_skippable(byte)).count();
    target_of_jump(entry + site, &code[site..])
}

/// Whether [`redirect`] or [`surround`](crate::surround) has been applied to the function at `entry`
/// since its file was loaded.
pub fn is_redirected(entry: usize) -> bool {
    redirection(entry).is_some()
}
