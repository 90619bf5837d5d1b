//! From names to selectors that match them and are safe on a terminal.

/// Whether a terminal would act on the character or reorder the text around it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(character, '\u{fffe}' | '\u{ffff}')
}

/// The selector for a kind and name: `cse`, `pattern:FoldAdd`.
pub fn print_name(kind: &str, name: &str) -> String {
    let mut out = String::new();
    if kind != "pass" {
        escape(&mut out, kind, |at, character| {
            character == ':' || at == 0 && "!~".contains(character)
        });
        // A selector cannot spell the empty name, so `*` is printed, which at least matches it.
        out.push_str(if kind.is_empty() { "*:" } else { ":" });
    }
    // Only a name's first colon can be taken for the end of a kind.
    let colon =
        name.find(':').filter(|&at| at == 0 || kind == "pass" && !name[at..].starts_with("::"));
    escape(&mut out, name, |at, character| match character {
        ':' => colon.is_some(),
        '!' | '~' => at == 0,
        _ => false,
    });
    if name.is_empty() {
        out.push_str("~^$");
    }
    out
}

/// What to write after `@` to select a unit.
pub fn print_unit(unit: &str) -> String {
    let mut out = String::new();
    escape(&mut out, unit, |_, _| false);
    out
}

/// The selector for an action on one unit.
pub fn print_selector(kind: &str, name: &str, unit: &str) -> String {
    format!("{}@{}", print_name(kind, name), print_unit(unit))
}

fn escape(out: &mut String, text: &str, is_special: impl Fn(usize, char) -> bool) {
    for (at, character) in text.char_indices() {
        if "\\*?@#/".contains(character) || is_special(at, character) {
            out.push('\\');
        }
        out.push(if is_unprintable(character) { '?' } else { character });
    }
}
