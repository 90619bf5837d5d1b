//! `gate --find`: bisects to the first commit that is over a limit.

use super::Repository;
use actprof_runtime::say;
use anyhow::{Result, ensure};

#[derive(Clone, Copy, PartialEq)]
pub enum Judgement {
    Within,
    Over,
    /// It does not build, or its result cannot be compared.
    Unknown,
}

/// `head` is known to be over a limit. A merge that is to blame is searched in turn.
pub fn first_over_limit(
    repository: &Repository,
    (base, head): (&str, &str),
    judge: &mut dyn FnMut(&str) -> Result<Judgement>,
) -> Result<String> {
    let commits = repository.line(&format!("{base}..{head}"))?;
    ensure!(!commits.is_empty(), "--find: HEAD has no commit that the base lacks");
    let (guilty, unknown) = bisect(&commits, judge)?;
    if !unknown.is_empty() {
        let unknown = Vec::from_iter(unknown.iter().map(|hash| &hash[..10])).join(", ");
        say("warning", &format!("the cause may also be in {unknown}, which could not be measured"));
    }
    match &repository.parents(guilty)?[..] {
        [before, merged] if unknown.is_empty() && judge(merged)? == Judgement::Over => {
            first_over_limit(repository, (before, merged), judge)
        }
        _ => Ok(guilty.clone()),
    }
}

/// The first commit that is known to be over a limit, and the unknown ones just before it. The last
/// of `commits` is over a limit.
fn bisect<'a, T: AsRef<str>>(
    commits: &'a [T],
    judge: &mut dyn FnMut(&str) -> Result<Judgement>,
) -> Result<(&'a T, &'a [T])> {
    let (mut first, mut guilty) = (0, commits.len() - 1);
    let mut untried = Vec::from_iter(first..guilty);
    while !untried.is_empty() {
        let at = untried.remove(untried.len() / 2);
        match judge(commits[at].as_ref())? {
            Judgement::Within => first = at + 1,
            Judgement::Over => guilty = at,
            Judgement::Unknown => {}
        }
        untried.retain(|at| (first..guilty).contains(at));
    }
    Ok((&commits[guilty], &commits[first..guilty]))
}

#[test]
fn bisecting_agrees_with_a_walk_for_every_pattern_of_broken_commits() {
    let commits = ["0", "1", "2", "3", "4", "5", "6"];
    for (cause, broken) in (0..7).flat_map(|cause| (0..64_u32).map(move |broken| (cause, broken))) {
        let is_broken = |at: usize| broken >> at & 1 == 1;
        let mut judge = |commit: &str| {
            Ok(match commit.parse()? {
                at if is_broken(at) => Judgement::Unknown,
                at if at >= cause => Judgement::Over,
                _ => Judgement::Within,
            })
        };
        let (guilty, unknown) = bisect(&commits, &mut judge).unwrap();
        let expected = (cause..7).find(|&at| !is_broken(at)).unwrap();
        let doubtful = (0..expected).rev().take_while(|&at| is_broken(at)).count();
        assert_eq!((*guilty, unknown.len()), (commits[expected], doubtful));
    }
}
