//! Finds addresses in symbol tables.

use crate::Elf;
use object::{Object, ObjectSymbol, SymbolKind};
use std::cmp::Reverse;

/// The mangled symbol that covers each of `addresses`, which are sorted. `starts` says where each
/// address's function starts, for symbols that have no size.
pub fn covering<'a, 'file: 'a>(
    files: impl Iterator<Item = &'a Elf<'file>>,
    addresses: &[u64],
    starts: &[u64],
) -> Vec<Option<&'file str>> {
    let mut best: Vec<Option<(u64, &str)>> = vec![None; addresses.len()];
    let symbols = files.flat_map(|file| file.symbols().chain(file.dynamic_symbols()));
    for symbol in symbols.filter(|at| at.kind() == SymbolKind::Text && !at.is_undefined()) {
        let (start, size) = (symbol.address(), symbol.size());
        let first = addresses.partition_point(|&address| address < start);
        // The nearest symbol before an address is usually some other, exported, function.
        let covered = (first..addresses.len())
            .take_while(|&i| addresses[i] - start < size || size == 0 && starts[i] == start);
        for index in covered {
            let Ok(name) = symbol.name() else { break };
            if best[index].is_none_or(|other| rank((start, name)) < rank(other)) {
                best[index] = Some((start, name));
            }
        }
    }
    best.into_iter().map(|found| Some(found?.1)).collect()
}

/// Of symbols that cover one address, prefers the innermost, then `malloc` to `__libc_malloc`.
fn rank((start, name): (u64, &str)) -> impl Ord {
    (Reverse(start), name.starts_with('_'), name.len(), name)
}
