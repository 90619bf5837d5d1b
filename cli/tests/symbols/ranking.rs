//! `report --by symbol`

use super::*;

const OWN: &str = "self_instructions";

#[test]
fn instructions_are_exact_by_action_unit_and_input_across_appends_and_folders() {
    let scratch = Scratch::new();
    for (input, turns) in [("a.c", "1000"), ("b.c", "5000")] {
        scratch.write(input, "");
        scratch.profile(&["--instructions=*", "--append"], &scripted_with(input, turns));
    }
    let spin = |arguments: &[&str]| Symbols::of(&scratch, arguments).sum("spin", OWN);
    // Each call takes three instructions a turn, and one to return.
    assert_eq!(spin(&["--select=inner@g"]), 2 * (3 * 7 + 1));
    assert_eq!(spin(&["--select=inner@f"]), 2 * (3 * 6000 + 2));
    assert_eq!(spin(&["--select=outer"]), spin(&["--select=inner"]) + 2 * (3 * 50 + 1));
    assert_eq!(spin(&["--select=*", "--select=!inner"]), 2 * (3 * 50 + 1));
    assert_eq!(spin(&["actprof-out", "actprof-out"]), 2 * spin(&[]));

    let all = Symbols::of(&scratch, &[]);
    assert_eq!(Some(all.sum("", OWN)), scratch.report().metric("*", OWN));
    assert_eq!((&all.rows()[0]["name"], &all.rows()[0]["partial"]), (&"spin".into(), &Value::Null));
    let native = actprof_report::native::load(&[scratch.path("actprof-out")]).unwrap().remove(0);
    let of_b = native.sum(|stack| {
        let is_spin = native.functions[*stack.frames.last().unwrap() as usize].name == "spin";
        is_spin && &*stack.unit == "f" && stack.input.as_deref() == Some("b.c")
    });
    assert_eq!(of_b, 2 * (3 * 5000 + 1));
}

#[test]
#[ignore = "needs clang and lld 22"]
fn the_stubs_of_imported_functions_do_not_count_as_the_function_before_them() {
    let scratch = Scratch::new();
    let source = "int getpid(void);\n\
        int main(void) { extern void work(void); work(); }\n\
        void work(void) { for (int turn = 0; turn < 1000; turn++) getpid(); }\n\
        void never_called(void) { getpid(); }";
    scratch.write("main.c", source);
    scratch.plain(&[&llvm_tool("clang"), "-fuse-ld=lld", "-Wl,-z,now", "main.c"]).expect(0);
    scratch.profile(&["--instructions=fn:work"], &["./a.out"]);
    let symbols = Symbols::of(&scratch, &[]);
    assert_eq!((symbols.sum("never_called", OWN), symbols.sum("a.out+0x", OWN)), (0, 0));
    assert_eq!(symbols.sum("getpid", "calls"), 1000);
}

/// A compile of `input` that comes back to the unit `f`.
fn scripted_with(input: &str, turns: &str) -> Vec<String> {
    let on_f = format!("pass inner f spin {turns} end");
    scripted(&format!("pass outer m spin 50 {on_f} pass inner g spin 7 end {on_f} end end {input}"))
}

#[test]
fn with_more_units_than_are_kept_sums_stay_exact_and_a_unit_is_marked() {
    let scratch = Scratch::new();
    let script = "times 60000 pass a u%n spin 10 end end pass a last spin 900000 end";
    let report = scratch.profile(&["--instructions=a"], &scripted(script));
    let all = Symbols::of(&scratch, &[]);
    assert_eq!(all.sum("spin", OWN), 60000 * 31 + 2_700_001);
    assert_eq!(Some(all.sum("", OWN)), report.metric("a", OWN));
    assert_eq!(Symbols::of(&scratch, &["--select=a@last"]).sum("spin", OWN), 2_700_001);
    let late = Symbols::of(&scratch, &["--select=a@u5999?"]);
    assert!(late.notes().contains("each may have more"), "{:#}", late.0);
    assert!(late.rows().iter().all(|row| row["partial"].is_array()));
}

#[test]
fn callgrind_gives_functions_with_and_without_its_own_file() {
    let scratch = Scratch::new();
    let script = "pass outer m spin 50 pass inner f spin 1000 end end";
    scratch.profile(&["--callgrind=*"], &scripted(script));
    let spin = |selector| Symbols::of(&scratch, &["--select", selector]).sum("spin", OWN);
    assert_eq!((spin("inner@f"), spin("outer")), (3001, 3152));
    let oracle = scratch.plain(&["callgrind_annotate", "actprof-out/callgrind/outer.out"]).stdout;
    assert!(
        oracle.lines().any(|line| line.starts_with("3,152") && line.contains(":spin")),
        "{oracle}"
    );
    assert_eq!(Symbols::of(&scratch, &[]).0["rows"][0]["partial"], Value::Null);

    // Without this file, the folder is as the first release stored it.
    std::fs::remove_file(scratch.path("actprof-out/native-instructions.jsonl.gz")).unwrap();
    assert_eq!(spin("inner@f"), 3001);
    assert!(Symbols::of(&scratch, &[]).notes().contains("functions of outer only together"));
}

#[test]
fn folded_stacks_give_self_and_total_and_recursion_counts_once() {
    let scratch = Scratch::new();
    scratch.profile(&["--count=*"], &scripted("pass a f end pass b f end"));
    let refused = scratch.actprof(&["report", "--by=symbol"]);
    refused.expect_refusal("--flamegraph, --instructions or --callgrind");
    let long = "visit<std::vector<int, std::allocator<int> > >";
    let folded = format!(
        "\u{feff}[pass] a;[unit] f;walk;walk;{long} 5\r\n[pass] a;[unit] f;walk 2\r\n[pass] b;[unit] f;x|y 1\r\n"
    );
    scratch.write("actprof-out/stacks.folded", folded);
    let symbols = Symbols::of(&scratch, &["--select=a"]);
    assert_eq!(symbols.rows().len(), 2);
    assert_eq!(symbols.rows()[0]["name"], long);
    assert_eq!((symbols.sum("walk", "self_samples"), symbols.sum("walk", "samples")), (2, 7));
    let table = scratch.actprof(&["report", "--by=symbol"]).expect(0).stdout;
    assert!(table.contains("62.5%     5      5  visit<…>\n"), "{table}");
    let markdown = scratch.actprof(&["report", "--by=symbol", "--format=markdown"]).stdout;
    assert!(markdown.contains("| `x\\|y` |"), "{markdown}");
    let other = scratch.actprof(&["report", "--by=symbol", "--metric=instructions"]);
    other.expect_refusal("there are no instructions");
}

#[test]
#[ignore = "needs clang 22 and zlib"]
fn the_functions_of_clang_add_up_and_agree_with_callgrind_annotate() {
    let scratch = Scratch::new();
    let clang =
        [llvm_tool("clang"), "-O2".into(), "-w".into(), "-c".into(), installed("zlib/adler32.c")];
    let report = scratch.profile(&["--instructions=instcombine"], &clang);
    let unit = Symbols::of(&scratch, &["--select=instcombine@adler32_z"]);
    assert_eq!(Some(unit.sum("", OWN)), report.metric("instcombine@adler32_z", OWN));

    let all = Symbols::of(&scratch, &[]);
    let (name, count) = ("llvm::InstCombinePass::run", all.row("InstCombinePass::run"));
    let oracle =
        scratch.plain(&["callgrind_annotate", "actprof-out/callgrind/instcombine.out"]).stdout;
    let line = oracle.lines().find(|line| line.contains(&format!(":{name} "))).unwrap();
    let expected = line.split_whitespace().next().unwrap().replace(',', "");
    assert_eq!(count["metrics"][OWN].to_string(), expected);
    assert!(all.notes().contains("install libllvm22-dbgsym"), "{}", all.notes());
}
