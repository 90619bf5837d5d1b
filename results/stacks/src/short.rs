//! C++ and Rust names, cut down to what a reader tells them apart by.

/// Arguments that take no more characters than this are kept.
const LONGEST_KEPT: usize = 20;
/// Longer spellings come first, so that `<<` is not read as `<` and a bracket.
const OPERATORS: [&str; 11] = ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];

/// The name without anonymous namespaces, and with `…` for each long list of arguments.
pub fn shorten(name: &str) -> String {
    if let Some(start) = start_of_mangled(name) {
        return start;
    }
    let name = name.replace("(anonymous namespace)::", "");
    // Rust's `<Type as Trait>::method` has the type in its first brackets.
    let (mut short, mut rest) = match name.strip_prefix('<') {
        Some(rest) => (String::from("<"), rest),
        None => (String::new(), name.as_str()),
    };
    while let Some(token) = first_token(rest) {
        let group = if matches!(token, "<" | "(") { group_length(rest) } else { None };
        let taken;
        (taken, rest) = rest.split_at(group.unwrap_or(token.len()));
        if group.is_some_and(|length| length > LONGEST_KEPT + 2) {
            short.push_str(if token == "<" { "<…>" } else { "(…)" });
        } else if group.is_none() && matches!(token, "<" | "(") {
            // Nothing closes it, so the rest is no name that can be read.
            return short + taken + rest;
        } else {
            short.push_str(taken);
        }
    }
    short
}

/// The namespaces and class of a C++ name that could not be demangled.
fn start_of_mangled(name: &str) -> Option<String> {
    let nested = name.strip_prefix("_Z")?.trim_start_matches(['Z', 'N', 'K', 'L']);
    let (mut parts, mut rest) =
        nested.strip_prefix("St").map_or((vec![], nested), |rest| (vec!["std"], rest));
    loop {
        let after = rest.trim_start_matches(|digit: char| digit.is_ascii_digit());
        let length = rest[..rest.len() - after.len()].parse().ok();
        let Some((part, after)) = length.and_then(|length| after.split_at_checked(length)) else {
            return (!parts.is_empty()).then(|| parts.join("::") + "…");
        };
        parts.push(part);
        rest = after;
    }
}

/// One character, or a sequence in which `<` and `>` are no brackets.
fn first_token(text: &str) -> Option<&str> {
    let operator = text.strip_prefix("operator").and_then(|rest| {
        let symbol = OPERATORS.iter().find(|symbol| rest.starts_with(**symbol))?;
        Some("operator".len() + symbol.len())
    });
    let arrow = text.starts_with("->").then_some(2);
    Some(&text[..operator.or(arrow).or(text.chars().next().map(char::len_utf8))?])
}

/// The length of the brackets that `text` starts with, and of all between them.
fn group_length(text: &str) -> Option<usize> {
    let (open, close) = if text.starts_with('<') { ("<", ">") } else { ("(", ")") };
    let (mut depth, mut length) = (0, 0);
    loop {
        let token = first_token(&text[length..])?;
        length += token.len();
        depth += i64::from(token == open) - i64::from(token == close);
        if depth == 0 {
            return Some(length);
        }
    }
}

#[test]
fn long_arguments_go_and_operators_stay() {
    for (whole, short) in [
        (
            "llvm::DenseMap<llvm::Value*, llvm::SmallVector<int, 4u> >::grow",
            "llvm::DenseMap<…>::grow",
        ),
        ("(anonymous namespace)::CSE::run<int>", "CSE::run<int>"),
        ("llvm::operator<< <llvm::raw_string_ostream, char>", "llvm::operator<< <…>"),
        ("Less<&mlir::Operation::operator< >::operator->", "Less<…>::operator->"),
        (
            "f::{lambda(mlir::Operation*, mlir::Block*)#1}::operator()",
            "f::{lambda(…)#1}::operator()",
        ),
        (
            "<alloc::vec::Vec<fn(u8) -> core::option::Option<u8>> as core::ops::Drop>::drop",
            "<alloc::vec::Vec<…> as core::ops::Drop>::drop",
        ),
        ("_ZNSt8_Rb_treeIiSt4pairIKiiE", "std::_Rb_tree…"),
        ("never<closed é", "never<closed é"),
        ("libLLVM.so.22.1+0x5d2e10", "libLLVM.so.22.1+0x5d2e10"),
    ] {
        assert_eq!(shorten(whole), short);
    }
}
