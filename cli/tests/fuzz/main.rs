//! Damaged copies of real files, given to the parsers that are actprof's own.
#![allow(clippy::unwrap_used)]

mod mutate;
#[path = "../support/mod.rs"]
mod support;

use actprof_perf::{Event, Recording};
use actprof_pprof::{Profile, View, diff_svg};
use actprof_valgrind::callgrind::Profiles;
use actprof_valgrind::findings::read_xml;
use flate2::{Compression, read::GzDecoder, read::GzEncoder};
use mutate::fuzz;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use support::*;

const REPORT: &[u8] = include_bytes!("../fixtures/report-format-1.json");
const COMPILE: &str = "pass outer m spin 9000000 pass inner f spin 9000000 end end";

/// Whether actprof took its input. A refusal must be a message with exit code 2.
fn takes(scratch: &Scratch, arguments: &[impl AsRef<OsStr>]) -> bool {
    let ran = Ran::of(scratch.command(ACTPROF).args(arguments));
    assert!([0, 2, 3].contains(&ran.code), "{ran:?}");
    assert!(ran.code != 2 || ran.stderr.contains("error"), "{ran:?}");
    ran.code != 2
}

fn with_base() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("base.json", REPORT);
    scratch
}

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = vec![];
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn reports() {
    let scratch = with_base();
    let mut formats = ["table", "json", "markdown", "html"].into_iter().cycle();
    fuzz(REPORT, 500, |report| {
        scratch.write("new.json", report);
        let format = format!("--format={}", formats.next().unwrap());
        takes(&scratch, &["diff", "base.json", "new.json", "--max=instructions=1%", &format]);
        takes(&scratch, &["diff", "new.json", "base.json", "--all", &format]);
        takes(&scratch, &["report", "new.json", "new.json", &format])
    });
}

#[test]
fn limits_files() {
    let scratch = with_base();
    let limits = "by = 'unit'\nignore = ['cpu']\n[max]\ninstructions = ['1.5%', 2_000]\n\
                  [floor]\ninstructions = '50k'\n[for.'cse@f?']\ninstructions = '5 %'\n";
    fuzz(limits.as_bytes(), 400, |limits| {
        scratch.write("limits.toml", limits);
        takes(&scratch, &["diff", "base.json", "base.json", "--limits=limits.toml"])
    });
}

#[test]
fn limit_flags() {
    let scratch = with_base();
    fuzz(b"instructions=2.5M for c*@f1", 400, |limit| {
        let flag: Vec<u8> = b"--max=".iter().chain(limit).copied().filter(|&b| b != 0).collect();
        let words = [&b"diff"[..], b"base.json", b"base.json", &flag];
        takes(&scratch, &words.map(OsStr::from_bytes))
    });
}

#[test]
fn event_names() {
    for name in ["L1-dcache-load-misses:uk", "r00c0:u"] {
        fuzz(name.as_bytes(), 2000, |name| String::from_utf8_lossy(name).parse::<Event>().is_ok());
    }
}

#[test]
fn callgrind_dumps() {
    let scratch = Scratch::new();
    scratch.profile(&["--callgrind", "outer"], &scripted("pass outer m print hello end"));
    let label = "desc: Trigger: Client Request: actprof pass outer m%20n end\n";
    let dump = label.to_owned() + &scratch.read("actprof-out/callgrind/outer.out");
    fuzz(dump.as_bytes(), 500, |dump| {
        let (mut profiles, mut dumps) = (Profiles::default(), vec![]);
        profiles.read(dump, |dump| dumps.push(dump)).unwrap();
        for dump in &dumps {
            let (mut written, mut totals) = (vec![], vec![]);
            profiles.write(&dump.profile, "title", &mut written).unwrap();
            profiles.read(&*written, |again| totals.push(again.profile.total)).unwrap();
            assert_eq!(totals, [dump.profile.total]);
        }
        dumps.iter().any(|dump| dump.label.is_some())
    });
}

#[test]
fn valgrind_xml() {
    let scratch = Scratch::new();
    let mut valgrind = scratch.command("valgrind");
    valgrind.args(actprof_valgrind::leaks::Leaks::OPTIONS).arg("--xml-file=out.xml");
    valgrind.arg(build_c_host("memory_host.c")).arg("leaks").env("ACTPROF", "--leaks leaky");
    Ran::of(&mut valgrind).expect(0);
    fuzz(scratch.read("out.xml").as_bytes(), 200, |xml| {
        let mut events = 0;
        read_xml(xml, |_, _| events += 1).is_ok() && events > 2
    });
}

#[test]
fn folded_stacks_and_pprof_profiles() {
    let scratch = Scratch::new();
    scratch.profile(&["--flamegraph", "*", "--repeat", "outer=8"], &scripted(COMPILE));
    let folded = scratch.read("actprof-out/stacks.folded");
    fuzz(folded.as_bytes(), 300, |damaged| {
        diff_svg(&folded, &String::from_utf8_lossy(damaged), View::default()).is_ok()
    });
    let zipped = fs::File::open(scratch.path("actprof-out/profile.pb.gz")).unwrap();
    fuzz(&all_of(GzDecoder::new(zipped)), 1000, |message| {
        scratch.write("profile.pb.gz", all_of(GzEncoder::new(message, Compression::none())));
        Profile::read(&scratch.path(".")).and_then(|profile| profile.pprof()).is_ok()
    });
}

#[test]
fn native_functions() {
    let scratch = Scratch::new();
    scratch.profile(&["--instructions", "*"], &scripted(COMPILE));
    let (file, dirs) =
        ("native-instructions.jsonl.gz", ["actprof-out", "."].map(|dir| scratch.path(dir)));
    let zipped = fs::File::open(dirs[0].join(file)).unwrap();
    fuzz(&all_of(GzDecoder::new(zipped)), 500, |line| {
        scratch.write(file, all_of(GzEncoder::new(line, Compression::none())));
        actprof_report::native::load_pair(&dirs).is_ok()
    });
}

#[test]
fn call_trees() {
    let scratch = Scratch::new();
    scratch.profile(&["--instructions", "*"], &scripted(COMPILE));
    let path = scratch.path("actprof-out/calls-instructions.jsonl.gz");
    fuzz(&all_of(GzDecoder::new(fs::File::open(&path).unwrap())), 500, |line| {
        fs::write(&path, all_of(GzEncoder::new(line, Compression::none()))).unwrap();
        let native = actprof_report::native::load(&[scratch.path("actprof-out")]).unwrap();
        native[0].has_callers
    });
}

#[test]
#[ignore = "needs perf"]
fn perf_recordings() {
    let scratch = Scratch::new();
    scratch.profile(&["--strict", "--perf", "*"], &scripted(COMPILE));
    let valid = fs::read(scratch.path("actprof-out/perf.data")).unwrap();
    fuzz(&valid, 1000, |damaged| {
        scratch.write("damaged", damaged);
        scratch.write("joined", &valid);
        let open = |name| Recording::open(&scratch.path(name));
        let join = || {
            open("damaged")?.tally()?;
            open("joined")?.append(&open("damaged")?)
        };
        let is_joined = join().is_ok();
        assert!(open("joined").unwrap().tally().is_ok(), "the earlier recording is lost");
        is_joined
    });
}
