//! Adds up stacks by function or by line: all of them, or the callers or callees of some functions.

use super::{Function, Native, Role, Stack, file_name};
use actprof_stacks::Location;
use anyhow::{Result, ensure};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

/// Stands for the caller of an action's outermost function, and for a stack that ends in its action.
const NO_FRAME: &str = "[no frame]";
const MOST_SUGGESTIONS: usize = 5;

/// Which frames get a row.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    Callers(&'a str),
    Callees(&'a str),
}

#[derive(Default)]
pub struct Row {
    /// For a line, the function that holds it, with that line.
    pub function: Function,
    /// The value of the stacks that end in it, or for a caller in the function that it calls.
    pub own: u64,
    /// The value of the stacks that hold it.
    pub total: u64,
    pub calls: u64,
    /// For an allocator, a container or an address: the named function of the compiler's that most of
    /// it ran under.
    pub under: Option<Function>,
}

/// The rows of a scope, with the most costly first.
pub struct Ranking {
    pub rows: Vec<Row>,
    /// What the rows are shares of, and how much of that is on no known line.
    pub whole: u64,
    pub without_line: u64,
    /// The names of the functions whose callers or callees these are.
    pub matched: BTreeSet<String>,
}

/// The copies of a function that are inlined and the one that is called have one key.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Function(&'a str, &'a str, &'a Option<String>),
    Line(u32, u32),
    NoFrame,
}

#[derive(Default)]
struct Sums {
    row: Row,
    last_stack: Option<usize>,
    /// The weight of each of its copies or functions, and of each function above it.
    frames: HashMap<Location, u64>,
    above: HashMap<u32, u64>,
}

struct Adder<'a> {
    native: &'a Native,
    by_line: bool,
    sums: Vec<Sums>,
    by_key: HashMap<Key<'a>, usize>,
    by_location: HashMap<Option<Location>, Option<usize>>,
}

impl<'a> Adder<'a> {
    /// `None` for a frame that is on no known line, where the rows are lines.
    fn sums(&mut self, frame: Option<Location>) -> Option<&mut Sums> {
        let Self { native, by_line, sums, by_key, by_location } = self;
        let index = by_location.entry(frame).or_insert_with(|| {
            let key = match frame {
                Some(at) if *by_line => {
                    native.tree.file(at).map(|_| Key::Line(at.file, at.line))?
                }
                Some(at) => {
                    let function = &native.functions[at.function as usize];
                    Key::Function(&function.name, file_name(&function.binary), &function.build_id)
                }
                None => (!*by_line).then_some(Key::NoFrame)?,
            };
            Some(*by_key.entry(key).or_insert_with(|| {
                sums.push(Sums::default());
                sums.len() - 1
            }))
        });
        index.map(|index| &mut sums[index])
    }

    /// Innermost first. Where the rows are functions, lines would only split the sums.
    fn frames(&self, stack: &Stack, frames: &mut Vec<Location>) {
        frames.clear();
        frames.extend(self.native.tree.frames(stack.node).map(|at| match self.by_line {
            true => at,
            false => Location { function: at.function, ..Location::default() },
        }));
    }

    fn finish(self) -> Vec<Row> {
        fn heaviest<T: Ord>(weights: HashMap<T, u64>) -> Option<T> {
            weights.into_iter().map(|(at, weight)| (weight, Reverse(at))).max().map(|at| at.1.0)
        }
        let Native { functions, tree, .. } = self.native;
        let rows = self.sums.into_iter().map(|Sums { row, frames, above, .. }| {
            let function = heaviest(frames).map_or(Function::new(NO_FRAME, ""), |at| {
                let function = functions[at.function as usize].clone();
                match tree.file(at) {
                    Some(file) => {
                        Function { file: Some(file.to_string()), line: Some(at.line), ..function }
                    }
                    None => function,
                }
            });
            Row { function, under: heaviest(above).map(|at| functions[at as usize].clone()), ..row }
        });
        rows.collect()
    }
}

fn add(sum: &mut u64, value: u64) {
    *sum = sum.saturating_add(value);
}

impl Ranking {
    pub fn new(native: &Native, scope: Scope, by_line: bool) -> Result<Self> {
        let is_matched = match scope {
            Scope::All => vec![],
            Scope::Callers(symbol) | Scope::Callees(symbol) => matching(native, symbol)?,
        };
        let matches = |frame: &Location| is_matched[frame.function as usize];
        let (sums, by_key, by_location) = Default::default();
        let mut adder = Adder { native, by_line, sums, by_key, by_location };
        let (roles, mut frames, mut whole, mut without_line) = (native.roles(), vec![], 0, 0);
        for (index, stack) in native.stacks.iter().enumerate() {
            adder.frames(stack, &mut frames);
            // The places in `frames` that get a row, the first of which may have the stack as its own.
            let is_row = |&at: &usize| match scope {
                Scope::All => at < frames.len().max(1),
                Scope::Callers(_) => at > 0 && matches(&frames[at - 1]),
                Scope::Callees(_) => frames.get(at + 1).is_some_and(matches),
            };
            let own = usize::from(matches!(scope, Scope::Callers(_)));
            if matches!(scope, Scope::All) || frames.iter().any(matches) {
                add(&mut whole, stack.value);
            }
            for (order, at) in (0..=frames.len()).filter(is_row).enumerate() {
                let Some(sums) = adder.sums(frames.get(at).copied()) else {
                    add(&mut without_line, if order == 0 { stack.value } else { 0 });
                    continue;
                };
                add(&mut sums.row.own, if at == own { stack.value } else { 0 });
                if sums.last_stack.replace(index) == Some(index) {
                    continue;
                }
                add(&mut sums.row.total, stack.value);
                let Some(frame) = frames.get(at) else { continue };
                add(sums.frames.entry(*frame).or_default(), stack.value);
                let mut outward = frames[at..].iter().map(|frame| frame.function);
                let named = outward.find(|&function| roles[function as usize] == Role::Own);
                if let Some(named) = named.filter(|&named| named != frame.function) {
                    add(sums.above.entry(named).or_default(), stack.value);
                }
            }
        }
        for call in &native.calls {
            adder.frames(call, &mut frames);
            let row = match (scope, &frames[..]) {
                (Scope::All, [callee, ..]) => callee,
                (Scope::Callers(_), [callee, caller, ..]) if matches(callee) => caller,
                (Scope::Callees(_), [callee, caller, ..]) if matches(caller) => callee,
                _ => continue,
            };
            let Some(sums) = adder.sums(Some(*row)) else { continue };
            add(&mut sums.row.calls, call.value);
            sums.frames.entry(*row).or_default();
        }
        let mut rows = adder.finish();
        let key = |row: &Row| match scope {
            Scope::All => Reverse((row.own, row.total, row.calls)),
            _ => Reverse((row.total, row.calls, row.own)),
        };
        rows.sort_by(|a, b| key(a).cmp(&key(b)).then_with(|| a.function.cmp(&b.function)));
        let matched = native.functions.iter().zip(&is_matched).filter(|at| *at.1);
        Ok(Self {
            rows,
            whole,
            without_line,
            matched: matched.map(|at| at.0.short.clone()).collect(),
        })
    }
}

/// A name without the arguments of its templates and its parameters.
fn bare(name: &str) -> String {
    let (name, mut depth) = (name.replace("(anonymous namespace)::", ""), 0_usize);
    let is_outside = |character: &char| {
        let before = depth;
        depth = (depth + usize::from("<(".contains(*character)))
            .saturating_sub(usize::from(">)".contains(*character)));
        before == 0 && depth == 0
    };
    String::from_iter(name.chars().filter(is_outside)).trim_end_matches(" const").into()
}

/// Which functions `symbol` names. It is taken as a whole name, else as one without its arguments,
/// else as the end of such a name, and else as a pattern with `*`.
fn matching(native: &Native, symbol: &str) -> Result<Vec<bool>> {
    let mut is_used = vec![false; native.functions.len()];
    let frames = native.stacks.iter().chain(&native.calls).flat_map(|stack| &stack.frames);
    frames.for_each(|&frame| is_used[frame as usize] = true);
    let (pattern, ends) =
        (wildmatch::WildMatch::new(symbol), ["::", " "].map(|gap| format!("{gap}{symbol}")));
    let tests: [&dyn Fn(&Function) -> bool; 4] = [
        &|function| function.name == symbol || function.short == symbol,
        &|function| bare(&function.name) == symbol,
        &|function| ends.iter().any(|end| bare(&function.name).ends_with(end)),
        &|function| pattern.matches(&function.name),
    ];
    let used = || native.functions.iter().zip(&is_used);
    let mut verdicts =
        tests.iter().map(|test| Vec::from_iter(used().map(|(at, &is_used)| is_used && test(at))));
    let found = verdicts.find(|verdicts| verdicts.contains(&true)).unwrap_or_default();
    let part = symbol.to_lowercase();
    let near =
        used().filter(|&(at, &is_used)| is_used && bare(&at.name).to_lowercase().contains(&part));
    let suggest = || {
        let near = BTreeSet::from_iter(near.map(|(at, _)| (at.short.len(), at.short.as_str())));
        match Vec::from_iter(near.into_iter().map(|at| at.1).take(MOST_SUGGESTIONS)).join(" or ") {
            near if near.is_empty() => "`actprof report --by symbol` lists them".into(),
            near => format!("did you mean {}", crate::view::printable(&near)),
        }
    };
    ensure!(
        !found.is_empty(),
        "no native function of the selected actions is called '{symbol}'; {}",
        suggest()
    );
    Ok(found)
}
