//! Names and lines from separate debug files.

use super::*;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// A stripped `bin/cc1`, whose debug file is `kept.debug`.
struct Split {
    scratch: Scratch,
    program: String,
    build_id: String,
}

impl Split {
    fn new(flags: &[&str]) -> Self {
        let (scratch, whole) = (Scratch::new(), host(flags));
        let keep =
            ["objcopy", "--only-keep-debug", "--compress-debug-sections", &whole, "kept.debug"];
        scratch.plain(&keep).expect(0);
        scratch.write("in.c", "");
        let notes = scratch.plain(&["readelf", "-n", &whole]).stdout;
        let id = notes.split_once("Build ID: ").and_then(|(_, rest)| rest.lines().next());
        let program = stripped(&scratch, &whole, "bin/cc1");
        Self { scratch, program, build_id: id.unwrap_or_default().into() }
    }

    fn debug_file(&self) -> Vec<u8> {
        std::fs::read(self.scratch.path("kept.debug")).unwrap()
    }

    fn install(&self, bytes: &[u8]) {
        let (folder, file) = self.build_id.split_at(2);
        self.scratch.write(&format!("debug/.build-id/{folder}/{file}.debug"), bytes);
    }

    fn measure(&self, flag: &str, variables: &[(&str, &str)]) -> Symbols {
        let turns = if flag == "--flamegraph" { LONG } else { "100000" };
        let mut run = self.scratch.prepare("run", &[flag, "*"], &[&self.program, "in.c", turns]);
        run.env("DEBUGINFOD_CACHE_PATH", self.scratch.path("cache")).env("no_proxy", "*");
        Ran::of(run.envs(variables.iter().copied())).expect(0);
        Symbols::of(&self.scratch, &[])
    }

    fn expect_lines(&self, symbols: &Symbols) {
        let own = |part| symbols.sum(part, "self_samples");
        assert!((own("+0x") + own("[")) * 20 < own(""), "{:#}", symbols.0);
        let source = repository("cli/tests/fixtures").join(SOURCE);
        let text = std::fs::read_to_string(&source).unwrap();
        let line = 1 + text.lines().position(|line| line.contains("The line of")).unwrap();
        let helper = symbols.row("inlinedHelper");
        assert_eq!(helper["file"], source.to_str().unwrap());
        assert_eq!((&helper["line"], &helper["inlined"]), (&line.into(), &true.into()));
        let svg = self.scratch.read("actprof-out/flamegraph.svg");
        assert!(svg.contains(&format!("%; inlined; {}:{line}", source.display())), "{svg}");
        assert!(svg.contains("<title>lookUp&lt;…&gt; (") && svg.contains("::lookUp&lt;std::map"));
    }
}

/// A debuginfod server on loopback that has one file, and the paths that it was asked for.
fn serve(id: &str, file: Vec<u8>) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (asked, wanted) = (Arc::new(Mutex::new(vec![])), format!("/buildid/{id}/debuginfo"));
    let log = asked.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let path = request[0].split(' ').nth(1).unwrap().to_owned();
            let (status, body) =
                if path == wanted { ("200 OK", &file[..]) } else { ("404 No", &[][..]) };
            log.lock().unwrap().push(path);
            let _ = write!(stream, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(body);
        }
    });
    (url, asked)
}

#[test]
#[ignore = "needs a C++ compiler, Go and the source of Google's pprof"]
fn a_debug_file_found_by_build_id_gives_inlined_functions_as_addr2line_does() {
    let split = Split::new(&[]);
    let bare = split.measure("--flamegraph", &[]);
    let unnamed =
        bare.rows().iter().filter(|row| row["metrics"]["self_samples"].as_i64() > Some(5));
    assert_eq!(unnamed.count(), 2, "one row for each function in {:#}", bare.0);
    assert!(bare.notes().contains("of cc1 that have no name; build it with -g"), "{:#}", bare.0);

    split.install(&split.debug_file());
    let symbols = split.measure("--flamegraph", &[("ACTPROF_DEBUG_DIRS", "absent:debug")]);
    split.expect_lines(&symbols);
    assert_eq!(symbols.notes(), "[]");
    let (scratch, helper) = (&split.scratch, symbols.row("inlinedHelper"));
    let place = format!("{}:{}", helper["file"].as_str().unwrap(), helper["line"]);
    let code = scratch.plain(&["objdump", "-d", &host(&[])]).stdout;
    let turn = code.split_once("lookUp").unwrap().1.lines().find(|line| line.contains("\tdec "));
    let address = turn.unwrap().trim_start().split(':').next().unwrap();
    let oracle = scratch.plain(&["addr2line", "-i", "-e", "kept.debug", address]).stdout;
    assert!(oracle.starts_with(&place) && oracle.lines().count() == 2, "{oracle}");

    // A later run reads the profile back, and must keep its lines.
    scratch.profile(&["--flamegraph=*", "--append"], &scripted("pass a f end"));
    split.expect_lines(&Symbols::of(scratch, &[]));
    let top =
        scratch.plain(&[&googles_pprof(), "-top", "-lines", "actprof-out/profile.pb.gz"]).stdout;
    assert!(top.contains(&format!("inlinedHelper {place} (inline)")), "{top}");
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_debug_link_is_followed_and_a_file_of_another_build_is_not() {
    for flags in [&[][..], &["-Wl,--build-id=none"]] {
        let split = Split::new(flags);
        split.scratch.plain(&["objcopy", "--add-gnu-debuglink=kept.debug", "bin/cc1"]).expect(0);
        split.scratch.write("bin/.debug/kept.debug", split.debug_file());
        let symbols = split.measure("--instructions", &[]);
        assert!(symbols.row("rankOperands")["file"].as_str().unwrap().ends_with(SOURCE));
        assert_eq!(symbols.sum("inlinedHelper", "self_instructions"), 6 * 600_000);
        let quick = split.measure("--instructions", &[("ACTPROF_SOURCE_LINES", "0")]);
        assert_eq!(quick.row("rankOperands")["file"], Value::Null);

        split.scratch.write("bin/.debug/kept.debug", std::fs::read(host(&["-DPLANTED"])).unwrap());
        let symbols = split.measure("--instructions", &[]);
        assert_eq!(symbols.sum("rankOperands", "instructions"), 0);
        assert!(symbols.notes().contains("kept.debug is damaged or of another build"));
    }
}

#[test]
#[ignore = "needs a C++ compiler and curl"]
fn a_debuginfod_server_is_asked_once_and_only_when_it_is_set() {
    let split = Split::new(&[]);
    let (empty, missed) = serve("", vec![]);
    let (url, asked) = serve(&split.build_id, split.debug_file());
    let urls = format!("{empty} {url}");
    split.expect_lines(&split.measure("--flamegraph", &[("DEBUGINFOD_URLS", &urls)]));
    split.measure("--instructions", &[("DEBUGINFOD_URLS", &urls)]).row("rankOperands");
    for log in [asked, missed] {
        let paths = log.lock().unwrap();
        assert_eq!(paths.iter().filter(|path| path.contains(&split.build_id)).count(), 1);
    }
    assert_eq!(split.measure("--instructions", &[]).sum("rankOperands", "instructions"), 0);
}

#[test]
#[ignore = "needs a C++ compiler and curl"]
fn a_server_whose_files_must_be_signed_is_not_asked_and_a_timeout_of_0_is_none() {
    let split = Split::new(&[]);
    let (url, asked) = serve(&split.build_id, split.debug_file());
    let enforcing = format!("ima:enforcing {url} ima:ignore");
    let refused = split.measure("--instructions", &[("DEBUGINFOD_URLS", &enforcing)]);
    assert!(refused.notes().contains("debuginfod-find debuginfo"), "{}", refused.notes());
    assert!(asked.lock().unwrap().is_empty());

    // This curl notes its arguments, and hands on to the real one.
    let curl = split.scratch.plain(&["sh", "-c", "command -v curl"]).stdout;
    split.scratch.write(
        "tools/curl",
        format!("#!/bin/sh\necho \"$@\" >>curl.log\nexec {} \"$@\"", curl.trim()),
    );
    split.scratch.plain(&["chmod", "+x", "tools/curl"]).expect(0);
    let (urls, path) = (format!("{enforcing} {url}"), split.scratch.path("tools"));
    let variables = [
        ("DEBUGINFOD_URLS", &*urls),
        ("DEBUGINFOD_TIMEOUT", "0"),
        ("PATH", path.to_str().unwrap()),
    ];
    split.measure("--instructions", &variables).row("inlinedHelper");
    let arguments = split.scratch.read("curl.log");
    assert!(!arguments.contains("-time"), "{arguments}");
}

#[test]
#[ignore = "needs a C++ compiler and xz"]
fn symbols_that_are_packed_into_a_stripped_file_name_its_functions() {
    let split = Split::new(&[]);
    let add = "objcopy --strip-debug kept.debug mini && xz mini && cp bin/cc1 bare && \
               objcopy --add-section .gnu_debugdata=mini.xz bare bin/cc1";
    split.scratch.plain(&["sh", "-c", add]).expect(0);
    assert_eq!(
        split.measure("--instructions", &[]).sum("rankOperands", "self_instructions"),
        6 * 300_001
    );
    assert!(split.measure("--flamegraph", &[]).sum("rankOperands", "self_samples") > 0);

    let damage =
        "truncate -s 200 mini.xz && objcopy --add-section .gnu_debugdata=mini.xz bare bin/cc1";
    split.scratch.plain(&["sh", "-c", damage]).expect(0);
    assert!(split.measure("--instructions", &[]).notes().contains(".gnu_debugdata is damaged"));
}

#[test]
#[ignore = "needs a C++ compiler and curl"]
fn a_server_that_is_silent_or_wrong_costs_only_the_names() {
    let split = Split::new(&[]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_url = format!("http://user:secret@{}", silent.local_addr().unwrap());
    let (wrong, _) = serve(&split.build_id, std::fs::read(host(&["-DPLANTED"])).unwrap());
    for (url, cause) in [(silent_url, "check DEBUGINFOD_URLS"), (wrong, "a file of another build")]
    {
        let variables = [("DEBUGINFOD_URLS", &*url), ("DEBUGINFOD_TIMEOUT", "1")];
        let symbols = split.measure("--instructions", &variables);
        assert!(
            symbols.notes().contains(cause) && !symbols.notes().contains("secret"),
            "{:#}",
            symbols.0
        );
        assert!(split.scratch.report().is_complete() && symbols.sum("cc1+0x", "instructions") > 0);
    }
}
