//! Which commit HEAD is compared with.

use super::Repository;
use anyhow::{Context, Result};
use serde_json::Value;

/// Where a project's changes are merged, the likeliest first.
const MAIN_BRANCHES: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The event that started a job on GitHub, or null.
pub fn github_event() -> Value {
    let read = || serde_json::from_slice(&std::fs::read(variable("GITHUB_EVENT_PATH")?).ok()?).ok();
    read().unwrap_or_default()
}

/// The full hash of the base, which is fetched if the clone lacks it.
pub fn find(repository: &Repository, given: Option<&str>, head: &str) -> Result<String> {
    let parents = repository.parents(head)?;
    let wanted = given.map(String::from).or_else(|| of_job(head, &parents));
    let wanted = wanted.or_else(|| of_branch(repository, head));
    // The first push of a branch has zeros for the commit before it.
    let is_parent = |wanted: &str| {
        ["HEAD~", "HEAD^", "HEAD~1", "HEAD^1"].contains(&wanted)
            || wanted.len() >= 40 && wanted.bytes().all(|digit| digit == b'0')
    };
    let wanted = wanted.filter(|wanted| !is_parent(wanted)).or(parents.into_iter().next());
    let wanted = wanted.context("there is no revision to compare with; give --base")?;
    match repository.resolve(&wanted) {
        Some(base) => Ok(base),
        None => repository
            .fetch("origin", &wanted, &[])
            .with_context(|| format!("cannot find the revision {wanted}")),
    }
}

/// The base that GitHub or GitLab names. The `GATE_` variables are those of ci/gate/run.
fn of_job(head: &str, parents: &[String]) -> Option<String> {
    let event = github_event();
    let field = |path: &str| event.pointer(path)?.as_str().map(String::from);
    let pull_head = variable("GATE_PULL_HEAD").or_else(|| field("/pull_request/head/sha"));
    // GitHub checks a pull request out as its merge into the base branch, which may have moved on
    // since the event's own base was recorded.
    if let [merged_into, _] = parents
        && variable("GITHUB_EVENT_NAME").is_some_and(|name| name == "pull_request")
        && pull_head.is_none_or(|pull_head| pull_head != head)
    {
        return Some(merged_into.clone());
    }
    let of_github = ["/pull_request/base/sha", "/merge_group/base_sha", "/before"];
    let of_gitlab = [
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA",
        "CI_MERGE_REQUEST_DIFF_BASE_SHA",
        "CI_COMMIT_BEFORE_SHA",
    ];
    variable("GATE_EVENT_BASE")
        .or_else(|| of_github.into_iter().find_map(field))
        .or_else(|| of_gitlab.into_iter().find_map(variable))
}

/// Where HEAD left the main branch, if it has.
fn of_branch(repository: &Repository, head: &str) -> Option<String> {
    let main = MAIN_BRANCHES.into_iter().find_map(|name| repository.resolve(name))?;
    repository.text(&["merge-base", &main, head]).ok().filter(|fork| fork != head)
}
