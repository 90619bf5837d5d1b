"""How often a gate of five runs a side fails harmless changes, and misses real ones."""

import itertools
import json
import os
import random
import subprocess
from collections.abc import Iterator
from functools import cache

from rig import ACTPROF, ROOT, Command, llvm, llvm_config, output, workload

FIXTURES = ROOT / "cli/tests/fixtures"
LIMIT = "--max=instructions=0.1%"
BUILDS = 11
ALIKE = 4
# An insertion with its allocation takes about so many instructions.
LOOKUP_COST = 170


def cxx(*words: str) -> Command:
    flags = ["-std=c++17", "-O2", "-w", "-DNDEBUG", "-fPIC", "-I", llvm_config("--includedir")]
    return ["c++", *flags, *words]


@cache
def glue(host: str) -> str:
    source = FIXTURES / "census_llvm.cpp" if host == "clang" else ROOT / "benches/census_mlir.cpp"
    output(cxx("-c", str(source), "-o", f"{host}.o"))
    return f"{host}.o"


def command(host: str, source: str) -> Command:
    if host == "clang":
        return [llvm("clang"), "-O2", "-fpass-plugin=./census.so", "-c", source, "-o", "out.o"]
    tool, file, pipeline, *rest = workload(5)
    pipeline = pipeline.replace("builtin.module(", "builtin.module(func.func(census),", 1)
    return [tool, "--load-pass-plugin=./census.so", file, pipeline, *rest]


def harmless(seed: int) -> list[str]:
    """The macros of one rebuild."""
    choose = random.Random(seed)
    switches = [name for name in ("RENAMED", "REORDERED", "OUTLINED") if choose.random() < 0.5]
    return [*switches, f"UNUSED={choose.randint(1, 9000)}", f"STRINGS={choose.randint(1, 40)}"]


def gate(base: str, new: str) -> list[str]:
    """The actions that fail."""
    words = [ACTPROF, "diff", base, new, LIMIT]
    if subprocess.run(words, capture_output=True, check=False).returncode == 0:
        return []
    words.append("--format=json")
    diff = json.loads(subprocess.run(words, capture_output=True, check=False).stdout)
    if diff["problems"]:
        raise SystemExit(f"{base} and {new} were refused: {diff['problems']}")
    return [change["name"] for change in diff["changes"] if "exceeds" in change]


def trials(host: str, source: str, around: Command, builds: int) -> list[str]:
    """Each build is gated against each other one, so that few builds make many changes."""

    def measure(name: str, macros: list[str]) -> str:
        defines = [f"-D{macro}" for macro in macros]
        output(
            cxx("-shared", *defines, str(FIXTURES / "census.cpp"), glue(host), "-o", "census.so")
        )
        folder = f"{host}-{len(around)}-{name}"
        flags = ["-q", "--runs=5", "--instructions=*", "-o", folder]
        output([*around, ACTPROF, "run", *flags, "--", *command(host, source)])
        return folder

    plain = [measure(str(seed), harmless(seed)) for seed in range(builds)]
    alarms = [gate(base, new) for base, new in itertools.permutations(plain, 2)]
    report = json.loads(output([ACTPROF, "report", plain[0], "--by=action", "--format=json"]))
    census = next(row for row in report["actions"] if "census" in row["name"].lower())
    each_run = census["metrics"]["instructions"] / census["runs"]
    cells = [f"{sum(map(bool, alarms))} of {len(alarms)}"]
    # These differ from the slower builds in unused code and allocations, and not in their functions.
    switches = harmless(builds)[:-2]
    alike = [measure(f"alike{at}", [*switches, *harmless(at)[-2:]]) for at in range(ALIKE)]
    for macro in (
        f"TURNS={round(each_run * 0.005 / 2)}",
        f"LOOKUPS={round(each_run * 0.02 / LOOKUP_COST)}",
    ):
        slower = measure(macro.split("=")[0], [*harmless(builds), macro])
        alone, mixed = (
            sum(gate(base, slower) == [census["name"]] for base in bases)
            for bases in (alike, plain)
        )
        cells.append(f"{alone} of {ALIKE}; {mixed} of {builds}")
    return cells


def gating() -> Iterator[tuple[str, ...]]:
    source = f"{os.environ['ACTPROF_TOOLS']}/zlib/{os.environ.get('GATED', 'adler32.c')}"
    output(["cc", str(FIXTURES / "random_addresses.c"), "-o", "random_addresses"])
    yield "Compiler", "Addresses", "Harmless changes that fail", "0.5% found", "2% of lookups found"
    for host, around in itertools.product(["clang", "mlir-opt"], [[], ["./random_addresses"]]):
        yield host, "random" if around else "fixed", *trials(host, source, around, BUILDS)
