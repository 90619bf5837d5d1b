//! From a symbol to the name that the source has.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Templates nest deeper than the demangler allows by default.
const DEEPEST: u32 = 256;

/// Demangled, without parameters, hashes and suffixes such as `.cold` and `.llvm.123`. They take
/// room and differ between builds.
pub fn name(symbol: &str) -> String {
    let symbol = symbol.split_once('@').map_or(symbol, |(name, _version)| name);
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let symbol = without_clone_suffix(symbol);
    let options = DemangleOptions::new().no_params().no_return_type().recursion_limit(DEEPEST);
    let parse =
        || Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(DEEPEST));
    // Without the prefix, a C function named `f` would be read as the type `float`.
    let cpp = symbol.starts_with("_Z").then(parse).and_then(Result::ok);
    cpp.and_then(|cpp| cpp.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.into())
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
    assert_eq!(name("_ZN4llvm4foldEi.llvm.8712"), "llvm::fold");
    assert_eq!(name("fold.isra.0.cold"), "fold");
    assert_eq!(name("main.partition"), "main.partition");
    assert_eq!(name("f@@GLIBC_2.2"), "f");
}
