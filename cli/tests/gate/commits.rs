//! `actprof gate` and `actprof history` on repositories.

use crate::support::*;
use crate::{git, path_with_actprof};
use serde_json::Value;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// A repository whose build turns `source` into the arguments of the scripted host.
struct Project(Scratch);

impl Project {
    fn new() -> Self {
        let project = Self(Scratch::new());
        project.0.write("repo/notes", "");
        project.git(&["init", "-b", "main"]);
        project
    }

    fn git(&self, words: &[&str]) -> String {
        git(&self.0, &[&["-C", "repo"], words].concat()).trim().into()
    }

    fn commit(&self, file: &str, text: &str) -> String {
        self.0.write(&format!("repo/{file}"), text);
        self.git(&["add", "."]);
        self.git(&["commit", "--allow-empty", "-m", &format!("Change <b>{file}")]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Commits a compiler whose passes cse and gvn take so many thousand turns.
    fn costs(&self, cse: u32, gvn: u32) -> String {
        self.commit("source", &format!("pass cse f spin {cse}000 end pass gvn f spin {gvn}000 end"))
    }

    /// `actprof WORDS` in the repository, with a cache and so a checkout of its own.
    fn actprof(&self, words: &[&str]) -> Command {
        let mut command = self.0.command(ACTPROF);
        command.current_dir(self.0.path("repo")).env("PATH", path_with_actprof());
        command.env("ACTPROF_CACHE_DIR", self.0.path("cache")).env("LOG", self.0.path("builds"));
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GITHUB_STEP_SUMMARY", "");
        command.env("GITHUB_EVENT_PATH", "").args(words);
        command
    }

    fn measuring(&self, words: &[&str]) -> Command {
        let build =
            "git rev-parse HEAD >>$LOG; eval \"$DURING_BUILD\"; grep -v broken source >built";
        let compile = format!("{} $(cat built) print *.ll", scripted("")[0]);
        let mut command = self.actprof(words);
        command.args(["--store=../store", "--runs=2", "--instructions=*", "--build", build]);
        command.args(["--", "sh", "-c", &compile]);
        command
    }

    fn gate(&self, flags: &[&str]) -> Ran {
        Ran::of(&mut self.measuring(&[&["gate"], flags].concat()))
    }

    /// The commits that were built since the last call.
    fn builds(&self) -> Vec<String> {
        let builds = self.0.read("builds").lines().map(String::from).collect();
        self.0.write("builds", "");
        builds
    }

    fn history(&self) -> Value {
        let ran = Ran::of(&mut self.actprof(&["history", "--store=../store", "--format=json"]));
        assert_eq!(ran.stderr, "");
        serde_json::from_str(&ran.expect(0).stdout).unwrap()
    }
}

fn fields(list: &Value, keys: &[&str]) -> Vec<String> {
    let line = |item: &Value| {
        Vec::from_iter(keys.iter().map(|key| item[key].as_str().unwrap_or("-"))).join(" ")
    };
    list.as_array().unwrap().iter().map(line).collect()
}

/// A history with harmless commits, one that does not build, a step in gvn and a drift in cse.
fn eventful() -> (Project, Vec<String>) {
    let project = Project::new();
    let commits = vec![
        project.costs(1000, 1000),
        project.commit("notes", "harmless"),
        project.commit("notes", "also harmless"),
        project.costs(1000, 1000),
        project.costs(1000, 1050),
        project.commit("source", "broken"),
        project.costs(1006, 1050),
        project.costs(1012, 1050),
        project.costs(1018, 1050),
        project.commit("notes", "the end"),
    ];
    (project, commits)
}

#[test]
#[ignore = "needs git"]
fn find_names_the_slowdown_and_history_shows_it_and_the_drift_and_nothing_else() {
    let (project, commits) = eventful();
    project.0.write("repo/notes", "not committed");
    let before = (project.git(&["status", "--porcelain", "--ignored"]), project.git(&["reflog"]));
    project.gate(&[]).expect(0);
    let found = project.gate(&["--base", &commits[0], "--find"]).expect(3);
    assert_eq!(found.stdout.lines().last(), Some(&*commits[4]), "{found:?}");
    assert!(found.stderr.contains("stepping over it"), "{found:?}");
    assert_eq!(
        (project.git(&["status", "--porcelain", "--ignored"]), project.git(&["reflog"])),
        before
    );

    project.builds();
    Ran::of(&mut project.measuring(&["history", "--fill=HEAD"])).expect(0);
    assert!(!project.builds().contains(&commits[4]), "a stored commit was built again");
    let history = project.history();
    assert_eq!(fields(&history["commits"], &["commit"]), [&commits[..5], &commits[6..]].concat());
    assert_eq!(
        fields(&history["steps"], &["commit", "kind", "name"]),
        [format!("{} pass gvn", commits[4])]
    );
    assert!(history["steps"][0]["function"].is_string(), "{history}");
    let drift = format!("{} {} cse", commits[4], commits[8]);
    assert_eq!(fields(&history["drifts"], &["since", "commit", "name"]), [drift]);
    let total = |at: usize| history["commits"][at]["metrics"]["instructions"].as_i64().unwrap();
    // Reading another script takes a few instructions more.
    assert_eq!((total(8) - total(0)) / 100, 3 * 680);
    let table = Ran::of(&mut project.actprof(&["history", "--store=../store", "--select=cse"]));
    assert!(table.expect(0).stdout.starts_with("0 steps, 1 drift and 0 breaks in 9 commits"));

    let mut node = project.0.command("node");
    node.arg(repository("cli/tests/page/history.mjs"));
    let browsed = Ran::of(node.env("PROGRAM", ACTPROF).env("WEB_TOOLS", installed("web")));
    assert_eq!(browsed.code, 0, "{}", browsed.stdout);
}

#[test]
#[ignore = "needs git"]
fn a_stored_base_is_built_again_only_for_a_reason_which_is_a_break_in_the_history() {
    let project = Project::new();
    project.commit("in.ll", "first");
    let commits = [project.costs(1000, 1000), project.costs(1001, 1000)];
    project.gate(&[]).expect(0);
    assert_eq!(project.builds(), commits);
    let slower = project.costs(1001, 1020);
    let failed = project.gate(&[]).expect(3);
    assert!(failed.stdout.contains("gvn") && !failed.stdout.contains("cse"), "{failed:?}");
    assert_eq!(project.builds(), [slower.as_str()]);

    let other_input = project.commit("in.ll", "second");
    let passed = project.gate(&[]).expect(0);
    assert!(passed.stderr.contains("not comparable, since the input in.ll changed"), "{passed:?}");
    assert_eq!(project.builds(), [other_input, slower.clone()]);
    project.commit("notes", "on another machine");
    let moved = Ran::of(project.measuring(&["gate"]).env("MALLOC_ARENA_MAX", "1")).expect(0);
    assert!(moved.stderr.contains("since libc_settings changed"), "{moved:?}");

    let history = project.history();
    assert_eq!(fields(&history["steps"], &["commit"]), [slower]);
    let breaks = fields(&history["commits"], &["break"]);
    let causes =
        Vec::from_iter(breaks.iter().map(|reason| reason.split(" changed").next().unwrap()));
    assert_eq!(causes, ["-", "-", "the input in.ll", "libc_settings", "-"]);
}

#[test]
#[ignore = "needs git"]
fn a_gate_that_is_killed_and_two_at_once_leave_the_store_whole() {
    let project = Project::new();
    let commits = [project.costs(1000, 1000), project.costs(1000, 1001)];
    for (signal, code) in [("TERM", 143), ("KILL", 137)] {
        let end = format!(
            "test $(git rev-parse HEAD) = {} || {{ touch half; kill -{signal} $PPID; }}",
            commits[0]
        );
        Ran::of(project.measuring(&["gate"]).env("DURING_BUILD", end)).expect(code);
        assert_eq!(fields(&project.history()["commits"], &["commit"]), commits[..1]);
    }
    std::thread::scope(|threads| {
        for cache in ["cache", "cache", "another-cache"] {
            let mut gate = project.measuring(&["gate"]);
            gate.env("ACTPROF_CACHE_DIR", project.0.path(cache))
                .env("DURING_BUILD", "test ! -e half");
            threads.spawn(move || Ran::of(&mut gate).expect(0));
        }
    });
    assert_eq!(fields(&project.history()["commits"], &["commit"]), commits);
    let entries = project.0.list("store");
    assert_eq!(entries.len(), 2, "{entries:?}");

    let base = entries.iter().find(|name| name.starts_with(&commits[0])).unwrap();
    project.0.write(&format!("store/{base}/runs.json.gz"), "cut short");
    assert!(project.gate(&[]).expect(0).stderr.contains("is damaged"));
    assert!(project.gate(&[]).expect(0).stderr.contains("is not built again"));
}

/// `fixtures/forge.py`, which serves the folder `served` on loopback.
struct Forge(Child, String);

impl Forge {
    fn start(scratch: &Scratch) -> Self {
        let mut python = scratch.command("python3");
        python.arg(repository("cli/tests/fixtures/forge.py")).stdout(Stdio::piped());
        let (mut server, mut url) = (python.spawn().unwrap(), String::new());
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut url).unwrap();
        Self(server, url.trim().into())
    }
}

impl Drop for Forge {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "needs git and Python"]
fn a_submodule_behind_a_token_comes_from_the_checkout_and_is_not_cloned_again() {
    let project = Project::new();
    let (scratch, forge) = (&project.0, Forge::start(&project.0));
    let in_library = |words: &[&str]| git(scratch, &[&["-C", "served/library"], words].concat());
    scratch.write("served/library/source", "");
    in_library(&["init"]);
    let pins = [1000, 1100].map(|turns| {
        scratch.write("served/library/source", format!("pass cse f spin {turns}000 end"));
        in_library(&["add", "."]);
        in_library(&["commit", "-m", "library"]);
        in_library(&["rev-parse", "HEAD"]).trim().to_owned()
    });
    let url = format!("{}/git/library", forge.1);
    scratch.write("repo/.gitmodules", format!("[submodule \"lib\"]\npath = lib\nurl = {url}\n"));
    std::os::unix::fs::symlink("lib/source", scratch.path("repo/source")).unwrap();
    project.git(&["add", "."]);
    for pin in &pins {
        project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{pin},lib")]);
        project.git(&["commit", "-m", "pin"]);
    }
    // As actions/checkout does: a shallow submodule, and the token in the repository's own settings.
    let header = "Authorization: Bearer secret";
    project.git(&[
        "-c",
        &format!("http.extraHeader={header}"),
        "submodule",
        "update",
        "--init",
        "--depth=1",
    ]);
    project.git(&["config", "http.extraHeader", header]);
    let fetches = || scratch.read("requests").matches("GET /git/").count();
    let before = fetches();
    assert!(project.gate(&[]).expect(3).stdout.contains("cse"));
    assert_eq!(fetches() - before, 1, "only the base's commit of the submodule was missing");
    fs::remove_dir_all(scratch.path("store")).unwrap();
    project.gate(&[]).expect(3);
    assert_eq!(fetches() - before, 1);
}

#[test]
#[ignore = "needs git, curl and Python"]
fn one_comment_is_kept_up_to_date_and_a_token_that_may_not_write_changes_no_verdict() {
    let project = Project::new();
    let forge = Forge::start(&project.0);
    project.0.write("event.json", r#"{"pull_request": {"number": 7}}"#);
    let gate = |token: &str| {
        let mut gate = project.measuring(&["gate", "--comment"]);
        gate.env("GITHUB_EVENT_PATH", project.0.path("event.json")).env("GITHUB_API_URL", &forge.1);
        gate.env("DURING_BUILD", "test -z \"$GATE_TOKEN\"");
        Ran::of(gate.env("GITHUB_REPOSITORY", "team/compiler").env("GATE_TOKEN", token))
    };
    let comments = || serde_json::from_str::<Vec<String>>(&project.0.read("comments")).unwrap();
    project.costs(1000, 1000);
    project.costs(1100, 1000);
    gate("secret").expect(3);
    assert!(comments()[100].contains("Failed: 1 action"), "{:?}", comments());
    project.costs(1100, 1000);
    gate("secret").expect(0);
    assert!(comments().len() == 101 && comments()[100].contains("Passed"), "{:?}", comments());
    assert!(gate("of-a-fork").expect(0).stderr.contains("no comment"));
}

#[test]
#[ignore = "needs curl and Python"]
fn the_action_installs_a_release_once_and_builds_only_if_that_is_damaged() {
    let scratch = Scratch::new();
    let forge = Forge::start(&scratch);
    let version = env!("CARGO_PKG_VERSION");
    let (release, tarball) =
        (format!("served/v{version}"), format!("actprof-{version}-x86_64-linux-gnu.tar.gz"));
    scratch.write("stage/actprof/bin/actprof", "#!/bin/sh\necho released");
    for tool in ["cargo", "rustup"] {
        scratch.write(&format!("stage/tools/{tool}"), format!("#!/bin/sh\necho {tool}"));
    }
    let pack = format!(
        "chmod -R +x stage; mkdir -p {release}; tar -C stage -czf {release}/{tarball} actprof; \
         cd {release}; sha256sum {tarball} >{tarball}.sha256"
    );
    scratch.plain(&["sh", "-ec", &pack]).expect(0);
    let install = |folder: &str| {
        let mut script = scratch.command(repository("ci/gate/install"));
        script.env(
            "PATH",
            format!("{}:{}", scratch.path("stage/tools").display(), path_with_actprof()),
        );
        Ran::of(script.args([folder, &forge.1])).expect(0).stdout
    };
    assert_eq!([install("kept"), install("kept")], ["released\n"; 2]);
    assert_eq!(scratch.read("requests").lines().count(), 2);
    scratch.write(&format!("{release}/{tarball}"), "damaged");
    assert!(install("other").ends_with("cargo\n"));
}

#[test]
fn labels_are_stored_and_exports_have_the_shapes_that_trackers_read() {
    let scratch = Scratch::new();
    let flags =
        ["--instructions=*", "--runs=2", "--label=branch=a=b", "--label=os=old", "--label=os=new"];
    let report = scratch.profile(&flags, &scripted("pass cse f spin 1000 end"));
    assert_eq!(report.0["labels"], serde_json::json!({"branch": "a=b", "os": "new"}));
    scratch.run(&["--label=nothing"], &["true"]).expect_refusal("KEY=VALUE");

    let count = report.metric("cse", "instructions").unwrap();
    let export = |tracker| -> Value {
        serde_json::from_str(&scratch.actprof(&["report", "--export", tracker]).expect(0).stdout)
            .unwrap()
    };
    let bencher = serde_json::json!({
        "(total)": {"instructions": {"value": count}},
        "cse": {"instructions": {"value": count, "lower_value": count, "upper_value": count}},
    });
    assert_eq!(export("bencher"), bencher);
    let custom = serde_json::json!([
        {"name": "(total) instructions", "unit": "instructions", "value": count},
        {"name": "cse instructions", "unit": "instructions", "value": count, "range": "± 0"},
    ]);
    assert_eq!(export("github-action-benchmark"), custom);
    scratch.run(&["--instructions=*"], &scripted("pass cse f exit 1 end")).expect(1);
    scratch.actprof(&["report", "--export=bencher"]).expect_refusal("incomplete");
}
