//! `actprof plugin`

use crate::attach;
use anyhow::Result;
use std::io::{Write, stdout};
use std::os::unix::ffi::OsStrExt;

#[derive(clap::Args)]
#[command(after_help = "Example:
  actprof run --time '*' -- my-opt --load-dialect-plugin=\"$(actprof plugin)\" in.mlir --cse")]
pub struct Args;

impl Args {
    pub fn execute(self) -> Result<u8> {
        stdout().write_all(&[attach::loader()?.as_os_str().as_bytes(), b"\n"].concat())?;
        Ok(0)
    }
}
