//! Runs each example as its documentation says.
#![allow(clippy::unwrap_used)]

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const PASSES: &str = env!("CARGO_BIN_EXE_example-passes");

struct Scratch(tempfile::TempDir);

struct Output {
    stdout: String,
    stderr: String,
}

#[track_caller]
fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{command:?}: {stderr}");
    Output { stdout, stderr }
}

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env_remove("ACTPROF");
        command
    }

    #[track_caller]
    fn run(&self, program: &str, flags: &str) -> Output {
        succeed(self.command(program).env("ACTPROF", flags))
    }

    /// Cargo gives a test only its own package's programs, but builds all into one folder.
    fn actprof(&self) -> Command {
        let program = Path::new(PASSES).with_file_name("actprof");
        assert!(program.exists(), "run `cargo build -p actprof` first");
        let mut command = self.command(program);
        command.env("ACTPROF_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
        command
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// A field of the report's rows for `pass`, such as `/metrics/wall_ns`, by unit.
    fn column(&self, pass: &str, field: &str) -> Vec<i64> {
        let report: Value = serde_json::from_str(&self.read("actprof-out/report.json")).unwrap();
        assert_eq!(report["complete"], true);
        let rows = report["actions"].as_array().unwrap().iter().filter(|row| row["name"] == pass);
        rows.filter_map(|row| row.pointer(field)?.as_i64()).collect()
    }
}

#[test]
fn with_actprof_unset_or_bad_the_compiler_does_its_work_and_writes_nothing() {
    let scratch = Scratch::new();
    let plain = succeed(&mut scratch.command(PASSES));
    assert_eq!((plain.stdout.lines().count(), &*plain.stderr), (3, ""));
    let bad = scratch.run(PASSES, "--time cse#0");
    assert_eq!(bad.stdout, plain.stdout);
    assert_eq!(bad.stderr.matches("nothing is profiled").count(), 1);
    assert!(scratch.files().is_empty());
}

#[test]
fn the_variable_builds_the_stack_and_writes_the_result_folder() {
    let scratch = Scratch::new();
    let skipped = scratch.run(PASSES, "--skip dce --time cse").stdout;
    assert!(skipped.starts_with("f0: 600 instructions"), "{skipped}");
    assert_eq!(scratch.column("dce", "/skipped"), [1, 1, 1]);
    assert_eq!(scratch.column("cse", "/metrics/wall_ns").len(), 3);
    assert_ne!(scratch.run(PASSES, "--time cse").stdout, skipped);
}

#[test]
fn actprof_run_starts_it_under_callgrind_directly_or_through_a_shell() {
    let counts = [&[PASSES][..], &["sh", "-c", "\"$0\" | cat", PASSES]].map(|command| {
        let scratch = Scratch::new();
        succeed(
            scratch.actprof().args(["run", "--strict", "--callgrind=cse@f0", "--"]).args(command),
        );
        scratch.column("cse", "/metrics/instructions")[0]
    });
    assert!(counts[0] > 100_000 && counts[0].abs_diff(counts[1]) < 10_000, "{counts:?}");
}

#[test]
fn callgrind_dumps_the_one_zone() {
    let scratch = Scratch::new();
    succeed(
        scratch
            .command("valgrind")
            .args(actprof_valgrind::Callgrind::OPTIONS)
            .args(["--callgrind-out-file=zones", env!("CARGO_BIN_EXE_example-callgrind")]),
    );
    let dump = scratch.read("zones.1-01");
    assert!(dump.contains("toy::find_equal") && !dump.contains("toy::dce"));
    assert!(!scratch.0.path().join("zones.2-01").exists());
}

#[test]
fn the_flamegraph_shows_the_pass_and_its_functions() {
    let scratch = Scratch::new();
    let output = succeed(&mut scratch.command(env!("CARGO_BIN_EXE_example-flamegraph")));
    assert_eq!(output.stdout, succeed(&mut scratch.command(PASSES)).stdout);
    let svg = scratch.read("profile/flamegraph.svg");
    assert!(svg.contains("[pass] cse") && svg.contains("find_equal") && !svg.contains("dce"));
}

#[test]
fn a_handler_of_ones_own_runs_alone_and_beside_the_flags() {
    let scratch = Scratch::new();
    let handler = || scratch.command(env!("CARGO_BIN_EXE_example-handler"));
    assert_eq!(succeed(handler().arg("0")).stderr.matches("cse took over").count(), 3);
    assert!(scratch.files().is_empty());
    for (budget, overruns) in [("0", 1), ("9999999999", 0)] {
        succeed(handler().arg(budget).env("ACTPROF", "--time *"));
        assert_eq!(scratch.column("cse", "/metrics/overruns"), [overruns; 3]);
        assert_eq!(scratch.column("dce", "/metrics/overruns"), [0; 0]);
    }
}

#[test]
fn a_handler_that_comes_after_the_first_pass_is_refused() {
    actprof_runtime::pass!("cse", "main", || {});
    let late = actprof_runtime::add_handler(actprof_runtime::handlers::Timing::default());
    assert!(late.unwrap_err().to_string().contains("before the first pass"));
}

#[test]
fn spans_are_timed_sampled_repeated_and_counted_but_not_skipped() {
    let (scratch, spans) = (Scratch::new(), env!("CARGO_BIN_EXE_example-spans"));
    scratch.run(spans, "--time * --flamegraph cse --repeat cse@f2=8");
    assert_eq!(scratch.column("optimise", "/runs"), [1, 1, 1]);
    assert_eq!(scratch.column("cse", "/repeats"), [0, 0, 7]);
    let stacks = scratch.read("actprof-out/stacks.folded");
    let is_inside =
        |stack: &str| stack.starts_with("[pass] cse;[unit] f2;") && stack.contains("find_equal");
    assert!(stacks.lines().any(is_inside), "{stacks}");

    succeed(scratch.actprof().args(["run", "--strict", "--callgrind=dce@f2", "--", spans]));
    assert!(scratch.column("dce", "/metrics/instructions")[0] > 1000);

    let refused = scratch.command(spans).env("ACTPROF", "--skip cse").output().unwrap();
    assert!(!refused.status.success() && refused.stdout.is_empty());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("cannot skip"));
    let report = scratch.read("actprof-out/report.json");
    assert!(report.contains("\"complete\": false") && !report.contains("matched nothing"));
}

#[test]
fn vtune_tasks_need_only_three_small_crates_outside_the_workspace() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let outside = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    let path = |inside: &str| Value::from(root.join(inside).to_str());
    let [source, core, filter, itt] =
        ["examples/vtune.rs", "core", "plugins/filter", "plugins/itt"].map(path);
    let manifest = format!(
        "bin = [{{ name = 'outside', path = {source} }}]
        package = {{ name = 'outside', edition = '2024' }}
        workspace = {{}}
        profile.dev.debug = false
        [dependencies]
        actprof-core.path = {core}
        actprof-filter.path = {filter}
        actprof-itt.path = {itt}"
    );
    fs::create_dir_all(&outside).unwrap();
    fs::write(outside.join("Cargo.toml"), manifest).unwrap();
    fs::copy(root.join("Cargo.lock"), outside.join("Cargo.lock")).unwrap();
    let cargo = |arguments: &[&str]| {
        succeed(Command::new(env!("CARGO")).current_dir(&outside).arg("--offline").args(arguments))
            .stdout
    };
    cargo(&["build", "--target-dir=target"]);

    let metadata = cargo(&["metadata", "--format-version=1", "--filter-platform=host-tuple"]);
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = |name| packages.iter().find(|package| package["name"] == name);
    for other in ["crabgrind", "perf-event-open-sys", "pprof", "framehop", "inferno", "criterion"] {
        assert!(package(other).is_none(), "{other}");
    }

    // Intel's reference collector stands in for VTune.
    let scratch = Scratch::new();
    let library = package("ittapi-sys").unwrap()["manifest_path"].as_str().unwrap();
    let library = Path::new(library).with_file_name("c-library");
    let collector = outside.join("collector.so");
    succeed(
        Command::new("cc")
            .current_dir(library)
            .args(["-shared", "-fPIC", "-w", "-Iinclude", "-Isrc/ittnotify"])
            .args(["src/ittnotify_refcol/itt_refcol_impl.c", "-o"])
            .arg(&collector),
    );
    succeed(
        scratch
            .command(outside.join("target/debug/outside"))
            .env("INTEL_LIBITTNOTIFY64", collector)
            .env("INTEL_LIBITTNOTIFY_LOG_DIR", scratch.0.path()),
    );
    let log = fs::read_to_string(&scratch.files()[0]).unwrap();
    let tasks: Vec<_> = log.lines().filter(|line| line.contains("task_begin")).collect();
    assert!(tasks.len() == 3 && tasks.iter().all(|task| task.contains("cse")), "{log}");
}
