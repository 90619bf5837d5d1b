//! A compile that `--skip` or `bisect` changed neither comes from a cache nor stays in one.
#![allow(clippy::unwrap_used)]

mod support;
use std::fs;
use std::process::Command;
use support::*;

const SOURCE: &str = "int g[100]; int f(int n) { int s = 0; for (int i = 0; i < n; i++) s += g[i % 100] * i; return s; }";

struct Cached {
    scratch: Scratch,
    settings: Vec<(&'static str, String)>,
    compile: Vec<String>,
}

impl Cached {
    fn new(cache: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("a.c", SOURCE);
        let dir = scratch.path("cache").display().to_string();
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = vec![
            ("CCACHE_DIR", dir.clone()),
            ("SCCACHE_DIR", dir),
            ("SCCACHE_SERVER_PORT", port.to_string()),
            ("SCCACHE_IDLE_TIMEOUT", "120".into()),
        ];
        let compile = [cache, &llvm_tool("clang"), "-O2", "-c", "a.c", "-o", "a.o"];
        Self { scratch, settings, compile: compile.map(String::from).into() }
    }

    fn ran(&self, command: &mut Command) -> Ran {
        Ran::of(command.envs(self.settings.clone())).expect(0)
    }

    fn object(&self, mut command: Command) -> Vec<u8> {
        let _ = fs::remove_file(self.scratch.path("a.o"));
        self.ran(&mut command);
        fs::read(self.scratch.path("a.o")).unwrap()
    }

    fn plain(&self, first_word: usize) -> Vec<u8> {
        let mut command = self.scratch.command(&self.compile[first_word]);
        command.args(&self.compile[first_word + 1..]);
        self.object(command)
    }

    fn check_skip(&self) {
        let skipped =
            || self.object(self.scratch.prepare("run", &["--skip=instcombine"], &self.compile));
        let uncached = self.plain(1);
        assert!(skipped() != uncached, "the skip had no effect");
        assert!(self.plain(0) == uncached, "the cache kept the skipped compile");
        assert!(skipped() != uncached, "the cache answered for the skipped compile");
        assert!(self.plain(0) == uncached, "the skipped compile replaced the cache's entry");
    }
}

#[test]
#[ignore = "needs clang and ccache"]
fn ccache_neither_serves_nor_keeps_under_skip_bisect_or_a_gate() {
    let cached = Cached::new("ccache");
    cached.check_skip();
    fs::copy(cached.scratch.path("a.o"), cached.scratch.path("bad.o")).unwrap();
    let flags = ["instcombine", "--test", "! cmp -s a.o bad.o"];
    let bisected = cached.ran(&mut cached.scratch.prepare("bisect", &flags, &cached.compile));
    assert!(bisected.stdout.starts_with("instcombine@f#"), "{bisected:?}");

    for (caches, processes) in [("", 0), ("off", 1)] {
        let mut run = cached.scratch.prepare("run", &[], &cached.compile);
        cached.ran(run.env("ACTPROF_COMPILER_CACHES", caches));
        assert_eq!(cached.scratch.report().0["processes"], processes);
    }
}

#[test]
#[ignore = "needs clang and sccache"]
fn an_sccache_server_from_before_the_run_neither_serves_nor_keeps_under_skip() {
    let cached = Cached::new("sccache");
    cached.ran(cached.scratch.command("sccache").arg("--start-server"));
    cached.check_skip();
    cached.ran(cached.scratch.command("sccache").arg("--stop-server"));
}

#[test]
fn a_python_compilers_cache_is_an_empty_folder_that_goes_with_the_run() {
    let scratch = Scratch::new();
    let script = "mkdir \"$TRITON_CACHE_DIR\" && printf %s \"$TRITON_CACHE_DIR\"";
    let folder = |flag| {
        let mut run = scratch.prepare("run", &[flag], &["sh", "-c", script]);
        Ran::of(run.env("TRITON_CACHE_DIR", "mine")).expect(0).stdout
    };
    assert_eq!(folder("--time=a"), "mine");
    let private = folder("--skip=a");
    assert!(private != "mine" && !scratch.path(&private).exists(), "{private}");
}

#[test]
fn a_build_folder_that_now_holds_skipped_compiles_is_pointed_out() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass a f end").join(" "));
    let is_told = |flag, script: &str| {
        let ran = scratch.run(&["-q", "--strict", flag], &["sh", "-c", script]).expect(0);
        ran.stderr.contains("clean it first")
    };
    assert!(is_told("--skip=a", &format!("make() {{ {compiler}; }}; make")));
    assert!(is_told("--skip=a", &format!("{compiler}; {compiler}")));
    assert!(!is_told("--skip=a", &compiler));
    let jit = scratch.run(&["--skip=a"], &scripted("pass a f end fork pass a g end end"));
    assert!(!jit.expect(0).stderr.contains("clean it first"));
    assert!(!is_told("--time=a", &format!("{compiler}; {compiler}")));
}
