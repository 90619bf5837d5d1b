//! Builds `libactprof.so.1`, the runtime as a shared library, for the program to carry. It also builds
//! the library behind `--runs`, and finds the commit for `--version`.
//!
//! `cargo install` installs no library, and stable cargo cannot depend on one as a file. So this
//! runs cargo on a crate of one line. That build has `--cfg actprof_library`, which leaves out all
//! that a compiler process does not need, and its own profile.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "x86_64-unknown-linux-gnu";
const MANIFEST: &str = include_str!("library/manifest.toml");
const LINK_OPTIONS: &str = "-Clink-arg=-Wl,-soname,libactprof.so.1,-z,nodelete,-Bsymbolic";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("TARGET")? != TARGET {
        return Err(
            "the actprof program needs x86-64 Linux with glibc; elsewhere, use its crates".into()
        );
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    build_stirrer(&out)?;
    name_commit();
    // Beside the program and not in OUT_DIR, so that build, check and clippy share one library.
    let folder = out.ancestors().nth(3).unwrap_or(&out).join("actprof-library");
    write_crate(&folder)?;
    let library = compile(&folder)?;
    watch_sources(&library.with_extension("d"), &folder)?;

    let bytes = fs::read(library)?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    println!("cargo::rustc-env=ACTPROF_LIBRARY_ID={:016x}", hasher.finish());
    Ok(fs::write(out.join("libactprof.so"), bytes)?)
}

fn build_stirrer(out: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed=layout");
    let mut cc = cc::Build::new().opt_level(1).debug(false).try_get_compiler()?.to_command();
    cc.args(["-shared", "-fPIC", "layout/stir.c", "-o"]).arg(out.join("stir.so"));
    cc.status()?.success().then_some(()).ok_or("the C compiler could not build stir.c".into())
}

/// A packaged crate names its commit in a file. Other sources may lie in some other repository.
fn name_commit() {
    let git = |words: &[&str]| {
        let output = Command::new("git").args(words).output().ok()?;
        String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
    };
    let packaged = fs::read_to_string(".cargo_vcs_info.json").ok();
    let packaged = packaged.and_then(|info| Some(info.split('"').nth(5)?.to_owned()));
    let commit = packaged.or_else(|| {
        git(&["ls-files", "--error-unmatch", "build.rs"])?;
        let log = git(&["rev-parse", "--git-path", "logs/HEAD"]).map(|log| log.trim().to_owned());
        if let Some(log) = log.filter(|log| Path::new(log).exists()) {
            println!("cargo::rerun-if-changed={log}");
        }
        git(&["rev-parse", "HEAD"])
    });
    let shown = commit.and_then(|commit| Some(format!(" ({})", commit.get(..7)?)));
    println!("cargo::rustc-env=ACTPROF_COMMIT={}", shown.unwrap_or_default());
}

fn write_crate(folder: &Path) -> Result<()> {
    let runtime = PathBuf::from(env::var("DEP_ACTPROF_RUNTIME_DIR")?);
    let manifest = format!("{MANIFEST}path = {runtime:?}\n{}", patches(&runtime)?);
    fs::create_dir_all(folder)?;
    update(&folder.join("Cargo.toml"), manifest.as_bytes())?;
    update(&folder.join("lib.rs"), b"extern crate actprof_runtime;\n")?;
    let program = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let mut locks = program.ancestors().take(2).map(|dir| dir.join("Cargo.lock"));
    if let Some(lock) = locks.find(|lock| lock.exists()) {
        println!("cargo::rerun-if-changed={}", lock.display());
        fs::write(folder.join("Cargo.lock"), fs::read(lock)?)?;
    }
    Ok(())
}

/// A packaged runtime names actprof's other crates by version, and `cargo package` checks it before
/// any registry has them. They are unpacked beside it.
fn patches(runtime: &Path) -> Result<String> {
    let suffix = concat!("-", env!("CARGO_PKG_VERSION"));
    let mut patches = vec![];
    if runtime.ends_with(format!("actprof-runtime{suffix}")) {
        for entry in runtime.parent().unwrap_or(runtime).read_dir()? {
            let (path, file) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            let name = file.to_str().and_then(|file| file.strip_suffix(suffix));
            let name = name.filter(|name| name.starts_with("actprof-"));
            patches.extend(name.map(|name| format!("{name}.path = {path:?}\n")));
        }
    }
    patches.sort();
    Ok(format!("\n[patch.crates-io]\n{}", patches.concat()))
}

/// Leaves a file that is right alone, so that cargo has nothing to compile again.
fn update(path: &Path, contents: &[u8]) -> Result<()> {
    if !fs::read(path).is_ok_and(|old| old == contents) {
        fs::write(path, contents)?;
    }
    Ok(())
}

fn compile(folder: &Path) -> Result<PathBuf> {
    let (profile, target) = (env::var("PROFILE")?, folder.join("target"));
    let inherited = env::var("CARGO_ENCODED_RUSTFLAGS")?;
    let flags = inherited.split_terminator('\x1f').chain(["--cfg=actprof_library"]);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args(["rustc", "--quiet", "--target", TARGET, "--manifest-path"])
        .arg(folder.join("Cargo.toml"))
        .args((profile == "release").then_some("--release"))
        .args(["--", LINK_OPTIONS])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.collect::<Vec<_>>().join("\x1f"))
        // The outer cargo holds the lock of its own folders.
        .envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, &target)))
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        return Err("the runtime library could not be built".into());
    }
    Ok(target.join(TARGET).join(profile).join("libactprof.so"))
}

/// Has this script run again when a file in cargo's list changes, or the manifest of its crate.
fn watch_sources(list: &Path, generated: &Path) -> Result<()> {
    let list = fs::read_to_string(list)?.replace("\\ ", "\0");
    let sources =
        list.split_whitespace().skip(1).map(|path| PathBuf::from(path.replace('\0', " ")));
    for source in sources.filter(|source| !source.starts_with(generated)) {
        let manifests = source.ancestors().map(|dir| dir.join("Cargo.toml"));
        for file in manifests.filter(|manifest| manifest.exists()).take(1).chain([source.clone()]) {
            println!("cargo::rerun-if-changed={}", file.display());
        }
    }
    Ok(())
}
