//! Selectors, and the wrapper that restricts a handler to a selection.
//!
//! A selector is `[!][kind:]name[@unit][#runs]`, and `outer/inner` nests two of them. Names are
//! matched once per site. A unit costs a glob match per action, and runs or nesting cost a lock.

mod only;
mod parse;
mod print;
mod selection;
mod selector;

pub use only::Only;
pub use parse::{MAX_SELECTOR_BYTES, SelectorError};
pub use print::{is_unprintable, print_name, print_selector, print_unit};
pub use selection::{MATCHED, Selection};
pub use selector::Selector;
