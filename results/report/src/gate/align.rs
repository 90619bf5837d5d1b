//! Gives the same work the same name in two results, which may be of different compilers.

use super::coverage::some_of;
use crate::view::PROCESS;
use actprof_core::select::print_name;
use actprof_results::{Name, Part, Report, Row, Stored, Text, side_by_side};
use std::collections::{BTreeMap, BTreeSet};

/// A kind and a name.
type Action = (Text, Text);

/// Every compiler has passes, so a side without any has lost them, and that is a change.
const PASS: &str = "pass";

/// What was done to two results so that their rows pair by name.
#[derive(Default)]
pub struct Alignment {
    /// From the base's names to the new side's.
    pub renames: BTreeMap<Action, Action>,
    /// The kinds that only one side measured.
    pub left_out: BTreeSet<Text>,
    pub notes: Vec<String>,
}

impl Alignment {
    /// Renames the base's actions, and drops the kinds that one side lacks.
    pub fn new(results: &mut [Stored; 2]) -> Self {
        let mut alignment = Self::default();
        let (in_base, in_new) =
            side_by_side(|| actions_of(&results[0]), || actions_of(&results[1]));
        alignment.pair_names(results, [&in_base, &in_new]);
        alignment.rename(&mut results[0]);
        let renamed = in_base.iter().map(|old| alignment.renames.get(old).unwrap_or(old));
        let kind = |(kind, _): &Action| kind.clone();
        let kinds = [renamed.map(kind).collect(), in_new.iter().map(kind).collect()];
        alignment.leave_out_kinds(results, kinds);
        alignment
    }

    /// Does to a nest of actions what was done to the rows.
    pub fn apply(&self, actions: &mut Vec<Action>, is_base: bool) {
        for action in actions.iter_mut().filter(|_| is_base) {
            if let Some(new) = self.renames.get(action) {
                *action = new.clone();
            }
        }
        actions.retain(|(kind, _)| !self.left_out.contains(kind));
    }

    /// Whether a selector is for a kind that is not compared.
    pub fn leaves_out(&self, selector: &str) -> bool {
        let kind = selector.trim_start_matches('!').split_once(':').map(|(kind, _)| kind);
        kind.is_some_and(|kind| self.left_out.contains(kind))
    }

    /// Pairs actions that only one side has by ever looser keys, where no other action has that key.
    fn pair_names(&mut self, results: &[Stored; 2], [in_base, in_new]: [&BTreeSet<Action>; 2]) {
        let mut alone = [in_base - in_new, in_new - in_base];
        let keys: [fn(&str, &str) -> Option<String>; 5] = [
            |kind, spelling| Some(format!("{kind}:{spelling}")),
            |kind, spelling| (kind != PROCESS).then(|| spelling.into()),
            |kind, spelling| Some(format!("{kind}:{}", essence(spelling)?)),
            |kind, spelling| {
                let program = spelling.trim_end_matches(|at: char| !at.is_alphabetic());
                (kind == PROCESS).then(|| program.into())
            },
            |kind, _| (kind == PROCESS).then(String::new),
        ];
        for key in keys {
            let [base, new] = [0, 1].map(|side| by_key(&alone[side], &results[side].head, key));
            let mut candidates = BTreeSet::new();
            for (key, olds) in &base {
                if let ([old], Some([new])) = (&olds[..], new.get(key).map(Vec::as_slice)) {
                    candidates.insert((old, new));
                }
            }
            for &(old, new) in &candidates {
                if candidates.iter().filter(|at| at.0 == old || at.1 == new).count() == 1 {
                    alone[0].remove(old);
                    alone[1].remove(new);
                    self.renames.insert(old.clone(), new.clone());
                }
            }
        }
        let shown = |(old, new): (&Action, &Action)| {
            format!("{} as {}", print_name(&old.0, &old.1), print_name(&new.0, &new.1))
        };
        if !self.renames.is_empty() {
            let renames = some_of(&Vec::from_iter(self.renames.iter().map(shown)));
            self.notes.push(format!("these actions of BASE go by NEW's names: {renames}"));
        }
    }

    fn rename(&self, base: &mut Stored) {
        if self.renames.is_empty() {
            return;
        }
        base.rename(|kind, name| self.renames.get(&(kind.clone(), name.clone())).cloned());
        // A limit may still name an action as the base does.
        for (old, new) in &self.renames {
            let mut aliases = base.head.site(&old.0, &old.1).aliases;
            aliases.push((*old.1).into());
            base.head.names.insert(Name { kind: (*new.0).into(), name: (*new.1).into(), aliases });
        }
    }

    fn leave_out_kinds(&mut self, results: &mut [Stored; 2], kinds: [BTreeSet<Text>; 2]) {
        if kinds[0].is_disjoint(&kinds[1]) {
            return;
        }
        for (side, name) in ["BASE", "NEW"].into_iter().enumerate() {
            let mut lacking = &kinds[1 - side] - &kinds[side];
            lacking.remove(PASS);
            if lacking.is_empty() {
                continue;
            }
            let listed = some_of(&Vec::from_iter(lacking.iter().map(|kind| (**kind).into())));
            self.notes.push(format!(
                "{name} has no actions of these kinds, so they are left out: {listed}"
            ));
            give_to_processes(&mut results[1 - side], &lacking);
            results[1 - side].retain(|kind, _| {
                let is_kept = !lacking.contains(kind);
                move |_: &str| is_kept
            });
            self.left_out.append(&mut lacking);
        }
    }
}

fn actions_of(result: &Stored) -> BTreeSet<Action> {
    result.actions().names().map(|(kind, name)| (kind.into(), name.into())).collect()
}

fn by_key(
    actions: &BTreeSet<Action>,
    report: &Report,
    key: fn(&str, &str) -> Option<String>,
) -> BTreeMap<String, Vec<Action>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for action @ (kind, name) in actions {
        let aliases = report.site(kind, name).aliases;
        let spellings = aliases.iter().map(String::as_str).chain([&**name]);
        for key in BTreeSet::from_iter(spellings.filter_map(|spelling| key(kind, spelling))) {
            all.entry(key).or_default().push(action.clone());
        }
    }
    all
}

/// A spelling without its namespace, case and punctuation, and without the endings of a class name.
fn essence(spelling: &str) -> Option<String> {
    let before_arguments = spelling.find('<').unwrap_or(spelling.len());
    let start = spelling[..before_arguments].rfind("::").map_or(0, |at| at + 2);
    let letters = spelling[start..].to_lowercase().replace(|at: char| !at.is_alphanumeric(), "");
    let endings = ["pass", "wrapper", "legacy"];
    let stem = endings.iter().fold(&*letters, |stem, end| stem.strip_suffix(end).unwrap_or(stem));
    (!stem.is_empty()).then(|| stem.into())
}

/// On the side that lacks these kinds, their work is the process's own. This makes it so here too.
fn give_to_processes(result: &mut Stored, kinds: &BTreeSet<Text>) {
    let mut parts = vec![];
    for (input, actions) in result.by_input() {
        let totals = actions.totals();
        let processes = actions.names().filter(|(kind, _)| *kind == PROCESS);
        let processes = processes.flat_map(|process| actions.rows(process));
        let largest = processes.max_by_key(|row| row.metrics.iter().map(|(_, value)| value).max());
        let Some(Row { kind, name, unit, metrics, .. }) = largest else { continue };
        let mut given = Row { kind, name, unit, ..Row::default() };
        for (metric, _) in metrics.iter().filter(|(metric, _)| metric.starts_with("self_")) {
            let rows = totals.iter().filter(|row| kinds.contains(&row.kind));
            let amounts = rows.filter_map(|row| row.metrics.get(metric));
            given.metrics.add(&metric.into(), amounts.fold(0, i64::saturating_add));
        }
        parts.push(Part::new(input.cloned(), &[given]));
    }
    let head = result.head.clone();
    result.merge(Stored::new(Report::default(), parts));
    result.head = head;
}
