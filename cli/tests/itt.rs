//! `--itt`, against Intel's reference collector and a recording one.
#![allow(clippy::unwrap_used)]

mod support;
use std::os::unix::fs::PermissionsExt;
use support::itt::{Recording, reference_collector};
use support::*;

#[test]
fn tasks_nest_carry_their_unit_and_leave_out_what_is_skipped_or_unselected() {
    let compiler =
        scripted("pass a f pass b g end pass other f end pass n%00ul u%00 end pass gone f end end");
    let flags = ["--itt", "*", "--itt", "!other", "--skip", "gone", "--strict"];
    let (ran, recording) = Recording::of(&Scratch::new(), &flags, &compiler);
    ran.expect(0);
    let tasks: Vec<_> = recording.events().filter(|event| !event.starts_with("handle")).collect();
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

#[test]
fn the_command_starts_under_a_vtune_on_path() {
    let (scratch, compiler) = (Scratch::new(), scripted("pass a f print compiled end"));
    let flags = ["--itt", "a", "--itt-pause", "--vtune=threading"];
    let run =
        || Ran::of(scratch.prepare("run", &flags, &compiler).env("PATH", scratch.path("bin")));
    run().expect_refusal("vtune is not on PATH");

    scratch.write("bin/vtune", "#!/bin/sh\nwhile [ \"$1\" != -- ]; do echo \"$1\" >>words; shift; done\nshift\nexec \"$@\"\n");
    std::fs::set_permissions(scratch.path("bin/vtune"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(run().expect(0).stdout, "compiled\n");
    let words = scratch.read("words");
    assert!(
        words.starts_with("-collect\nthreading\n") && words.ends_with("-start-paused\n"),
        "{words}"
    );
}
