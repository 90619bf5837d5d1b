//! Compiles the malloc hooks to a shared library, which the crate then carries as bytes.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=hooks");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("hooks.so");
    if !env::var("TARGET")?.contains("linux-gnu") {
        return Ok(fs::write(library, [])?);
    }
    let mut compile = cc::Build::new().opt_level(2).debug(false).try_get_compiler()?.to_command();
    compile.args(["-shared", "-fPIC", "-fno-builtin", "-D_GNU_SOURCE", "-Wl,-z,now,-z,defs"]);
    if !compile.args(["hooks/malloc.c", "-ldl", "-o"]).arg(&library).status()?.success() {
        return Err("the C compiler could not build the malloc hooks".into());
    }
    Ok(())
}
