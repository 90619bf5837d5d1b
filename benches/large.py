"""Results at the size of real builds."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from rig import ACTPROF, ROOT, llvm, output, seconds, under, usage

FUNCTIONS_PER_FILE = 10
REGEX = """#include <regex>
bool replaces(const std::string &text) {
  return std::regex_replace(text, std::regex("a+b*"), "x") == "x";
}
"""


def write_source(name: str) -> None:
    body = "(int *a, int n) { int s = 0; while (n--) s += a[n] * n; return s; }\n"
    functions = (f"int {name}_{number}{body}" for number in range(FUNCTIONS_PER_FILE))
    Path(f"{name}.c").write_text("".join(functions))


def compile_one(name: str, flags: str) -> list[str]:
    """Writes NAME.c, and returns the command that profiles its compile."""
    write_source(name)
    return under(f"-q {flags}", [llvm("clang"), "-O2", "-c", f"{name}.c"])


def large() -> Iterator[tuple[str, ...]]:
    yield "Result", "Size", "Command", "Time", "Peak memory"

    def measure(result: str, folder: str, commands: list[str]) -> Iterator[tuple[str, ...]]:
        size = f"{Path(folder, 'report.json').stat().st_size / 1e6:.1f} MB"
        for command in commands:
            verb, *flags = command.split()
            folders = [folder] * (2 if verb == "diff" else 1)
            spent, peak = usage([ACTPROF, verb, *folders, *flags])
            yield result, size, f"`{command}`", f"{spent:.2f} s", f"{peak:.0f} MiB"
            result = size = ""

    Path("regex.cpp").write_text(REGEX)
    output(under("-o regex", [llvm("clang++"), "-O2", "-c", "regex.cpp"]))
    yield from measure("`<regex>`, `-O2`", "regex", ["report"])

    commands = ["report", "report --by function", "report --by file", "diff --max wall_ns=5%"]
    compiled = 0
    for files in (250, 500, 1000):
        spent = [
            seconds(compile_one(f"file{number}", "--append -o build"))
            for number in range(compiled, files)
        ]
        compiled, appended = files, sorted(spent[-21:])[10]
        yield from measure(f"{files:,} files", "build", commands)
        yield "", "", "`run --append`, one more compile", f"{appended:.2f} s", ""


def page() -> Iterator[tuple[str, ...]]:
    yield "The page of 1,000 timed and sampled files", "Median", "Slowest"
    names = [f"file{number}" for number in range(1000)]
    for name in names:
        write_source(name)
    build = ["sh", "-c", 'for name; do "$0" -O2 -c "$name.c"; done', llvm("clang"), *names]
    flags = "-q -o sampled --time '*' --time 'process:*' --flamegraph '*'"
    output(under(flags, build))
    size = Path("page.html").write_text(output([ACTPROF, "report", "sampled", "--format=html"]))
    yield "Size", f"{size / 1e6:.1f} MB", ""
    steps = json.loads(output(["node", str(ROOT / "benches/page.mjs"), "page.html"]))
    for step, times in steps.items():
        yield step, f"{statistics.median(times):,.0f} ms", f"{max(times):,.0f} ms"
