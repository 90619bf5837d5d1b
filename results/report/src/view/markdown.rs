//! Text that stays text in GitHub's Markdown.

use super::printable;

/// GitHub limits a comment's size, and a C++ name can be thousands of characters long.
const LONGEST_CODE: usize = 300;
const MOST_DOUBTS: usize = 20;

/// Text from a report. Only a code span also keeps `@name` and `#1` from becoming links.
pub fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let text = &match text.char_indices().nth(LONGEST_CODE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    };
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

/// A list of errors or warnings.
pub fn doubts(level: &str, texts: &[String]) -> String {
    let items =
        texts.iter().take(MOST_DOUBTS).map(|text| format!("- **{level}:** {}\n", code(text)));
    let more =
        (texts.len() > MOST_DOUBTS).then(|| format!("- and {} more\n", texts.len() - MOST_DOUBTS));
    items.chain(more).chain((!texts.is_empty()).then(|| "\n".into())).collect()
}

/// Escapes a text of actprof's own words and numbers, which holds no name of the user's.
pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        if "\\`*_~^[]<>&$#!".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
