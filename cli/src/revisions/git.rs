//! Questions to git. None of them changes the user's files, index or branches.

use actprof_report::history::Commit;
use anyhow::{Context, Result, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// git sets these for its hooks, and they would lead every other command to the hook's repository.
pub const LOCATION_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

/// Runs git to its end and returns what it printed. An error holds its complaint.
pub fn output(git: &mut Command) -> Result<Vec<u8>> {
    let output = git.stdin(Stdio::null()).output().context("cannot run git; install it")?;
    if !output.status.success() {
        let verb = git.get_args().find(|word| {
            word.as_bytes().iter().all(|at| at.is_ascii_lowercase() || *at == b'-')
                && !word.as_bytes().starts_with(b"-")
        });
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("git {}: {}", verb.unwrap_or_default().display(), said.trim());
    }
    Ok(output.stdout)
}

/// The items of git's `-z` output.
pub fn items(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|item| !item.is_empty())
}

/// A repository, known by a folder inside it.
#[derive(Clone)]
pub struct Repository(pub PathBuf);

impl Repository {
    /// The top of the working tree that holds the current folder, and the way from there to it.
    pub fn find() -> Result<(Self, PathBuf)> {
        let here = Self(".".into());
        let top = here.path(&["rev-parse", "--show-toplevel"]);
        let top = top.context("this command compares commits, so run it in a git checkout")?;
        Ok((Self(top), here.path(&["rev-parse", "--show-prefix"])?))
    }

    pub fn git(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut git = Command::new("git");
        LOCATION_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
        // Otherwise a mere question may rewrite the index.
        git.env("GIT_OPTIONAL_LOCKS", "0").current_dir(&self.0).args(words);
        git
    }

    pub fn text(&self, words: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&output(&mut self.git(words))?).trim_end().into())
    }

    pub fn path(&self, words: &[&str]) -> Result<PathBuf> {
        let mut line = output(&mut self.git(words))?;
        line.pop_if(|last| *last == b'\n');
        Ok(OsString::from_vec(line).into())
    }

    /// The full hash of a revision that is in the repository.
    pub fn resolve(&self, revision: &str) -> Option<String> {
        let commit = format!("{revision}^{{commit}}");
        self.text(&["rev-parse", "--quiet", "--verify", "--end-of-options", &commit]).ok()
    }

    /// A commit names its parents even in a shallow clone, where `HEAD^` fails.
    pub fn parents(&self, commit: &str) -> Result<Vec<String>> {
        let text = self.text(&["cat-file", "commit", commit])?;
        let header = text.lines().take_while(|line| !line.is_empty());
        Ok(header.filter_map(|line| line.strip_prefix("parent ").map(String::from)).collect())
    }

    pub fn is_shallow(&self) -> bool {
        self.text(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
    }

    /// Gets one revision from a remote. `settings` are further keys and values for git.
    pub fn fetch(
        &self,
        remote: &str,
        revision: &str,
        settings: &[(String, String)],
    ) -> Result<String> {
        // In a whole clone, a depth would cut off history that is there.
        let depth = (self.is_shallow() || self.resolve("HEAD").is_none()).then_some("--depth=1");
        let mut fetch = self.git(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]);
        fetch.args(depth).args(["--end-of-options", remote, revision]);
        // Variables keep a token off the command line, which other users can read.
        let count =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|at| at.parse().ok()).unwrap_or(0);
        for (at, (key, value)) in (count..).zip(settings) {
            fetch
                .env(format!("GIT_CONFIG_KEY_{at}"), key)
                .env(format!("GIT_CONFIG_VALUE_{at}"), value);
        }
        output(fetch.env("GIT_CONFIG_COUNT", (count + settings.len()).to_string()))?;
        self.resolve("FETCH_HEAD").context("it is no commit")
    }

    /// The repository's own settings that give access to servers, such as a CI job's token.
    pub fn access_settings(&self) -> Vec<(String, String)> {
        let words =
            ["config", "--local", "--includes", "-z", "--get-regexp", r"^(http|url|credential)\."];
        let found = output(&mut self.git(words)).unwrap_or_default();
        let setting = |item| {
            let (key, value) = str::from_utf8(item).ok()?.split_once('\n')?;
            Some((key.to_owned(), value.to_owned()))
        };
        items(&found).filter_map(setting).collect()
    }

    pub fn commit(&self, hash: &str) -> Result<Commit> {
        let line =
            self.text(&["log", "-1", "--no-show-signature", "--format=%ct %s", hash, "--"])?;
        let (time, subject) = line.split_once(' ').unwrap_or((&line, ""));
        let depth = self.text(&["rev-list", "--count", hash, "--"])?.parse()?;
        Ok(Commit { hash: hash.into(), subject: subject.into(), time: time.parse()?, depth })
    }

    /// The commits of a range such as `A..B` that lie on B's line of first parents, oldest first.
    pub fn line(&self, range: &str) -> Result<Vec<String>> {
        let words = ["rev-list", "--first-parent", "--reverse", "--end-of-options", range, "--"];
        let commits = Vec::from_iter(self.text(&words)?.lines().map(String::from));
        if let Some(oldest) = commits.first() {
            ensure!(
                self.parents(oldest)?.is_empty() || self.resolve(&format!("{oldest}^")).is_some(),
                "this clone lacks the commits of {range}; fetch them, as with fetch-depth: 0"
            );
        }
        Ok(commits)
    }

    /// The mode, object and path of each file and submodule of a commit.
    pub fn files(&self, commit: &str) -> Result<Vec<(String, String, PathBuf)>> {
        let listed = output(&mut self.git(["ls-tree", "-r", "-z", "--full-tree", commit]))?;
        let file = |item: &[u8]| {
            let (facts, path) = item.split_at(item.iter().position(|&byte| byte == b'\t')?);
            let mut facts = str::from_utf8(facts).ok()?.split(' ');
            let path = Path::new(OsStr::from_bytes(&path[1..]));
            Some((facts.next()?.into(), facts.nth(1)?.into(), path.into()))
        };
        Ok(items(&listed).filter_map(file).collect())
    }
}
