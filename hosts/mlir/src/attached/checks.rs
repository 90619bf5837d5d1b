//! Tests `layout.rs` against a copy of MLIR, with reads that cannot fault.

use super::ir::{Regions, Shape, operation_of};
use super::layout::{LOW_BITS, action, attribute, block, node, operation, pass, pattern, region};
use super::symbols::*;
use actprof_attach::cxx::{StringRef, slot_of};
use actprof_attach::patch::{Function, Memory, Segments};
use actprof_attach::{Library, Mismatch, Want, code};

/// More than these in one action or operation is taken for a wrong layout.
const MAX_ITEMS: usize = 1 << 20;
const CHECKED_ANCESTORS: usize = 4;

/// The slots that differ between versions, read from MLIR's own virtual tables where those are known.
#[derive(Clone, Copy)]
pub struct Slots {
    pub run_on_operation: Option<usize>,
    pub inherent_attribute: Option<usize>,
    /// Whether the tables have borne out the fixed slots. If not, the first actions have to.
    pub is_pinned: bool,
}

/// Also checks the fixed slots: a known function in its expected slot pins those before it.
pub fn slots(library: &Library) -> Result<Slots, Mismatch> {
    let find = |table: &Want, function: &Want, is_expected: fn(usize) -> bool| {
        let known = library.address(table).zip(library.address(function));
        let slot = |(table, function)| slot_of(table, function).filter(|&slot| is_expected(slot));
        known
            .map(|known| slot(known).ok_or_else(|| Mismatch::layout("its virtual tables")))
            .transpose()
    };
    let print = find(&ACTION_TABLE, &ACTION_PRINT, |slot| slot == action::PRINT_SLOT)?;
    let dialects = find(&ADAPTOR_TABLE, &ADAPTOR_DIALECTS, |slot| slot == pass::GET_DIALECTS_SLOT)?;
    Ok(Slots {
        run_on_operation: find(&ADAPTOR_TABLE, &ADAPTOR_RUN, |slot| {
            slot > pass::GET_ARGUMENT_SLOT
        })?,
        inherent_attribute: find(&OP_MODEL_TABLE, &OP_MODEL_ATTRIBUTE, |_| true)?,
        is_pinned: print.is_some() && dialects.is_some(),
    })
}

/// The text that a virtual function of an object returns, if its code does nothing else.
fn constant_text(memory: &mut Memory, object: usize, slot: usize) -> Option<String> {
    let table = memory.word(object)?;
    code::constant_text(Function(memory.word(table.wrapping_add(slot * 8))?))?.checked(memory)
}

/// Checks the fixed slots on an open action, without calling any. `true` if it was a pass's.
pub fn fixed_slots(address: usize) -> Result<bool, Mismatch> {
    // SAFETY: the action and its pass last until its body runs.
    let memory = &mut unsafe { Memory::new() };
    let tag = constant_text(memory, address, action::GET_TAG_SLOT).filter(|tag| !tag.is_empty());
    let is_pass =
        tag.ok_or_else(|| Mismatch::layout("an action"))?.as_bytes() == super::sites::PASS_TAG;
    // A pass's description follows its argument, and its dialects come before.
    let object = memory.word(address + action::SUBJECT).unwrap_or_default();
    let slots = [pass::GET_DIALECTS_SLOT, pass::GET_ARGUMENT_SLOT, pass::GET_ARGUMENT_SLOT + 1];
    if is_pass
        && slots.map(|slot| constant_text(memory, object, slot).is_some()) != [false, true, true]
    {
        return Err(Mismatch::layout("a pass"));
    }
    Ok(is_pass)
}

/// The slot of `getInherentAttr`, if a later slot of this class gives the size of its properties.
pub fn inherent_slot(model: usize, property_bytes: usize) -> Option<usize> {
    let word = |address: usize| Memory::copy_words::<1>(address)[0];
    let size = Function(word(word(model).wrapping_add(8 * operation::PROPERTY_SIZE_SLOT)));
    let is_pinned = code::constant_number(size)?.next_multiple_of(8) == property_bytes;
    is_pinned.then_some(operation::INHERENT_ATTRIBUTE_SLOT)
}

/// What a check has shown.
pub enum Proof {
    /// This action is as expected, but had too little in it to speak for others.
    ThisAction,
    /// All actions of its tag can be trusted.
    Layout,
}

/// Checks an open action, and the operation that it names.
pub fn action(address: usize, tag: &[u8]) -> Result<Proof, Mismatch> {
    // SAFETY: the action and its IR last until its body runs.
    let memory = &mut unsafe { Memory::new() };
    let units = units(memory, address).ok_or_else(|| Mismatch::layout("an action"))?;
    let op = units.into_iter().find_map(|ir| operation_of(ir, |address| memory.word(address)));
    let is_linked = op.map_or(Some(false), |op| ancestry(memory, op));
    let is_linked = is_linked.ok_or_else(|| Mismatch::layout("an operation"))?;
    let is_telling = match tag {
        super::sites::PASS_TAG => {
            pass(memory, address, op).ok_or_else(|| Mismatch::layout("a pass"))?
        }
        super::sites::PATTERN_TAG => {
            pattern(memory, address).ok_or_else(|| Mismatch::layout("a pattern"))?
        }
        _ => true,
    };
    Ok(if is_linked && is_telling { Proof::Layout } else { Proof::ThisAction })
}

/// Checks an operation that is about to be folded. `true` if it speaks for all others.
pub fn folded(op: usize) -> Result<bool, Mismatch> {
    // SAFETY: the IR lasts until the fold runs.
    ancestry(&mut unsafe { Memory::new() }, op).ok_or_else(|| Mismatch::layout("an operation"))
}

/// Where a block has its list of operations, whose first one must lead back to the block.
pub fn operations(holder: usize) -> Option<usize> {
    let word = |address: usize| Memory::copy_words::<1>(address)[0];
    block::OPERATIONS.into_iter().find(|offset| {
        let (sentinel, first) = (holder + offset, word(holder + offset + node::NEXT));
        let is_linked = word(first.wrapping_add(node::PREVIOUS)) & !LOW_BITS == sentinel;
        is_linked && (first == sentinel || word(first.wrapping_add(operation::BLOCK)) == holder)
    })
}

fn units(memory: &mut Memory, address: usize) -> Option<Vec<usize>> {
    let first = memory.word(address + action::UNITS)?;
    let count = memory.word(address + action::UNIT_COUNT).filter(|&count| count <= MAX_ITEMS)?;
    (0..count).map(|index| memory.word(first.wrapping_add(index * 8))).collect()
}

fn pass(memory: &mut Memory, address: usize, op: Option<usize>) -> Option<bool> {
    let object = memory.word(address + action::SUBJECT)?;
    let (table, segments) = (memory.word(object)?, Segments::now());
    let is_method = |slot: usize| {
        memory.word(table.wrapping_add(slot * 8)).is_some_and(|at| segments.is_code(at))
    };
    let has_methods = [pass::GET_NAME_SLOT, pass::GET_ARGUMENT_SLOT].into_iter().all(is_method);
    (has_methods && memory.word(object + pass::STATE)? == op?).then_some(true)
}

/// `false` for a pattern with no name.
fn pattern(memory: &mut Memory, address: usize) -> Option<bool> {
    let object = memory.word(address + action::SUBJECT)?;
    Some(
        !StringRef::at(memory, object.wrapping_add(pattern::DEBUG_NAME))?
            .checked(memory)?
            .is_empty(),
    )
}

/// Checks an operation and some of those around it. `true` if that took in a link between an
/// operation, a block and a region.
fn ancestry(memory: &mut Memory, mut op: usize) -> Option<bool> {
    let mut is_linked = false;
    for _ in 0..CHECKED_ANCESTORS {
        is_linked |= operation(memory, op)?;
        let holder = memory.word(op + operation::BLOCK)?;
        let region = if holder == 0 {
            0
        } else {
            memory.word(holder.wrapping_add(block::REGION))? & !LOW_BITS
        };
        op = if region == 0 { 0 } else { memory.word(region + region::OWNER)? };
        if op == 0 {
            break;
        }
        regions(memory, op)?.find(|&own| own == region)?;
        is_linked = true;
    }
    Some(is_linked)
}

fn regions(memory: &mut Memory, op: usize) -> Option<Regions> {
    let mut number = |offset| memory.bytes(op.checked_add(offset)?).map(u32::from_ne_bytes);
    let shape = Shape::new(op, number(operation::FLAGS)?, number(operation::SUCCESSOR_COUNT)?);
    shape.regions(|address| memory.word(address))
}

/// `true` if it has a block, which leads back to it.
fn operation(memory: &mut Memory, op: usize) -> Option<bool> {
    let model = memory.word(op.wrapping_add(operation::NAME))?;
    let name = memory.word(model.wrapping_add(operation::NAME_ATTRIBUTE))?;
    string(memory, name).filter(|name| !name.is_empty())?;

    let dictionary = memory.word(op + operation::ATTRIBUTES)?;
    let entries = memory.word(dictionary.wrapping_add(attribute::ENTRIES))?;
    let count =
        memory.word(dictionary + attribute::ENTRY_COUNT).filter(|&count| count <= MAX_ITEMS)?;
    for index in 0..count {
        let key = memory.word(entries.wrapping_add(index * attribute::ENTRY_SIZE))?;
        (memory.word(key)? == memory.word(name)?).then_some(())?;
    }

    let mut has_block = false;
    for region in regions(memory, op)? {
        let first = memory.word(region + node::NEXT)?;
        if first != region {
            let owner = memory.word(first.wrapping_sub(block::NODE).wrapping_add(block::REGION))?;
            has_block = (owner & !LOW_BITS == region).then_some(true)?;
        }
    }
    Some(has_block)
}

fn string(memory: &mut Memory, attribute: usize) -> Option<String> {
    StringRef::at(memory, attribute.wrapping_add(attribute::STRING))?.checked(memory)
}

/// The context of an operation: its name leads to a dialect, and that to the context.
pub fn context_of(op: usize) -> Option<usize> {
    let word = |address: usize| Memory::copy_words::<1>(address)[0];
    Some(operation::TO_CONTEXT.into_iter().fold(op, |at, offset| word(at.wrapping_add(offset))))
        .filter(|&context| context != 0)
}
