//! The folder in which commits are built.
//!
//! It has a fixed path and outlives a run, so that compiler caches hit and builds are incremental.
//! Its files come from the objects of the user's repository, which knows nothing of it.

use super::git::{self, Repository};
use crate::attach::cache;
use actprof_runtime::say;
use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const SUBMODULE_MODE: &str = "160000";
/// Exists while files are being written or built, so that what a killed run left is not trusted.
const BUSY_FILE: &str = "busy";

pub struct Checkout {
    source: Repository,
    /// Holds the tree, and whatever else belongs to this repository.
    pub home: PathBuf,
    pub tree: PathBuf,
    _lock: File,
}

impl Checkout {
    /// Waits until no other run uses the folder.
    pub fn open(source: &Repository) -> Result<Self> {
        let id = crc32fast::hash(source.0.as_os_str().as_encoded_bytes());
        let home = cache::dir()?.join(format!("checkout-{id:08x}"));
        fs::create_dir_all(&home)?;
        let (home, lock) = (home.canonicalize()?, File::create(home.join("lock"))?);
        if lock.try_lock().is_err() {
            say("waiting", "another run is building this repository's commits");
            lock.lock()?;
        }
        let tree = home.join("tree");
        if home.join(BUSY_FILE).exists() && tree.exists() {
            say("note", "the last run was cut short, so the build starts from nothing");
            fs::remove_dir_all(&tree)
                .with_context(|| format!("cannot remove {}", tree.display()))?;
        }
        Ok(Self { source: source.clone(), home, tree, _lock: lock })
    }

    /// Puts a commit and its submodules in the tree. Files that git does not know stay.
    pub fn switch(&self, commit: &str) -> Result<()> {
        File::create(self.home.join(BUSY_FILE))?;
        self.fill(&self.source, commit, &self.tree)
    }

    /// Says that nothing in the tree is half written.
    pub fn settle(&self) -> Result<()> {
        Ok(fs::remove_file(self.home.join(BUSY_FILE))?)
    }

    /// Makes some paths of the tree as they are in another commit.
    pub fn take(&self, commit: &str, paths: &[PathBuf]) -> Result<()> {
        if !paths.is_empty() {
            let source = format!("--source={commit}");
            let words = ["--literal-pathspecs", "restore", "--staged", "--worktree", &source, "--"];
            git::output(writing_to(&self.source, &self.tree, &words)?.args(paths))?;
        }
        Ok(())
    }

    fn fill(&self, source: &Repository, commit: &str, tree: &Path) -> Result<()> {
        describe_to_git(source, commit, tree)?;
        git::output(&mut writing_to(source, tree, &["read-tree", "--reset", "-u", commit])?)?;
        for (mode, pinned, path) in source.files(commit)? {
            if mode == SUBMODULE_MODE {
                let filled = self.submodule(source, commit, &path, &pinned);
                filled
                    .and_then(|found| {
                        found.map_or(Ok(()), |at| self.fill(&at, &pinned, &tree.join(&path)))
                    })
                    .with_context(|| {
                        format!("cannot check out the submodule {}", path.display())
                    })?;
            }
        }
        Ok(())
    }

    /// A repository that has a submodule's commit: the user's, wherever that is there. `None` if
    /// `.gitmodules` does not list the path, or says not to update it.
    fn submodule(
        &self,
        parent: &Repository,
        commit: &str,
        path: &Path,
        pinned: &str,
    ) -> Result<Option<Repository>> {
        let blob = format!("--blob={commit}:.gitmodules");
        let listed =
            git::output(&mut parent.git(["config", "-z", &blob, "--list"])).unwrap_or_default();
        let listed = Vec::from_iter(
            git::items(&listed).filter_map(|at| str::from_utf8(at).ok()?.split_once('\n')),
        );
        let section = listed.iter().filter(|(_, value)| Path::new(value) == path);
        let Some(section) = section.filter_map(|(key, _)| key.strip_suffix(".path")).next() else {
            return Ok(None);
        };
        let listed =
            |name| listed.iter().find(|at| at.0 == format!("{section}.{name}")).map(|at| at.1);
        let module = format!("modules/{}", section.trim_start_matches("submodule."));
        let module = parent.0.join(parent.path(&["rev-parse", "--git-path", &module])?);
        let checked_out = Some(parent.0.join(path)).filter(|dir| dir.join(".git").exists());
        let own = checked_out.or(module.join("HEAD").exists().then_some(module)).map(Repository);
        if own.is_none() && listed("update") == Some("none") {
            return Ok(None);
        }
        let (repository, remote) = match own {
            Some(own) => (own, "origin".into()),
            None => {
                let url = parent.text(&["config", &format!("{section}.url")]).ok();
                let url = url.or(listed("url").map(|url| absolute_url(parent, url)));
                let url = url.context(".gitmodules gives it no url")?;
                (self.mirror(&url)?, url)
            }
        };
        if repository.resolve(pinned).is_none() {
            // A second copy of a header would be sent twice, and servers refuse that.
            let (own, mut settings) = (repository.access_settings(), self.source.access_settings());
            settings.retain(|(key, _)| own.iter().all(|known| known.0 != *key));
            repository.fetch(&remote, pinned, &settings)?;
        }
        Ok(Some(repository))
    }

    /// Keeps the commits of a submodule that the user has not checked out.
    fn mirror(&self, url: &str) -> Result<Repository> {
        let mirror = Repository(
            self.home.join(format!("submodule-{:08x}", crc32fast::hash(url.as_bytes()))),
        );
        fs::create_dir_all(&mirror.0)?;
        mirror.text(&["init", "--quiet"])?;
        mirror.text(&["config", "remote.origin.url", url])?;
        Ok(mirror)
    }
}

/// A submodule's url may be relative to that of the repository around it.
fn absolute_url(parent: &Repository, url: &str) -> String {
    if !url.starts_with("../") && !url.starts_with("./") {
        return url.into();
    }
    let origin = parent.text(&["config", "remote.origin.url"]);
    let mut base = PathBuf::from(origin.unwrap_or_else(|_| parent.0.display().to_string()));
    for part in url.split('/').filter(|part| *part != ".") {
        if part == ".." { _ = base.pop() } else { base.push(part) }
    }
    base.display().to_string()
}

/// git with the objects and settings of `source`, and the files and index of `tree`. The settings
/// bring along the filters of large files, and the server of a partial clone.
fn writing_to(source: &Repository, tree: &Path, words: &[&str]) -> Result<std::process::Command> {
    let switched_off =
        ["core.sparseCheckout", "core.splitIndex", "core.fsmonitor", "submodule.recurse"];
    let mut git =
        source.git(switched_off.iter().flat_map(|key| ["-c".into(), format!("{key}=false")]));
    git.args(["-c", "core.hooksPath=/dev/null"]).args(words).current_dir(tree);
    git.env("GIT_DIR", source.path(&["rev-parse", "--absolute-git-dir"])?);
    git.env("GIT_WORK_TREE", tree).env("GIT_INDEX_FILE", tree.join(".git/index"));
    Ok(git)
}

/// Makes `tree` a repository at `commit` that borrows the objects of `source`, for the builds that
/// ask git for their version.
fn describe_to_git(source: &Repository, commit: &str, tree: &Path) -> Result<()> {
    let (own, shared) =
        (tree.join(".git"), source.0.join(source.path(&["rev-parse", "--git-common-dir"])?));
    if !own.join("objects/info").is_dir() {
        fs::create_dir_all(tree)?;
        let format =
            format!("--object-format={}", source.text(&["rev-parse", "--show-object-format"])?);
        git::output(
            Repository(tree.into())
                .git(["init", "--quiet", "--template=", &format])
                .env("GIT_DEFAULT_REF_FORMAT", "files"),
        )?;
    }
    let objects = shared.join("objects");
    fs::write(own.join("objects/info/alternates"), OsStr::as_encoded_bytes(objects.as_os_str()))?;
    let tags = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"];
    fs::write(own.join("packed-refs"), git::output(&mut source.git(tags))?)?;
    if fs::copy(shared.join("shallow"), own.join("shallow")).is_err() {
        let _ = fs::remove_file(own.join("shallow"));
    }
    Ok(fs::write(own.join("HEAD"), format!("{commit}\n"))?)
}
