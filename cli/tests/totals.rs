//! Work counts once, however actions nest, recur, and spread over threads and processes.
#![allow(clippy::unwrap_used)]

mod support;
use serde_json::Value;
use std::collections::BTreeMap;
use std::time::Instant;
use support::*;

const EVERYTHING: [&str; 2] = ["*", "process:*"];

/// The word of a script that runs another scripted compiler through a shell.
fn child(script: &str) -> String {
    format!("shell {}", scripted(script).join(" ").replace('%', "%25").replace(' ', "%20"))
}

/// Makes random scripts from few names and units, so that actions often run inside themselves.
struct Scripts {
    random: oorandom::Rand32,
    has_threads: bool,
    /// For each name, the turns of `spin` that run directly in an action of that name.
    turns: BTreeMap<&'static str, i64>,
}

impl Scripts {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.rand_range(0..choices.len() as u32) as usize]
    }

    fn pass(&mut self, depth: u32, may_start_threads: bool) -> String {
        let (name, unit) = (self.pick(&["a", "b", "c"]), self.pick(&["f", "g"]));
        let turns = self.random.rand_range(1..20) * 100_000;
        *self.turns.entry(name).or_default() += i64::from(turns);
        format!("pass {name} {unit} spin {turns} {}end ", self.steps(depth, may_start_threads))
    }

    /// Only a process's first thread starts others, and it does not fork while they run.
    fn steps(&mut self, depth: u32, is_alone: bool) -> String {
        let Some(depth) = depth.checked_sub(1) else { return String::new() };
        let step = |_| match self.random.rand_range(0..8) {
            0 if is_alone => format!("fork {}end ", self.pass(depth, true)),
            1 if is_alone => child(self.pass(depth, true).trim_end()) + " ",
            2 if is_alone && self.has_threads => {
                format!("thread {}end {}join ", self.pass(depth, false), self.pass(depth, false))
            }
            _ => self.pass(depth, is_alone),
        };
        (0..2).map(step).collect()
    }
}

fn sum(rows: &[Value], metric: &str) -> i64 {
    rows.iter().filter_map(|row| row["metrics"][metric].as_i64()).sum()
}

/// Checks every view of the last result, whole and for each selection.
fn expect_nothing_over(scratch: &Scratch, metric: &str, whole: i64, script: &str) {
    for select in ["*:*", "a", "b@f", "process:*"] {
        for view in ["action", "unit", "function", "file"] {
            let show =
                |format| scratch.actprof(&["report", "--by", view, "--select", select, format]);
            let json: Value =
                serde_json::from_str(&show("--format=json").expect(0).stdout).unwrap();
            let rows = json["actions"].as_array().or(json["rows"].as_array()).unwrap();
            let totals = rows.iter().filter_map(|row| row["metrics"][metric].as_i64());
            let largest = totals.max();
            assert!(
                largest.unwrap_or(0) <= whole,
                "{select} by {view}: {largest:?} of {whole}\n{script}"
            );
            let table = show("--format=table").expect(0).stdout;
            let mut shares =
                table.lines().filter_map(|line| line.split_once('%')?.0.trim().parse().ok());
            assert!(shares.all(|share: f64| share <= 100.0), "{table}{script}");
        }
    }
}

#[test]
fn self_amounts_sum_to_the_whole_and_with_one_thread_nothing_exceeds_it() {
    let seeds = std::env::var("STRESS_RUNS").map_or(6, |runs| runs.parse().unwrap());
    for seed in 0..seeds {
        let has_threads = seed % 3 == 2;
        let mut scripts =
            Scripts { random: oorandom::Rand32::new(seed), has_threads, turns: BTreeMap::new() };
        let (scratch, script) = (Scratch::new(), scripts.steps(4, true));
        let compiler = scripted(script.trim_end());
        let rows_of = |report: &Report| report.0["actions"].as_array().unwrap().clone();

        let start = Instant::now();
        let report = scratch.profile(&EVERYTHING.map(|at| ["--time", at]).concat(), &compiler);
        let clock = start.elapsed().as_nanos() as i64;
        let whole = report.metric("*", "self_wall_ns").unwrap();
        let processes =
            Vec::from_iter(rows_of(&report).into_iter().filter(|row| row["kind"] == "process"));
        assert_eq!(whole, sum(&processes, "wall_ns"), "{script}");
        for row in rows_of(&report) {
            let [own, total] =
                ["self_wall_ns", "wall_ns"].map(|name| row["metrics"][name].as_i64().unwrap());
            assert!(0 <= own && own <= total, "{row}\n{script}");
        }
        if !has_threads {
            assert!(whole <= clock, "{whole} ns in {clock} ns\n{script}");
            expect_nothing_over(&scratch, "wall_ns", whole, &script);
        }

        let report =
            scratch.profile(&EVERYTHING.map(|at| ["--instructions", at]).concat(), &compiler);
        let whole = report.metric("*", "self_instructions").unwrap();
        for (name, turns) in scripts.turns {
            // The compiler reads its script and starts processes in far fewer instructions than it spins.
            let (own, spun) = (report.metric(name, "self_instructions").unwrap(), 3 * turns);
            assert!(spun <= own && own < spun + spun / 4, "{name}: {own} for {spun}\n{script}");
        }
        expect_nothing_over(&scratch, "instructions", whole, &script);
    }
}

#[test]
fn an_action_inside_itself_counts_once_in_each_row_and_once_in_its_total() {
    let scratch = Scratch::new();
    let script = "pass a f spin 1000000 pass b f spin 2000000 pass a unselected \
                  pass a g spin 4000000 pass a g spin 8000000 end end end end end";
    let flags = ["--instructions=*", "--instructions=!a@unselected", "--count=*"];
    let report = scratch.profile(&flags, &scripted(script));
    let millions = |row| report.metric(row, "instructions").unwrap() / 3_000_000;
    assert_eq!(["a@f", "a@g", "b"].map(millions), [15, 12, 14]);
    for (select, expected) in [("a", 15), ("a@f", 15), ("a@g", 12)] {
        let ran = scratch.actprof(&["report", "--by=action", "--format=json", "--select", select]);
        let totals = Report(serde_json::from_str(&ran.expect(0).stdout).unwrap());
        assert_eq!(totals.metric("a", "instructions").unwrap() / 3_000_000, expected, "{select}");
    }
    let diff = scratch.actprof(&["diff", "actprof-out", "actprof-out", "--format=json"]).expect(0);
    let diff: Value = serde_json::from_str(&diff.stdout).unwrap();
    assert_eq!(diff["changes"][0]["new"].as_i64().unwrap() / 3_000_000, 15, "{diff}");
    assert!(!scratch.actprof(&["report", "--by=unit"]).expect(0).stdout.contains("overlap"));
}

#[test]
fn an_allocation_in_a_recursive_action_counts_once() {
    let count = |depth: usize| {
        let script = "pass a f ".repeat(depth) + "print x" + &" end".repeat(depth);
        Scratch::new()
            .profile(&["--heap=a"], &scripted(&script))
            .metric("a", "alloc_count")
            .unwrap()
    };
    assert!(count(1) > 0);
    assert_eq!(count(300), count(1));
}

#[test]
fn waiting_for_a_timed_child_is_no_time_but_waiting_for_another_program_is() {
    const NAP_NS: i64 = 300_000_000;
    let nap = "shell sleep%200.3";
    let sleeper = format!("pass inner f {nap} end");
    let both = format!("shell {0}%20&%20{0};wait", child(&sleeper).trim_start_matches("shell "));
    for (wait, sleepers) in [(child(&sleeper), 1), (format!("fork {sleeper} end"), 1), (both, 2)] {
        for selectors in [&EVERYTHING[..], &EVERYTHING[..1]] {
            let flags: Vec<_> = selectors.iter().flat_map(|at| ["--time", at]).collect();
            let compiler = scripted(&format!("pass outer f {wait} {nap} end"));
            let (scratch, start) = (Scratch::new(), Instant::now());
            let report = scratch.profile(&flags, &compiler);
            let clock = start.elapsed().as_nanos() as i64;
            let [outer, inner] =
                ["outer", "inner"].map(|name| report.metric(name, "wall_ns").unwrap());
            assert!(inner >= sleepers * NAP_NS, "{wait}: {inner}");
            assert!(
                outer >= NAP_NS * 99 / 100 && outer + NAP_NS <= clock,
                "{wait}: {outer} of {clock}"
            );
        }
    }
}

#[test]
fn a_compile_that_a_build_gives_to_another_actprof_makes_the_outer_run_incomplete() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass a f end").join(" "));
    let outer = |script: String| {
        scratch.profile(&["--count=a"], &["sh", "-c", &format!("{compiler}; {script}")])
    };

    let report = outer(format!("{ACTPROF} run --strict -o inner --time a -- {compiler}"));
    report.expect_warning("under an actprof of its own");
    assert!(!report.is_complete() && scratch.report_in("inner").count("a", "runs") == 1);

    let report = outer(format!("ACTPROF='--time b' {compiler}"));
    report.expect_warning("set ACTPROF to `--time b`");
    assert!(!report.is_complete());

    assert!(outer(format!("{ACTPROF} run -o inner -- true; {ACTPROF} report inner")).is_complete());
}

#[test]
fn a_handler_that_warns_without_end_keeps_a_hundred_warnings_and_hides_no_other() {
    let scratch = Scratch::new();
    scratch.write(
        "noisy.c",
        "#include <actprof_handler.h>\n#include <stdio.h>\n\
         static void end(actprof_event *event) { char text[40]; for (int i = 0; i < 200000; i++) \
         sprintf(text, \"remark %d\", i / 2), event->warn(event, text); }\n\
         const actprof_handler actprof_handler_v1 = {.end = end};",
    );
    let include = format!("-I{}", repository("plugins/handler/include").display());
    scratch.plain(&["cc", "-shared", "-fPIC", &include, "noisy.c", "-o", "noisy.so"]).expect(0);
    let compiler = scripted(&format!("pass a f end pass a {} end", "long".repeat(2000)));
    let report = scratch.profile(&["--handler=a=./noisy.so"], &compiler);
    assert_eq!(report.warnings().iter().filter(|warning| warning.contains("remark")).count(), 100);
    report.expect_warning("the rest are left out");
    report.expect_warning("names are cut");
    assert!(report.is_complete());
}
