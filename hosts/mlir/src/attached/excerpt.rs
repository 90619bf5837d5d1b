//! Prints an operation with as much of its surroundings as it needs to stand alone.
//!
//! A pipeline runs a pass on every operation of one name, so the others of that name, its rivals,
//! have to go or become declarations. All else stays: globals, targets and other attributes. This
//! is done to a copy of the outermost operation.

use super::Mlir;
use super::ir::Operation;
use super::layout::operation;
use super::snapshot::{Functions, silently};
use super::symbols::*;
use actprof_attach::Want;
use actprof_attach::stream::printed;
use std::collections::HashSet;
use std::sync::OnceLock;

/// More than an `OpPrintingFlags`, which owns no memory.
const FLAG_WORDS: usize = 32;
/// `SymbolTable::Visibility::Private`
const PRIVATE: usize = 1;

/// What becomes of the rivals.
pub enum Plan {
    /// Those with these names become declarations, and the others go.
    Declare(HashSet<Vec<u8>>),
    /// Those with these names stay, and the others go.
    Keep(HashSet<Vec<u8>>),
    /// All stay.
    KeepAll,
    /// There are none.
    Alone,
}

impl Plan {
    pub fn keeps_other_bodies(&self) -> bool {
        matches!(self, Self::Keep(_) | Self::KeepAll)
    }
}

/// The operation as a stock tool prints it.
pub fn print(mlir: &Mlir, op: Operation, is_generic: bool) -> Option<Vec<u8>> {
    let function = |want| mlir.library.function(want);
    let (make_flags, print) = (function(&PRINT_FLAGS)?, function(&PRINT)?);
    let mut flags = [0usize; FLAG_WORDS];
    let flags = flags.as_mut_ptr() as usize;
    // SAFETY: these are the functions' signatures.
    let mut text = unsafe {
        make_flags.call([flags, 0, 0, 0, 0, 0]);
        if is_generic {
            function(&PRINT_GENERIC)?.call([flags, 1, 0, 0, 0, 0]);
        }
        printed(|stream| print.call([op.address(), stream, flags, 0, 0, 0]))?
    };
    text.push(b'\n');
    Some(text)
}

/// The text for `op`. The first call makes the plan. No other thread may be changing any of the IR.
pub fn text(mlir: &Mlir, op: Operation, plan: &OnceLock<Plan>) -> Option<Vec<u8>> {
    match plan.get_or_init(|| choose(mlir, op).unwrap_or(Plan::KeepAll)) {
        Plan::KeepAll | Plan::Alone => print(mlir, op.outwards().last()?, false),
        plan => print(mlir, Excerpt::new(mlir, op, plan)?.root, false),
    }
}

/// The plan with the fewest bodies that the verifier accepts.
fn choose(mlir: &Mlir, op: Operation) -> Option<Plan> {
    if op.parent().is_none() {
        return Some(Plan::Alone);
    }
    let bare = Excerpt::new(mlir, op, &Plan::Keep(HashSet::new()))?;
    let names = references(&print(mlir, bare.root, true)?);
    let plans = [Plan::Declare(names.clone()), Plan::Keep(names)];
    plans
        .into_iter()
        .find(|plan| Excerpt::new(mlir, op, plan).is_some_and(|excerpt| excerpt.is_valid()))
}

/// The symbols that a text refers to, as `@name` or `@"name"`.
fn references(text: &[u8]) -> HashSet<Vec<u8>> {
    let name = |rest: &[u8]| match rest.strip_prefix(b"\"") {
        Some(quoted) => unescaped(quoted),
        None => {
            let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_$.-".contains(byte);
            rest.iter().take_while(is_part).copied().collect()
        }
    };
    let starts = text.iter().enumerate().filter(|&(_, &byte)| byte == b'@');
    starts.map(|(at, _)| name(&text[at + 1..])).collect()
}

/// A string literal's value, given what follows its opening quote.
pub fn unescaped(mut rest: &[u8]) -> Vec<u8> {
    let mut value = vec![];
    loop {
        let (byte, length) = match *rest {
            [] | [b'"', ..] => return value,
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] => {
                let digit = |byte| char::from(byte).to_digit(16).unwrap_or_default() as u8;
                (digit(high) << 4 | digit(low), 3)
            }
            [byte, ..] => (byte, 1),
        };
        value.push(byte);
        rest = &rest[length..];
    }
}

/// A copy of the outermost operation, cut down by a plan.
struct Excerpt<'a> {
    mlir: &'a Mlir,
    functions: Functions,
    root: Operation,
}

impl<'a> Excerpt<'a> {
    fn new(mlir: &'a Mlir, op: Operation, plan: &Plan) -> Option<Self> {
        let functions = Functions::find(mlir)?;
        let mut path: Vec<_> = op.outwards().collect();
        let mut original = path.pop()?;
        let excerpt = Self { mlir, functions, root: functions.clone_of(original)? };
        let mut copy = excerpt.root;
        for inner in path.into_iter().rev() {
            let index = original.children(mlir)?.iter().position(|&child| child == inner)?;
            let children = copy.children(mlir)?;
            (original, copy) = (inner, *children.get(index)?);
            for rival in
                children.into_iter().filter(|&child| child != copy && child.name() == copy.name())
            {
                // Other operations may use results.
                (rival.get::<u32>(operation::RESULT_COUNT) == 0).then_some(())?;
                let is_among = |names: &HashSet<_>| {
                    rival.symbol(mlir).is_some_and(|name| names.contains(name))
                };
                match plan {
                    Plan::Keep(names) if is_among(names) => {}
                    Plan::Declare(names) if is_among(names) => excerpt.declare(rival)?,
                    _ => _ = excerpt.call(&ERASE, rival.address(), 0)?,
                }
            }
        }
        Some(excerpt)
    }

    fn call(&self, want: &Want, object: usize, argument: usize) -> Option<usize> {
        // SAFETY: each caller gives a part of the copy, and the function's other argument if it has one.
        Some(unsafe { self.mlir.library.function(want)?.call([object, argument, 0, 0, 0, 0]) })
    }

    fn declare(&self, rival: Operation) -> Option<()> {
        let blocks: Vec<_> = rival.blocks()?.collect();
        for region in rival.regions()? {
            self.call(&DROP_REFERENCES, region, 0)?;
        }
        for &block in &blocks {
            self.call(&ERASE_BLOCK, block, 0)?;
        }
        // Most dialects refuse a public declaration.
        if !blocks.is_empty() {
            self.call(&SET_VISIBILITY, rival.address(), PRIVATE)?;
        }
        Some(())
    }

    fn is_valid(&self) -> bool {
        silently(|| self.call(&VERIFY, self.root.address(), 1))
            .is_some_and(|result| result & 0xff == 1)
    }
}

impl Drop for Excerpt<'_> {
    fn drop(&mut self) {
        self.functions.destroy(self.root);
    }
}

#[test]
fn references_are_found_bare_and_quoted() {
    let found = references(br#"{callee = @a.b_1, of = @outer::@"x \22\\\C3\A9"}"#);
    assert_eq!(found, ["a.b_1", "outer", "x \"\\é"].map(|name| name.as_bytes().to_vec()).into());
}
