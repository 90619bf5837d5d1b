//! `--itt`, against Intel's reference collector and a recording one.
#![allow(clippy::unwrap_used)]

mod support;
use support::itt::{Recording, recording_collector, reference_collector};
use support::*;

#[test]
fn tasks_nest_carry_their_unit_and_leave_out_what_is_skipped_or_unselected() {
    let compiler =
        scripted("pass a f pass b g end pass other f end pass n%00ul u%00 end pass gone f end end");
    let flags = ["--itt", "*", "--itt", "!other", "--skip", "gone", "--strict"];
    let (ran, recording) = Recording::of(&Scratch::new(), &flags, &compiler);
    ran.expect(0);
    let tasks: Vec<_> = recording
        .events()
        .filter(|event| !event.starts_with("handle") && !event.starts_with("shown"))
        .collect();
    assert_eq!(
        tasks.join(", "),
        "begin a, unit f, begin b, unit g, end, begin n\u{fffd}ul, unit u\u{fffd}, end, end"
    );
}

#[test]
fn a_million_tasks_share_ten_handles_and_none_is_paused() {
    let passes: String = (0..10).map(|name| format!("pass p{name} f end ")).collect();
    let compiler = scripted(&(format!("thread times 25000 {passes}end end ").repeat(4) + "join"));
    let (ran, recording) =
        Recording::of(&Scratch::new(), &["--itt", "*", "--itt-pause"], &compiler);
    ran.expect(0);
    assert_eq!((recording.count("begin"), recording.count("handle p")), (1_000_000, 10));
    let (mut open, mut collecting) = (0, false);
    for event in recording.events() {
        match event {
            "resume" | "pause" => {
                assert_eq!((open, collecting), (0, event == "pause"));
                collecting = !collecting;
            }
            "end" => open -= 1,
            _ => open += i32::from(event.starts_with("begin")),
        }
        assert!(collecting || open == 0);
    }
    assert!(!collecting);
}

#[test]
fn intels_reference_collector_takes_the_tasks() {
    let scratch = Scratch::new();
    let compiler =
        scripted(&format!("times 3 pass cse f end end pass {} f end", "long".repeat(500)));
    let mut run = scratch.prepare("run", &["--strict", "--itt", "*"], &compiler);
    scratch.write("logs/keep", "");
    Ran::of(
        run.env("INTEL_LIBITTNOTIFY64", reference_collector())
            .env("INTEL_LIBITTNOTIFY_LOG_DIR", "logs"),
    )
    .expect(0);
    let log = scratch.read(&format!("logs/{}", scratch.list("logs")[1]));
    let count = |parts: &[&str]| {
        log.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count()
    };
    assert_eq!(
        (
            count(&["__itt_task_begin", "actprof", "cse"]),
            count(&["__itt_task_end"]),
            count(&["[WARN]"])
        ),
        (3, 4, 0)
    );
}

#[test]
fn without_a_collector_runs_are_counted_and_the_user_is_told() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass a f end"));
    let report = scratch.profile(&["--itt", "a"], &compiler);
    assert_eq!((report.count("a", "runs"), report.warnings().len()), (1, 1));
    report.expect_warning("add --vtune");
    Ran::of(
        scratch
            .prepare("run", &["--itt", "a"], &compiler)
            .env("INTEL_LIBITTNOTIFY64", "/missing.so"),
    )
    .expect(0);
    scratch.report().expect_warning("check INTEL_LIBITTNOTIFY64");
}

/// Runs a program with `fixtures/vtune` on its path.
fn beside_vtune(scratch: &Scratch, program: &str, arguments: &[&str], ptrace_scope: &str) -> Ran {
    let path = format!("{}:{}", repository("cli/tests/fixtures").display(), env!("PATH"));
    let mut command = scratch.command(program);
    command.args(arguments).env("PATH", path).env("PTRACE_SCOPE", ptrace_scope);
    command.env("ACTPROF_DEBUG_DIRS", "debug:absent").env("ITT_LOG", scratch.path("itt.log"));
    Ran::of(command.env("COLLECTOR", recording_collector()))
}

fn with_vtune(scratch: &Scratch, arguments: &[&str], ptrace_scope: &str) -> Ran {
    beside_vtune(scratch, ACTPROF, arguments, ptrace_scope)
}

/// `actprof run FLAGS` on the scripted compiler, where VTune works.
fn collect(scratch: &Scratch, flags: &[&str], script: &str) -> Ran {
    let compiler = scripted(script);
    let words = ["run"].iter().chain(flags).chain(&["--"]).copied();
    with_vtune(scratch, &Vec::from_iter(words.chain(compiler.iter().map(String::as_str))), "0")
}

#[test]
fn the_command_line_meets_vtunes_rules_and_each_result_folder_is_named() {
    let scratch = Scratch::new();
    scratch.write("debug/libcompiler.so.debug", "");
    let run = |vtune| {
        let script = "pass a f print compiled end exit 7";
        collect(&scratch, &["--itt=a", "--itt-pause", vtune], script).expect(7)
    };
    let ran = run("--vtune");
    assert!(ran.stdout == "compiled\n" && ran.stderr.contains("actprof-out/vtune000"), "{ran:?}");
    assert_eq!(scratch.report().warnings(), [""; 0]);
    assert!(scratch.read("itt.log").contains("shown unit: [f]"));
    let settings = scratch.read("actprof-out/vtune000/settings").replace(" /usr/lib/debug", "");
    assert_eq!(settings, "interval=1 finalization=full limit=0 paused=true search debug\n");

    let ran = run("--vtune=system-overview");
    assert!(ran.stderr.contains("vtune001") && !ran.stderr.contains("vtune000"), "{ran:?}");
    scratch.report().expect_warning("choose an analysis that has user tasks");

    let mut without = scratch.prepare("run", &["--itt=a", "--vtune"], &scripted("print x"));
    Ran::of(without.env("PATH", "")).expect_refusal("error: --vtune: vtune is not on PATH");
}

#[test]
fn the_users_own_options_replace_the_defaults() {
    let scratch = Scratch::new();
    for (options, result, expected) in [
        (
            "-knob sampling-interval=5 -data-limit=20 -finalization-mode=fast -r 'my result'",
            "my result",
            "interval=5 finalization=fast limit=20",
        ),
        (
            "-knob sampling-mode=hw -result-dir=r@@@",
            "r000",
            "interval=0.1 finalization=full limit=0",
        ),
        ("-collect threading", "actprof-out/vtune000", "interval=1 finalization=full limit=0"),
    ] {
        let flags = ["--strict", "--itt=a", "--vtune", "--vtune-options", options];
        let ran = collect(&scratch, &flags, "pass a f end").expect(0);
        assert!(ran.stderr.contains(&format!("wrote: {result};")), "{ran:?}");
        let settings = scratch.read(&format!("{result}/settings"));
        assert!(settings.starts_with(expected), "{settings}");
    }
    let run =
        |options| collect(&scratch, &["--itt=a", "--vtune-options", options], "print compiled");
    assert_eq!(run("-misspelt").expect(0).stdout, "compiled\n");
    scratch.report().expect_warning("Unknown option -misspelt");
    run("-knob 'open").expect_refusal("--vtune-options: a quote is not closed");
    run("-quiet -- ls").expect_refusal("leave out `--`");
}

#[test]
fn the_printed_commands_report_the_selected_tasks_alone() {
    let scratch = Scratch::new();
    let script = "pass it's%20odd f end pass b f end pass unselected f end";
    let flags = ["--itt=*", "--itt=!unselected", "--vtune", "-o", "a folder"];
    let ran = collect(&scratch, &flags, script).expect(0);
    let commands = ran.stderr.lines().filter_map(|line| Some(&line[line.find("vtune -report")?..]));
    let output = |command| beside_vtune(&scratch, "sh", &["-c", command], "0").expect(0).stdout;
    let mut reported: Vec<_> = commands.map(output).collect();
    reported.sort();
    assert_eq!(reported, ["b\n", "b\nit's odd\n", "it's odd\n"]);
}

#[test]
fn a_pass_that_is_too_short_gets_the_repeat_that_would_fill_a_profile() {
    let scratch = Scratch::new();
    let rarely = ["--itt=a@f", "--vtune-options=-knob sampling-interval=1000"];
    let ran = collect(&scratch, &rarely, "pass a f spin 10000000 end").expect(0);
    let milliseconds = scratch.report().metric("a", "task_ns").unwrap() as f64 / 1e6;
    let advice = ran.stderr.split("--repeat ").nth(1).unwrap().split_whitespace().next().unwrap();
    let count: f64 = advice.trim_matches('\'').strip_prefix("a@f=").unwrap().parse().unwrap();
    assert_eq!((count * milliseconds / 1000.0).round(), 500.0, "{ran:?}");

    let ran = collect(&scratch, &["--itt=a", "--vtune"], "pass a f shell sleep%200.11 end");
    assert!(!ran.expect(0).stderr.contains("--repeat"));
}

#[test]
fn actprof_itself_can_run_under_vtune() {
    let (scratch, host) = (Scratch::new(), &scripted("")[0]);
    let line = format!(
        "vtune -collect hotspots -knob enable-user-tasks=true -run-pass-thru=--no-altstack \
         -return-app-exitcode -result-dir r -- {ACTPROF} run --strict --itt a -- \
         sh -c 'cat /proc/$PPID/status > parent-status; {host} pass a f end'"
    );
    beside_vtune(&scratch, "sh", &["-c", &line], "0").expect(0);
    assert!(scratch.read("parent-status").starts_with("Name:\tactprof"));
    assert!(scratch.read("itt.log").contains("begin a"));
}

#[test]
fn a_collector_that_hooks_exit_still_sees_it() {
    let scratch = Scratch::new();
    let hook =
        "#include <unistd.h>\nvoid _exit(int code) { write(1, \"saved\", 5); syscall(231, code); }";
    scratch.write("hook.c", hook);
    scratch.plain(&["cc", "-w", "-shared", "-fPIC", "hook.c", "-o", "hook.so"]).expect(0);
    let compiler = scripted("pass a f end _exit 3").join(" ");
    let command = format!("LD_PRELOAD=$LD_PRELOAD:./hook.so exec {compiler}");
    assert_eq!(scratch.run(&["--count=a"], &["sh", "-c", &command]).expect(3).stdout, "saved");
    assert!(scratch.report().is_complete());
}

#[test]
fn a_vtune_that_refuses_to_start_stops_no_compile_and_the_doctor_finds_it() {
    let (scratch, host) = (Scratch::new(), &scripted("")[0]);
    let words = [
        "run", "--itt=a", "--vtune", "--strict", "--", host, "pass", "a", "f", "print", "compiled",
    ];
    assert_eq!(with_vtune(&scratch, &words, "1").expect(4).stdout, "compiled\n");
    let report = scratch.report();
    report.expect_warning("ptrace_scope to 0");
    assert!(!report.is_complete() && report.warnings().len() == 1, "{report:?}");
    let table = with_vtune(&scratch, &["doctor"], "1").stdout;
    assert!(table.lines().any(|line| line.starts_with("--itt") && line.contains("ptrace_scope")));
}

#[test]
fn one_process_does_not_pause_the_collection_while_another_is_in_an_action() {
    let inner = scripted("pass inner f end").join("%20");
    let (ran, recording) = Recording::of(
        &Scratch::new(),
        &["--itt=*", "--itt-pause"],
        &scripted(&format!("pass outer f shell {inner} end")),
    );
    ran.expect(0);
    assert_eq!((recording.count("begin"), recording.count("pause")), (2, 1));
}
