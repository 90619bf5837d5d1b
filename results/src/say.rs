//! Messages to the user.

use std::io::Write;

/// Prints `actprof: LEVEL: MESSAGE` on stderr, without what a terminal would act on.
pub fn say(level: &str, message: &str) {
    let is_hidden =
        |character| character != '\n' && actprof_core::select::is_unprintable(character);
    let shown = message.replace(is_hidden, "?");
    let _ = std::io::stderr().write_all(format!("actprof: {level}: {shown}\n").as_bytes());
}
