//! Compiles the loader to a shared library, which the crate then carries as bytes.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=loader");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("loader.so");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(fs::write(library, [])?);
    }
    let mut sources = fs::read_dir("loader")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    let mut compile = cc::Build::new().opt_level(2).debug(false).try_get_compiler()?.to_command();
    compile.args([
        "-shared",
        "-fPIC",
        "-fexceptions",
        "-fvisibility=hidden",
        "-D_GNU_SOURCE",
        "-Wl,-z,now,-z,defs",
    ]);
    if !compile.args(sources).arg("-o").arg(&library).args(["-ldl", "-pthread"]).status()?.success()
    {
        return Err("the C compiler could not build the loader".into());
    }
    Ok(())
}
