//! Gates on real instruction counts, and the script and workflows that run them in CI.
#![allow(clippy::unwrap_used)]

mod commits;
mod runs;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::{env, fs};
use support::*;

/// Counts `command` into `OUT`, from a folder and with variables whose sizes go with that name.
fn count_from_elsewhere(scratch: &Scratch, out: &str, selector: &str, command: &[String]) {
    let folder = scratch.path(&out.repeat(5));
    fs::create_dir(&folder).unwrap();
    if scratch.path("in.mlir").exists() {
        fs::copy(scratch.path("in.mlir"), folder.join("in.mlir")).unwrap();
    }
    let flags = ["--callgrind", selector, "-o", &format!("../{out}")];
    let variables = (0..out.len()).map(|index| (format!("NOISE_{index}"), out.repeat(index)));
    Ran::of(scratch.prepare("run", &flags, command).current_dir(folder).envs(variables)).expect(0);
}

fn block_in_manual(page: &str, language: &str) -> String {
    let manual = fs::read_to_string(repository("docs/guide").join(page)).unwrap();
    manual.split("```").find_map(|part| part.strip_prefix(language)).unwrap().into()
}

/// Runs git without the settings of whoever runs the tests.
fn git(scratch: &Scratch, words: &[&str]) -> String {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    stdout_of(
        scratch.command("git").env("GIT_CONFIG_GLOBAL", "/dev/null").args(identity).args(words),
    )
}

fn path_with_actprof() -> String {
    format!("{}:{}", Path::new(ACTPROF).parent().unwrap().display(), env::var("PATH").unwrap())
}

#[test]
fn five_percent_more_work_is_blamed_on_its_pass_and_function_alone() {
    let scratch = Scratch::new();
    let compiler = |turns: u32| {
        scripted(&format!(
            "pass outer module spin 90000 pass grown hot spin {turns} end end \
             pass grown cold spin 90000 end pass steady hot spin 90000 end"
        ))
    };
    count_from_elsewhere(&scratch, "base", "*", &compiler(900_000));
    count_from_elsewhere(&scratch, "the-same-elsewhere", "*", &compiler(900_000));
    count_from_elsewhere(&scratch, "slower", "*", &compiler(945_000));
    let gate = |new| scratch.actprof(&["diff", "base", new, "--max", "instructions=1%"]);
    assert_eq!(gate("the-same-elsewhere").expect(0).stderr, "");
    let table = gate("slower").expect(3).stdout;
    let names = ["grown", "hot", "cold", "outer", "steady"].map(|name| table.contains(name));
    assert_eq!(names, [true, true, false, false, false], "{table}");

    let facts = &scratch.report_in("base").0["environment"];
    let valgrind = stdout_of(scratch.command("valgrind").arg("--version"));
    let libc = stdout_of(scratch.command("getconf").arg("GNU_LIBC_VERSION"));
    assert_eq!(facts["valgrind"], valgrind.trim().trim_start_matches("valgrind-"));
    assert_eq!(facts["libc"], libc.trim());
    assert!(fs::read_to_string("/proc/cpuinfo").unwrap().contains(facts["cpu"].as_str().unwrap()));
}

#[test]
#[ignore = "needs MLIR"]
fn the_folder_and_environment_do_not_move_the_counts_of_mlir_opt() {
    let scratch = Scratch::new();
    let command = scratch.workload(1, false);
    count_from_elsewhere(&scratch, "base", "cse", &command);
    count_from_elsewhere(&scratch, "quite-another-place", "cse", &command);
    for [base, new] in [["base", "quite-another-place"], ["quite-another-place", "base"]] {
        let ran = scratch.actprof(&["diff", base, new, "--max=instructions=0.05%", "--by=unit"]);
        assert_eq!(ran.code, 0, "{ran:?}");
    }
    assert_eq!(scratch.report_in("base").0["environment"]["threading"], "off");
}

/// Instrumentation stops in a long wait, and Callgrind then forgets the calls that are open.
#[test]
fn a_slow_machine_does_not_move_the_heap_under_callgrind() {
    let (calls, returns) = ("times 1 ".repeat(100), "end ".repeat(100));
    let [quick, slow] = [0, 2].map(|seconds| {
        let script = format!(
            "pass a f end pass a f end {calls}shell sleep%20{seconds} pass b f end pass a f end \
             {returns}heap"
        );
        Scratch::new().run(&["--strict", "--callgrind=a"], &scripted(&script)).expect(0).stdout
    });
    assert!(quick.trim().parse::<u64>().unwrap() > 0);
    assert_eq!(quick, slow);
}

#[test]
fn the_commands_in_the_manual_pass_on_the_demo() {
    let scratch = Scratch::new();
    let mut shell = scratch.command("sh");
    shell.args(["-ec", &block_in_manual("gates.md", "sh\n")]).env("PATH", path_with_actprof());
    assert!(Ran::of(&mut shell).expect(0).stdout.contains("Passed"));
}

#[test]
#[ignore = "needs git"]
fn the_ci_script_gates_one_commit_against_another_and_leaves_the_pictures() {
    let scratch = Scratch::new();
    let git = |words: &[&str]| git(&scratch, words);
    git(&["init"]);
    for turns in ["60000000", "63000000"] {
        scratch.write("source", turns);
        git(&["add", "source"]);
        git(&["commit", "-m", turns]);
    }
    let profile =
        format!("actprof run \"$@\" -- '{}' pass cse main spin $(cat built) end", scripted("")[0]);
    let gate = |settings: &[(&str, &str)]| {
        let mut script = scratch.command(repository("ci/gate/run"));
        script.env("PATH", path_with_actprof()).env("GITHUB_STEP_SUMMARY", scratch.path("summary"));
        script.envs([
            ("GATE_BASE", "HEAD~"),
            ("GATE_BUILD", "cp source built"),
            ("GATE_PROFILE", &profile),
        ]);
        Ran::of(script.envs(settings.iter().copied()))
    };
    gate(&[("GATE_LIMITS", repository("ci/gate/demo-limits.toml").to_str().unwrap())]).expect(3);
    let summary = scratch.read("summary");
    assert!(summary.contains("| `cse` | `main` |") && summary.contains("+5.00%"), "{summary}");
    for picture in ["diff.svg", "head-sampled/flamegraph.svg"] {
        assert!(
            scratch.read(&format!("actprof-gate/{picture}")).contains("[pass] cse"),
            "{picture}"
        );
    }
    assert!(scratch.read("actprof-gate/diff.html").contains(r#"{"metric":"samples","#));
    gate(&[("GATE_MAX", "instructions=1%\n\ninstructions=6% for cse\n")]).expect(0);
    gate(&[("GATE_PROFILE", "true")]).expect_refusal("wrote no result");
    gate(&[("GATE_BUILD", "false")]).expect_refusal("the build of base failed");
    assert_eq!(git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
#[ignore = "needs git"]
fn the_ci_script_finds_the_true_base_in_a_shallow_clone_and_gives_both_sides_one_input() {
    let scratch = Scratch::new();
    let git =
        |words: &[&str]| git(&scratch, &[&["-C", "origin"], words].concat()).trim().to_owned();
    let commit = |file: &str, turns: &str| {
        scratch.write(&format!("origin/{file}"), turns);
        git(&["add", file]);
        git(&["commit", "-m", file]);
        git(&["rev-parse", "HEAD"])
    };
    scratch.write("origin/compiler", "");
    git(&["init", "-b", "main"]);
    commit("in.ll", "1000000");
    let stale = commit("compiler", "1000000");
    git(&["switch", "-c", "pull"]);
    let pull = commit("in.ll", "3000000");
    git(&["switch", "main"]);
    commit("compiler", "2000000");
    git(&["merge", "--no-edit", "pull"]);
    git(&[
        "clone",
        "--depth=1",
        &format!("file://{}", scratch.path("origin").display()),
        "../clone",
    ]);

    // The input's name is not in the command, so only the result shows it.
    let passes = "pass a f spin $(cat compile?) spin $(cat *.ll) end print *.ll";
    let profile = format!(
        "test $ACTPROF_COMPILER_CACHES = off; actprof run \"$@\" -- '{}' {passes}",
        scripted("")[0]
    );
    let gate = |event: &str, base: &str| {
        let mut script = scratch.command(repository("ci/gate/run"));
        script.current_dir(scratch.path("clone")).env("PATH", path_with_actprof());
        script.envs([("GITHUB_EVENT_NAME", event), ("GATE_EVENT_BASE", base)]);
        script.env("GITHUB_STEP_SUMMARY", "");
        Ran::of(script.envs([("GATE_PROFILE", &profile), ("GATE_PULL_HEAD", &pull)]))
    };
    assert!(gate("pull_request", &stale).expect(0).stderr.contains("the input in.ll has changed"));
    gate("push", &"0".repeat(40)).expect(0);
    assert_eq!(
        git(&["-C", "../clone", "cat-file", "--batch-check", "--batch-all-objects"])
            .matches("commit")
            .count(),
        2
    );
    gate("push", &stale).expect(3);
}

#[test]
#[ignore = "needs actionlint"]
fn actionlint_accepts_the_workflows_and_checks_their_inputs_against_the_action() {
    let scratch = Scratch::new();
    stdout_of(scratch.command("git").arg("init"));
    let copy = |from: &str, to: &str| scratch.write(to, fs::read(repository(from)).unwrap());
    copy("ci/gate/action.yml", "ci/gate/action.yml");
    copy("ci/gate/action.yml", "actprof/ci/gate/action.yml");
    copy(".github/workflows/gate.yml", ".github/workflows/gate.yml");
    copy(".github/workflows/release.yml", ".github/workflows/release.yml");
    let lint = |recipe: String| {
        scratch.write(".github/workflows/recipe.yml", recipe);
        scratch.plain(&[installed("actionlint/bin/actionlint")])
    };
    assert_eq!(lint(block_in_manual("history.md", "yaml")).stdout, "");
    let misspelt = lint(block_in_manual("history.md", "yaml").replace("max:", "most:")).expect(1);
    assert!(misspelt.stdout.contains("input \"most\" is not defined"), "{misspelt:?}");
}
