//! The first instructions of a function, made ready to run at another address.

use serde::{Deserialize, Serialize};

/// The length of the jump that takes their place.
pub(crate) const JUMP_BYTES: usize = 5;
pub(crate) const JUMP: u8 = 0xe9;

/// Whether the byte is a whole instruction that a detour can take back: a `push` of a register or a `nop`.
pub(crate) fn is_skippable(byte: u8) -> bool {
    matches!(byte, 0x50..=0x57 | 0x90)
}

/// A plan for moving a function's first instructions. It holds no address, so it can be made from a
/// file, stored, and applied wherever that file is loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prologue {
    /// The instructions as they stand in the function.
    pub(crate) original: Vec<u8>,
    /// Code that does the same and then goes on in the function.
    pub(crate) moved: Vec<u8>,
    pub(crate) references: Vec<Reference>,
    /// Where in `moved` those instructions start that stand for one of the function's own.
    #[serde(default)]
    pub(crate) own: Vec<usize>,
    /// Whether `moved` pushes a return address by hand, which a shadow stack would not have.
    #[serde(default)]
    pub(crate) has_call: bool,
    /// Where in the function the jump goes, and how many pushes come before that.
    #[serde(default)]
    pub(crate) site: u8,
    #[serde(default)]
    pub(crate) pushes: u8,
    /// The length of the instruction at `site`.
    #[serde(default)]
    pub(crate) first_bytes: u8,
    /// Where that length is 1: a plan with the jump at the first longer instruction, if there is room.
    #[serde(default)]
    pub(crate) later: Option<Box<Prologue>>,
}

/// A 32-bit distance in the moved code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reference {
    /// Where the distance stands.
    pub at: usize,
    /// The end of its instruction, from which it counts.
    pub from: usize,
    /// What it refers to, counted from the function's entry.
    pub target: i64,
}

impl Prologue {
    /// The plan for a time when other threads run. They are held up by a jump of two bytes, which has to
    /// fit in one instruction.
    pub(crate) fn among_threads(&self) -> Option<&Self> {
        if self.first_bytes >= 2 { Some(self) } else { self.later.as_deref() }
    }

    /// The moved code for the address `place`, if all that it refers to is in reach from there.
    pub(crate) fn moved_to(&self, place: usize, entry: usize) -> Option<Vec<u8>> {
        let mut code = self.moved.clone();
        for Reference { at, from, target } in &self.references {
            let distance =
                distance(place.checked_add(*from)?, entry.wrapping_add(*target as usize))?;
            code.get_mut(*at..at.checked_add(4)?)?.copy_from_slice(&distance);
        }
        Some(code)
    }
}

pub(crate) fn distance(from: usize, to: usize) -> Option<[u8; 4]> {
    i32::try_from(to.wrapping_sub(from) as isize).ok().map(i32::to_le_bytes)
}
