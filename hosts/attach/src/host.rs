//! What a kind of compiler and the runtime each bring to an attachment.

use crate::unit::Name;
use crate::{Library, Mismatch};
use actprof_core::Stack;

/// A compiler framework that can be found by its symbols.
pub struct Host {
    /// As messages spell it.
    pub title: &'static str,
    /// How its mangled names start. A file that imports one has the host from a shared library.
    pub namespace: &'static str,
    /// Text that its pass manager holds even where there are no symbols. If it is empty, a copy
    /// without symbols goes unmentioned.
    pub signature: &'static str,
    /// What stands before its version number among its constants.
    pub version_prefix: &'static str,
    /// The symbols that it uses.
    pub wants: &'static [&'static Want],
    /// Whether a file with these symbols is the heart of a copy. Where the host is built as many
    /// small libraries, the others add their symbols to that copy.
    pub is_core: fn(has: Has) -> bool,
    /// What a copy cannot be attached to without, among the symbols that it lacks.
    pub missing: fn(has: Has) -> Option<&'static Want>,
    /// The unit of the innermost pass that this thread is in, whether or not that is selected.
    pub current_unit: fn() -> Option<Name>,
    /// Redirects the functions of a copy. It runs before the copy's constructors may have, so it
    /// must not call into it.
    pub attach: fn(&'static Library) -> Result<(), Mismatch>,
}

/// Says whether a file defines a symbol.
pub type Has<'a> = &'a dyn Fn(&Want) -> bool;

/// A symbol that a host looks for.
#[derive(Debug)]
pub struct Want {
    /// Its name in messages and surveys.
    pub name: &'static str,
    /// Its mangled spellings, the best first. One that has 16 bytes or more before a final `*` matches
    /// whatever it starts.
    pub symbols: &'static [&'static str],
    /// What is done with it.
    pub usage: Use,
}

/// What a host does with a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It calls it or reads it.
    Address,
    /// It intercepts its calls.
    Redirect,
    /// It intercepts its calls if it can, and else does without one feature.
    MayRedirect,
}

/// Declares [`Want`]s, and `WANTS` as the list of them all. One without symbols is found only by a
/// [`Clue`](crate::Clue).
#[macro_export]
macro_rules! wants {
    ($($(#[$doc:meta])* $id:ident: $usage:ident $name:literal $(= $($symbol:literal)|+)?;)*) => {
        $($(#[$doc])* pub static $id: $crate::Want =
            $crate::Want { name: $name, symbols: &[$($($symbol),+)?], usage: $crate::Use::$usage };)*
        pub static WANTS: &[&$crate::Want] = &[$(&$id),*];
    };
}

/// The process's actprof runtime, as hosts see it.
pub struct Runtime {
    /// The process's stack. The first call makes the process count as a compiler.
    pub stack: fn() -> &'static Stack,
    /// Whether the flags select any action of a kind. Asking does not make the process a compiler.
    pub is_asked_for: fn(&str) -> bool,
    /// Takes an object of the compiler, unless an attachment that is linked in has it.
    pub claim: fn(usize) -> bool,
    /// Gives up a claim.
    pub release: fn(usize),
}
