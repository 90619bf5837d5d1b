//! HTML in a real browser, which the scripts in page/ drive, and Markdown in GitHub's parser.
#![allow(clippy::unwrap_used)]

mod support;
use serde_json::{Value, json};
use support::*;

const NAMES: &[&str] = &[
    "</script><script>document.title='hit'</script>",
    "<img src=x onerror=\"document.title='hit'\">",
    "<!--<script>",
    "a|b\\|c`d``e",
    "`**bold** [link](x) &amp; @someone #1",
    "line\nbreak\0nul\u{1b}[31m\u{202e};f 12",
    "{data}{script}",
];

fn row(name: &str, unit: &str, count: u64) -> Value {
    json!({"kind": "pass", "name": name, "unit": unit, "runs": 1, "metrics": {"instructions": count}})
}

fn save(scratch: &Scratch, dir: &str, rows: Vec<Value>, warnings: &[&str]) {
    let facts = json!({NAMES[1]: NAMES[0]});
    let report = json!({"format": 1, "complete": true, "command": NAMES, "environment": facts,
                        "warnings": warnings, "actions": rows});
    scratch.write(&format!("{dir}/report.json"), report.to_string());
}

/// Two results in which each of [`NAMES`] is an action, a unit, a warning and a frame.
fn awkward_results() -> Scratch {
    let scratch = Scratch::new();
    for (dir, count) in [("base", 100_000), ("new", 200_000)] {
        let rows =
            NAMES.iter().zip(0..).map(|(name, rank)| row(name, name, count - rank * count / 10));
        save(&scratch, dir, rows.collect(), NAMES);
        scratch.write(&format!("{dir}/stacks.folded"), format!("{} {count}", NAMES[..4].join(";")));
    }
    scratch
}

fn as_selectors() -> Vec<String> {
    NAMES.iter().map(|name| actprof_core::select::print_name("pass", name)).collect()
}

/// Runs one file of tests/page, which drives Chromium in the folder `scratch`.
fn browse(scratch: &Scratch, file: &str) {
    let mut node = scratch.command("node");
    node.arg(repository("cli/tests/page").join(file));
    node.env("PROGRAM", ACTPROF).env("WEB_TOOLS", installed("web"));
    let ran = Ran::of(&mut node);
    assert!(ran.code == 0, "{}{}", ran.stdout, ran.stderr);
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn names_stay_text_in_the_pages_of_report_and_diff() {
    let scratch = awkward_results();
    scratch.write("names.json", json!(NAMES).to_string());
    browse(&scratch, "names.mjs");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn one_selection_drives_every_view_of_the_page() {
    browse(&Scratch::new(), "selection.mjs");
}

#[test]
#[ignore = "needs Chromium, Node.js and a C++ compiler"]
fn the_page_leads_from_a_row_to_a_source_line() {
    let scratch = Scratch::new();
    let include = format!("-I{}", repository("runtime/include").display());
    let rpath = format!("-Wl,-rpath,{KEPT}");
    let flags =
        ["-O1", "-g", "-fno-exceptions", "-Wl,--build-id", &include, runtime_library(), &rpath];
    let [plain, planted] = [&[][..], &["-DPLANTED"]]
        .map(|more| build_fixture("c++", "helpers_host.cpp", &[&flags, more].concat()));
    for (dir, host) in [("base", &plain), ("new", &planted)] {
        scratch.run(&["--instructions=*", "-o", dir], &[host, "a.c", "100000"]).expect(0);
    }
    for input in ["a.c", "b.c"] {
        scratch.write(input, "");
        scratch.run(&["--flamegraph=*", "--append"], &[&plain, input, "30000000"]).expect(0);
    }
    browse(&scratch, "source.mjs");
}

#[test]
#[ignore = "needs Chromium, Node.js and a C++ compiler"]
fn the_page_leads_from_counts_to_callers_and_source() {
    let scratch = Scratch::new();
    let include = format!("-I{}", repository("runtime/include").display());
    let flags = ["-O2", "-g", &include, runtime_library(), &format!("-Wl,-rpath,{KEPT}")];
    for (dir, more) in [("base", &[][..]), ("new", &["-DPLANTED"])] {
        let host = build_fixture("c++", "calls_host.cpp", &[&flags, more].concat());
        scratch.run(&["--instructions=fold", "-o", dir], &[host]).expect(0);
    }
    browse(&scratch, "counts.mjs");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_page_selects_what_the_command_line_does() {
    browse(&Scratch::new(), "selectors.mjs");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_page_of_a_diff_leads_with_the_cause() {
    browse(&Scratch::new(), "diff.mjs");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_page_works_by_keyboard_in_the_dark_and_at_any_width() {
    browse(&Scratch::new(), "access.mjs");
}

#[test]
#[ignore = "needs Chromium, Node.js and MLIR"]
fn the_page_of_a_real_compile_leads_to_its_growth_and_reproducers() {
    let scratch = Scratch::new();
    let generator = repository("examples/growing.py").display().to_string();
    scratch.write("in put.mlir", scratch.plain(&[&generator, "12", "25", "50", "100"]).stdout);
    let pipeline = "--pass-pipeline=builtin.module(func.func(cse,affine-scalrep))";
    let compile = [&llvm_tool("mlir-opt"), "in put.mlir", pipeline, "--mlir-disable-threading"];
    scratch.profile(&["--instructions=*", "--size=*", "--dump=affine-scalrep"], &compile);
    browse(&scratch, "causes.mjs");
}

#[test]
#[ignore = "needs cmark-gfm"]
fn names_stay_text_in_markdown() {
    let scratch = awkward_results();
    for (command, columns) in
        [(&["report", "new", "--by=unit"][..], 5), (&["diff", "base", "new"], 7)]
    {
        let markdown =
            scratch.actprof(&[command, &["--format=markdown"]].concat()).expect(0).stdout;
        scratch.write("page.md", markdown);
        let html = scratch
            .plain(&["cmark-gfm", "--unsafe", "-e", "table", "-e", "autolink", "page.md"])
            .stdout;
        for name in as_selectors() {
            let text = name
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('"', "&quot;");
            assert!(
                html.contains(&format!("<tr>\n<td align=\"left\"><code>{text}</code></td>")),
                "{name}: {html}"
            );
        }
        assert_eq!(html.matches("<td").count(), NAMES.len() * columns);
        assert!(!["<script", "<img", "<a ", "<!--"].iter().any(|tag| html.contains(tag)), "{html}");
    }
}

#[test]
fn names_send_no_commands_to_a_terminal() {
    let scratch = awkward_results();
    for command in [&["report", "new", "--by=unit"][..], &["diff", "base", "new"]] {
        let ran = scratch.actprof(command).expect(0);
        let text = ran.stdout + &ran.stderr;
        assert!(text.contains("line?break?nul?[31m?;f 12"), "{text}");
        assert!(
            !text.contains(['\0', '\u{1b}', '\u{202e}']) && !text.contains("\nbreak"),
            "{text}"
        );
    }
}
