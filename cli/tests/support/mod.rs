//! What the tests of the program share.
#![allow(dead_code, clippy::unwrap_used)]

pub mod deadline;
pub mod itt;

use serde_json::Value;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::{env, fs, str};

pub const ACTPROF: &str = env!("CARGO_BIN_EXE_actprof");
/// Kept between test runs, for surveys and fixtures that take long to build.
pub const KEPT: &str = env!("CARGO_TARGET_TMPDIR");

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

pub fn stdout_of(command: &mut Command) -> String {
    let output = deadline::output(command);
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A path in the folder where ci/setup puts what is no Debian package.
pub fn installed(path: &str) -> String {
    let default = || env::home_dir().unwrap().join(".cache/actprof-tools");
    let path = env::var_os("ACTPROF_TOOLS").map_or_else(default, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing; run ci/setup", path.display());
    path.display().to_string()
}

/// Lets a Python import the `actprof` package, and find the program that is being tested.
pub fn with_package(command: &mut Command) -> &mut Command {
    let folder = Path::new(env!("CARGO_BIN_EXE_actprof")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    command.env("PYTHONPATH", repository("hosts/python/package")).env("PATH", path);
    command.env("PYTHONDONTWRITEBYTECODE", "1")
}

pub fn llvm_config(major: u32, flag: &str) -> String {
    stdout_of(Command::new(format!("llvm-config-{major}")).arg(flag)).trim().into()
}

/// The path of a program of LLVM 22, such as `mlir-opt`.
pub fn llvm_tool(name: &str) -> String {
    static BINDIR: LazyLock<String> = LazyLock::new(|| llvm_config(22, "--bindir"));
    format!("{}/{name}", *BINDIR)
}

/// Compiles `cli/tests/fixtures/SOURCE`, unless that was done before, and returns the output's path.
pub fn build_fixture(compiler: &str, source: &str, flags: &[&str]) -> String {
    let path = repository("cli/tests/fixtures").join(source);
    let mut key = DefaultHasher::new();
    (
        compiler,
        fs::read(&path).unwrap(),
        flags,
        fs::read(repository("runtime/include/actprof.h")).unwrap(),
    )
        .hash(&mut key);
    let output = format!("{KEPT}/{}-{:x}", path.file_stem().unwrap().display(), key.finish());
    let lock = fs::File::create(format!("{output}.lock")).unwrap();
    lock.lock().unwrap();
    if !Path::new(&output).exists() {
        let staged = format!("{output}.new");
        stdout_of(Command::new(compiler).arg(path).args(flags).args(["-o", &staged]));
        fs::rename(staged, &output).unwrap();
    }
    output
}

/// This build's runtime library, at a path in [`KEPT`] that stays the same for the fixtures' sake.
pub fn runtime_library() -> &'static str {
    static LINK: LazyLock<String> = LazyLock::new(|| {
        let loader = stdout_of(Scratch::new().command(ACTPROF).arg("plugin"));
        let (link, staging) =
            (format!("{KEPT}/libactprof.so.1"), tempfile::tempdir_in(KEPT).unwrap());
        let library = Path::new(loader.trim_end()).with_file_name("libactprof.so.1");
        std::os::unix::fs::symlink(library, staging.path().join("link")).unwrap();
        fs::rename(staging.path().join("link"), &link).unwrap();
        link
    });
    &LINK
}

/// Compiles a C fixture against the C ABI.
pub fn build_c_host(source: &str) -> String {
    let (include, rpath) =
        (format!("-I{}", repository("runtime/include").display()), format!("-Wl,-rpath,{KEPT}"));
    build_fixture("cc", source, &["-O1", "-g", "-pthread", &include, runtime_library(), &rpath])
}

/// The command line of a compiler that does what `script` says. See `fixtures/scripted_host.c`.
pub fn scripted(script: &str) -> Vec<String> {
    [build_c_host("scripted_host.c")]
        .into_iter()
        .chain(script.split(' ').map(String::from))
        .collect()
}

/// Compiles a C++ fixture to a plugin for mlir-opt 22, and returns the flag that loads it.
pub fn mlir_plugin(source: &str) -> String {
    let include = format!("-I{}", llvm_config(22, "--includedir"));
    let flags = ["-std=c++17", "-O1", "-w", "-DNDEBUG", "-shared", "-fPIC", &include];
    format!("--load-pass-plugin={}", build_fixture("c++", source, &flags))
}

/// Builds Google's pprof from Debian's source of it, and returns the program's path.
pub fn googles_pprof() -> String {
    let (pprof, mut build) = (format!("{KEPT}/pprof"), Command::new("go"));
    build.args(["build", "-o", &pprof, "github.com/google/pprof"]);
    build.env("GO111MODULE", "off").env("GOPATH", "/usr/share/gocode");
    stdout_of(build.env("GOCACHE", format!("{KEPT}/go-cache")));
    pprof
}

pub fn workload_pipeline() -> String {
    let generator = repository("examples/mlir_workload.py");
    format!("--pass-pipeline={}", stdout_of(Command::new(generator).arg("--pipeline")).trim())
}

/// An empty working directory for one test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The names in a folder, sorted.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = self.path(name).read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let inherited = env::vars_os().map(|(name, _)| name);
        for name in inherited.filter(|name| name.as_encoded_bytes().starts_with(b"ACTPROF")) {
            command.env_remove(name);
        }
        // No test may ask a server that it has not started.
        command.env_remove("DEBUGINFOD_URLS");
        command.current_dir(self.0.path()).env("ACTPROF_CACHE_DIR", format!("{KEPT}/cache"));
        deadline::reset_signals(&mut command);
        command
    }

    /// Writes a workload of so many functions, and returns the mlir-opt command that lowers it.
    pub fn workload(&self, functions: u32, threads: bool) -> Vec<String> {
        let generator = repository("examples/mlir_workload.py");
        self.write("in.mlir", stdout_of(Command::new(generator).arg(functions.to_string())));
        let command = [llvm_tool("mlir-opt"), "in.mlir".into(), workload_pipeline()];
        command.into_iter().chain((!threads).then(|| "--mlir-disable-threading".into())).collect()
    }

    /// Runs a command without actprof.
    pub fn plain(&self, command: &[impl AsRef<OsStr>]) -> Ran {
        Ran::of(self.command(&command[0]).args(&command[1..]))
    }

    pub fn actprof(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(ACTPROF).args(arguments))
    }

    /// `actprof VERB FLAGS -- COMMAND`, not yet started.
    pub fn prepare(&self, verb: &str, flags: &[&str], command: &[impl AsRef<OsStr>]) -> Command {
        let mut actprof = self.command(ACTPROF);
        actprof.arg(verb).args(flags).arg("--").args(command);
        actprof
    }

    /// `actprof run FLAGS -- COMMAND`
    pub fn run(&self, flags: &[&str], command: &[impl AsRef<OsStr>]) -> Ran {
        Ran::of(&mut self.prepare("run", flags, command))
    }

    /// Runs a command that must succeed, and returns its report.
    #[track_caller]
    pub fn profile(&self, flags: &[&str], command: &[impl AsRef<OsStr>]) -> Report {
        self.run(flags, command).expect(0);
        self.report()
    }

    /// The report in the default folder.
    pub fn report(&self) -> Report {
        self.report_in("actprof-out")
    }

    pub fn report_in(&self, dir: &str) -> Report {
        let stored: Value =
            serde_json::from_str(&self.read(&format!("{dir}/report.json"))).unwrap();
        if stored["format"] == 1 {
            return Report(stored);
        }
        let listed = self.actprof(&["report", dir, "--format=json"]).expect(0);
        Report(serde_json::from_str(&listed.stdout).unwrap())
    }
}

pub fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
}

#[derive(Debug)]
pub struct Ran {
    /// As a shell gives it: 128 and the signal, after one.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = deadline::output(command);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: shell_code(output.status),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        self
    }

    /// Checks for exit code 2, a message that holds `cause`, and no output from the compiler.
    #[track_caller]
    pub fn expect_refusal(self, cause: &str) {
        let ran = self.expect(2);
        assert!(ran.stderr.contains(cause) && !ran.stderr.contains("panicked"), "{}", ran.stderr);
        assert_eq!(ran.stdout, "");
    }
}

/// `report.json` as any consumer sees it, without actprof's own types.
#[derive(Debug)]
pub struct Report(pub Value);

impl Report {
    /// The rows of the action `name`, or with `name@unit` that one row, or with `*` all.
    pub fn rows(&self, action: &str) -> Vec<&Value> {
        let (name, unit) =
            action.split_once('@').map_or((action, None), |(name, unit)| (name, Some(unit)));
        let rows = self.0["actions"].as_array().unwrap().iter();
        rows.filter(|row| {
            (name == "*" || row["name"] == name) && unit.is_none_or(|unit| row["unit"] == unit)
        })
        .collect()
    }

    /// The sum of `runs`, `skipped` or `repeats` over [`Self::rows`].
    pub fn count(&self, action: &str, field: &str) -> u64 {
        self.rows(action).iter().map(|row| row[field].as_u64().unwrap()).sum()
    }

    /// The sum of a metric over those of [`Self::rows`] that have it.
    pub fn metric(&self, action: &str, metric: &str) -> Option<i64> {
        self.rows(action)
            .iter()
            .filter_map(|row| row["metrics"][metric].as_i64())
            .reduce(|a, b| a + b)
    }

    pub fn warnings(&self) -> Vec<&str> {
        self.0["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|warning| warning.as_str().unwrap())
            .collect()
    }

    #[track_caller]
    pub fn expect_warning(&self, part: &str) {
        assert!(
            self.warnings().iter().any(|warning| warning.contains(part)),
            "{:?}",
            self.warnings()
        );
    }

    pub fn is_complete(&self) -> bool {
        self.0["complete"].as_bool().unwrap()
    }

    /// Each unfinished action as `name@unit`.
    pub fn unfinished(&self) -> Vec<String> {
        let text = |open: &Value, key: &str| open[key].as_str().unwrap().to_owned();
        self.0["unfinished"]
            .as_array()
            .unwrap()
            .iter()
            .map(|open| text(open, "name") + "@" + &text(open, "unit"))
            .collect()
    }
}

/// The mlir-opt command that runs `pipeline`, which may use the passes of `fixtures/odd_passes.cpp`,
/// on four small functions.
pub fn odd_compile(scratch: &Scratch, pipeline: &str, threads: bool) -> Vec<String> {
    let function = |index| {
        format!(
            "func.func @f{index}(%x: i32) -> i32 {{\n  %a = arith.addi %x, %x : i32\n  %b = arith.addi %x, %x : i32\n  %c = arith.muli %a, %b : i32\n  return %c : i32\n}}\n"
        )
    };
    scratch.write("small.mlir", (0..4).map(function).collect::<String>());
    let pipeline = format!("--pass-pipeline=builtin.module({pipeline})");
    let command =
        [llvm_tool("mlir-opt"), mlir_plugin("odd_passes.cpp"), "small.mlir".into(), pipeline];
    command.into_iter().chain((!threads).then(|| "--mlir-disable-threading".into())).collect()
}
