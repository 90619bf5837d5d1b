//! Passes that exist to run pipelines: MLIR's adaptor, and those of the compilers built on it.

use super::layout::pass;
use super::symbols::{PIPELINE_DESTROY, PIPELINE_DIALECTS, STRINGS};
use actprof_attach::cxx::{StringLayout, field};
use actprof_attach::patch::{Function, Memory};
use actprof_attach::{Library, Mismatch, code};
use actprof_core::Bookkeeping;
use std::sync::{Mutex, PoisonError};

const MAX_PIPELINES: usize = 4096;
const SEARCHED_CODE_BYTES: usize = 4096;

/// For each virtual table of an adaptor: where its pipelines are, and how they keep their names.
static PLACES: Mutex<Vec<(usize, usize, StringLayout)>> = Mutex::new(vec![]);

/// The name of the operations that an adaptor's first pipeline runs on.
///
/// # Safety
/// It must be an `OpToOpPassAdaptor` that lasts for `'a`.
pub unsafe fn anchor<'a>(adaptor: usize) -> Result<&'a [u8], Mismatch> {
    let _bookkeeping = Bookkeeping::start();
    // SAFETY: every pass has a virtual table.
    let table: usize = unsafe { field(adaptor, 0) };
    let mut places = PLACES.lock().unwrap_or_else(PoisonError::into_inner);
    let &(_, offset, layout) = match places.iter().find(|place| place.0 == table) {
        Some(place) => place,
        None => {
            let (offset, layout) =
                find_pipelines(adaptor).ok_or_else(|| Mismatch::layout("a pass adaptor"))?;
            places.push_mut((table, offset, layout))
        }
    };
    // SAFETY: an adaptor has at least one pipeline, whose implementation starts with that name.
    let name = unsafe { layout.read(field(field(adaptor, offset), 0)) };
    Ok(if name.is_empty() { b"any" } else { name })
}

/// An adaptor has no options, so its list of pipelines is the first `SmallVector` with anything in it.
fn find_pipelines(adaptor: usize) -> Option<(usize, StringLayout)> {
    pass::END.step_by(8).find_map(|offset| {
        let [first, counts] = Memory::copy_words(adaptor + offset);
        let (size, capacity) = (counts & 0xffff_ffff, counts >> 32);
        ((1..=capacity).contains(&size) && capacity <= MAX_PIPELINES).then_some(())?;
        let [pipeline] = Memory::copy_words(first);
        let is_name = |layout: &StringLayout| pipeline != 0 && layout.recognise(pipeline).is_some();
        Some((offset, StringLayout::ALL.into_iter().find(is_name)?))
    })
}

/// Whether a pass with this `getDependentDialects` keeps pipelines to run. MLIR requires such a pass
/// to ask them for their dialects there. One that builds a pipeline only to ask it also destroys it.
pub fn keeps_pipelines(library: &Library, get_dialects: Function) -> bool {
    let callees = code::callees(get_dialects, SEARCHED_CODE_BYTES);
    if library.address(&STRINGS).is_some() {
        return only_asks_passes(callees);
    }
    let calls = |want| library.address(want).map(|address| callees.contains(&address));
    calls(&PIPELINE_DIALECTS) == Some(true) && calls(&PIPELINE_DESTROY) == Some(false)
}

/// For a copy with no symbols: whether the one function among these is a short loop that calls
/// `getDependentDialects` through a virtual table.
fn only_asks_passes(mut callees: Vec<usize>) -> bool {
    const SHORT_BYTES: usize = 128;
    callees.sort_unstable();
    callees.dedup();
    let mut functions = callees.into_iter().map(|callee| code::of(Function(callee), SHORT_BYTES));
    let is_call = |&[opcode, mode, offset]: &[u8; 3]| {
        (opcode, mode & 0xf8, usize::from(offset)) == (0xff, 0x50, 8 * pass::GET_DIALECTS_SLOT)
    };
    functions
        .find(|code| !code.is_empty())
        .is_some_and(|code| code.len() < SHORT_BYTES && code.array_windows().any(is_call))
        && functions.all(|code| code.is_empty())
}
