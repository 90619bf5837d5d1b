//! Reading operations, on a layout that has been checked.

use super::layout::{LOW_BITS, action, attribute, block, node, operation, region, unit, value};
use super::{Mlir, checks};
use actprof_attach::cxx::{StringRef, field, method};
use std::num::NonZeroUsize;

const SYMBOL_NAME: &[u8] = b"sym_name";

/// A live `mlir::Operation`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Operation(NonZeroUsize);

/// The addresses of an operation's regions.
pub type Regions = std::iter::StepBy<std::ops::Range<usize>>;

/// Where the parts that follow an operation are.
pub struct Shape {
    op: usize,
    pub has_operands: bool,
    pub properties: std::ops::Range<usize>,
    first_region: usize,
    region_count: usize,
}

impl Shape {
    pub fn new(op: usize, flags: u32, successors: u32) -> Self {
        let has_operands = flags >> 23 & 1 != 0;
        let start = op + operation::SIZE + usize::from(has_operands) * operation::OPERANDS_SIZE;
        let properties = start..start + (flags >> 24) as usize * 8;
        let first_region = properties.end + successors as usize * operation::SUCCESSOR_SIZE;
        let region_count = (flags & 0x7f_ffff) as usize;
        Self { op, has_operands, properties, first_region, region_count }
    }

    /// Its regions, by way of `word`, which reads memory. Their size is the smallest with which each
    /// of them leads back to the operation, so no read goes past the last one.
    pub fn regions(&self, mut word: impl FnMut(usize) -> Option<usize>) -> Option<Regions> {
        let first = self.first_region;
        let spaced = |size: usize| (first..first + self.region_count * size).step_by(size);
        let mut is_own = |region: usize| word(region + region::OWNER) == Some(self.op);
        region::SIZES.into_iter().map(spaced).find(|regions| regions.clone().all(&mut is_own))
    }
}

/// The operation that an `IRUnit` is or lies in, by way of `word`, which reads memory.
pub fn operation_of(ir: usize, mut word: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    let present = |pointer: usize| Some(pointer & !LOW_BITS).filter(|&pointer| pointer != 0);
    let object = present(ir)?;
    let holder = match ir & unit::TAG_MASK {
        unit::OPERATION => return Some(object),
        unit::REGION => return present(word(object + region::OWNER)?),
        unit::BLOCK => object,
        // Results lie before their operation, the first one nearest.
        _ => match word(object + value::TYPE_AND_KIND)? & LOW_BITS {
            value::ARGUMENT => present(word(object + value::DETAIL)?)?,
            value::LATER_RESULT => {
                let later = word(object + value::DETAIL)?
                    .checked_add(1)?
                    .checked_mul(value::LATER_RESULT_SIZE)?;
                return later.checked_add(object + value::LATER_RESULT * value::RESULT_SIZE);
            }
            index => return Some(object + (index + 1) * value::RESULT_SIZE),
        },
    };
    let region = present(word(holder + block::REGION)?)?;
    present(word(region + region::OWNER)?)
}

impl Operation {
    /// # Safety
    /// The address must be null, or an operation for as long as the result is used.
    pub unsafe fn at(address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(Self)
    }

    /// The first operation that an action names, or that holds what it names.
    ///
    /// # Safety
    /// The action must be open. Only a pass's operation is sure to outlast the action's body.
    pub unsafe fn of_action(action: usize) -> Option<Self> {
        // SAFETY: an open action's units are alive.
        unsafe {
            let units: usize = field(action, action::UNITS);
            let mut all =
                (0..field(action, action::UNIT_COUNT)).map(|index: usize| field(units, index * 8));
            Self::at(all.find_map(|ir| operation_of(ir, |address| Some(field(address, 0))))?)
        }
    }

    pub fn address(self) -> usize {
        self.0.get()
    }

    pub fn get<T: Copy>(self, offset: usize) -> T {
        // SAFETY: callers give the offsets of `layout::operation`, with their types.
        unsafe { field(self.address(), offset) }
    }

    pub fn context(self) -> usize {
        // SAFETY: every operation has these, and `checks::context_of` has followed them once.
        operation::TO_CONTEXT
            .into_iter()
            .fold(self.address(), |at, offset| unsafe { field(at, offset) })
    }

    pub fn shape(self) -> Shape {
        Shape::new(self.address(), self.get(operation::FLAGS), self.get(operation::SUCCESSOR_COUNT))
    }

    pub fn parent(self) -> Option<Self> {
        let holder = self.get::<usize>(operation::BLOCK) | unit::BLOCK;
        // SAFETY: what holds a live operation is alive.
        unsafe { Self::at(operation_of(holder, |address| Some(field(address, 0)))?) }
    }

    /// This operation and those around it, innermost first.
    pub fn outwards(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |op| op.parent())
    }

    /// `None` if regions have another layout in this MLIR.
    pub fn regions(self) -> Option<Regions> {
        // SAFETY: it reads within the operation's regions.
        self.shape().regions(|address| Some(unsafe { field(address, 0) }))
    }

    /// The blocks of all its regions.
    pub fn blocks(self) -> Option<impl Iterator<Item = usize>> {
        // SAFETY: a region starts with the sentinel of its list.
        let all = self.regions()?.flat_map(|region| unsafe { nodes(region) });
        Some(all.map(|node| node - block::NODE))
    }

    /// The operations in its blocks. `None` if blocks have another layout in this MLIR.
    pub fn children(self, mlir: &Mlir) -> Option<Vec<Self>> {
        let mut children = vec![];
        for holder in self.blocks()? {
            let known = mlir.operations_offset.get().copied();
            let offset = known.or_else(|| checks::operations(holder))?;
            // SAFETY: the list has been checked, and its nodes are operations.
            children.extend(unsafe { nodes(holder + offset).filter_map(|op| Self::at(op)) });
            // An empty list shows less about the layout, so the next one is checked too.
            if !children.is_empty() {
                mlir.operations_offset.get_or_init(|| offset);
            }
        }
        Some(children)
    }

    pub fn has_operands(self) -> bool {
        self.shape().has_operands
            && self.get::<u32>(operation::SIZE + operation::OPERAND_COUNT) != 0
    }

    /// Such as `arith.addi`. The text lives as long as the context.
    pub fn name<'a>(self) -> &'a [u8] {
        // SAFETY: it is a string attribute.
        unsafe { text_of(self.name_attribute()) }
    }

    /// The symbol that it defines. The text lives as long as the context.
    pub fn symbol<'a>(self, mlir: &Mlir) -> Option<&'a [u8]> {
        // SAFETY: it is a string attribute.
        self.symbol_name(mlir).map(|name| unsafe { text_of(name) })
    }

    fn name_attribute(self) -> usize {
        // SAFETY: every operation has a name.
        unsafe { field(self.get(operation::NAME), operation::NAME_ATTRIBUTE) }
    }

    /// The nearest symbol around this operation, else the name of the outermost operation. The text
    /// lives as long as the context.
    pub fn unit_name<'a>(self, mlir: &Mlir) -> &'a [u8] {
        let named = self.outwards().find_map(|op| {
            // Most operations have no region, and so cannot be a function or a module.
            let symbol = (op.shape().region_count > 0).then(|| op.symbol_name(mlir)).flatten();
            symbol.or_else(|| op.parent().is_none().then(|| op.name_attribute()))
        });
        // SAFETY: both are string attributes.
        named.map_or(&[], |name| unsafe { text_of(name) })
    }

    fn symbol_name(self, mlir: &Mlir) -> Option<usize> {
        let inherent = (!self.shape().properties.is_empty()).then(|| self.inherent_symbol(mlir));
        let found = inherent.flatten().or_else(|| self.discardable(SYMBOL_NAME))?;
        // SAFETY: every attribute starts with its kind.
        let kind = |attribute| unsafe { field::<usize>(attribute, 0) };
        (found != 0 && kind(found) == kind(self.name_attribute())).then_some(found)
    }

    /// This follows `Operation::getAttr`.
    fn inherent_symbol(self, mlir: &Mlir) -> Option<usize> {
        /// `std::optional<Attribute>`
        #[repr(C)]
        struct Inherent(usize, u8);
        type GetInherent = unsafe extern "C" fn(usize, usize, StringRef) -> Inherent;

        let model: usize = self.get(operation::NAME);
        let check = || checks::inherent_slot(model, self.shape().properties.len());
        let slot =
            mlir.slots()?.inherent_attribute.or_else(|| *mlir.inherent_slot.get_or_init(check))?;
        // SAFETY: this is the signature of the function in that slot.
        let Inherent(value, is_present) = unsafe {
            let get = std::mem::transmute::<usize, GetInherent>(method(model, slot).0);
            get(model, self.address(), StringRef::of(SYMBOL_NAME))
        };
        (is_present == 1).then_some(value)
    }

    fn discardable(self, name: &[u8]) -> Option<usize> {
        let dictionary: usize = self.get(operation::ATTRIBUTES);
        // SAFETY: every operation has a dictionary, whose entries are a string and a value.
        unsafe {
            let entries: usize = field(dictionary, attribute::ENTRIES);
            let count: usize = field(dictionary, attribute::ENTRY_COUNT);
            let mut all =
                (0..count).map(|index| field::<[usize; 2]>(entries, index * attribute::ENTRY_SIZE));
            all.find(|&[key, _]| text_of(key) == name).map(|[_, value]| value)
        }
    }
}

/// The nodes of an `llvm::ilist`.
///
/// # Safety
/// It must be the sentinel of a list that stays as it is.
pub unsafe fn nodes(sentinel: usize) -> impl Iterator<Item = usize> {
    let next = move |&node: &usize| {
        // SAFETY: the list is a ring through its sentinel.
        Some(unsafe { field(node, node::NEXT) }).filter(|&next| next != sentinel)
    };
    std::iter::successors(next(&sentinel), next)
}

/// # Safety
/// It must be a `StringAttr` whose context lasts for `'a`.
unsafe fn text_of<'a>(string: usize) -> &'a [u8] {
    // SAFETY: as required above.
    unsafe { field::<StringRef>(string, attribute::STRING).bytes() }
}
