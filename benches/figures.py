"""Prints the tables of docs/reference/figures.md, row by row as they are measured."""

import argparse
import contextlib
import json
import operator
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from attaching import attach, explained, iree
from commits import commits
from gating import gating
from large import large, page
from rig import (
    ACTPROF,
    ROOT,
    TARGET,
    Command,
    by_name,
    llvm,
    many_actions,
    output,
    paired,
    plugin_flag,
    rows,
    seconds,
    total,
    under,
    usage,
    workload,
)

Table = Iterator[tuple[str, ...]]
PAIRS = int(os.environ.get("PAIRS", "15"))


def dispatch() -> Table:
    bench = ["cargo", "bench", "--locked", "--package=actprof-benches", "--", "--noplot"]
    subprocess.run(bench, cwd=ROOT, stdout=sys.stderr, check=True)

    def nanoseconds(name: str) -> float:
        estimates = json.loads((TARGET / "criterion" / name / "new/estimates.json").read_text())
        return float(estimates["median"]["point_estimate"])

    yield "Action", "actprof", "Peer", "Ratio"
    for case, ours, peer, theirs in [
        ("Unselected", "unselected/actprof", "a filtered `tracing` span", "unselected/tracing"),
        ("Timed", "timed/actprof", "a measureme interval", "timed/measureme"),
        ("Traced and written", "traced/actprof", "tracing-chrome", "traced/tracing-chrome"),
        ("ITT, no collector", "itt/actprof", "ittapi's `Task`", "itt/ittapi"),
        ("Timed on two threads", "threads/two", "one thread", "threads/one"),
    ]:
        cost, other = nanoseconds(ours), nanoseconds(theirs)
        yield case, f"{cost:.1f} ns", f"{peer}, {other:.1f} ns", f"{cost / other:.2f}"


def start_up(opt: Command) -> Table:
    """What actprof adds to compiles that do next to nothing."""

    def added(plain: Command, processes: int, pairs: int) -> str:
        def each(profiled: float, alone: float) -> float:
            return 1000 * (profiled - alone) / processes

        low, median, high, fastest = paired(plain, under("", plain), pairs, each)
        return f"{median:.1f} ms ({low:.1f} to {high:.1f}; fastest runs {fastest:.1f})"

    Path("empty.c").write_text("")
    compilers = {"mlir-opt": [*opt, "--cse"], "clang": [llvm("clang"), "-c", "empty.c"]}
    yield "A run of one mlir-opt, report included", added(compilers["mlir-opt"], 1, 10 * PAIRS)
    for name, command in (compilers | {"a program that is no compiler": ["env", "true"]}).items():
        build = ["sh", "-c", 'for _ in $(seq 50); do "$@"; done', "sh", *command]
        yield f"Each of 50 runs of {name} in one build", added(build, 50, PAIRS)


def fixed() -> Table:
    Path("one.mlir").write_text("module {}")
    opt = [llvm("mlir-opt"), "one.mlir", "-o", "/dev/null"]
    yield "Cost", "Measured"

    loop = [*opt, plugin_flag(), "--pass-pipeline=builtin.module(empty,dispatch)"]
    watched, plain = float(output(under("--time empty", loop))), float(output(loop))
    yield (
        "An unselected MLIR pattern",
        f"{watched:.1f} ns, and {plain:.1f} ns without actprof",
    )

    yield from start_up(opt)

    on_functions = "--pass-pipeline=builtin.module(func.func(empty))"
    empty_pass = [*workload(20)[:2], plugin_flag(), on_functions, "--mlir-disable-threading"]
    for host, command in [("C", [many_actions(), "20"]), ("MLIR", empty_pass)]:
        output(under("--callgrind empty", command))
        counts = sorted({row["metrics"]["instructions"] for row in rows()})
        yield f"Instructions in 20 empty Callgrind zones, {host}", " or ".join(map(str, counts))


def ratios(plain: Command, handlers: list[str], stock: list[str]) -> Table:
    cases = {"The same command again": plain}
    cases |= {f"`{flags}`" if flags else "No flags": under(flags, plain) for flags in handlers}
    cases |= {f"Stock `{flag}`": [*plain, flag] for flag in stock}
    yield f"A compile of {seconds(plain):.1f} s", "Median", "Quartiles", "Fastest runs"
    for name, command in cases.items():
        low, median, high, fastest = paired(plain, command, PAIRS, operator.truediv)
        yield name, f"{median:.2f}", f"{low:.2f} to {high:.2f}", f"{fastest:.2f}"


NATIVE = [f"--{flag} '*'" for flag in ("time", "trace", "itt", "counters", "flamegraph", "heap")]


def mlir() -> Table:
    handlers = ["", *NATIVE, "--perf canonicalize", "--time '*:*'", "--trace '*:*'"]
    return ratios(workload(200), handlers, ["--mlir-timing", "--profile-actions-to=stock.json"])


def zlib(*names: str) -> Command:
    folder = Path(os.environ["ACTPROF_TOOLS"], "zlib")
    return [llvm("clang"), "-O2", "-w", "-c", *(f"{folder / name}.c" for name in names)]


def clang() -> Table:
    command = zlib("deflate", "trees", "inflate", "infback", "crc32")
    return ratios(command, ["", *NATIVE, "--perf instcombine"], ["-ftime-trace", "-ftime-report"])


def instructions(command: Command) -> int:
    """Those of a whole process."""
    output(command)
    return int(re.findall(r"summary: (\d+)", Path("whole.out").read_text())[0])


def callgrind() -> Table:
    command = workload(20)
    whole = seconds(["valgrind", "--tool=callgrind", "--callgrind-out-file=whole.out", *command])
    yield "Run", "Time", "Faster by", "Instructions in three runs"
    yield "Callgrind on the whole run", f"{whole:.1f} s", "", ""
    skip = "--skip loop-invariant-code-motion"
    for flags in [f"{skip} --callgrind convert-arith-to-llvm", "--callgrind cse"]:
        runs = [(seconds(under(flags, command)), total("instructions")) for _ in range(3)]
        spent = statistics.median(spent for spent, _ in runs)
        counts = " or ".join(f"{count:,}" for count in sorted({count for _, count in runs}))
        yield f"`{flags}`", f"{spent:.1f} s", f"{whole / spent:.1f}", counts


WORDS = """use std::collections::{BTreeMap, HashMap};
pub fn words(text: &str) -> Vec<(String, usize)> {
    let mut counts = HashMap::new();
    for word in text.split_whitespace() {
        *counts.entry(word.to_lowercase()).or_insert(0) += 1;
    }
    let mut all = Vec::from_iter(BTreeMap::from_iter(counts));
    all.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    all
}
"""


def rustc() -> Command:
    Path("words.rs").write_text(WORDS)
    program = output(["rustc", "--print=sysroot"]).strip() + "/bin/rustc"
    return [program, "-O", "--crate-type=lib", "--edition=2021", "words.rs"]


def counting() -> Table:
    yield "Compile", "Counter", "Over the plain compile", "Quartiles", "Ahead of Callgrind"
    for name, plain, one_pass in [
        ("mlir-opt", workload(200), "cse"),
        ("clang, `deflate.c`", zlib("deflate"), "instcombine"),
        ("rustc", rustc(), "instcombine"),
    ]:
        base = statistics.median(seconds(plain) for _ in range(3))
        callgrind, cachegrind = (
            seconds(["valgrind", f"--tool={tool}", f"--{tool}-out-file=whole.out", *more, *plain])
            / base
            for tool, more in [("callgrind", []), ("cachegrind", ["--cache-sim=no"])]
        )
        yield name, "Callgrind on the whole run", f"{callgrind:.0f}", "", ""
        yield name, "Cachegrind", f"{cachegrind:.0f}", "", f"{callgrind / cachegrind:.1f}"
        every = "--instructions '*'"
        for flags in (f"--instructions {one_pass}", every, f"{every} --no-callers"):
            low, median, high, _ = paired(plain, under(flags, plain), PAIRS, operator.truediv)
            spread, lead = f"{low:.2f} to {high:.2f}", f"{callgrind / median:.0f}"
            yield name, f"`{flags}`", f"{median:.2f}", spread, lead


def repeating() -> Table:
    output([*zlib("deflate"), "-Xclang", "-disable-llvm-passes", "-emit-llvm"])
    plain = [llvm("opt"), "-O2", "deflate.bc", "-o", "out.bc"]
    repeat = "--repeat instcombine=10"
    handlers = [f"{repeat} --count instcombine", f"{repeat} --flamegraph instcombine"]
    return ratios(plain, ["--flamegraph instcombine", *handlers], [])


def own_instructions(name: str) -> int:
    """Those that ran in actprof's libraries, within the last run's zones of one pass."""
    view = output([ACTPROF, "report", "--by=symbol", f"--select={name}", "--format=json"])
    own = (row for row in json.loads(view)["rows"] if "libactprof" in row["binary"])
    return sum(row["metrics"].get("self_instructions", 0) for row in own)


def furthest(ours: Counter[str], theirs: dict[str, int]) -> str:
    errors = {name: ours[name] / count - 1 for name, count in theirs.items()}
    worst = max(errors, key=lambda name: abs(errors[name]))
    return f"{errors[worst]:+.2%}, `{worst}`"


def agreement() -> Table:
    yield "Compile", "Passes", "Furthest", "Without actprof's library", "Time", "Whole run's"
    for name, command in [("mlir-opt", workload(20)), ("clang, `adler32.c`", zlib("adler32"))]:
        output(under("--instructions '*'", command))
        ours = by_name("instructions")
        spent = seconds(under("--callgrind '*'", command))
        zones = {name: count for name, count in by_name("instructions").items() if count > 1e6}
        compiler = {name: count - own_instructions(name) for name, count in zones.items()}
        whole = seconds(
            ["valgrind", "--tool=callgrind", "--callgrind-out-file=whole.out", *command]
        )
        errors = furthest(ours, zones), furthest(ours, compiler)
        yield name, str(len(zones)), *errors, f"{spent:.1f} s", f"{whole:.1f} s"


def overhead() -> Table:
    count = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=whole.out"]
    yield "Compile", "Plain", "Flags", "Added"
    for name, command, handlers in [
        ("mlir-opt", workload(200), ["--time affine-scalrep", "--time '*'", "--trace '*:*'"]),
        ("clang", zlib("deflate"), ["--time '*'"]),
        ("iree-compile", iree(), ["--time '*'"]),
    ]:
        plain = instructions([*count, *command])
        for flags in handlers:
            added = instructions(under(flags, [*count, *command])) / plain - 1
            yield name, f"{plain:,}", f"`{flags}`", f"{added:.2%}"


def bench() -> Table:
    command, selector = workload(200), "affine-scalrep@f137"
    yield f"`{selector}`", "Time"

    def attempts(count: int) -> list[str]:
        return [ACTPROF, "bench", selector, f"-n{count}", "--format=json", "--", *command]

    plain, benched = [], []
    for _ in range(PAIRS):
        output(under(f"--time {selector}", command))
        plain.append(total("wall_ns"))
        benched.append(json.loads(output(attempts(30)))["actions"][0]["median_ns"])
    yield "In plain compiles, median", f"{statistics.median(plain) / 1e6:.1f} ms"
    yield "By `actprof bench` in between, median", f"{statistics.median(benched) / 1e6:.1f} ms"
    cost = paired(attempts(1), attempts(301), 3, lambda many, one: (many - one) / 300)[1]
    yield "One attempt, with its copying", f"{1000 * cost:.1f} ms"

    # The loop gets the least that it can: that one function, as the pass finds it.
    before = command[2].split(",affine-scalrep")[0] + "))"
    module = output([*command[:2], before])
    aliases = module[: module.index("module {")]
    function = re.findall(r"  func\.func @f137\(.*?\n  }\n", module, re.DOTALL)[0]
    Path("dumped.mlir").write_text(aliases + function)
    turn = [command[0], "dumped.mlir", "--affine-scalrep", *command[3:]]
    loop = statistics.median(seconds(turn) for _ in range(3 * PAIRS))
    yield "One turn of a process loop on that function alone", f"{1000 * loop:.1f} ms"


def scale() -> Table:
    every = "--time '*:*' --trace '*:*' --flamegraph '*'"
    yield "Run", "Actions", "Time", "Peak memory"
    for functions in (200, 2000):
        plain_time, plain_peak = usage(workload(functions))
        spent, peak = usage(under(every, workload(functions)))
        yield (
            f"`{every}`, {functions:,} functions",
            f"{sum(row['runs'] for row in rows()):,}",
            f"{spent:.1f} s (plain {plain_time:.1f})",
            f"{peak:.0f} MiB (plain {plain_peak:.0f})",
        )
    for flags in ("--time '*'", "--time '*' --trace '*'"):
        for actions in (1_000_000, 10_000_000):
            spent, peak = usage(under(flags, [many_actions(), str(actions)]))
            counted = f"{sum(row['runs'] for row in rows()):,}"
            yield f"`{flags}`, a new unit each", counted, f"{spent:.1f} s", f"{peak:.0f} MiB"


TABLES: dict[str, Callable[[], Table]] = {
    table.__name__: table
    for table in (
        dispatch,
        fixed,
        attach,
        explained,
        mlir,
        clang,
        counting,
        repeating,
        callgrind,
        agreement,
        overhead,
        bench,
        scale,
        large,
        page,
        gating,
        commits,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("benches/run", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    names = parser.parse_args().tables or TABLES
    if unknown := set(names) - set(TABLES):
        parser.error(f"no table is called {', '.join(unknown)}; there are {', '.join(TABLES)}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in names:
            table = TABLES[name]()
            header = next(table)
            print(f"\n## {name}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
            for row in table:
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
