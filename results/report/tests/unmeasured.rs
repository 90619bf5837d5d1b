//! No gate passes on work that was not measured.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use actprof_core::{Action, Handler, Outcome, Sink, Site, Stack};
use actprof_results::{Folder, Ledger, read_ledgers};
use oorandom::Rand32;
use serde_json::Value;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

#[derive(Clone, Debug)]
struct Compile {
    input: String,
    units: Vec<String>,
    /// The job of the build that it is part of. Each job is a result folder.
    job: u32,
    cost: Option<i64>,
}

struct Cost(Option<i64>);

impl Handler for Cost {
    fn end(&self, action: &Action, _: Outcome) {
        self.0.into_iter().for_each(|cost| action.record("cost", cost));
    }
}

fn compile(input: &str, units: &[&str], cost: i64) -> Compile {
    let units = units.iter().map(|&unit| unit.into()).collect();
    Compile { input: input.into(), units, job: 0, cost: Some(cost) }
}

fn program(dir: &Path, arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_actprof-report"));
    let output = command.args(arguments).current_dir(dir).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

/// Records the compiles in real ledgers, and sums the jobs as `report` does into `SIDE.json`.
fn measure(dir: &Path, side: &str, compiles: &[Compile]) {
    let jobs = [0, 1].map(|job| format!("{side}-{job}"));
    for (job, name) in (0..).zip(&jobs) {
        let folder = Folder::open(&dir.join(name), &[], false).unwrap();
        for compile in compiles.iter().filter(|compile| compile.job == job) {
            let ledger = Arc::new(Ledger::create(folder.work()).unwrap());
            ledger.note("input", &compile.input);
            let stack = Stack::builder().with(Cost(compile.cost)).sink(ledger.clone()).build();
            compile.units.iter().for_each(|unit| _ = stack.hook(Site::pass("a")).run(unit, || ()));
            ledger.mark_finished();
        }
        let report = read_ledgers(folder.work(), None).unwrap().report;
        folder.add(report, |_, _| {}).1.unwrap();
    }
    let sum = program(dir, &["report", &jobs[0], &jobs[1], "--format=json"]).1;
    std::fs::write(dir.join(format!("{side}.json")), sum).unwrap();
}

fn gate_in(dir: &Path, flags: &[&str]) -> (i32, String, String) {
    program(dir, &[&["diff", "base.json", "new.json", "--max=cost=1%"], flags].concat())
}

fn gate(base: &[Compile], new: &[Compile], flags: &[&str]) -> (i32, String) {
    let dir = tempfile::tempdir().unwrap();
    measure(dir.path(), "base", base);
    measure(dir.path(), "new", new);
    let (code, _, stderr) = gate_in(dir.path(), flags);
    (code, stderr)
}

#[test]
fn no_gate_passes_when_random_processes_or_metrics_are_missing() {
    for seed in 0..100 {
        let mut random = Rand32::new(seed);
        let mut below = |end: usize| random.rand_range(0..end as u32) as usize;
        // Few names, so that processes often share an input or a unit.
        let whole: Vec<_> = (0..2 + below(4))
            .map(|_| Compile {
                input: format!("{}.c", below(4)),
                units: (0..1 + below(2)).map(|_| format!("f{}", below(5))).collect(),
                job: below(2) as u32,
                cost: Some(1 + below(100) as i64),
            })
            .collect();
        let mut sides = [whole.clone(), whole.clone()];
        let (side, at) = (below(2), below(whole.len()));
        match below(5) {
            0 => {
                assert_eq!(gate(&whole, &whole, &[]), (0, String::new()), "seed {seed}");
                continue;
            }
            1 => sides[side][at].cost = None,
            2 => sides.iter_mut().for_each(|side| side[at].cost = None),
            3 => drop(sides[side].remove(at)),
            // As many processes on both sides, but not the same ones.
            _ => sides[side][at].input = "other.c".into(),
        }
        if below(3) == 0 {
            let at = below(sides[1 - side].len());
            sides[1 - side][at].cost = None;
        }
        assert_eq!(gate(&sides[0], &sides[1], &[]).0, 2, "seed {seed}: {sides:#?}");
    }
}

#[test]
fn a_missing_compile_is_named_and_one_that_is_meant_hides_no_growth() {
    let (a, b) = (compile("src/a.c", &["f"], 100), compile("src/b.c", &["g"], 900));
    let (both, slower) = ([a.clone(), b], [compile("src/a.c", &["f"], 110)]);
    let a = [a];
    let (code, message) = gate(&both, &slower, &[]);
    assert!(
        code == 2 && message.contains("BASE saw compiles that NEW did not: src/b.c;"),
        "{message}"
    );
    assert_eq!(gate(&both, &slower, &["--removed=b.c"]).0, 3);
    assert_eq!(gate(&both, &a, &["--removed=src/*"]).0, 0);
    assert_eq!(gate(&a, &both, &["--removed=b.c"]).0, 2);
    assert_eq!(gate(&a, &both, &["--added=b.c"]).0, 0);
    assert_eq!(gate(&both, &a, &["--ignore=coverage"]).0, 0);
}

#[test]
fn two_checkouts_of_one_build_are_comparable() {
    let build = |root| ["a.c", "lib/a.c"].map(|file| compile(&format!("{root}/{file}"), &["f"], 1));
    assert_eq!(gate(&build("/work/base"), &build("/other/place/new"), &[]).0, 0);
    assert_eq!(gate(&build("/work/base"), &build("/work/new")[..1], &[]).0, 2);
}

fn edit(path: &Path, change: impl FnOnce(&mut Value)) {
    let mut report = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    change(&mut report);
    std::fs::write(path, report.to_string()).unwrap();
}

#[test]
fn a_baseline_without_coverage_gates_on_what_both_have_with_a_note() {
    let (dir, build) = (tempfile::tempdir().unwrap(), [compile("a.c", &["f"], 100)]);
    let (dir, [base, new]) = (dir.path(), ["base.json", "new.json"].map(|at| dir.path().join(at)));
    measure(dir, "base", &build);
    measure(dir, "new", &build);
    edit(&base, |report| drop(report.as_object_mut().unwrap().remove("coverage")));
    edit(&new, |report| {
        let mut later = report["actions"][0].clone();
        later["kind"] = "phase".into();
        report["actions"].as_array_mut().unwrap().push(later);
    });
    let (code, table, _) = gate_in(dir, &[]);
    assert!(code == 0 && table.contains("BASE does not record its inputs"), "{table}");
    assert!(table.contains("left out: phase"), "{table}");
    edit(&new, |report| report["actions"][0]["metrics"]["cost"] = 200.into());
    assert_eq!(gate_in(dir, &[]).0, 3);
    edit(&base, |report| report["processes"] = 2.into());
    assert!(gate_in(dir, &[]).2.contains("1 of 2 processes"));
}

#[test]
fn a_kernel_that_an_interpreter_took_from_its_cache_is_missed() {
    let dir = tempfile::tempdir().unwrap();
    for (side, kernels) in [("base", &["add", "matmul"][..]), ("new", &["add"])] {
        measure(dir.path(), side, &[compile("model.py", kernels, 100)]);
        edit(&dir.path().join(format!("{side}.json")), |report| {
            report["coverage"]["model.py"]["programs"][0] = "python3".into();
        });
    }
    let (code, _, message) = gate_in(dir.path(), &[]);
    assert!(code == 2 && message.contains("did not: matmul"), "{message}");
    assert_eq!(gate_in(dir.path(), &["--removed=matmul"]).0, 0);
}
