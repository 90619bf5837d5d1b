//! `actprof run` around a compiler that needs no LLVM: flags, names and the result folder.
#![allow(clippy::unwrap_used)]

mod support;
use support::*;

const TWO_PASSES: &str = "pass a f print A end pass b f print B end";

#[test]
fn output_and_exit_code_pass_through_and_a_skip_takes_effect() {
    let scratch = Scratch::new();
    let ran =
        scratch.run(&["--skip", "a", "--time", "*"], &scripted(&format!("{TWO_PASSES} exit 7")));
    assert_eq!(ran.expect(7).stdout, "B\n");
    let report = scratch.report();
    assert_eq!(
        (report.count("a", "skipped"), report.count("a", "runs"), report.metric("a", "wall_ns")),
        (1, 0, None)
    );
    assert!(report.is_complete() && report.metric("b@f", "wall_ns").is_some());
    assert_eq!(report.0["exit_code"], 7);
    assert_eq!(scratch.list("actprof-out"), ["report.json"]);
}

#[test]
fn stdin_reaches_the_command_and_one_without_a_compiler_is_a_warning() {
    let scratch = Scratch::new();
    scratch.write("input", "text");
    let mut run = scratch.prepare("run", &["--strict"], &["cat"]);
    let ran = Ran::of(run.stdin(std::fs::File::open(scratch.path("input")).unwrap())).expect(4);
    assert_eq!(ran.stdout, "text");
    assert_eq!(scratch.report().warnings().len(), 1);
    scratch.report().expect_warning("no compiler was found");
}

#[test]
fn bad_usage_is_refused_before_the_compiler_starts_and_keeps_the_earlier_result() {
    let (scratch, compiler) = (Scratch::new(), scripted(TWO_PASSES));
    let earlier = scratch.profile(&[], &compiler).0;
    scratch.write("file", "");
    for (flags, cause) in [
        (["--skip", "~("], "regex"),
        (["--time", "a#0"], "counted from 1"),
        (["--time", "!a"], "excludes from nothing"),
        (["--repeat", "a=-1"], "count from 1 to"),
        (["--repeat", "a=0"], "count from 1 to"),
        (["--repeat", "a=99999999999999999999999"], "count from 1 to"),
        (["--repeat", "a"], "as in cse=100"),
        (["--tiem", "a"], "--time"),
        (["-o", "file/out"], "choose another folder"),
        (["--llvm-config", "nowhere"], "is no program"),
    ] {
        scratch.run(&flags, &compiler).expect_refusal(cause);
    }
    scratch.run(&[], &["no-such-compiler"]).expect_refusal("cannot find the program");
    Ran::of(scratch.prepare("run", &["--callgrind", "a"], &compiler).env("PATH", ""))
        .expect_refusal("install it");
    assert_eq!(scratch.report().0, earlier);
    assert_eq!(scratch.list("actprof-out"), ["report.json"]);
}

#[test]
fn a_selector_that_matches_nothing_says_why() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass canonicalize f end"));
    for (selector, advice) in
        [("canonicalise", "did you mean canonicalize"), ("canonicalize#2", "never ran with that")]
    {
        scratch.run(&["--strict", "--time", "*", "--time", selector], &compiler).expect(4);
        scratch.report().expect_warning(advice);
    }
    scratch.run(&["--strict", "--time", "CANONICALIZE"], &compiler).expect(0);
}

#[test]
fn self_times_add_up_under_nesting_and_threads() {
    let script = "thread pass a g pass a g spin 9000 end end end pass a f spin 9000 pass a f pass b f spin 9000 end end end join";
    let report = Scratch::new().profile(&["--time", "*"], &scripted(script));
    let metric = |action, name| report.metric(action, name).unwrap();
    assert_eq!(metric("b", "wall_ns"), metric("b", "self_wall_ns"));
    assert_eq!(metric("a@f", "self_wall_ns") + metric("b", "wall_ns"), metric("a@f", "wall_ns"));
    assert_eq!((report.count("a@f", "runs"), report.count("a@g", "runs")), (2, 2));

    let report = Scratch::new().profile(
        &["--time=*"],
        &scripted("pass a f spin 9000 pass b f pass c f end end pass b f end end"),
    );
    assert_eq!(report.metric("*", "self_wall_ns"), report.metric("a", "wall_ns"));
}

#[test]
fn awkward_names_get_a_row_each_and_print_as_selectors() {
    let scratch = Scratch::new();
    let names = [
        "a;b",
        "%22q%22",
        "back\\slash",
        "new%0aline",
        "n%00ul",
        "bad%ff",
        "<script>",
        "a|b",
        "n%2012",
        "%1b[31m",
        "x/y@z#1",
    ];
    let compiler = scripted(&names.map(|name| format!("pass {name} {name} end")).join(" "));
    assert_eq!(scratch.profile(&["--count", "*"], &compiler).rows("*").len(), names.len());
    assert_eq!(scratch.report().count("new\nline@new\nline", "runs"), 1);

    let table = scratch.actprof(&["report", "--by", "unit"]).expect(0).stdout;
    assert_eq!(table.lines().count(), 1 + names.len());
    assert!(!table.contains(['\0', '\x1b']));
    for line in table.lines().skip(1) {
        let cells: Vec<_> =
            line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        let skipped =
            scratch.profile(&["--skip", &format!("{}@{}", cells[1], cells[2])], &compiler);
        assert_eq!(skipped.count("*", "skipped"), 1, "{line}");
    }
}

#[test]
fn eight_runs_that_append_at_once_sum_up() {
    let scratch = Scratch::new();
    let start = |index| {
        let compiler = scripted(&format!("times 100 pass a f end end pass b{index} f end"));
        scratch
            .prepare("run", &["--append", "-q", "--time", "a", "--time", "b3"], &compiler)
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    let runs: Vec<_> = (0..8).map(start).collect();
    runs.into_iter().for_each(|mut run| assert!(deadline::wait(&mut run).success()));
    let report = scratch.report();
    assert_eq!(
        (report.count("a", "runs"), report.count("b3", "runs"), &report.0["processes"]),
        (800, 1, &8.into())
    );
    assert_eq!(
        (report.warnings(), scratch.list("actprof-out")),
        (vec![], vec!["report.json".into()])
    );
}

#[test]
fn a_forked_child_adds_only_its_own_actions() {
    let script = "pass before f end pass outer f split pass inner f end end pass after f end";
    let report = Scratch::new().profile(&[], &scripted(script));
    assert_eq!(
        ["before", "outer", "inner", "after"].map(|name| report.count(name, "runs")),
        [1, 1, 2, 2]
    );
    assert!(report.is_complete());
}

#[test]
fn a_run_replaces_actprofs_files_and_no_others() {
    let (scratch, compiler) = (Scratch::new(), scripted(TWO_PASSES));
    scratch.write("actprof-out/notes.txt", "mine");
    scratch.write("outside.txt", "mine");
    let mut report = scratch.profile(&["--trace", "a"], &compiler).0;
    report["files"]
        .as_array_mut()
        .unwrap()
        .extend(["../outside.txt".into(), scratch.path("outside.txt").to_str().into()]);
    scratch.write("actprof-out/report.json", report.to_string());
    assert_eq!(scratch.profile(&["--time", "b"], &compiler).count("a", "runs"), 0);
    assert_eq!(scratch.list("actprof-out"), ["notes.txt", "report.json"]);
    assert_eq!(scratch.read("outside.txt"), "mine");

    for name in ["other/trace.json", "another/report.json"] {
        scratch.write(name, "{}");
        scratch
            .run(&["--trace", "a", "-o", name.split('/').next().unwrap()], &compiler)
            .expect_refusal("move it");
        assert_eq!(scratch.read(name), "{}");
    }
}

#[test]
fn a_run_removes_the_folders_that_held_only_the_earlier_result() {
    let (scratch, compiler) = (Scratch::new(), scripted(TWO_PASSES));
    let mut report = scratch.profile(&["--time", "a"], &compiler).0;
    let files = ["markers/first/a.txt", "markers/second/a.txt", "shared/deep/a.txt"];
    for name in files.iter().chain(&["shared/notes.txt"]) {
        scratch.write(&format!("actprof-out/{name}"), "");
    }
    report["files"] = files.as_slice().into();
    scratch.write("actprof-out/report.json", report.to_string());
    scratch.profile(&["--time", "a"], &compiler);
    assert_eq!(scratch.list("actprof-out"), ["report.json", "shared"]);
    assert_eq!(scratch.list("actprof-out/shared"), ["notes.txt"]);
}

#[test]
fn a_program_reads_the_variable_by_itself() {
    let (scratch, compiler) = (Scratch::new(), scripted(TWO_PASSES));
    let with = |flags| {
        Ran::of(scratch.command(&compiler[0]).args(&compiler[1..]).env("ACTPROF", flags)).expect(0)
    };
    assert_eq!((with("").stdout.as_str(), scratch.list("").len()), ("A\nB\n", 0));
    for flags in ["--skip 'a", "--skip a#0", "--bogus"] {
        let ran = with(flags);
        assert_eq!(
            (ran.stdout.as_str(), ran.stderr.lines().count()),
            ("A\nB\n", 1),
            "{}",
            ran.stderr
        );
    }
    assert_eq!(with("--skip a --time '*' -o 'my out'").stdout, "B\n");
    assert!(
        scratch.report_in("my out").is_complete()
            && scratch.report_in("my out").metric("b", "wall_ns").is_some()
    );
}

#[test]
fn list_shows_what_ran_and_leaves_no_files() {
    let scratch = Scratch::new();
    let ran =
        Ran::of(&mut scratch.prepare("list", &[], &scripted("pass a f print IR end pass a g end")))
            .expect(0);
    let lines = ran.stdout.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    let [header, pass, process] = Vec::from_iter(lines).try_into().unwrap();
    assert_eq!([header, pass], ["runs units action also called", "2 2 a"]);
    assert!(process.starts_with("1 1 process:scripted_host"), "{process}");
    assert_eq!(scratch.list("").len(), 0);
}
