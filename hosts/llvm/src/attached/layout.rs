//! Where LLVM 19 to 24 keep what actprof reads. Where versions differ there is a row for each, and
//! the reader takes the row that its checks bear out.

/// How a pass or an analysis is stored behind its type-erased interface.
pub struct Model {
    pub functions: Functions,
    /// How many bytes after `run` a pass's `printPipeline` is.
    pub print: Option<usize>,
    /// The offset of the pass itself.
    pub payload: usize,
}

/// Where a model's functions are.
pub enum Functions {
    /// In a virtual table of `count` slots.
    Virtual { count: usize, run: usize, name: usize, is_required: Option<usize> },
    /// In the object, at these offsets, after its name.
    Inline { first: usize, run: usize, is_required: Option<usize> },
}

/// Up to LLVM 23, and from 24.
pub static PASS_MODELS: [Model; 2] = [
    Model {
        functions: Functions::Virtual { count: 6, run: 2, name: 4, is_required: Some(5) },
        print: Some(8),
        payload: 8,
    },
    Model {
        functions: Functions::Inline { first: 24, run: 32, is_required: Some(16) },
        print: Some(8),
        payload: 48,
    },
];

/// Up to LLVM 23, and from 24.
pub static ANALYSIS_MODELS: [Model; 2] = [
    Model {
        functions: Functions::Virtual { count: 4, run: 2, name: 3, is_required: None },
        print: None,
        payload: 8,
    },
    Model {
        functions: Functions::Inline { first: 16, run: 24, is_required: None },
        print: None,
        payload: 32,
    },
];

/// A `DenseMap` of pointers, which starts with the address of its buckets.
pub struct Map {
    pub entry_count: usize,
    pub bucket_count: usize,
    /// The address of a bit for each bucket. Without one, special keys mark the free buckets.
    pub used_bits: Option<usize>,
}

/// With a count of tombstones, without one, and with a bit for each bucket.
pub static MAPS: [Map; 3] = [
    Map { entry_count: 8, bucket_count: 16, used_bits: None },
    Map { entry_count: 8, bucket_count: 12, used_bits: None },
    Map { entry_count: 16, bucket_count: 20, used_bits: Some(8) },
];
/// A build with assertions puts a counter before each map.
pub const MAP_STARTS: [usize; 2] = [0, 8];
pub const FREE_KEYS: [usize; 2] = [usize::MAX << 12, usize::MAX << 13];

/// The vectors of loop passes and of loop nest passes in a manager of loop passes.
pub const LOOP_PASS_LISTS: [usize; 2] = [72, 96];
/// The manager that a loop adaptor runs first, to put its loops in canonical form.
pub const LOOP_PREPARATION: usize = 8;

/// The address of a call graph cycle's first node, its number of nodes, and a node's function.
pub mod cycle {
    pub const NODES: usize = 8;
    pub const NODE_COUNT: usize = 16;
    pub const FUNCTION: usize = 8;
}

/// A function refers to its module among so many of its first words.
pub const FUNCTION_WORDS: usize = 12;

/// Where a module's identifier may be. The name of its source file follows it.
pub const MODULE_NAME: std::ops::Range<usize> = 88..400;

/// The legacy `Pass`
pub mod legacy {
    pub const ID: usize = 16;
    pub const GET_NAME_SLOT: usize = 2;
    /// `assignPassManager` and `preparePassManager`
    pub const ASSIGN_SLOT: usize = 7;
    pub const PREPARE_SLOT: usize = 8;
    /// How many slots after `runOnFunction` a machine pass has `runOnMachineFunction`: up to LLVM 22,
    /// and from 23.
    pub const MACHINE_SLOTS: [usize; 2] = [1, 2];
    /// The top level of the manager that a `PMDataManager` is part of.
    pub const TOP_LEVEL: usize = 8;
    /// The implementation of a `legacy::PassManager`. The implementation itself has null there.
    pub const IMPLEMENTATION: usize = 8;
}

/// `PassInfo`
pub mod info {
    pub const ARGUMENT: usize = 16;
    pub const ID: usize = 32;
    pub const IS_ANALYSIS: usize = 41;
}
