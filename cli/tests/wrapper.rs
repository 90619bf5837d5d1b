//! `actprof run` cannot be told from the plain command, and its surroundings stop no compile.
#![allow(clippy::unwrap_used)]

mod support;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use support::*;

const HANDLERS: &[&str] = &[
    "--count=*",
    "--time=*",
    "--skip=*",
    "--repeat=*=2",
    "--trace=*",
    "--itt=*",
    "--heap=*",
    "--counters=*",
    "--flamegraph=*",
    "--perf=*",
    "--instructions=*",
];

/// Valgrind is a machine of its own, with other signals and limits. In a build it takes only the
/// compilers, so these are tried on a probe that `env` starts.
const VALGRIND_HANDLERS: &[&str] = &["--callgrind=*", "--leaks=*", "--races=*"];

/// Shell commands that set up what the command inherits, each up to its `exec`.
const SURROUNDINGS: &[&str] = &[
    "exec",
    "umask 27; ulimit -n 200; ulimit -s 4000; ulimit -f 90000; mkdir -p in; cd in; \
     exec 7>>log 9</dev/null <&- nice -n 3 \
     env --ignore-signal=PIPE,CHLD,INT,HUP,RTMIN --block-signal=CHLD,USR1,TERM",
];

#[test]
fn a_probe_finds_the_same_plain_and_under_each_handler() {
    let (scratch, probe) = (Scratch::new(), build_fixture("cc", "probe.c", &[]));
    for (surroundings, end) in SURROUNDINGS.iter().zip(["-11", "7"]) {
        let start = |wrapper: &[&str]| {
            let mut shell = scratch.command("sh");
            shell.args(["-c", &format!("ulimit -c 0; {surroundings} \"$@\""), "sh"]).args(wrapper);
            shell.args([&probe, end, "", "a b"]).arg(OsStr::from_bytes(b"\xff\n"));
            let output = deadline::output(&mut shell);
            (output.stdout.escape_ascii().to_string(), output.status)
        };
        let plain = start(&[]);
        assert!(plain.0.contains("SigIgn") && plain.0.contains("argument \\xff"), "{plain:?}");
        for handler in HANDLERS {
            assert_eq!(start(&[ACTPROF, "run", handler, "--"]), plain, "{handler}");
        }
        for handler in VALGRIND_HANDLERS {
            assert_eq!(start(&[ACTPROF, "run", handler, "--", "env"]), plain, "{handler}");
        }
    }
}

fn start_waiting(scratch: &Scratch, script: &str) -> Child {
    let script = format!("{script}; echo $$ >pid.new; mv pid.new pid; read never");
    let mut run = scratch.prepare("run", &[], &["bash", "-c", &script]);
    let child = run.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    deadline::until(|| scratch.path("pid").exists());
    child
}

fn send(scratch: &Scratch, signal: i32, child: &Child) {
    scratch.plain(&["sh", "-c", &format!("kill -{signal} {}", child.id())]).expect(0);
}

#[test]
fn any_signal_is_passed_on_and_death_by_it_is_actprofs_too() {
    let of_profilers = [libc::SIGPROF, 38];
    let others = [libc::SIGUSR1, libc::SIGALRM, libc::SIGPIPE, libc::SIGRTMIN() + 3];
    for signal in others.into_iter().chain(of_profilers) {
        let scratch = Scratch::new();
        let mut run = start_waiting(&scratch, "true");
        let _input = run.stdin.take();
        send(&scratch, signal, &run);
        assert_eq!(deadline::wait(&mut run).signal(), Some(signal));
        assert_eq!(scratch.report().0["exit_code"], 128 + signal);
    }
}

#[test]
fn a_signal_that_the_command_handles_leaves_its_exit_code() {
    let scratch = Scratch::new();
    let mut run = start_waiting(&scratch, "trap 'exit 5' USR2");
    let _input = run.stdin.take();
    send(&scratch, libc::SIGUSR2, &run);
    assert_eq!(deadline::wait(&mut run).code(), Some(5));
}

#[test]
fn a_signal_to_the_process_group_reaches_the_command_once() {
    let (scratch, probe) = (Scratch::new(), build_fixture("cc", "count_signals.c", &[]));
    let mut run = scratch.prepare("run", &[], &[probe]);
    let mut run = run.process_group(0).stderr(Stdio::null()).spawn().unwrap();
    deadline::until(|| scratch.path("ready").exists());
    let (counted, last, pid) = (libc::SIGRTMIN(), libc::SIGRTMIN() + 1, run.id());
    let script = format!("kill -{counted} -{pid}; kill -{counted} -{pid}; kill -{last} {pid}");
    scratch.plain(&["sh", "-c", &script]).expect(0);
    assert_eq!(deadline::wait(&mut run).code(), Some(2));
}

#[test]
fn killing_actprof_kills_the_command() {
    let scratch = Scratch::new();
    let mut run = start_waiting(&scratch, "true");
    let _input = run.stdin.take();
    run.kill().unwrap();
    deadline::wait(&mut run);
    let status = format!("/proc/{}/status", scratch.read("pid").trim());
    deadline::until(|| {
        std::fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
    });
}

#[test]
fn a_closed_pipe_ends_output_quietly_and_keeps_the_verdict() {
    let scratch = Scratch::new();
    scratch.profile(&["--heap", "*"], &scripted("pass a f end"));
    let cases: [(&[&str], i32); 4] = [
        (&["report", "--format=json"], 0),
        (&["report", "--format=html"], 0),
        (&["diff", "actprof-out", "actprof-out", "--max=alloc_count=1%"], 0),
        (&["diff", "actprof-out", "actprof-out", "--max=cycles=1%"], 2),
    ];
    for (arguments, code) in cases {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = Ran::of(scratch.command(ACTPROF).args(arguments).stdout(closed)).expect(code);
        assert!(!ran.stderr.contains("pipe"), "{ran:?}");
    }
}

#[test]
fn any_home_and_any_bytes_in_paths_still_give_a_whole_result() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    let odd = scratch.path("").join(OsStr::from_bytes(b"caf\xe9\n'$x"));
    let homes = ["my home", "a:b", "$LIB", "file/home", "absent"].map(|name| scratch.path(name));
    homes[..3].iter().chain([&odd]).for_each(|dir| std::fs::create_dir(dir).unwrap());
    for home in homes.iter().chain([&odd]) {
        let mut run = scratch.command(ACTPROF);
        run.args(["run", "--strict", "--heap=*", "--trace=*", "-o"]).arg(odd.join("out"));
        run.arg("--").args(scripted("pass a f print compiled end")).current_dir(&odd);
        run.env_remove("ACTPROF_CACHE_DIR").env_remove("XDG_CACHE_HOME").env("HOME", home);
        assert_eq!(Ran::of(run.env("TMPDIR", scratch.path(""))).expect(0).stdout, "compiled\n");
    }
    assert!(!scratch.path("absent").exists());
    for temporary in [&odd, &scratch.path("absent")] {
        let mut bench = scratch.prepare("bench", &["a", "-n2"], &scripted("pass a f end"));
        Ran::of(bench.env("TMPDIR", temporary)).expect(0);
    }
}

#[test]
fn where_actprof_cannot_get_in_the_command_runs_plain_and_the_report_is_incomplete() {
    let scratch = Scratch::new();
    // The limit leaves room for the report, but not for the libraries in a new cache.
    let script = "ulimit -f 8; ACTPROF_CACHE_DIR=new exec \"$@\"";
    let words = ["sh", "-c", script, "sh", ACTPROF, "run", "--strict", "--skip=a", "--"];
    let command: Vec<OsString> = words.iter().map(Into::into).collect();
    let compiler = scripted("pass a f print compiled end").into_iter().map(Into::into).collect();
    assert_eq!(scratch.plain(&[command, compiler].concat()).expect(4).stdout, "compiled\n");
    let report = scratch.report();
    report.expect_warning("ran with no handler, not even --skip");
    assert!(!report.is_complete() && report.warnings().len() == 1, "{report:?}");
    scratch.actprof(&["diff", "actprof-out", "actprof-out"]).expect(2);
}

#[test]
fn valgrind_takes_any_bytes_in_the_folder_and_stops_no_compile_where_it_cannot_start() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass a f print compiled end"));
    let mut run = scratch.command(ACTPROF);
    run.args(["run", "--strict", "--callgrind=a", "-o"]).arg(OsStr::from_bytes(b"caf\xe9 100%"));
    assert_eq!(Ran::of(run.arg("--").args(&compiler)).expect(0).stdout, "compiled\n");
    assert_eq!(Ran::of(run.env("TMPDIR", "/absent")).expect(4).stdout, "compiled\n");
}

#[test]
#[ignore = "needs the 32-bit C library"]
fn a_32_bit_child_prints_nothing_extra() {
    let scratch = Scratch::new();
    let script = format!("/lib32/libc.so.6 && {}", scripted("pass a f end").join(" "));
    let ran = scratch.run(&["-q", "--heap=*"], &["sh", "-c", &script]).expect(0);
    assert!(ran.stdout.contains("GNU C Library") && ran.stderr.is_empty(), "{ran:?}");
}
