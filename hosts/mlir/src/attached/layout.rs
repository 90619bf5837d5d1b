//! Where MLIR 19 to 24 keep what actprof reads. `checks.rs` tests these on a copy before it is trusted.

/// `tracing::Action`
pub mod action {
    pub const GET_TAG_SLOT: usize = 2;
    pub const PRINT_SLOT: usize = 3;
    pub const UNITS: usize = 16;
    pub const UNIT_COUNT: usize = 24;
    /// The pass or the pattern.
    pub const SUBJECT: usize = 32;
}

/// `IRUnit`, a pointer with a tag in its low bits.
pub mod unit {
    pub const TAG_MASK: usize = 6;
    pub const OPERATION: usize = 0;
    pub const REGION: usize = 2;
    pub const BLOCK: usize = 4;
}

/// `Pass`
pub mod pass {
    pub const GET_NAME_SLOT: usize = 2;
    pub const GET_DIALECTS_SLOT: usize = 3;
    pub const GET_ARGUMENT_SLOT: usize = 4;
    /// Its `PassExecutionState`, which starts with the operation.
    pub const STATE: usize = 40;
    pub const FAILED_BIT: usize = 4;
    pub const ANALYSES: usize = STATE + 8;
    pub const PRESERVED: usize = STATE + 16;
    /// The size of the preserved set varies. This covers the largest, and never passes the state's end.
    pub const PRESERVED_WORDS: usize = 7;
    /// Where the members of a class derived from `Pass` may start.
    pub const END: std::ops::Range<usize> = 128..512;
}

/// `Pattern`
pub mod pattern {
    pub const DEBUG_NAME: usize = 56;
}

/// `Operation`
pub mod operation {
    pub const BLOCK: usize = 16;
    pub const LOCATION: usize = 24;
    pub const RESULT_COUNT: usize = 36;
    pub const SUCCESSOR_COUNT: usize = 40;
    /// 23 bits for the number of regions, one for having operands, and 8 for the words of properties.
    pub const FLAGS: usize = 44;
    pub const NAME: usize = 48;
    pub const ATTRIBUTES: usize = 56;
    /// Operands, properties, successors and regions follow, in that order.
    pub const SIZE: usize = 64;
    pub const OPERANDS_SIZE: usize = 16;
    /// Within the operands' storage.
    pub const OPERAND_COUNT: usize = 4;
    pub const SUCCESSOR_SIZE: usize = 32;
    /// The `StringAttr` in an `OperationName::Impl`.
    pub const NAME_ATTRIBUTE: usize = 8;
    /// `getInherentAttr` and `getOpPropertyByteSize` of an `OperationName::Impl`.
    pub const INHERENT_ATTRIBUTE_SLOT: usize = 10;
    pub const PROPERTY_SIZE_SLOT: usize = 14;
    /// The pointers that lead to its name, the name's kind, that kind's dialect, and the context.
    pub const TO_CONTEXT: [usize; 5] = [NAME, NAME_ATTRIBUTE, 0, 0, 32];
}

/// `Region`, which starts with the sentinel of its list of blocks.
pub mod region {
    pub const OWNER: usize = 16;
    /// The sizes that it may have. It has the first in MLIR 22, and the second in 24.
    pub const SIZES: [usize; 4] = [24, 32, 40, 48];
}

/// `Block`
pub mod block {
    pub const NODE: usize = 8;
    pub const REGION: usize = 24;
    /// The sentinel of its list of operations, each of which starts with its node. It is at the
    /// first place in MLIR 22, and at the second in 24.
    pub const OPERATIONS: [usize; 2] = [32, 40];
}

/// `Value`
pub mod value {
    /// The low three bits give a result's number, or one of the next two kinds.
    pub const TYPE_AND_KIND: usize = 8;
    pub const LATER_RESULT: usize = 6;
    pub const ARGUMENT: usize = 7;
    /// The block of an argument, or the number of a later result.
    pub const DETAIL: usize = 16;
    pub const RESULT_SIZE: usize = 16;
    pub const LATER_RESULT_SIZE: usize = 24;
}

/// A node of `llvm::ilist`. A build with assertions marks the sentinel in the low bits of `PREVIOUS`.
pub mod node {
    pub const PREVIOUS: usize = 0;
    pub const NEXT: usize = 8;
}

/// The storage of attributes, each of which starts with a pointer to its kind.
pub mod attribute {
    pub const STRING: usize = 16;
    pub const ENTRIES: usize = 8;
    pub const ENTRY_COUNT: usize = 16;
    pub const ENTRY_SIZE: usize = 16;
}

/// The bits of a pointer that may hold flags.
pub const LOW_BITS: usize = 7;
