//! Mends a linker's index of the unwinding tables.
//!
//! A function with no code, as clang makes of one that cannot be reached, shares its address with
//! the next function. lld then indexes only the empty one. Finding such entries means reading
//! the whole index, so it is left until after the compile.

use super::modules::{Binary, Elf};
use gimli::{BaseAddresses, EhFrame, EhFrameOffset, LittleEndian, UnwindSection};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The version and encodings that every common linker writes.
const USUAL_FORM: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const HEADER_BYTES: usize = 12;
/// Where a table entry of that form has its function's size.
const SIZE_FIELD: usize = 12;

/// The processes of a build share their files, so each is mended once.
#[derive(Default)]
pub struct Indexes(FxHashMap<Binary, Option<Arc<[u8]>>>);

impl Indexes {
    pub fn of(&mut self, binary: &Binary) -> Option<Arc<[u8]>> {
        let mend = || mended(&Elf::parse(&binary.open()?).ok()?).map(Arc::from);
        self.0.entry(binary.clone()).or_insert_with(mend).clone()
    }
}

/// A copy of `.eh_frame_hdr` in which no empty function hides another.
fn mended(elf: &Elf) -> Option<Vec<u8>> {
    let (header, frames) =
        (elf.section_by_name(".eh_frame_hdr")?, elf.section_by_name(".eh_frame")?);
    let (mut index, data) = (header.data().ok()?.to_vec(), frames.data().ok()?);
    if !index.starts_with(&USUAL_FORM) {
        return Some(index);
    }
    let bases = BaseAddresses::default().set_eh_frame(frames.address());
    let table = EhFrame::new(data, LittleEndian);
    let entry =
        |at| table.fde_from_offset(&bases, EhFrameOffset(at), EhFrame::cie_from_offset).ok();
    let hidden_by = |empty: usize| {
        let (start, mut at) = (entry(empty)?.initial_address(), empty);
        loop {
            let found = entry(at).filter(|found| found.initial_address() == start)?;
            if found.len() > 0 {
                return i32::try_from(at - empty).ok();
            }
            at += size_of::<u32>() + found.entry_len();
        }
    };
    let base = header.address().wrapping_sub(frames.address());
    for [_start @ .., a, b, c, d] in index.get_mut(HEADER_BYTES..)?.as_chunks_mut::<8>().0 {
        let pointer = i32::from_le_bytes([*a, *b, *c, *d]);
        let at = base.wrapping_add_signed(pointer.into()) as usize;
        if data.get(at.saturating_add(SIZE_FIELD)..).is_some_and(|size| size.starts_with(&[0; 4]))
            && let Some(distance) = hidden_by(at)
        {
            [*a, *b, *c, *d] = pointer.wrapping_add(distance).to_le_bytes();
        }
    }
    Some(index)
}
