//! What the program knows of a host before any compiler runs.

use crate::{Has, Host, Want};

/// A [`Host`], with what surveys and `actprof doctor` need beyond its symbols.
pub struct Guide {
    /// The host that it describes.
    pub host: &'static Host,
    /// How to find wanted addresses in a file that has no symbols for them.
    pub clues: &'static [(&'static Want, &'static Clue)],
    /// Where tools that run no pass also load the host's shared library: how the names start that
    /// only a compiler imports. Empty if every process that has the host is a compiler.
    pub compiler_imports: &'static [&'static str],
    /// How the names start that a linker imports in order to optimise.
    pub linker_imports: &'static [&'static str],
    /// What a copy may be able to show, beyond its passes.
    pub features: &'static [Feature],
    /// Why a version shows no phases, if it shows none.
    pub caveat: fn(version: &str) -> Option<String>,
}

impl Guide {
    /// For a host that is found by its symbols alone, and shows only passes.
    pub const fn of(host: &'static Host) -> Self {
        Self {
            host,
            clues: &[],
            compiler_imports: &[],
            linker_imports: &[],
            features: &[],
            caveat: |_| None,
        }
    }
}

/// A name for users, and whether a copy with these symbols has the feature.
pub type Feature = (&'static str, fn(Has) -> bool);

/// Describes a set of addresses in a file by the strings, tables and calls that stripping leaves.
///
/// A clue finds a [`Want`] only if its set has exactly one member.
#[derive(Debug)]
pub enum Clue {
    /// The first place of this text among the constants. It shows only that the file has the text.
    Present(&'static str),
    /// The functions that take the address of a string which starts with this text. End it with
    /// `\0` for a whole string.
    Says(&'static str),
    /// The virtual tables that hold one of these functions in this slot.
    TableWith(&'static Clue, usize),
    /// The functions in this slot of these tables.
    Slot(&'static Clue, usize),
    /// The functions in any slot of these tables.
    AnySlot(&'static Clue),
    /// The functions that take the address of one of these tables.
    Constructs(&'static Clue),
    /// The functions of the file that these call.
    CalledBy(&'static Clue),
    /// Of exactly `.2` functions of the file that these call, the one at index `.1`.
    NthCalledBy(&'static Clue, usize, usize),
    /// The functions whose addresses these take.
    CallbackOf(&'static Clue),
    /// The functions that call one of these.
    Calling(&'static Clue),
    /// Those of the first that are one of the second, or call one. Inlining does not change that.
    Reaching(&'static Clue, &'static Clue),
    /// Those that are in both.
    Both(&'static Clue, &'static Clue),
    /// Those of the first that are not in the second.
    Except(&'static Clue, &'static Clue),
}
