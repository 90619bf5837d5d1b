//! GCC is stripped, and exports the symbols that its plugins use.

use super::*;

/// `reload` has a load that only partial redundancy elimination removes, and `sum` a call to inline.
const SOURCE: &str = "\
void effect(void);
static int square(int x) { return x * x; }
int sum(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += square(a[i]); return s; }
int reload(int *p, int c) { int x = 0; if (c) x = *p; else effect(); return x + *p; }
";

/// Exits with 0 as long as the compiler does not assume that the two pointers differ.
const PUNNING: &str = "\
__attribute__((noipa)) int pun(int *a, short *b) { *a = 1; *b = 0; return *a; }
int main(void) { int cell; return pun(&cell, (short *)&cell); }
";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

pub fn expect_names_and_skips_of(gcc: &str) {
    let scratch = Scratch::new();
    scratch.write("in.c", SOURCE);
    let line = format!("{gcc} -O2 -S -o- in.c");
    let with = |flag: &str| scratch.plain(&words(&format!("{line} {flag}"))).expect(0);
    let plain = with("-fdump-passes");
    assert_eq!(scratch.run(&["--strict"], &words(&line)).expect(0).stdout, plain.stdout);
    let report = scratch.report();
    let listed = Vec::from_iter(
        plain.stderr.lines().filter_map(|line| Some(line.rsplit_once(':')?.0.trim())),
    );
    assert!(runs(&report, "pass", |name| listed.contains(&name)) > 300);
    assert_eq!(runs(&report, "pass", |name| !listed.contains(&name)), 0);
    for row in ["tree-ccp1@sum", "tree-ccp2@reload", "rtl-ira@sum", "ipa-inline@sum", "frontend"] {
        assert_eq!(report.count(row, "runs"), 1, "{row}");
    }
    assert!(report.rows("tree-unswitch").is_empty(), "its gate is shut at -O2");

    for (selector, flag) in [
        ("tree-pre", "-fdisable-tree-pre"),
        ("einline@sum", "-fdisable-tree-einline=sum"),
        ("rtl-bbro", "-fdisable-rtl-bbro"),
        ("tree-cunroll", "-fdisable-tree-cunroll"),
    ] {
        let skipped =
            scratch.run(&["--skip", selector, "--strict"], &words(&line)).expect(0).stdout;
        assert_eq!(skipped, with(flag).stdout, "{selector}");
    }
    assert!(
        ["-fdisable-tree-pre", "-fdisable-rtl-bbro"]
            .iter()
            .all(|flag| with(flag).stdout != plain.stdout)
    );
    let disabled = format!("{line} -fdisable-tree-pre");
    assert!(scratch.profile(&[], &words(&disabled)).rows("tree-pre").is_empty());
}

#[test]
#[ignore = "needs GCC"]
fn passes_have_the_names_that_gcc_lists_and_skipping_equals_disabling() {
    expect_names_and_skips_of("gcc");
}

#[test]
#[ignore = "needs GCC"]
fn counting_and_repeating_leave_the_output_and_a_required_pass_is_not_skipped() {
    let (scratch, command) = (Scratch::new(), words("g++ -O2 -xc++ -S -o- in.c"));
    scratch.write("in.c", SOURCE);
    let flags = ["--repeat=rtl-final=3", "--instructions=tree-pre", "--skip=rtl-ira"];
    assert_eq!(scratch.run(&flags, &command).expect(0).stdout, scratch.plain(&command).stdout);
    let report = scratch.report();
    assert_eq!(report.count("rtl-final@sum(int*, int)", "repeats"), 2);
    assert!(report.metric("tree-pre@reload(int*, int)", "instructions").unwrap() > 1000);
    report.expect_warning("rtl-ira was not skipped: the compiler requires it");
}

#[test]
#[ignore = "needs GCC"]
fn link_time_optimisation_is_seen_and_skipping_everything_gives_a_program_that_works() {
    let scratch = Scratch::new();
    let line = format!("gcc -O3 -flto {}", repository("examples/primes.c").display());
    scratch.plain(&words(&line)).expect(0);
    let expected = scratch.plain(&["./a.out"]).expect(0).stdout;
    let report = scratch.profile(&["--skip=*", "--time=process:*"], &words(&line));
    assert_eq!(scratch.plain(&["./a.out"]).expect(0).stdout, expected);
    assert!(report.count("lto1", "runs") > 0 && report.count("rtl-combine@main", "skipped") == 1);
}

#[test]
#[ignore = "needs GCC"]
fn bisect_names_the_pass_that_exploits_a_broken_aliasing_rule() {
    let scratch = Scratch::new();
    scratch.write("in.c", PUNNING);
    let flags = ["tree-*@pun", "rtl-*@pun", "--test", "./a.out"];
    let mut bisect = scratch.prepare("bisect", &flags, &words("gcc -O2 in.c"));
    assert_eq!(Ran::of(&mut bisect).expect(0).stdout, "tree-fre1@pun#1\n");
}
