//! Finds the file that holds a stripped file's symbols, in the places where gdb looks.

use crate::{Elf, build_id, debuginfod, hex, map, naming};
use actprof_stacks::Naming;
use memmap2::Mmap;
use object::Object;
use std::path::{Path, PathBuf};

/// Lists more folders of debug files, as `PATH` does.
const DEBUG_DIRS: &str = "ACTPROF_DEBUG_DIRS";
const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

pub struct DebugFile {
    pub path: PathBuf,
    pub image: Mmap,
    pub naming: Naming,
}

impl DebugFile {
    fn open(path: PathBuf, is_of_build: impl Fn(&Elf) -> bool) -> Option<Self> {
        let image = map(&path)?;
        let naming = naming(&Elf::parse(&*image).ok().filter(is_of_build)?);
        Some(Self { path, image, naming })
    }

    /// Opens a debug file. Returns `None` unless the file has this build id.
    pub fn with_id(path: PathBuf, id: &str) -> Option<Self> {
        Self::open(path, |debug| build_id(debug).is_some_and(|own| own == id))
    }
}

/// The folders that may hold debug files: those of `ACTPROF_DEBUG_DIRS`, and then the system's.
pub fn debug_dirs() -> Vec<PathBuf> {
    let listed = std::env::var_os(DEBUG_DIRS);
    let listed = listed.iter().flat_map(std::env::split_paths);
    listed.filter(|dir| !dir.as_os_str().is_empty()).chain([SYSTEM_DEBUG_DIR.into()]).collect()
}

fn by_build_id(id: &str) -> Vec<PathBuf> {
    let Some((folder, file)) = id.split_at_checked(2) else { return vec![] };
    debug_dirs().iter().map(|dir| dir.join(format!(".build-id/{folder}/{file}.debug"))).collect()
}

fn by_name(path: &Path, name: &Path) -> Vec<PathBuf> {
    let folder = path.parent().unwrap_or(path);
    let inside = folder.strip_prefix("/").unwrap_or(folder);
    let listed = debug_dirs().into_iter().flat_map(|dir| [dir.join(inside), dir]);
    [folder.into(), folder.join(".debug")]
        .into_iter()
        .chain(listed)
        .map(|at| at.join(name))
        .collect()
}

/// The first debug file on this machine that has all that is `wanted`, or else the best. One of
/// another build is passed over, since its addresses would be wrong; `problem` then says so.
pub fn find_locally(
    path: &Path,
    elf: &Elf,
    wanted: Naming,
    problem: &mut Option<String>,
) -> Option<DebugFile> {
    let (id, link) = (build_id(elf), elf.gnu_debuglink().ok().flatten());
    let name = match link {
        Some((name, _)) => String::from_utf8_lossy(name).into_owned().into(),
        None => PathBuf::from(path.file_name()?).with_added_extension("debug"),
    };
    let open = |candidate: PathBuf| match &id {
        Some(id) => DebugFile::with_id(candidate, id),
        None => DebugFile::open(candidate, |debug| {
            link.is_some_and(|(_, checksum)| crc32fast::hash(debug.data()) == checksum)
        }),
    };
    let candidates = id.iter().flat_map(|id| by_build_id(id)).chain(by_name(path, &name));
    let mut best: Option<DebugFile> = None;
    for candidate in candidates.filter(|candidate| candidate != path && candidate.is_file()) {
        match open(candidate.clone()) {
            Some(found) if found.naming >= wanted => {
                *problem = None;
                return Some(found);
            }
            Some(found) => best = best.filter(|best| best.naming >= found.naming).or(Some(found)),
            None => {
                let cause = "is damaged or of another build; make or install it again";
                *problem = Some(format!("{} {cause}", candidate.display()));
            }
        }
    }
    best
}

/// As [`find_locally`], but asks the user's servers for what this machine lacks.
pub fn find(
    path: &Path,
    elf: &Elf,
    wanted: Naming,
    problem: &mut Option<String>,
) -> Option<DebugFile> {
    let best = find_locally(path, elf, wanted, problem);
    let id = build_id(elf).filter(|_| best.as_ref().is_none_or(|best| best.naming < wanted));
    match id.map_or(Ok(None), |id| debuginfod::fetch(&id, path)) {
        Ok(None) => best,
        Ok(fetched) => {
            *problem = None;
            fetched
        }
        Err(cause) => {
            *problem = Some(cause);
            best
        }
    }
}

/// The file into which `dwz` has moved what several debug files share.
pub fn supplement(path: &Path, debug: &Elf) -> Option<PathBuf> {
    let (name, id) = debug.gnu_debugaltlink().ok()??;
    let (id, real) = (hex(id), path.canonicalize().ok()?);
    let named = real.with_file_name(&*String::from_utf8_lossy(name));
    // A package of debug files may have been unpacked somewhere else than where it says.
    let inside = named.strip_prefix(SYSTEM_DEBUG_DIR).ok();
    let moved = debug_dirs().into_iter().filter_map(|dir| Some(dir.join(inside?)));
    let mut candidates = moved.chain([named.clone()]).chain(by_build_id(&id));
    let local = candidates.find_map(|candidate| DebugFile::with_id(candidate, &id));
    Some(local.or_else(|| debuginfod::fetch(&id, &named).ok()?)?.path)
}
