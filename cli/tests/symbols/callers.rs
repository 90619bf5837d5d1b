//! Callers, callees and lines, from counts and from samples.

use super::*;
use std::cmp::Ordering;
use std::collections::BTreeMap;

const CALLS_SOURCE: &str = "calls_host.cpp";
const OWN: &str = "self_instructions";
/// Three units of forty rounds.
const ROUNDS: i64 = 120;

fn calls_host(flags: &[&str]) -> String {
    build_host(CALLS_SOURCE, &[&["-O2", "-fcf-protection=none"], flags].concat())
}

/// `FILE:LINE` of the fixture's line with that comment.
fn line_of(source: &str, comment: &str) -> String {
    let path = repository("cli/tests/fixtures").join(source);
    let line =
        std::fs::read_to_string(&path).unwrap().lines().position(|line| line.contains(comment));
    format!("{}:{}", path.display(), line.unwrap() + 1)
}

/// One metric of a report's rows, by name without parameters.
fn column(scratch: &Scratch, arguments: &[&str], metric: &str) -> BTreeMap<String, i64> {
    let listing = json(scratch, &[&["report"], arguments].concat());
    let mut sums = BTreeMap::<String, i64>::new();
    for row in listing["rows"].as_array().unwrap() {
        let Some(value) = row["metrics"][metric].as_i64() else { continue };
        *sums
            .entry(row["name"].as_str().unwrap().split('(').next().unwrap().into())
            .or_default() += value;
    }
    sums
}

fn by_name<const N: usize>(values: [(&str, i64); N]) -> BTreeMap<String, i64> {
    values.map(|(name, value)| (name.into(), value)).into()
}

/// The total of each function by `callgrind_annotate`, without its calls to itself.
fn annotated_totals(scratch: &Scratch, file: &str) -> BTreeMap<String, i64> {
    let command = ["callgrind_annotate", "--inclusive=yes", "--threshold=100", "--auto=no", file];
    let ran = scratch.plain(&command).expect(0);
    let mut totals = BTreeMap::<String, i64>::new();
    for (count, function) in
        ran.stdout.lines().filter_map(|line| line.trim_start().split_once("%)  "))
    {
        let name = function.split_once(':').map_or(function, |(_file, name)| name);
        let count = count.split(' ').next().unwrap().replace(',', "").parse::<i64>().unwrap();
        if !name.contains("'2") {
            let total = totals
                .entry(name.split('(').next().unwrap().split(" [").next().unwrap().into())
                .or_default();
            *total = count.max(*total);
        }
    }
    totals
}

#[test]
#[ignore = "needs a C++ compiler"]
fn calls_and_lines_are_exact_and_totals_near_callgrind_s_under_both_counters() {
    let (scratch, host) = (Scratch::new(), calls_host(&[]));
    let (mut oracle, mut of_inlined) = (BTreeMap::<String, i64>::new(), None);
    for flag in ["--callgrind=fold", "--instructions=fold"] {
        let whole = scratch.profile(&[flag], &[&host]).metric("fold", "instructions").unwrap();
        let callers = |symbol| column(&scratch, &["--callers", symbol], "calls");
        let expected = [
            ("catcher", ROUNDS),
            ("recurse", 21 * ROUNDS),
            ("runPass", ROUNDS / 2),
            ("tailCall", ROUNDS * 3 / 2),
            ("thrower", ROUNDS),
        ];
        assert_eq!(callers("spin"), by_name(expected), "{flag}");
        assert_eq!(callers("recurse"), by_name([("recurse", 20 * ROUNDS), ("runPass", ROUNDS)]));
        assert_eq!(
            (callers("malloc")["collectUses"], callers("malloc")["rewrite"]),
            (30 * ROUNDS, 200 * ROUNDS)
        );
        assert_eq!(
            column(&scratch, &["--callees=rewrite"], "calls"),
            by_name([("free", 200 * ROUNDS), ("malloc", 200 * ROUNDS)])
        );
        let sites = column(&scratch, &["--callers=malloc", "--by=line"], "calls");
        assert_eq!(sites[&line_of(CALLS_SOURCE, "that allocates")], 30 * ROUNDS);
        let lines = column(&scratch, &["--by=line"], OWN);
        // The line also sets up its loop, in as many instructions as Callgrind finds.
        let on_line = lines[&line_of(CALLS_SOURCE, "of inlinedSpin")];
        assert!(on_line > 3 * 500 * ROUNDS && on_line == *of_inlined.get_or_insert(on_line));

        let annotated = annotated_totals(&scratch, "actprof-out/callgrind/fold.out");
        if oracle.is_empty() {
            oracle = annotated.clone();
        }
        let totals = column(&scratch, &["--by=symbol"], "instructions");
        for name in ["spin", "tailCall", "recurse", "collectUses", "rewrite"] {
            for total in [totals[name], annotated[name]] {
                assert!(
                    (total - oracle[name]).abs() < whole / 50,
                    "{flag} {name}: {total}, {}",
                    oracle[name]
                );
            }
        }
    }
    // The handler of an exception runs in the function that catches, and not under the one that threw.
    let (under, totals) = (
        column(&scratch, &["--callers=spin"], "instructions"),
        column(&scratch, &["--by=symbol"], "instructions"),
    );
    for (caller, turns) in [("catcher", 2000), ("thrower", 3000)] {
        assert!((under[caller] - 2 * turns * ROUNDS).abs() < totals["runPass"] / 100, "{under:?}");
    }
    let inlined = Symbols::of(&scratch, &[]).row("inlinedSpin").clone();
    assert_eq!((&inlined["inlined"], &inlined["metrics"][OWN]), (&true.into(), &of_inlined.into()));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn two_runs_draw_the_same_flamegraph_with_callers() {
    let (scratch, host) = (Scratch::new(), calls_host(&[]));
    let [first, second] = [(); 2].map(|()| {
        scratch.profile(&["--instructions=fold"], &[&host]);
        scratch.actprof(&["report", "--flamegraph=counts.svg"]).expect(0);
        scratch.read("counts.svg")
    });
    assert!(first == second && first.matches("<title>spin (").count() >= 5);
    let listing = Symbols::of(&scratch, &[]).0;
    assert_eq!(listing["estimated"], serde_json::json!(["instructions"]));
    let of_unit = Symbols::of(&scratch, &["--select=fold@g"]);
    assert!(
        of_unit.row("spin")["metrics"]["calls"].is_null()
            && of_unit.notes().contains("not by unit")
    );
    scratch.actprof(&["report", "--callers=spi"]).expect_refusal("did you mean spin");
    scratch.actprof(&["report", "--callers=spin", "--by=unit"]).expect_refusal("native functions");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_loop_of_allocations_is_blamed_on_its_helper_and_line() {
    let scratch = Scratch::new();
    for (dir, flags) in [("base", &[][..]), ("new", &["-DPLANTED"])] {
        scratch.run(&["--instructions=fold", "-o", dir], &[&calls_host(flags)]).expect(0);
    }
    let change = &json(&scratch, &["diff", "base", "new"])["changes"][0];
    assert_eq!((&change["name"], &change["units"][0]["unit"]), (&"fold".into(), &"g".into()));
    let line = line_of(CALLS_SOURCE, "The planted line");
    for first in [&change["symbols"][0], &change["units"][0]["symbols"][0]] {
        assert_eq!(
            (&first["name"], &first["source"]),
            (&"collectUses".into(), &line.clone().into()),
            "{change:#}"
        );
    }
    let table = scratch.actprof(&["diff", "base", "new"]).stdout;
    let first = table.lines().find(|row| row.contains(CALLS_SOURCE)).unwrap();
    assert!(
        first.contains(" g ") && first.contains("collectUses") && first.ends_with(&line),
        "{table}"
    );

    // An earlier release stored no callers, and a history may keep none.
    std::fs::remove_file(scratch.path("base/calls-instructions.jsonl.gz")).unwrap();
    let diff = json(&scratch, &["diff", "base", "new"]);
    let symbols = diff["changes"][0]["symbols"].as_array().unwrap();
    assert!(
        symbols
            .iter()
            .all(|symbol| symbol["estimated"].is_null() && symbol["name"] != "inlinedSpin")
    );
    assert!(diff["notes"].to_string().contains("without callers"), "{diff:#}");
    scratch.actprof(&["report", "base", "--callers=spin"]).expect_refusal("without their callers");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn an_address_shows_with_its_nearest_named_caller() {
    let scratch = Scratch::new();
    let host = calls_host(&["-Wl,--export-dynamic-symbol=_Z7runPassPKc"]);
    scratch.profile(&["--instructions=fold"], &[&stripped(&scratch, &host, "cc1")]);
    let symbols = Symbols::of(&scratch, &[]);
    assert_eq!(symbols.row("cc1+0x")["under"], "runPass");
    scratch.actprof(&["report", "--by=line"]).expect_refusal("with -g");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn samples_have_callers_and_lines_too() {
    let scratch = Scratch::new();
    scratch.profile(&["--flamegraph=*"], &[&host(&[]), "in.c", "30000000"]);
    let symbols = Symbols::of(&scratch, &[]);
    let lines = column(&scratch, &["--by=line"], "self_samples");
    assert_eq!(
        lines[&line_of(SOURCE, "The line of")],
        symbols.sum("inlinedHelper", "self_samples")
    );
    let callers = Symbols(json(&scratch, &["report", "--callers=rankOperands"]));
    assert_eq!(callers.rows().len(), 1);
    assert_eq!(callers.sum("runPass", "samples"), symbols.sum("rankOperands", "samples"));
}

/// Callgrind runs the compiler at other addresses, which moves what hashing and allocating cost. So
/// the calls are compared for the functions that ran the same instructions under both counters. The
/// zone is the whole process, since Callgrind counts calls outside its zones too.
fn compare_with_callgrind(scratch: &Scratch, command: &[String]) {
    let [theirs, ours] = ["--callgrind", "--instructions"].map(|flag| {
        let whole = scratch.profile(&[flag, "process:*"], command).metric("*", OWN).unwrap();
        let file = format!("actprof-out/callgrind/{}", scratch.list("actprof-out/callgrind")[0]);
        let totals = match flag {
            "--callgrind" => annotated_totals(scratch, &file),
            _ => column(scratch, &["--by=symbol"], "instructions"),
        };
        (whole, totals, [OWN, "calls"].map(|metric| column(scratch, &["--by=symbol"], metric)))
    });
    // The two counters spell templates differently.
    let is_compared =
        |name: &&String| name.starts_with(['c', 'l', 'm']) && !name.contains(['<', '+']);
    let (mut large, mut equal, mut more) = (0, 0, vec![]);
    for name in ours.1.keys().filter(is_compared) {
        if theirs.2[0].get(name) != ours.2[0].get(name) {
            continue;
        }
        if let Some(calls) = ours.2[1].get(name).filter(|&&calls| calls > 100) {
            match theirs.2[1][name].cmp(calls) {
                Ordering::Equal => equal += 1,
                Ordering::Greater => more.push(name),
                Ordering::Less => panic!("{name}: {} and {calls}", theirs.2[1][name]),
            }
        }
        if let Some(total) = theirs.1.get(name).filter(|&&total| total > theirs.0 / 100) {
            let difference = *total as f64 / theirs.0 as f64 - ours.1[name] as f64 / ours.0 as f64;
            assert!(
                difference.abs() < 0.02,
                "{name}: {total} of {}, {} of {}",
                theirs.0,
                ours.1[name],
                ours.0
            );
            large += 1;
        }
    }
    // Callgrind also counts the calls that actprof makes, and the jumps that it adds.
    assert!(more.len() <= equal / 50, "{more:?} beside {equal}");
    assert!(large >= 5 && equal >= 20, "{large} totals, {equal} numbers of calls");
}

#[test]
#[ignore = "needs MLIR 22"]
fn the_calls_and_totals_of_mlir_opt_agree_with_callgrind() {
    let scratch = Scratch::new();
    compare_with_callgrind(&scratch, &scratch.workload(2, false));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_calls_and_totals_of_clang_agree_with_callgrind() {
    let source = repository("examples/primes.c").display().to_string();
    // Callgrind would also count actprof's own work on each of LLVM's passes.
    let command = [llvm_tool("clang"), "-fsyntax-only".into(), source];
    compare_with_callgrind(&Scratch::new(), &command);
}

#[test]
fn without_callers_the_functions_have_the_same_counts() {
    let (scratch, compile) = (Scratch::new(), scripted("pass a f spin 1000 print x end"));
    let own = |flags: &[&str]| {
        scratch.profile(flags, &compile);
        let has_calls = scratch.path("actprof-out/calls-instructions.jsonl.gz").exists();
        (column(&scratch, &["--by=symbol"], OWN)["spin"], has_calls)
    };
    let (spin, has_calls) = own(&["--instructions=a"]);
    assert!(spin > 3000 && has_calls);
    assert_eq!(own(&["--instructions=a", "--no-callers"]), (spin, false));
    scratch.actprof(&["report", "--callers=spin"]).expect_refusal("--no-callers");
}
