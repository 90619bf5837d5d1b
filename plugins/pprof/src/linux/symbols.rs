//! Names the functions at a binary's addresses.

use super::modules::{Binary, Elf};
use crate::profile::Frame;
use actprof_stacks::Function;
use actprof_symbols::Symbols;
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use object::{Object, ObjectSection};
use std::path::Path;

/// The frame at each of `addresses`, which are sorted. `image` is empty if the file is no longer
/// the one that ran.
pub fn resolve(
    binary: &Binary,
    image: &[u8],
    mended: Option<&[u8]>,
    addresses: &[u64],
) -> (Vec<Frame>, actprof_stacks::Binary) {
    let starts = Elf::parse(image).ok().and_then(|elf| function_starts(&elf, mended?, addresses));
    let mut symbols = Symbols::new(&binary.path, image);
    let named = symbols.name(addresses, starts.as_deref().unwrap_or(addresses), |_| true);
    let frames = named.into_iter().map(|mut functions| {
        functions.retain(|function| !function.inlined || !is_own(function));
        Frame(functions)
    });
    (frames.collect(), symbols.binary())
}

/// Where each address's function starts, by the unwinding tables, which stripping leaves in place.
fn function_starts(elf: &Elf, mended: &[u8], addresses: &[u64]) -> Option<Vec<u64>> {
    let (index, frames) =
        (elf.section_by_name(".eh_frame_hdr")?, elf.section_by_name(".eh_frame")?);
    let bases =
        BaseAddresses::default().set_eh_frame_hdr(index.address()).set_eh_frame(frames.address());
    let index = EhFrameHdr::new(mended, LittleEndian).parse(&bases, 8).ok()?;
    let (table, frames) = (index.table()?, EhFrame::new(frames.data().ok()?, LittleEndian));
    let start = |&address: &u64| {
        let entry = table.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset);
        entry.map_or(address, |entry| entry.initial_address())
    };
    Some(addresses.iter().map(start).collect())
}

/// Whether the frame is actprof's. In a compiler that has actprof linked in, only the name tells.
pub fn is_own(frame: &Function) -> bool {
    let name = frame.name.trim_start_matches(['<', '&']);
    let file = Path::new(&frame.binary).file_name().unwrap_or_default().as_encoded_bytes();
    file == b"libactprof_loader.so"
        || file.starts_with(b"libactprof.so")
        || name.starts_with("actprof::")
        || name.starts_with("actprof_") && !frame.name.contains("+0x")
        || name.contains(" as actprof_core::")
        || name.starts_with("core::ptr::drop_in_place<actprof_")
}

/// Whether all that the frame calls is actprof's too. Such code runs for a moment before and after
/// the thread is marked as doing bookkeeping.
pub fn is_bookkeeping(frame: &Function) -> bool {
    matches!(&*frame.name, "actprof_begin" | "actprof_end")
        || frame.name.contains("actprof_core::bookkeeping::")
}

/// Whether the frame only passes a call on, and so is actprof's when actprof called it.
pub fn is_glue(frame: &Function) -> bool {
    let prefixes = ["core::ops::function::", "std::panic", "<core::panic::", "__rust_try"];
    prefixes.iter().any(|prefix| frame.name.starts_with(prefix))
}

#[test]
fn actprofs_libraries_are_its_own_also_where_they_have_no_name() {
    let is_own = |name, binary| is_own(&Function::new(name, binary));
    assert!(is_own("libactprof.so.1+0x9e3c10", "/cache/libactprof.so.1"));
    assert!(is_own("actprof_core::host::open", "/bin/compiler"));
    assert!(!is_own("actprof_user+0x10", "/bin/actprof_user"));
    assert!(!is_own("fold", "/bin/compiler"));
}
