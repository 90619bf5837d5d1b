//! `--callgrind` under the real Valgrind, on a compiler whose instruction counts are known.
#![allow(clippy::unwrap_used)]

mod support;
use support::*;

/// The scripted compiler's interpreter and an unoptimised actprof add this much at most to a zone.
const SLACK: i64 = 200_000;

#[track_caller]
fn assert_millions(count: Option<i64>, millions: i64) {
    assert!(
        (-10..SLACK).contains(&(count.unwrap() - millions * 1_000_000)),
        "{count:?} for {millions} million"
    );
}

/// The total, and the count of `spin`, as `callgrind_annotate` reads them.
fn annotate(scratch: &Scratch, file: &str) -> [Option<i64>; 2] {
    let ran = scratch.plain(&["callgrind_annotate", "--auto=no", file]).expect(0);
    assert_eq!(ran.stderr, "");
    ["PROGRAM TOTALS", ":spin"].map(|title| {
        ran.stdout
            .lines()
            .find(|line| line.contains(title))?
            .split_whitespace()
            .next()?
            .replace(',', "")
            .parse()
            .ok()
    })
}

#[test]
fn only_selected_work_counts_under_nesting_and_threads() {
    let script = "spin 5000000 thread pass b f spin 9000000 end pass a g spin 2000000 end end \
                  pass a f spin 1000000 pass a h spin 3000000 end spin 1000000 end pass b f spin 5000000 end join";
    let scratch = Scratch::new();
    let report = scratch.profile(&["--strict", "--callgrind", "a"], &scripted(script));
    assert_millions(report.metric("a@f", "instructions"), 15);
    assert_millions(report.metric("a@f", "self_instructions"), 6);
    assert_millions(report.metric("a@g", "instructions"), 6);
    assert_millions(report.metric("a@h", "instructions"), 9);
    assert_millions(report.metric("a@f", "overlap_instructions"), 9);
    assert_eq!(report.rows("a@g")[0]["metrics"].as_object().unwrap().len(), 2);

    let [total, spin] = annotate(&scratch, "actprof-out/callgrind/a.out");
    assert_eq!(total, report.metric("a", "self_instructions"));
    assert_millions(spin, 21);
}

#[test]
fn a_zone_costs_the_same_each_time() {
    let report =
        Scratch::new().profile(&["--callgrind", "a"], &scripted("times 5 pass a u%n end end"));
    let counts: Vec<_> =
        (0..5).map(|unit| report.metric(&format!("a@u{unit}"), "instructions").unwrap()).collect();
    assert_eq!(counts, [counts[0]; 5]);
}

#[test]
fn meeting_a_new_name_is_no_part_of_the_zone_around_it() {
    let script = "pass a new times 100 pass n%n f end end end \
                  pass a known times 100 pass n0 f%n end end end";
    let report = Scratch::new().profile(&["--callgrind", "a"], &scripted(script));
    let [new, known] = ["a@new", "a@known"].map(|row| report.metric(row, "instructions").unwrap());
    assert!((new - known).abs() < known / 20, "{new} {known}");
}

#[test]
fn no_call_costs_more_than_the_profile_after_instrumentation_has_restarted() {
    let scratch = Scratch::new();
    let report = scratch.profile(&["--callgrind", "a"], &scripted("times 3 pass a f end end"));
    let profile = scratch.read("actprof-out/callgrind/a.out");
    let cost = |line: &str| line.split_once(' ')?.1.parse::<u64>().ok();
    let highest = profile.lines().filter_map(cost).max();
    assert_eq!(highest, report.metric("a", "instructions").map(i64::cast_unsigned));
}

#[test]
fn a_child_neither_doubles_nor_overwrites_its_parent() {
    let script = "pass a f spin 2000000 split pass b f spin 1000000 end end";
    let report = Scratch::new().profile(&["--strict", "--callgrind", "*"], &scripted(script));
    assert_millions(report.metric("a", "self_instructions"), 6);
    assert_millions(report.metric("b", "instructions"), 6);
}

#[test]
fn a_build_and_a_later_append_add_up_and_other_programs_run_natively() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass a f spin 1000000 end"));
    let build =
        format!("{0} & {0}; wait; grep -c vgpreload /proc/self/maps; true", compiler.join(" "));
    assert_eq!(scratch.run(&["--callgrind", "a"], &["sh", "-c", &build]).expect(0).stdout, "0\n");
    let report = scratch.profile(&["--append", "--callgrind", "a"], &compiler);
    assert_millions(report.metric("a", "instructions"), 9);
    assert_eq!(
        annotate(&scratch, "actprof-out/callgrind/a.out")[0],
        report.metric("a", "instructions")
    );
}

#[test]
fn awkward_names_get_a_count_and_a_profile_each() {
    let scratch = Scratch::new();
    let names = ["x%0atotals:%209", "x%20totals:%209", "../up", "n%00ul%25", "bad%ff"];
    let script = names.map(|name| format!("pass {name} {name} spin 1000000 end")).join(" ");
    let report = scratch.profile(
        &["--strict", "--callgrind", "*", "-o", "actprof-out/../actprof-out"],
        &scripted(&script),
    );
    report
        .rows("*")
        .iter()
        .for_each(|row| assert_millions(row["metrics"]["instructions"].as_i64(), 3));
    let files = scratch.list("actprof-out/callgrind");
    assert_eq!((files.len(), report.rows("*").len()), (names.len(), names.len()));
    files.iter().for_each(|file| {
        assert_millions(annotate(&scratch, &format!("actprof-out/callgrind/{file}"))[0], 3)
    });
}

#[test]
fn times_under_valgrind_are_left_out_and_that_is_said_first() {
    let scratch = Scratch::new();
    let ran =
        scratch.run(&["--time", "a", "--callgrind", "a"], &scripted("pass a f end")).expect(0);
    assert!(
        ran.stderr.starts_with("actprof: warning: --time would measure Valgrind"),
        "{}",
        ran.stderr
    );
    assert!(
        scratch.report().metric("a", "wall_ns").is_none()
            && scratch.report().metric("a", "instructions").is_some()
    );
}

#[test]
fn forked_attempts_are_counted() {
    let report = Scratch::new().profile(
        &["--strict", "--repeat", "a=4", "--callgrind", "a"],
        &scripted("pass a f spin 1000000 end"),
    );
    assert_millions(report.metric("a", "instructions"), 12);
}

#[test]
fn runs_of_one_name_need_no_dumps_and_leave_no_growing_files() {
    let scratch = Scratch::new();
    let compiler = scripted("times 600 pass a f spin 500 end end").join(" ");
    let build = format!(
        "{compiler}; du -sk \"$ACTPROF_WORK\"; cat \"$ACTPROF_WORK\"/*.callgrind | grep -c ^totals"
    );
    let ran = scratch.run(&["--strict", "--callgrind", "a"], &["sh", "-c", &build]).expect(0);
    let numbers: Vec<u64> =
        ran.stdout.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(matches!(numbers[..], [..1500, 2]), "{}", ran.stdout);
    let [total, spin] = annotate(&scratch, "actprof-out/callgrind/a.out");
    assert_eq!(total, scratch.report().metric("a", "instructions"));
    assert!((890_000..910_000).contains(&spin.unwrap()));
}

#[test]
fn names_that_alternate_too_often_keep_their_counts_and_share_one_profile() {
    let scratch = Scratch::new();
    let script = "times 160 pass a f spin 5000 end pass b f spin 11250 end end";
    let report = scratch.profile(&["--strict", "--callgrind", "*"], &scripted(script));
    let [a, b] = ["a", "b"].map(|name| report.metric(name, "instructions").unwrap());
    assert!((b - a - 3_000_000).abs() < 20_000, "{a} {b}");
    assert_eq!(scratch.list("actprof-out/callgrind"), ["all.selected.out"]);
    assert_eq!(annotate(&scratch, "actprof-out/callgrind/all.selected.out")[0], Some(a + b));
}
