//! Puts a store's entries in the order of their commits, and finds where they stop being comparable.

use super::store::{Entry, commands};
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::process::{Command, Stdio};

/// One commit of the history.
pub struct Point<'a> {
    pub entry: &'a Entry,
    /// Why its numbers cannot be compared with those of the commit before.
    pub break_reason: Option<String>,
}

pub struct Line<'a> {
    pub points: Vec<Point<'a>>,
    /// Stretches of entries in which each is comparable with the next. A commit that was measured
    /// on both sides of a break ends one and begins the next.
    pub segments: Vec<Vec<&'a Entry>>,
    pub notes: Vec<String>,
}

impl<'a> Line<'a> {
    /// `entries` come with the last stored first.
    pub fn new(entries: &'a [Entry]) -> Self {
        let mut notes = vec![];
        let commits = by_commit(entries, &mut notes);
        // Going back from the newest commit keeps to the workload that is in use today.
        let mut shown = Vec::<&Entry>::new();
        for candidates in commits.iter().rev() {
            let distance = |entry: &&&Entry| {
                shown
                    .last()
                    .map(|next| (entry.difference(next).is_some(), entry.workload != next.workload))
            };
            shown.extend(candidates.iter().min_by_key(distance));
        }
        shown.reverse();
        let others = &commands(entries.iter()) - &commands(shown.iter().copied());
        notes.extend(others.iter().map(|command| {
            format!("the store also has another workload, which --workload selects: {command}")
        }));

        let (mut points, mut segments) = (vec![], Vec::<Vec<&Entry>>::new());
        for (entry, candidates) in shown.into_iter().zip(&commits) {
            let before = segments.last().and_then(|segment| segment.last()).copied();
            let break_reason = before.and_then(|before| before.difference(entry));
            if let Some((segment, before)) = segments.last_mut().zip(before) {
                let mut comparable = [&entry].into_iter().chain(candidates);
                segment.extend(comparable.find(|entry| before.difference(entry).is_none()));
            }
            if before.is_none() || break_reason.is_some() {
                segments.push(vec![entry]);
            }
            points.push(Point { entry, break_reason });
        }
        Self { points, segments, notes }
    }
}

/// The entries of each commit, oldest first. Inside the repository, other branches are left out.
fn by_commit<'a>(entries: &'a [Entry], notes: &mut Vec<String>) -> Vec<Vec<&'a Entry>> {
    let mut commits = BTreeMap::<_, Vec<_>>::new();
    entries.iter().for_each(|entry| commits.entry(&*entry.commit.hash).or_default().push(entry));
    let places = places_on_branch(&Vec::from_iter(commits.keys().copied())).unwrap_or_default();
    let mut commits = Vec::from_iter(commits.into_values());
    let place = |entries: &Vec<&Entry>| places.get(&entries[0].commit.hash).copied();
    let count = commits.len();
    if commits.iter().any(|entries| place(entries).is_some()) {
        commits.retain(|entries| place(entries).is_some());
    }
    commits
        .sort_by_key(|entries| (place(entries), entries[0].commit.time, entries[0].commit.depth));
    notes.extend((commits.len() < count).then(|| {
        format!(
            "{} stored commits are left out, since they are on other branches",
            count - commits.len()
        )
    }));
    commits
}

/// The places of HEAD's first parents, and of the stored commits that descend from HEAD. `None`
/// outside a repository, and in one that lacks its history.
fn places_on_branch(stored: &[&str]) -> Option<HashMap<String, usize>> {
    let git = |words: &str, input: &str| {
        let mut command = Command::new("git");
        command.args(words.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn().ok()?;
        child.stdin.take()?.write_all(input.as_bytes()).ok()?;
        let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
        String::from_utf8(output.stdout).ok()
    };
    git("rev-parse --is-shallow-repository", "").filter(|answer| answer.trim() == "false")?;
    let before = git("rev-list --first-parent --reverse HEAD", "")?;
    let later = "rev-list --topo-order --reverse --ancestry-path --ignore-missing --stdin ^HEAD";
    let after = git(later, &(stored.join("\n") + "\n")).unwrap_or_default();
    Some(before.lines().chain(after.lines()).map(String::from).zip(0..).collect())
}
