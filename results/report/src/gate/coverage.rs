//! Whether two results saw the same compiles. One that is missing hides any growth in it.

use super::{Diff, Limits};
use crate::view;
use actprof_results::{Compiles, Coverage, Report, Text};
use std::collections::BTreeSet;
use wildmatch::WildMatch;

/// The word with which `--ignore` leaves out the check of coverage, as if that were a fact.
const COVERAGE: &str = "coverage";
const MOST_NAMED: usize = 5;
const CACHE_ADVICE: &str = "a compiler cache, an up-to-date file or a cleared environment hides a \
    compile, so build both from clean with ACTPROF_COMPILER_CACHES=off";

/// Which rows of the two reports stand for the same work.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparable {
    AllUnits,
    /// Inputs were added or removed on purpose, and their functions with them.
    SharedUnits,
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    names[..names.len().min(MOST_NAMED)].join(", ") + &more
}

fn is_declared(globs: &[String], name: &str) -> bool {
    let file_name = name.rsplit('/').next().unwrap_or(name);
    let mut globs = globs.iter().map(|glob| WildMatch::new(glob.trim_start_matches("./")));
    globs.any(|glob| glob.matches(name) || glob.matches(file_name))
}

/// The inputs without the folders that all of them share, which may be a checkout's own.
fn without_shared_folders(coverage: &Coverage) -> Coverage {
    let mut paths = coverage.keys().filter(|input| !input.is_empty() && !input.starts_with('('));
    let (first, last) = (paths.next().map_or("", String::as_str), paths.next_back());
    let folders = first.match_indices('/').map(|(at, _)| &first[..=at]);
    let shared = folders.take_while(|folder| last.is_none_or(|last| last.starts_with(folder)));
    let shared = shared.last().unwrap_or_default();
    let relative = |input: &String| input.strip_prefix(shared).unwrap_or(input).to_owned();
    coverage.iter().map(|(input, compiles)| (relative(input), compiles.clone())).collect()
}

/// An interpreter compiles inputs that its command line does not show.
fn has_interpreter(coverage: &Coverage) -> bool {
    let mut programs = coverage.values().flat_map(|compiles| &compiles.programs);
    programs.any(|program| program.starts_with("python") || program == "pytest")
}

/// The units of the passes. Those of a process or a phase may be files with random names.
fn kernels_of(result: &super::Side) -> BTreeSet<Text> {
    let passes = result.actions.names().filter(|(kind, _)| *kind == "pass");
    passes.flat_map(|pass| result.actions.rows(pass)).map(|row| row.unit).collect()
}

/// One of the two results, beside the other.
struct Side<'a> {
    name: &'static str,
    other: &'static str,
    /// The flag that says what it alone has, and that flag's values.
    flag: &'static str,
    declared: &'a [String],
}

impl Diff<'_> {
    pub(super) fn check_coverage(
        &mut self,
        results: [&super::Side; 2],
        limits: &Limits,
    ) -> Comparable {
        let [base, new] = results.map(|result| &result.totals);
        let sides = [
            Side { name: "BASE", other: "NEW", flag: "--removed", declared: &limits.removed },
            Side { name: "NEW", other: "BASE", flag: "--added", declared: &limits.added },
        ];
        let (mut gaps, mut declared) = (vec![], vec![]);
        if let Some((in_base, in_new)) = base.coverage().zip(new.coverage()) {
            let shared = |[a, b]: &[Coverage; 2]| a.keys().filter(|at| b.contains_key(*at)).count();
            let moved = [&in_base, &in_new].map(without_shared_folders);
            let given = [in_base, in_new];
            let coverages = if shared(&moved) > shared(&given) { moved } else { given };
            let has_interpreter = coverages.iter().any(has_interpreter);
            for (at, side) in sides.iter().enumerate() {
                let (own, other) = (&coverages[at], &coverages[1 - at]);
                let mut alone = side.compiles_alone(own, other, &mut declared);
                if has_interpreter {
                    let units = results.map(|result| kernels_of(result));
                    let kernels = units[at].difference(&units[1 - at]).map(|unit| unit.to_string());
                    let (meant, rest): (Vec<_>, _) =
                        kernels.partition(|unit| is_declared(side.declared, unit));
                    declared.extend(meant);
                    alone.extend(rest);
                }
                gaps.extend(side.unseen(&alone));
                gaps.extend(
                    limits.metrics().iter().filter_map(|at| side.unmeasured(own, other, at)),
                );
            }
        } else {
            self.check_process_counts(base, new, &sides, &mut gaps, &mut declared);
        }
        let is_held = !limits.rules.is_empty() && !limits.ignored.contains(COVERAGE);
        if is_held { &mut self.problems } else { &mut self.warnings }.extend(gaps);
        if declared.is_empty() {
            return Comparable::AllUnits;
        }
        self.warnings.push(format!(
            "added or removed on purpose: {}; only the units that both sides have are compared",
            some_of(&declared)
        ));
        Comparable::SharedUnits
    }

    /// A result of the first release knows only how many processes it saw.
    fn check_process_counts(
        &mut self,
        base: &Report,
        new: &Report,
        sides: &[Side; 2],
        gaps: &mut Vec<String>,
        declared: &mut Vec<String>,
    ) {
        for (side, report, other) in [(&sides[0], base, new), (&sides[1], new, base)] {
            if report.coverage().is_none() && other.coverage().is_some() {
                self.notes.push(format!(
                    "{} does not record its inputs, as an earlier actprof wrote it, so only the number \
                     of compiler processes is checked; measure it again for the full check",
                    side.name
                ));
            }
            if other.processes == 0 || report.processes <= other.processes {
                continue;
            }
            if side.declared.is_empty() {
                let count = report.processes - other.processes;
                gaps.extend(side.unseen(&[format!("{count} of {} processes", report.processes)]));
            }
            declared.extend_from_slice(side.declared);
        }
    }
}

impl Side<'_> {
    /// The compiles that the other side lacks. Those that the user named go to `declared`.
    fn compiles_alone(
        &self,
        own: &Coverage,
        other: &Coverage,
        declared: &mut Vec<String>,
    ) -> Vec<String> {
        let mut alone = vec![];
        for (input, compiles) in own {
            let (name, seen) = (view::input(input, compiles), other.get(input));
            match seen.map_or(0, |seen| seen.processes) {
                seen if seen >= compiles.processes => {}
                _ if is_declared(self.declared, input) => declared.push(name),
                0 => alone.push(name),
                seen => alone.push(format!("{name} ({} times against {seen})", compiles.processes)),
            }
        }
        alone
    }

    fn unseen(&self, alone: &[String]) -> Option<String> {
        (!alone.is_empty()).then(|| {
            format!(
                "{} saw compiles that {} did not: {}; {CACHE_ADVICE}, or name what is meant to \
                 differ with {}",
                self.name,
                self.other,
                some_of(alone),
                self.flag
            )
        })
    }

    /// The inputs for which more of the other side's processes lack `metric`.
    fn unmeasured(&self, own: &Coverage, other: &Coverage, metric: &str) -> Option<String> {
        let lacking =
            |compiles: &Compiles| compiles.processes.saturating_sub(compiles.with(metric));
        let lacks = |(input, compiles): (&String, &Compiles)| {
            let theirs = other.get(input)?;
            (theirs.with(metric) < compiles.with(metric) && lacking(theirs) > lacking(compiles))
                .then(|| view::input(input, compiles))
        };
        let inputs: Vec<_> = own.iter().filter_map(lacks).collect();
        (!inputs.is_empty()).then(|| {
            let (side, inputs) = (self.other, some_of(&inputs));
            format!(
                "{side} did not measure {metric} in every compile of {inputs}; its warnings say why"
            )
        })
    }
}
