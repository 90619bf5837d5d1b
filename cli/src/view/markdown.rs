//! Text that stays text in GitHub's Markdown.

use super::printable;

/// Text from a report. Only a code span also keeps `@name` and `#1` from becoming links.
pub fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

/// actprof's own words and numbers.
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
