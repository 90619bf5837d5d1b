//! Links the program so that it is its own runtime library.
//!
//! `cargo install` installs no shared library, yet the loader must load the runtime into a C++
//! compiler. So the program is a shared object with an entry point, as `libc.so.6` is: the kernel
//! can start it, and `dlopen` can load it. That rules out link-time optimisation, which would treat
//! thread-local variables as an executable's.

use std::path::PathBuf;
use std::{env, fs};

const INTERPRETER: &str = "/lib64/ld-linux-x86-64.so.2";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("TARGET")? != "x86_64-unknown-linux-gnu" {
        return Err(
            "the actprof program needs x86-64 Linux with glibc; elsewhere, use its crates".into()
        );
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let (source, exports) = (out.join("interpreter.c"), out.join("exports.map"));
    let section = r#"__attribute__((section(".interp"), used, retain))"#;
    fs::write(&source, format!("{section} const char interpreter[] = \"{INTERPRETER}\";\n"))?;
    fs::write(&exports, "{ global: actprof_*; local: *; };\n")?;

    let objects = cc::Build::new().file(source).try_compile_intermediates()?;
    let fixed =
        ["-shared", "-l:Scrt1.o", "-Wl,-e,_start,-z,nodelete,-Bsymbolic,-soname,libactprof.so.1"];
    let version_script = format!("-Wl,--version-script={}", exports.display());
    let objects = objects.iter().map(|object| object.display().to_string());
    for argument in fixed.map(String::from).into_iter().chain([version_script]).chain(objects) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}
