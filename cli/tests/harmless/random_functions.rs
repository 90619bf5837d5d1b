//! `fn:` on seeded random functions of real compilers. `ci/stress` runs thousands of them.

use crate::*;
use std::collections::BTreeSet;
use std::process::Command;

const BATCH: usize = 250;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The libraries of `program` whose names start in one of these ways.
fn libraries(program: &str, starts: &[&str]) -> Vec<String> {
    let listed = stdout_of(Command::new("ldd").arg(program));
    let wanted =
        listed.lines().filter(|line| starts.iter().any(|start| line.trim().starts_with(start)));
    wanted.filter_map(|line| Some(line.split_whitespace().nth(2)?.into())).collect()
}

/// The functions of the files, each as its symbol and its address in its file, in a seeded random order.
fn shuffled_functions(files: &[String]) -> Vec<String> {
    let mut symbols = BTreeSet::new();
    for (file, table) in files.iter().flat_map(|file| [(file, "--dynamic"), (file, "--no-sort")]) {
        let listed = stdout_of(Command::new("nm").args([table, "--defined-only", "-fsysv", file]));
        let functions = listed.lines().filter(|line| line.contains(" FUNC|"));
        let names = functions.filter_map(|line| line.split(['|', '@', ' ']).next());
        // A dot marks a piece or a copy, which is no function by that name.
        let is_plain =
            |name: &&str| name.len() < 400 && !name.contains(['.', '$']) && *name != "_start";
        symbols.extend(names.filter(is_plain).map(String::from));
    }
    let mut symbols = Vec::from_iter(symbols);
    let mut random = oorandom::Rand32::new(setting("STRESS_SEED", 1) as u64);
    symbols.sort_by_cached_key(|_| random.rand_u32());
    symbols
}

/// Selects random functions of `files`, a batch at a time, in a command that prints its output.
fn watch_random_functions(scratch: &Scratch, files: &[String], command: &[&str]) {
    let (plain, mut symbols) = (scratch.plain(command).expect(0), shuffled_functions(files));
    symbols.truncate(setting("STRESS_FUNCTIONS", BATCH));
    let (mut ran, mut refused) = (0, 0);
    for batch in symbols.chunks(BATCH) {
        let flags: Vec<_> = batch.iter().map(|symbol| format!("--count=fn:{symbol}")).collect();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        assert!(scratch.run(&flags, command).expect(0).stdout == plain.stdout, "{batch:?}");
        let report = scratch.report();
        let warnings = report.warnings();
        assert!(report.is_complete(), "{warnings:?}");
        let lists = warnings.iter().filter_map(|warning| warning.split_once("have no rows: "));
        let names = lists.flat_map(|list| list.1.rsplit_once(", since ").unwrap().0.split("; "));
        refused += names.count();
        ran +=
            report.rows("*").iter().map(|row| row["name"].as_str()).collect::<BTreeSet<_>>().len();
        // A function that was found, and neither ran nor was refused, is said to be known.
        let is_unknown =
            |warning: &&&str| warning.contains("matched nothing") && !warning.contains("is known");
        assert_eq!(warnings.iter().find(is_unknown), None);
    }
    println!(
        "{}: of {} functions, {ran} ran and {refused} were left alone",
        command[0],
        symbols.len()
    );
    assert!(ran > 0 && refused < symbols.len() / 4, "{ran} ran, and {refused} were left alone");
}

fn c_source() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.c", std::fs::read(repository("cli/tests/fixtures/functions.c")).unwrap());
    scratch
}

#[test]
#[ignore = "needs a GCC that exports its functions, as Debian's does"]
fn gcc() {
    let cc1 = stdout_of(Command::new("gcc").arg("-print-prog-name=cc1")).trim().into();
    watch_random_functions(&c_source(), &[cc1], &["gcc", "-O2", "-w", "-S", "-o", "-", "in.c"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn clang() {
    let clang = llvm_tool("clang");
    let files = libraries(&clang, &["libLLVM", "libclang-cpp"]);
    watch_random_functions(&c_source(), &files, &[&clang, "-O2", "-w", "-S", "-o", "-", "in.c"]);
}

#[test]
#[ignore = "reads the symbols of rustc's libraries, which takes seconds"]
fn rustc() {
    let scratch = Scratch::new();
    scratch.write(
        "in.rs",
        "pub fn sorted(mut x: Vec<u32>) -> String { x.dedup(); format!(\"{x:?}\") }",
    );
    let sysroot = stdout_of(Command::new("rustc").arg("--print=sysroot"));
    let rustc = format!("{}/bin/rustc", sysroot.trim());
    let mut files = libraries(&rustc, &["librustc_driver", "libLLVM"]);
    files.push(rustc.clone());
    watch_random_functions(
        &scratch,
        &files,
        &[&rustc, "-O", "--crate-type=lib", "--emit=asm=-", "in.rs"],
    );
}
