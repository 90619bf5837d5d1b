//! Standard output, whose reader may have seen enough, as `head` does.

use anyhow::{Context, Result};
use std::io::{self, BufWriter, ErrorKind, Write, stdout};

/// Prints with `write`. A closed pipe is no error, so that a verdict's exit code stands.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// The exit code of a command, whose error is printed.
pub fn exit_code(result: Result<u8>) -> u8 {
    result.unwrap_or_else(|error| {
        if error
            .downcast_ref()
            .is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe)
        {
            return 0;
        }
        actprof_results::say("error", &format!("{error:#}"));
        crate::EXIT_REFUSED
    })
}
