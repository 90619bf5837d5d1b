//! Decides from a file whether a function of it can be [surrounded](crate::surround) without harm.

mod flow;

use crate::{Error, Prologue};
use flow::Flow;
use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// How far a jump of two bytes reaches, with its own length.
const SHORT_REACH: u64 = 130;
/// No plan replaces more bytes.
const LONGEST_PROLOGUE: u64 = 24;

/// A segment of a file.
pub struct Part<'a> {
    /// Where the file puts it.
    pub address: u64,
    /// Its contents.
    pub bytes: &'a [u8],
    /// Whether it is executable.
    pub is_code: bool,
}

/// What a function is known to do, where its code cannot tell or is in another file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It acts on its return address, as `dlopen` and `setjmp` do.
    AsksForCaller,
    /// It lists the frames of its callers, as `backtrace` does.
    WalksStack,
    /// It is handed its caller's return address only to print it in a report.
    Traces,
    /// It is called on behalf of whoever watches a call, perhaps with a lock held, as `malloc` is.
    ServesWatchers,
}

/// The code of a program or library, with addresses as in its file.
#[derive(Default)]
pub struct Program<'a> {
    /// Its segments.
    pub parts: Vec<Part<'a>>,
    /// The end of each function and of each cold part, by its start.
    pub functions: BTreeMap<u64, u64>,
    /// By the address of a function, or of the word through which the file calls it.
    pub roles: BTreeMap<u64, Role>,
}

impl Program<'_> {
    /// Adds the functions that the `.eh_frame_hdr` at `index` lists, which stripping does not remove.
    pub fn add_functions_from(&mut self, index: u64) -> Option<()> {
        // The version and encodings that every common linker writes, and where an entry has its size.
        const USUAL_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
        const SIZE_FIELD: u64 = 12;
        let (numbers, _) = self.bytes_at(index).strip_prefix(&USUAL_INDEX)?.as_chunks();
        let count = u32::from_le_bytes(*numbers.get(1)?) as usize;
        let address = |distance| index.wrapping_add_signed(i32::from_le_bytes(distance).into());
        let function = |&[start, entry]: &[[u8; 4]; 2]| {
            let size = self.bytes_at(address(entry).checked_add(SIZE_FIELD)?).first_chunk()?;
            Some((address(start), address(start).checked_add(u32::from_le_bytes(*size).into())?))
        };
        let listed: Vec<_> =
            numbers[2..].as_chunks().0.iter().take(count).filter_map(function).collect();
        self.functions.extend(listed);
        Some(())
    }

    /// For each function, a plan, or why it must be left alone.
    pub fn plan(&self, functions: &[Range<u64>]) -> Vec<Result<Prologue, Error>> {
        let entered = self.targets_near(&functions.iter().map(|range| range.start).collect());
        let servants = self.servants();
        let plan = |function: &Range<u64>| {
            let size = function.end.saturating_sub(function.start) as usize;
            let code = self.bytes_at(function.start).get(..size);
            let mut plan =
                Prologue::plan(code.ok_or(Error::Immovable("its code is not in the file"))?)?;
            let (entry, flow) = (function.start, Flow::from(self, function.start));
            let inside = entry + 1..entry + LONGEST_PROLOGUE;
            let starts = self.functions.range(inside.clone()).map(|(&start, _)| start);
            let mut targets =
                (flow.jumps.range(entry..inside.end).chain(entered.range(inside)).copied())
                    .chain(starts)
                    .chain(self.short_jumps_near(entry).filter(|&target| target > entry));
            let reason = if !targets.all(|target| plan.allow_jump_to(target - entry)) {
                Some("other code jumps into its first instructions")
            } else if servants.contains(&entry) {
                Some("the program's own allocator or C library runs it, and actprof calls those")
            } else {
                self.use_of_stack(&flow)
            };
            reason.map_or(Ok(plan), |reason| Err(Error::Immovable(reason)))
        };
        functions.iter().map(plan).collect()
    }

    /// Why the function would notice another return address.
    fn use_of_stack(&self, flow: &Flow) -> Option<&'static str> {
        let has =
            |targets: &BTreeSet<u64>, role| targets.iter().any(|&at| self.role(at) == Some(role));
        let walks = |flow: &Flow| {
            flow.loads_outer_frame
                || has(&flow.calls, Role::WalksStack)
                || has(&flow.jumps, Role::WalksStack)
        };
        let mut callees = flow.calls.iter().filter(|&&callee| self.is_code(callee));
        if flow.reads_return_address && !has(&flow.calls, Role::Traces) {
            Some("it reads its return address")
        } else if has(&flow.jumps, Role::AsksForCaller) {
            Some("it ends in a jump to a function that reads its return address")
        } else if flow.pops_arguments {
            Some("it takes its arguments off the stack")
        } else if flow.shares_frame
            || walks(flow)
            || callees.any(|&at| walks(&Flow::from(self, at)))
        {
            Some("it walks its own stack, or calls a function that does")
        } else {
            None
        }
    }

    /// The role of what a branch to `target` reaches, perhaps through the stub of an imported function.
    fn role(&self, target: u64) -> Option<Role> {
        let through_stub = || {
            let jump = self.instructions(target).take(2).find(Instruction::is_jmp_near_indirect)?;
            self.roles.get(&jump.ip_rel_memory_address())
        };
        self.roles.get(&target).or_else(through_stub).copied()
    }

    /// The functions that serve watchers, and all that those call or jump to.
    fn servants(&self) -> BTreeSet<u64> {
        let serving = self.roles.iter().filter(|(_, role)| **role == Role::ServesWatchers);
        let (mut pending, mut all) = (Vec::from_iter(serving.map(|(&at, _)| at)), BTreeSet::new());
        while let Some(entry) = pending.pop() {
            if self.is_code(entry) && all.insert(entry) {
                let flow = Flow::from(self, entry);
                pending.extend(flow.calls);
                all.extend(flow.jumps.iter().filter(|&&target| self.is_start(target)));
            }
        }
        all
    }

    /// The addresses just past these entries that anything in the file seems to refer to: a long jump or
    /// call, a `lea`, or a word of data. It goes by bytes, since to decode a compiler takes seconds.
    fn targets_near(&self, entries: &BTreeSet<u64>) -> BTreeSet<u64> {
        // Nearly every candidate fails this cheap test.
        let bucket = |address: u64| usize::from((address / 32) as u16);
        let mut is_near = vec![false; 1 << 16];
        for &entry in entries {
            (is_near[bucket(entry)], is_near[bucket(entry + LONGEST_PROLOGUE)]) = (true, true);
        }
        let is_wanted = |target: &u64| {
            let before = target.saturating_sub(LONGEST_PROLOGUE)..*target;
            is_near[bucket(*target)] && entries.range(before).next().is_some()
        };
        let mut targets = BTreeSet::new();
        for part in &self.parts {
            let words = part.bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            targets.extend(words.filter(is_wanted));
            let code = if part.is_code { part.bytes } else { &[] };
            for (at, &[first, second, a, b, c, d]) in code.array_windows().enumerate() {
                let is_branch = second | 1 == 0xe9 || first == 0x0f && second & 0xf0 == 0x80;
                if is_branch || first == 0x8d && second & 0xc7 == 5 {
                    let end = part.address.wrapping_add(at as u64 + 6);
                    let target = end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                    if is_wanted(&target) && self.may_refer(end, target) {
                        targets.insert(target);
                    }
                }
            }
        }
        targets
    }

    /// Whether an instruction that refers to `target` ends at `end`, or nothing tells where code starts.
    fn may_refer(&self, end: u64, target: u64) -> bool {
        self.function_around(end.wrapping_sub(1)).is_none_or(|function| {
            let last = self.instructions(function.start).find(|last| last.next_ip() >= end);
            last.is_some_and(|last| flow::target_of(&last) == Some(target))
        })
    }

    /// The targets of the jumps in the functions that are within a short jump's reach of `entry`.
    fn short_jumps_near(&self, entry: u64) -> impl Iterator<Item = u64> {
        let before = self.functions.range(..entry + SHORT_REACH + LONGEST_PROLOGUE).rev();
        let near = before.take_while(move |(_, end)| **end + SHORT_REACH > entry);
        let code = near.flat_map(|(&start, &end)| {
            self.instructions(start).take_while(move |instruction| instruction.ip() < end)
        });
        let branches = code.filter(|instruction| instruction.op0_kind() == OpKind::NearBranch64);
        branches.map(|branch| branch.near_branch64())
    }

    fn part_around(&self, address: u64) -> Option<&Part<'_>> {
        self.parts.iter().find(|part| address.wrapping_sub(part.address) < part.bytes.len() as u64)
    }

    /// The rest of the segment from `address` on.
    fn bytes_at(&self, address: u64) -> &[u8] {
        self.part_around(address)
            .map_or(&[], |part| &part.bytes[(address - part.address) as usize..])
    }

    fn is_code(&self, address: u64) -> bool {
        self.part_around(address).is_some_and(|part| part.is_code)
    }

    fn is_start(&self, address: u64) -> bool {
        self.functions.contains_key(&address)
    }

    fn function_around(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.functions.range(..=address).next_back()?;
        Some(start..end).filter(|function| function.contains(&address))
    }

    fn instructions(&self, address: u64) -> impl Iterator<Item = Instruction> {
        let code = if self.is_code(address) { self.bytes_at(address) } else { &[] };
        Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter()
    }
}
