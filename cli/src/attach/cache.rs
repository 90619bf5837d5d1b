//! The user's folder of loaders and shims. Anything in it may be deleted between runs.

use actprof_preload::{LOADER, RUNTIME_NAME};
use anyhow::{Context, Result};
use std::env;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};

/// Overrides where the cache is.
pub const CACHE_VARIABLE: &str = "ACTPROF_CACHE_DIR";

pub const LOADER_NAME: &str = "libactprof_loader.so";

pub fn dir() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache =
        || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let dir = variable(CACHE_VARIABLE).or_else(|| Some(user_cache()?.join("actprof")));
    let dir = dir.with_context(|| format!("there is no home folder; set {CACHE_VARIABLE}"))?;
    // A padded path has to keep its length.
    Ok(if dir.is_absolute() { dir } else { std::path::absolute(dir)? })
}

/// The folder for `key`, which `fill` makes on first use. Of several processes that ask at once,
/// one fills it while the others wait, and none ever sees it half full.
pub fn entry(
    name: &str,
    key: impl Hash,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let cache = dir()?;
    let entry = cache
        .join(format!("{name}-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(key)));
    if entry.is_dir() {
        return Ok(entry);
    }
    let unwritable =
        || format!("cannot write to {}; set {CACHE_VARIABLE} to another folder", cache.display());
    fs::create_dir_all(&cache).with_context(unwritable)?;
    let lock = File::create(entry.with_extension("lock")).with_context(unwritable)?;
    lock.lock()?;
    if !entry.is_dir() {
        // What a killed process left is in the way, and nobody else can be using it.
        let staging = entry.with_extension("new");
        let _ = fs::remove_dir_all(&staging);
        fs::create_dir(&staging).with_context(unwritable)?;
        fill(&staging).inspect_err(|_| _ = fs::remove_dir_all(&staging))?;
        fs::rename(staging, &entry).with_context(unwritable)?;
    }
    Ok(entry)
}

/// The loader's path. Beside it is a link to this program, which is also the runtime library.
pub fn loader() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let folder = entry("loader", (LOADER, &program), |folder| {
        fs::write(folder.join(LOADER_NAME), LOADER)?;
        Ok(std::os::unix::fs::symlink(&program, folder.join(RUNTIME_NAME))?)
    })?;
    Ok(folder.join(LOADER_NAME))
}

/// The path of a plugin's library. It outlasts the run, as servers that a build starts may.
pub fn preload(name: &str, contents: &[u8]) -> Result<PathBuf> {
    let write = |folder: &Path| Ok(fs::write(folder.join(name), contents)?);
    Ok(entry("preload", (name, contents), write)?.join(name))
}
