//! From code by address to chains of named functions and lines.

use super::process::{Code, Known};
use crate::handler::instruction_starts;
use crate::stored::stamp;
use actprof_stacks::{CallTree, Function, ROOT};
use actprof_symbols::Symbols;
use std::collections::BTreeMap;
use std::path::Path;

const NO_FILE: &str = "[generated code]";

/// What each piece of [`Known::codes`] is.
pub struct Named {
    /// The function that holds it, which is not inlined.
    pub functions: Vec<u32>,
    /// Whether it lies in a cold part, which has the name of its function.
    pub is_cold: Vec<bool>,
    /// Its part of `chains`.
    parts: Vec<(usize, usize)>,
    /// A chain for each instruction of a block, or one for a whole function.
    chains: Vec<u32>,
}

impl Named {
    pub fn new(known: &Known, tree: &mut CallTree) -> Self {
        let generated = tree.names.intern(Function::new(NO_FILE, ""));
        let (count, chains) = (known.codes.all.len(), vec![tree.enter(ROOT, generated)]);
        let mut named = Self {
            functions: vec![generated; count],
            is_cold: vec![false; count],
            parts: vec![(0, 1); count],
            chains,
        };
        // In a fixed order, so that equal counts give equal files.
        let mut by_binary = BTreeMap::<_, Vec<_>>::new();
        for (index, &code) in
            known.codes.all.iter().enumerate().filter(|(_, code)| code.binary != 0)
        {
            by_binary.entry(&known.binaries.all[code.binary]).or_default().push((index, code));
        }
        for ((file, old_stamp), codes) in by_binary {
            // The symbols of a file that has been rebuilt would be wrong.
            let path = Path::new(file);
            let image =
                (stamp(path) == Some(*old_stamp)).then(|| actprof_symbols::map(path)).flatten();
            let mut symbols = Symbols::new(path, image.as_deref().unwrap_or_default());
            named.add(&codes, &mut symbols, tree);
            tree.names.describe(file, symbols.binary());
        }
        named
    }

    fn add(&mut self, codes: &[(usize, Code)], symbols: &mut Symbols, tree: &mut CallTree) {
        // Each address with its function's start. The start itself gives the function its line.
        let (mut instructions, mut wanted) = (vec![], vec![]);
        for &(_, Code { function, block, .. }) in codes {
            wanted.push((function, function));
            let Some((offset, length)) = block else { continue };
            let start = function + offset;
            let offsets = instruction_starts(symbols.code(start)).chain(std::iter::repeat(0));
            instructions
                .extend(offsets.take(length.into()).map(|offset| (start + offset, function)));
        }
        wanted.extend(&instructions);
        wanted.sort_unstable();
        wanted.dedup();
        let (addresses, starts): (Vec<_>, Vec<_>) = wanted.iter().copied().unzip();
        let chains = symbols.locate(&addresses, &starts, tree);
        let chain = |key| wanted.binary_search(&key).map_or(ROOT, |at| chains[at]);
        let mut instructions = instructions.into_iter();
        for &(index, Code { function, block, .. }) in codes {
            self.is_cold[index] = symbols.is_cold_part(function);
            let called = tree.called(chain((function, function)));
            let (function, first) =
                (called.map_or(self.functions[0], |at| at.0), self.chains.len());
            match block {
                Some((_, length)) => {
                    self.chains.extend(instructions.by_ref().take(length.into()).map(chain))
                }
                None => self.chains.push(tree.enter(ROOT, function)),
            }
            (self.functions[index], self.parts[index]) = (function, (first, self.chains.len()));
        }
    }

    /// The chain of the first instruction.
    pub fn chain(&self, code: u32) -> u32 {
        self.chains[self.parts[code as usize].0]
    }

    /// Divides some code's count among its chains. Each instruction of a block ran equally often.
    pub fn divide(&self, code: u32, count: u64) -> impl Iterator<Item = (u32, u64)> {
        let (first, end) = self.parts[code as usize];
        let (each, mut rest) = (count / (end - first) as u64, count % (end - first) as u64);
        let runs = self.chains[first..end].chunk_by(|a, b| a == b);
        runs.map(move |run| (run[0], each * run.len() as u64 + std::mem::take(&mut rest)))
    }
}
