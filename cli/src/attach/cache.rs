//! The user's folder of loaders and surveys. Anything in it may be deleted or damaged between runs.

use crate::{library, scratch, sys};
use actprof_preload::{LOADER, PROGRAM_NAME, RUNTIME_NAME};
use actprof_runtime::collector::BESIDE_LIBRARY;
use anyhow::{Context, Result};
use std::env;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::LazyLock;

/// Overrides where the cache is.
pub const CACHE_VARIABLE: &str = "ACTPROF_CACHE_DIR";

pub const LOADER_NAME: &str = "libactprof_loader.so";

/// The first usable folder of the user's choice, the user's cache and a private temporary one.
pub fn dir() -> Result<PathBuf> {
    static DIR: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let home = env::home_dir().filter(|home| home.is_dir());
        let user_cache = variable("XDG_CACHE_HOME").map(PathBuf::from);
        let user_cache = user_cache.or(home.map(|home| home.join(".cache")));
        let chosen =
            [variable(CACHE_VARIABLE).map(Into::into), user_cache.map(|dir| dir.join("actprof"))];
        // A padded path has to keep its length.
        let absolute =
            |dir: PathBuf| if dir.is_absolute() { Some(dir) } else { path::absolute(dir).ok() };
        let mut chosen = chosen.into_iter().flatten().filter_map(absolute);
        let temporary = scratch::roots().map(|root| root.join(format!("actprof-{}", sys::user())));
        let chosen = chosen.find(|dir| is_usable(dir));
        chosen.or_else(|| temporary.filter(|dir| is_usable(dir)).find(|dir| is_private(dir)))
    });
    DIR.clone().with_context(|| {
        format!(
            "no folder can hold actprof's libraries; set {CACHE_VARIABLE} to one that can be \
             written, allows programs to run, and has no space, colon or $ in its path"
        )
    })
}

/// Makes the folder, if `LD_PRELOAD` can name it. That variable has no escapes.
fn is_usable(dir: &Path) -> bool {
    !dir.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte))
        && fs::DirBuilder::new().recursive(true).mode(0o755).create(dir).is_ok()
        && sys::can_hold_libraries(dir)
}

/// Another user may have made a temporary folder first, and must not choose what a compiler loads.
fn is_private(dir: &Path) -> bool {
    dir.symlink_metadata()
        .is_ok_and(|found| found.is_dir() && found.uid() == sys::user() && found.mode() & 0o22 == 0)
}

/// What a name in a folder of the cache holds.
pub enum Content<'a> {
    File(&'a [u8]),
    Link(&'a Path),
}

impl Content<'_> {
    fn is_at(&self, path: &Path) -> bool {
        match self {
            Self::File(bytes) => File::open(path).is_ok_and(|file| holds(file, bytes)),
            Self::Link(target) => path.read_link().is_ok_and(|found| found == *target),
        }
    }

    /// A running compiler may have the old file mapped, so the new one is renamed into its place.
    fn write(&self, path: &Path) -> io::Result<()> {
        let staged = path.with_added_extension("new");
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        _ = fs::remove_file(&staged);
        match self {
            Self::File(bytes) => fs::write(&staged, bytes),
            Self::Link(target) => std::os::unix::fs::symlink(target, &staged),
        }?;
        // A tool that copies a cache may have put a folder in the place of a link to one.
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::remove_dir_all(path)?;
        }
        fs::rename(staged, path)
    }
}

/// Compares piece by piece, which is quicker than filling new memory with the whole file.
fn holds(mut file: File, bytes: &[u8]) -> bool {
    let mut buffer = [0; 1 << 16];
    file.metadata().is_ok_and(|facts| facts.len() == bytes.len() as u64)
        && bytes.chunks(buffer.len()).all(|piece| {
            let read = &mut buffer[..piece.len()];
            file.read_exact(read).is_ok() && read == piece
        })
}

/// The folder for `key`, with these contents. Whatever is missing or damaged in it is written again.
/// Of several processes that ask at once, one writes while the others wait.
pub fn entry(name: &str, key: impl Hash, contents: &[(PathBuf, Content)]) -> Result<PathBuf> {
    let cache = dir()?;
    let entry = cache
        .join(format!("{name}-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(key)));
    let wrong = || contents.iter().filter(|(name, content)| !content.is_at(&entry.join(name)));
    let mend = || {
        let lock = File::create(entry.with_extension("lock"))?;
        lock.lock()?;
        wrong().try_for_each(|(name, content)| content.write(&entry.join(name)))
    };
    if wrong().next().is_some() {
        mend().with_context(|| {
            format!("cannot write to {}; set {CACHE_VARIABLE} to another folder", cache.display())
        })?;
    }
    Ok(entry)
}

/// The loader's path. Beside it are the runtime library and links to this program.
pub fn loader() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let contents = [
        (PROGRAM_NAME.into(), Content::Link(&program)),
        (BESIDE_LIBRARY.into(), Content::Link(&program)),
        (RUNTIME_NAME.into(), Content::File(library::BYTES)),
        (LOADER_NAME.into(), Content::File(LOADER)),
    ];
    // The library's id also stands for the symbols that the surveys in the folder were asked for.
    Ok(entry("loader", (LOADER, library::ID, &program), &contents)?.join(LOADER_NAME))
}

/// The path of a plugin's library. It outlasts the run, as servers that a build starts may.
pub fn preload(name: &str, contents: &[u8]) -> Result<PathBuf> {
    Ok(entry("preload", (name, contents), &[(name.into(), Content::File(contents))])?.join(name))
}
