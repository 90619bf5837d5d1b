//! Names the functions at a binary's addresses.

use super::index;
use super::loader::Image;
use super::modules::{Binary, Elf};
use crate::profile::Frame;
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Lists more directories that hold `.build-id/xx/yyyy.debug` files, as `PATH` does.
const DEBUG_DIRS: &str = "ACTPROF_DEBUG_DIRS";
const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// A frame for each of `addresses`, which are sorted. `None` if the file is no longer the same.
pub fn resolve(binary: &Binary, addresses: &[u64]) -> Option<Vec<Arc<Frame>>> {
    let image = binary.open()?;
    let elf = Elf::parse(&image).ok()?;
    let debug_image = debug_file(&elf);
    let debug = debug_image.as_ref().and_then(|image| Elf::parse(image).ok());
    let starts = function_starts(&elf, addresses).unwrap_or_else(|| addresses.to_vec());

    let mut best: Vec<Option<(u64, &str)>> = vec![None; addresses.len()];
    let symbols = debug.iter().chain([&elf]).flat_map(|f| f.symbols().chain(f.dynamic_symbols()));
    for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let (start, size) = (symbol.address(), symbol.size());
        let first = addresses.partition_point(|&address| address < start);
        // The nearest symbol before an address is usually some other, exported, function.
        let covered = (first..addresses.len())
            .take_while(|&i| addresses[i] - start < size || size == 0 && starts[i] == start);
        for index in covered.filter(|_| !symbol.is_undefined()) {
            let Ok(name) = symbol.name() else { break };
            if best[index].is_none_or(|other| rank((start, name)) < rank(other)) {
                best[index] = Some((start, name));
            }
        }
    }

    let mut frames = FxHashMap::default();
    let named = best.iter().zip(starts).map(|(symbol, start)| {
        let frame = frames.entry(symbol.map_or(start, |symbol| symbol.0)).or_insert_with(|| {
            symbol.map_or_else(|| unnamed(binary, start), |s| frame(binary, demangle(s.1)))
        });
        frame.clone()
    });
    Some(named.collect())
}

/// Of symbols that cover one address, prefers the innermost, then `malloc` to `__libc_malloc`.
fn rank((start, name): (u64, &str)) -> impl Ord {
    (std::cmp::Reverse(start), name.starts_with('_'), name.len(), name)
}

fn frame(binary: &Binary, name: String) -> Arc<Frame> {
    Arc::new(Frame { name, file: binary.path.to_string_lossy().into_owned() })
}

/// The frame `library+0xaddress`.
pub fn unnamed(binary: &Binary, address: u64) -> Arc<Frame> {
    let library = binary.path.file_name().unwrap_or_default().display();
    frame(binary, format!("{library}+{address:#x}"))
}

fn debug_file(elf: &Elf) -> Option<Image> {
    let id = elf.build_id().ok()??;
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, file) = hex.split_at_checked(2)?;
    let listed = std::env::var_os(DEBUG_DIRS);
    let mut dirs = listed.iter().flat_map(std::env::split_paths).chain([SYSTEM_DEBUG_DIR.into()]);
    dirs.find_map(|dir: PathBuf| Image::open(&dir.join(format!(".build-id/{folder}/{file}.debug"))))
}

/// Where each address's function starts, by the unwinding tables, which stripping leaves in place.
fn function_starts(elf: &Elf, addresses: &[u64]) -> Option<Vec<u64>> {
    let (index, frames) =
        (elf.section_by_name(".eh_frame_hdr")?, elf.section_by_name(".eh_frame")?);
    let bases =
        BaseAddresses::default().set_eh_frame_hdr(index.address()).set_eh_frame(frames.address());
    let index = index::mended(elf)?;
    let index = EhFrameHdr::new(&index, LittleEndian).parse(&bases, 8).ok()?;
    let (table, frames) = (index.table()?, EhFrame::new(frames.data().ok()?, LittleEndian));
    let start = |&address: &u64| {
        let entry = table.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset);
        entry.map_or(address, |entry| entry.initial_address())
    };
    Some(addresses.iter().map(start).collect())
}

/// Leaves out parameters and hashes, which take room and differ between builds.
fn demangle(symbol: &str) -> String {
    let symbol = symbol.split_once('@').map_or(symbol, |(name, _version)| name);
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    // Without the prefix, a C function named `f` would be read as the type `float`.
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    cpp.and_then(|cpp| cpp.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.into())
}

/// Whether the frame is actprof's. The runtime's file does not tell: it may hold a compiler too.
pub fn is_own(frame: &Frame) -> bool {
    let name = frame.name.trim_start_matches(['<', '&']);
    let file = Path::new(&frame.file).file_name().unwrap_or_default().as_encoded_bytes();
    matches!(file, b"libactprof_shim.so" | b"libactprof_loader.so")
        || name.starts_with("actprof::")
        || name.starts_with("actprof_") && !frame.name.contains("+0x")
        || name.contains(" as actprof_core::")
}

/// Whether all that the frame calls is actprof's too. Such code runs for a moment before and after
/// the thread is marked as doing bookkeeping.
pub fn is_bookkeeping(frame: &Frame) -> bool {
    matches!(&*frame.name, "actprof_begin" | "actprof_end")
        || frame.name.contains("actprof_core::bookkeeping::")
}

/// Whether the frame only passes a call on, and so is actprof's when actprof called it.
pub fn is_glue(frame: &Frame) -> bool {
    let prefixes = ["core::ops::function::", "std::panic", "<core::panic::", "__rust_try"];
    prefixes.iter().any(|prefix| frame.name.starts_with(prefix))
}
