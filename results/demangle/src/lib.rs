//! From a C++ or Rust symbol to the name that the source has, so that units, selectors and profiles
//! all spell a function alike.
//!
//! It must never know where a symbol comes from.
//!
//! ```
//! assert_eq!(actprof_demangle::signature("_ZN4llvm4foldEi").as_deref(), Some("llvm::fold(int)"));
//! assert_eq!(actprof_demangle::name("_ZN4llvm4foldEi").as_deref(), Some("llvm::fold"));
//! ```
#![forbid(unsafe_code)]

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use std::fmt::{self, Write};

/// How far a demangler may go. A short symbol can stand for megabytes.
#[derive(Clone, Copy)]
struct Limits {
    bytes: usize,
    depth: Option<u32>,
}

/// Results cut the names of units to this length. They are demangled on a compiler's stack, so the
/// depth stays the demangler's default.
const IN_A_COMPILER: Limits = Limits { bytes: 4096, depth: None };
/// The templates of a compiler's own functions nest deeper.
const IN_A_PROFILE: Limits = Limits { bytes: 1 << 20, depth: Some(256) };

/// Whether a symbol is C++'s or Rust's. Without this test, a C function named `f` would be read as
/// the type `float`.
pub fn is_mangled(symbol: &[u8]) -> bool {
    symbol.starts_with(b"_Z") || symbol.starts_with(b"_R")
}

/// The name with its parameters. `None` for a symbol that is not mangled, or cannot be read.
pub fn signature(symbol: &str) -> Option<String> {
    demangle(symbol, DemangleOptions::new(), IN_A_COMPILER)
}

/// As [`signature`], without the parameters.
pub fn name(symbol: &str) -> Option<String> {
    demangle(symbol, DemangleOptions::new().no_params(), IN_A_COMPILER)
}

/// The name without parameters, versions, hashes and suffixes such as `.cold` and `.llvm.123`, which
/// take room and differ between builds. A symbol that cannot be read is its own name.
pub fn profile_name(symbol: &str) -> String {
    let symbol =
        without_clone_suffix(symbol.split_once('@').map_or(symbol, |(name, _version)| name));
    demangle(symbol, DemangleOptions::new().no_params(), IN_A_PROFILE)
        .unwrap_or_else(|| symbol.into())
}

fn demangle(symbol: &str, options: DemangleOptions, limits: Limits) -> Option<String> {
    let mut name = is_mangled(symbol.as_bytes()).then(|| Bounded(String::new(), limits.bytes))?;
    // Rust's older scheme is also valid C++, so Rust goes first. It ends in a hash, as C++ does not.
    match rustc_demangle::try_demangle(symbol) {
        Ok(rust) if symbol.starts_with("_R") || symbol.contains("17h") => {
            write!(name, "{rust:#}").ok()?
        }
        _ => {
            let (mut parsing, mut options) = (ParseOptions::default(), options.no_return_type());
            if let Some(depth) = limits.depth {
                (parsing, options) =
                    (parsing.recursion_limit(depth), options.recursion_limit(depth));
            }
            Symbol::new_with_options(symbol, &parsing)
                .ok()?
                .structured_demangle(&mut name, &options)
                .ok()?;
        }
    }
    Some(name.0)
}

/// A text that fails once it is longer than its limit.
struct Bounded(String, usize);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= self.1 { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Other languages have dots in their names, so only those that GCC and LLVM add are cut.
fn without_clone_suffix(symbol: &str) -> &str {
    const KINDS: [&str; 9] = [
        "cold",
        "part",
        "isra",
        "constprop",
        "lto_priv",
        "localalias",
        "llvm",
        "specialized",
        "__uniq",
    ];
    let is_suffix = |&(at, _): &(usize, &str)| {
        at > 0 && symbol[at + 1..].split('.').next().is_some_and(|word| KINDS.contains(&word))
    };
    symbol.match_indices('.').find(is_suffix).map_or(symbol, |(at, _)| &symbol[..at])
}

#[test]
fn clones_have_the_name_of_their_function() {
    assert_eq!(profile_name("_ZN4llvm4foldEi.llvm.8712"), "llvm::fold");
    assert_eq!(profile_name("fold.isra.0.cold"), "fold");
    assert_eq!(profile_name("main.partition"), "main.partition");
    assert_eq!(profile_name("f@@GLIBC_2.2"), "f");
}
