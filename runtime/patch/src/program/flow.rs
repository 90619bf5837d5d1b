//! Follows all that a function runs before it returns, but for its calls: its own body, its cold parts
//! and the functions that it jumps to. It keeps track of where the return address is.

use super::Program;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use std::collections::{BTreeSet, HashSet, VecDeque};

/// What lies beyond so many instructions is not looked at.
const MOST_INSTRUCTIONS: usize = 200_000;
const MOST_CASES: u64 = 4096;
/// Where a frame pointer points: at the caller's one, below the return address.
const FRAME: i64 = -8;

/// How far `rsp` and `rbp` are from the return address, where that is known.
#[derive(Clone, Copy)]
struct Stack {
    rsp: Option<i64>,
    rbp: Option<i64>,
}

/// What was found on the way.
#[derive(Default)]
pub struct Flow {
    /// The targets of jumps, and the words that indirect jumps read theirs from.
    pub jumps: BTreeSet<u64>,
    /// The same for calls.
    pub calls: BTreeSet<u64>,
    pub reads_return_address: bool,
    /// Whether it loads its caller's frame pointer, or hands its own to other code.
    pub loads_outer_frame: bool,
    pub shares_frame: bool,
    /// Whether it takes arguments off the stack as it returns.
    pub pops_arguments: bool,
}

impl Flow {
    pub fn from(program: &Program, entry: u64) -> Self {
        let mut flow = Self::default();
        let mut pending = VecDeque::from([(entry, Stack { rsp: Some(0), rbp: None })]);
        let mut seen = HashSet::new();
        // The addresses that were taken since the last indirect jump. Some may be tables of cases.
        let mut tables = vec![];
        while let Some((address, mut stack)) = pending.pop_front() {
            for instruction in program.instructions(address) {
                if seen.len() == MOST_INSTRUCTIONS || !seen.insert(instruction.ip()) {
                    break;
                }
                flow.note_accesses(&instruction, stack);
                stack = stack.after(&instruction);
                tables.extend(table_in(&instruction));
                let (target, next) = (target_of(&instruction), instruction.next_ip());
                match instruction.flow_control() {
                    FlowControl::Next => continue,
                    FlowControl::Call | FlowControl::IndirectCall => {
                        flow.calls.extend(target);
                        // A call may never return, and then what follows has another stack. So that is
                        // taken last, when the jumps that lead there have been followed.
                        let function = program.function_around(instruction.ip());
                        if function.is_none_or(|function| function.contains(&next)) {
                            pending.push_back((next, stack));
                        }
                    }
                    FlowControl::Return => flow.pops_arguments |= instruction.op_count() > 0,
                    FlowControl::IndirectBranch => {
                        flow.jumps.extend(target);
                        for case in tables.drain(..).flat_map(|at| cases(program, at, next)) {
                            flow.jumps.insert(case);
                            pending.push_back((case, stack));
                        }
                    }
                    FlowControl::Exception | FlowControl::Interrupt => {}
                    control => {
                        // Code that only seems to follow a call may jump to the entry from a deeper stack.
                        let is_real = |&to: &u64| to != entry || stack.rsp == Some(0);
                        flow.jumps.extend(target.filter(is_real));
                        pending.extend(target.map(|target| (target, stack)));
                        if control != FlowControl::UnconditionalBranch {
                            continue;
                        }
                    }
                }
                break;
            }
        }
        flow
    }

    fn note_accesses(&mut self, instruction: &Instruction, stack: Stack) {
        let mnemonic = instruction.mnemonic();
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory)
            && instruction.memory_index() == Register::None
            // A fence is an atomic operation on the top of the stack that changes nothing.
            && !instruction.has_lock_prefix()
            && !matches!(mnemonic, Mnemonic::Lea | Mnemonic::Nop);
        let place = stack.address_in(instruction).filter(|_| has_memory);
        self.reads_return_address |= place.is_some_and(|place| (0..8).contains(&place))
            || mnemonic == Mnemonic::Pop && stack.rsp == Some(0);
        if stack.rbp == Some(FRAME) && mnemonic == Mnemonic::Mov {
            self.loads_outer_frame |=
                place == Some(FRAME) && instruction.op0_register() != Register::RBP;
            self.shares_frame |= instruction.op1_register() == Register::RBP
                && instruction.op0_register() != Register::RSP;
        }
    }
}

impl Stack {
    fn of(self, register: Register) -> Option<i64> {
        match register {
            Register::RSP => self.rsp,
            Register::RBP => self.rbp,
            _ => None,
        }
    }

    fn address_in(self, instruction: &Instruction) -> Option<i64> {
        self.of(instruction.memory_base())?.checked_add(instruction.memory_displacement64() as i64)
    }

    fn after(mut self, instruction: &Instruction) -> Self {
        let (mnemonic, written) = (instruction.mnemonic(), instruction.op0_register());
        let immediate = || Some(instruction.try_immediate(1).ok()? as i64);
        let value = || match mnemonic {
            // A frame that aligns its stack first keeps a copy of the return address in the usual place.
            Mnemonic::Mov
                if written == Register::RBP && instruction.op1_register() == Register::RSP =>
            {
                self.rsp.or(Some(FRAME))
            }
            Mnemonic::Mov => self.of(instruction.op1_register()),
            Mnemonic::Lea if instruction.memory_index() == Register::None => {
                self.address_in(instruction)
            }
            Mnemonic::Add => self.of(written)?.checked_add(immediate()?),
            Mnemonic::Sub => self.of(written)?.checked_sub(immediate()?),
            _ => None,
        };
        match (mnemonic, written.full_register()) {
            (Mnemonic::Leave, _) => self = Self { rsp: self.rbp.map(|rbp| rbp + 8), rbp: None },
            (Mnemonic::Call | Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push, _) => {}
            (_, Register::RSP) => self.rsp = value(),
            (_, Register::RBP) => self.rbp = value(),
            _ => {}
        }
        if mnemonic != Mnemonic::Call {
            let pushed = i64::from(instruction.stack_pointer_increment());
            self.rsp = self.rsp.and_then(|rsp| rsp.checked_add(pushed));
        }
        self
    }
}

/// Where a branch leads, or the word that it reads that from.
pub fn target_of(instruction: &Instruction) -> Option<u64> {
    if instruction.op0_kind() == OpKind::NearBranch64 {
        return Some(instruction.near_branch64());
    }
    instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())
}

#[derive(Clone, Copy)]
enum Table {
    /// Of distances from its own start, in four bytes each.
    Relative(u64),
    Absolute(u64),
}

fn table_in(instruction: &Instruction) -> Option<Table> {
    if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
        return Some(Table::Relative(instruction.ip_rel_memory_address()));
    }
    (instruction.memory_base() == Register::None && instruction.memory_index_scale() == 8)
        .then(|| Table::Absolute(instruction.memory_displacement64()))
        .filter(|_| instruction.is_jmp_near_indirect())
}

/// The cases of a table that lie in the function of the jump before `from`. Nothing tells the table's
/// length, so it is taken to end with the first entry that leads to no instruction.
fn cases<'a>(program: &'a Program, table: Table, from: u64) -> impl Iterator<Item = u64> + 'a {
    let case = move |index: u64| match table {
        Table::Relative(start) => {
            let distance = *program.bytes_at(start.checked_add(4 * index)?).first_chunk()?;
            start.checked_add_signed(i32::from_le_bytes(distance).into())
        }
        Table::Absolute(start) => Some(u64::from_le_bytes(
            *program.bytes_at(start.checked_add(8 * index)?).first_chunk()?,
        )),
    };
    let function = program.function_around(from - 1).unwrap_or_default();
    let (first, end) = (function.start, function.end);
    let code = program.instructions(first).map(|instruction| instruction.ip());
    let starts: Vec<u64> = code.take_while(|&start| start < end).collect();
    let is_code = move |case: &u64| {
        starts.binary_search(case).is_ok() || !(first..end).contains(case) && program.is_code(*case)
    };
    (0..MOST_CASES).map_while(case).take_while(is_code).filter(move |case| function.contains(case))
}
